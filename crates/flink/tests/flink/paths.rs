//! No path in `_metadata`, and no link, leads out of the folder.

use std::fs;

use holdpoint_flink::{FileStatus, Savepoint, inspect};

use crate::{Files, files, position, write};

/// A savepoint in files, and the name of one.
fn savepoint() -> (Files, String) {
    let files = files("rocksdb-1.20/savepoint");
    let name = files.keys().find(|name| *name != "_metadata").unwrap().clone();
    (files, name)
}

/// Replaces the handle that names `name` with a relative or an absolute one for `path`.
fn redirect(files: &mut Files, name: &str, path: &str, is_relative: bool) {
    let metadata = files.get_mut("_metadata").unwrap();
    let start = position(metadata, name.as_bytes()).unwrap();
    let end = start + name.len() + 8;
    let (size, path) =
        (&metadata[end - 8..end], [&(path.len() as u16).to_be_bytes(), path.as_bytes()].concat());
    let handle = if is_relative {
        [&[6][..], &path, size].concat()
    } else {
        [&[2][..], size, &path].concat()
    };
    metadata.splice(start - 3..end, handle);
}

fn statuses(folder: &std::path::Path) -> Vec<FileStatus> {
    let files = inspect(folder).unwrap().files;
    files.iter().map(|file| file.status).filter(|status| *status != FileStatus::Present).collect()
}

#[test]
fn a_path_or_a_link_out_of_the_folder_is_not_followed() {
    for way in ["dots", "rooted", "absolute", "link"] {
        let (root, (mut files, name)) = (tempfile::tempdir().unwrap(), savepoint());
        let (folder, outside) = (root.path().join("savepoint"), root.path().join(&name));
        fs::write(&outside, files.remove(&name).unwrap()).unwrap();
        match way {
            "dots" => redirect(&mut files, &name, &format!("../{name}"), true),
            "rooted" | "absolute" => {
                redirect(&mut files, &name, outside.to_str().unwrap(), way == "rooted")
            }
            _ => {}
        }
        write(&folder, &files);
        if way == "link" {
            std::os::unix::fs::symlink(&outside, folder.join(&name)).unwrap();
        }
        let error = Savepoint::open(folder.to_str().unwrap()).unwrap_err().to_string();
        assert!(
            error.contains("_metadata at byte")
                && error.contains(&name)
                && error.contains("copy the file"),
            "{way}: {error}"
        );
        assert_eq!(statuses(&folder), [FileStatus::Outside], "{way}");

        if way == "absolute" {
            fs::rename(&outside, folder.join(&name)).unwrap();
            Savepoint::open(folder.to_str().unwrap()).expect("the way out works");
        }
    }
}

#[test]
fn a_checkpoints_shared_files_are_looked_for_beside_it() {
    let root = tempfile::tempdir().unwrap();
    let (job, folder) = (root.path().join("copy"), root.path().join("copy/chk-1"));
    write(&folder, &files("refused-2.3/incremental"));
    let mut named = inspect(&folder).unwrap().files;
    assert!(
        statuses(&folder).contains(&FileStatus::Outside),
        "nothing says that this is that job's folder"
    );

    named.retain(|file| file.path.contains("/shared/"));
    let before = statuses(&folder).len();
    fs::create_dir(job.join("shared")).unwrap();
    for file in &named[1..] {
        let name = file.path.rsplit('/').next().unwrap();
        fs::write(job.join("shared").join(name), vec![0; file.size_bytes as usize]).unwrap();
    }
    assert_eq!(statuses(&folder), vec![FileStatus::Missing; before + 1 - named.len()]);
}
