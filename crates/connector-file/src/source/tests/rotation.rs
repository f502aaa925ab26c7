//! Each thing that a rotation does, to a reader that is running and to one that is down.

use super::follow::{NONE, follow, rows};
use super::*;

/// The sorted rows or the error, and the warnings.
type Outcome = (Result<Vec<String>, String>, String);

/// What is found after `change` by a reader that had caught up with `in/app.log`, and by one that is
/// restored from its checkpoint.
fn outcomes(input: &str, first_rows: u32, change: impl Fn(&Folder)) -> [Outcome; 2] {
    let folder = Folder::new();
    folder.write("in/app.log", rows("a", 0..first_rows));
    let mut live = follow(&folder.path(input), &[]).unwrap();
    assert_eq!(live.rest().unwrap().len(), first_rows as usize);
    let saved = live.0.positions();
    change(&folder);
    let outcome = |reader: Result<Reader<String>, InputError>| {
        let found = reader.and_then(|mut reader| {
            let mut found = reader.settle()?;
            found.extend(follow(&folder.path(input), &reader.0.positions())?.settle()?);
            found.sort();
            Ok(found)
        });
        (found.map_err(|error| error.to_string()), warnings())
    };
    [outcome(Ok(live)), outcome(follow(&folder.path(input), &saved))]
}

/// Both find these rows, whichever way the log is named and however much was read. They warn as
/// `warning` says, or not at all.
#[track_caller]
fn assert_finds(expected: &[&str], warning: &str, change: impl Fn(&Folder)) {
    let inputs = [("in/app.log", 2), ("in", 2), ("in/*.log", 2), ("in/app*", 2), ("in", 400)];
    for (input, first_rows) in inputs {
        for (found, said) in outcomes(input, first_rows, &change) {
            assert_eq!(found.unwrap(), expected, "{input} after {first_rows} rows: {said}");
            assert!(
                said.contains(warning) && said.is_empty() == warning.is_empty(),
                "{input}: {said}"
            );
        }
    }
}

#[test]
fn f27_a_log_is_finished_wherever_it_is_moved_and_however_it_is_packed() {
    let names = [
        "in/app.log.1",
        "in/app-2024-03-01_1.log",
        "in/old/app.log.1",
        "old/app.log-20240301",
        "in/before",
    ];
    for (name, is_packed) in names.into_iter().flat_map(|name| [(name, false), (name, true)]) {
        assert_finds(&["b=0", "b=1", "c=0"], "", |folder| {
            folder.append("in/app.log", rows("b", 0..1));
            folder.rename("in/app.log", name);
            folder.write("in/app.log", rows("c", 0..1));
            folder.append(name, rows("b", 1..2));
            if is_packed {
                folder.pack(name);
            }
        });
    }
}

#[test]
fn f27_a_truncated_log_is_finished_in_its_copy() {
    for (name, is_packed) in
        [("in/app.log.1", false), ("in/old/app.log.1", true), ("in/saved", false)]
    {
        assert_finds(&["b=0", "c=0"], "app.log was truncated, and is read on in", |folder| {
            folder.append("in/app.log", rows("b", 0..1));
            folder.copy("in/app.log", name);
            folder.write("in/app.log", rows("c", 0..1));
            if is_packed {
                folder.pack(name);
            }
        });
    }
}

#[test]
fn f27_a_copy_that_lacks_the_last_rows_that_were_read_is_not_read_again() {
    assert_finds(&["c=0"], "was truncated", |folder| {
        let all = folder.read("in/app.log");
        let last = all[..all.len() - 1].iter().rposition(|byte| *byte == b'\n').unwrap();
        folder.write("in/app.log.1", &all[..=last]);
        folder.write("in/app.log", rows("c", 0..1));
    });
}

#[test]
fn f27_generations_that_came_and_went_unseen_are_read() {
    for names in [
        ["in/app.log.10", "in/app.log.9", "in/app.log.8"],
        ["in/app-01-30.log", "in/app-01-31.log", "in/app-02-01.log"],
        ["in/old/app.log.3", "in/old/app.log.2", "in/old/app.log.1"],
    ] {
        assert_finds(&["b=0", "c=0", "d=0"], "", |folder| {
            for (name, key) in names.into_iter().zip(["b", "c", "d"]) {
                folder.rename("in/app.log", name);
                folder.write("in/app.log", rows(key, 0..1));
            }
            names[..2].iter().for_each(|name| folder.pack(name));
        });
    }
}

#[test]
fn other_logs_and_generations_from_before_the_job_are_left_alone() {
    let folder = Folder::new();
    for name in ["app.log.1", "app.log"] {
        folder.write(name, rows(name, 0..1));
    }
    let mut live = follow(&folder.path("app.log"), &[]).unwrap();
    assert_eq!(live.rest().unwrap(), ["app.log=0"]);
    let saved = live.0.positions();
    folder.rename("app.log.1", "app.log.2");
    folder.pack("app.log.2");
    folder.rename("app.log", "app.log.1");
    for name in ["app2.log.1", "app-2.log", "app.log.old", "eu/app.log", "eu/app.log.1"] {
        folder.write(name, rows(name, 0..1));
    }
    folder.write("app.log", rows("new", 0..1));
    assert_eq!(live.settle().unwrap(), ["new=0"]);
    assert_eq!(follow(&folder.path("app.log"), &saved).unwrap().settle().unwrap(), ["new=0"]);
    let mut wider = follow(&folder.path("app.log*"), &live.0.positions()).unwrap();
    assert_eq!(wider.settle().unwrap(), ["app.log.1=0", "app.log.old=0"]);
}

#[test]
fn f27_a_log_that_was_empty_is_rotated_like_any_other() {
    for truncates in [false, true] {
        let found = outcomes("in/app.log", 0, |folder| {
            folder.append("in/app.log", rows("b", 0..1));
            folder.write("in/app.log.1.gz", gzip(folder.read("in/app.log")));
            if !truncates {
                folder.remove("in/app.log");
            }
            folder.write("in/app.log", rows("c", 0..1));
        });
        found.into_iter().for_each(|(found, _)| assert_eq!(found.unwrap(), ["b=0", "c=0"]));
    }
}

#[test]
fn a_file_that_may_be_a_generation_or_another_log_is_named_and_not_read() {
    let found = outcomes("in/app.log", 0, |folder| {
        folder.write("in/app-1.log", rows("b", 0..1));
        folder.write("in/app.log", rows("c", 0..1));
    });
    for (found, said) in found {
        assert_eq!(found.unwrap(), ["c=0"]);
        assert_says(said, "app-1.log is not read; if it is an old file of");
    }
}

#[test]
fn a_log_and_its_old_files_can_be_copied_to_another_disk() {
    for keeps_originals in [false, true] {
        let folder = Folder::new();
        let mut reader = follow(&folder.write("a/in/log", rows("a", 0..1)), &[]).unwrap();
        for (old, key) in [("a/in/log.2", "b"), ("a/in/log.1", "c")] {
            assert_eq!(reader.settle().unwrap().len(), 1);
            folder.rename("a/in/log", old);
            folder.write("a/in/log", rows(key, 0..1));
        }
        folder.pack("a/in/log.2");
        assert_eq!(reader.settle().unwrap(), ["c=0"]);
        for name in ["log", "log.1", "log.2.gz"] {
            folder.copy(&format!("a/in/{name}"), &format!("b/in/{name}"));
        }
        if !keeps_originals {
            fs::remove_dir_all(folder.path("a")).unwrap();
        }
        folder.append("b/in/log", rows("c", 1..2));
        let mut moved = follow(&folder.path("b/in/log"), &reader.0.positions()).unwrap();
        assert_eq!(moved.settle().unwrap(), ["c=1"]);
    }
}

#[test]
fn f27_a_deleted_log_is_read_until_its_writer_lets_go() {
    let folder = Folder::new();
    let mut writer =
        fs::File::options().append(true).open(folder.write("log", rows("a", 0..1))).unwrap();
    let mut reader = follow(folder.root(), &[]).unwrap();
    assert_eq!(reader.rest().unwrap(), ["a=0"]);
    folder.rename("log", "log.1");
    folder.pack("log.1");
    for row in 1..4 {
        writer.write_all(rows("a", row..row + 1).as_bytes()).unwrap();
        reader.list_after(QUIET).unwrap();
        assert_eq!(reader.rest().unwrap(), [format!("a={row}")]);
    }
    assert_eq!(follow(folder.root(), &reader.0.positions()).unwrap().settle().unwrap(), NONE);
    assert_eq!(reader.settle().unwrap(), NONE);
}

#[test]
fn f27_where_rows_may_be_lost_or_repeated_the_job_stops_or_warns() {
    for (first_rows, new_rows) in [(2, 0), (2, 5), (9000, 9500)] {
        let rewrite = |folder: &Folder| drop(folder.write("in/app.log", rows("b", 0..new_rows)));
        for (found, _) in outcomes("in/app.log", first_rows, rewrite) {
            assert_says(found.unwrap_err(), "app.log: it was truncated, edited or replaced");
        }
    }
    let replace = |text: String| {
        outcomes("in/app.log", 2, |folder| {
            folder.append("in/app.log", rows("a", 2..3));
            folder.write("new", &text);
            folder.rename("new", "in/app.log");
        })
    };
    for (found, _) in replace(rows("a", 0..1) + &rows("edited", 0..2)) {
        assert_says(found.unwrap_err(), "edited or replaced");
    }
    for (found, _) in replace(rows("a", 0..4)) {
        assert_eq!(found.unwrap(), ["a=2", "a=3"]);
    }
    let [(live, said), (restored, _)] = replace(rows("b", 0..1));
    assert_eq!(live.unwrap(), ["a=2", "b=0"]);
    assert_says(said, "app.log was read to its end and replaced");
    assert_says(restored.unwrap_err(), "replaced");

    let [(_, live), (_, restored)] = outcomes("in", 2, |folder| folder.remove("in/app.log"));
    assert_eq!(live, "");
    assert_says(restored, "app.log went while the job was down");
}

#[test]
fn no_row_of_an_edited_file_is_read_before_the_job_stops() {
    let folder = Folder::new();
    let mut reader = follow(&folder.write("log", rows("a", 0..2)), &[]).unwrap();
    assert_eq!(reader.rest().unwrap().len(), 2);
    folder.write("log", rows("a", 1..3));
    assert_eq!([reader.poll().unwrap(), reader.poll().unwrap()], [NONE, NONE]);
    assert_says(reader.settle().unwrap_err(), "edited");
}

#[test]
fn f27_a_reused_inode_is_not_taken_for_the_old_file() {
    // Rewriting and renaming keeps the inode for certain, which deleting does only by chance.
    let found = outcomes("in", 2, |folder| {
        folder.write("in/app.log", rows("b", 0..3));
        folder.rename("in/app.log", "in/other");
    });
    for (found, said) in found {
        assert_eq!(found.unwrap(), ["b=0", "b=1", "b=2"]);
        assert_says(said, "are lost");
    }
}

#[test]
fn other_files_with_the_same_rows_count() {
    for (name, bytes) in [
        ("in/other.log", rows("a", 0..2).into_bytes()),
        ("in/app-2.log", rows("a", 0..2).into_bytes()),
        ("in/other.log.gz", gzip(rows("a", 0..2))),
    ] {
        for (found, said) in outcomes("in", 2, |folder| drop(folder.write(name, &bytes))) {
            assert_eq!(
                (found.unwrap(), said),
                (vec!["a=0".into(), "a=1".into()], String::new()),
                "{name}"
            );
        }
    }
    for input in ["in", "in/app.log"] {
        let found = outcomes(input, 2, |folder| {
            folder.rename("in/app.log", "in/app.log.1");
            folder.write("in/app.log", rows("a", 0..2));
            folder.pack("in/app.log.1");
        });
        found.into_iter().for_each(|(found, _)| assert_eq!(found.unwrap(), ["a=0", "a=1"]));
    }
    let folder = Folder::new();
    ["log", "log.1"].into_iter().for_each(|name| drop(folder.write(name, rows("a", 0..1))));
    assert_eq!(follow(folder.root(), &[]).unwrap().settle().unwrap(), ["a=0", "a=0"]);
}

#[test]
fn f27_a_copy_that_stays_beside_its_log_is_not_read() {
    for input in ["", "log"] {
        let folder = Folder::new();
        folder.write("log", rows("a", 0..1));
        let mut reader = follow(&folder.path(input), &[]).unwrap();
        assert_eq!(reader.rest().unwrap(), ["a=0"]);
        folder.copy("log", "log-20240301");
        folder.append("log", rows("a", 1..2));
        assert_eq!(reader.settle().unwrap(), ["a=1"]);
        folder.pack("log-20240301");
        assert_eq!(reader.settle().unwrap(), NONE);
        folder.rename("log", "log.1");
        folder.write("log", rows("b", 0..1));
        assert_eq!(reader.settle().unwrap(), ["b=0"]);
        assert_eq!(warnings().matches("is a copy of log").count(), 1, "{input}");
        assert_eq!(
            follow(&folder.path(input), &reader.0.positions()).unwrap().settle().unwrap(),
            NONE
        );
    }
}

#[test]
fn f27_an_archive_is_known_also_after_its_log_has_gone() {
    let folder = Folder::new();
    folder.write("log.1", rows("a", 0..2));
    let mut reader = follow(folder.root(), &[]).unwrap();
    assert_eq!(reader.rest().unwrap().len(), 2);
    folder.remove("log.1");
    assert_eq!(reader.settle().unwrap(), NONE);
    folder.write("archive", "");
    let mut found = Vec::new();
    for bytes in gzip(rows("a", 0..3)).chunks(7) {
        folder.append("archive", bytes);
        found.extend(reader.poll().unwrap());
    }
    assert_eq!(found, ["a=2"]);
}
