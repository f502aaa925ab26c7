//! Formats, rolling and partitions, in a folder.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::{SIGKILL, SIGTERM};

use crate::scene::{Scene, rows, updates, wait_until};

/// The visible files below `out`, by their path within it.
fn visible(scene: &Scene) -> Vec<(String, Vec<u8>)> {
    let mut found = Vec::new();
    let mut folders = vec![scene.path("out")];
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().map(Result::unwrap) {
            let (path, name) = (entry.path(), entry.file_name().into_string().unwrap());
            match path.is_dir() {
                _ if name.starts_with('.') => {}
                true => folders.push(path),
                false => {
                    let within =
                        path.strip_prefix(scene.path("out")).unwrap().display().to_string();
                    found.push((within, std::fs::read(path).unwrap()));
                }
            }
        }
    }
    found.sort();
    found
}

fn segments(scene: &Scene) -> BTreeSet<PathBuf> {
    let histories =
        scene.path("out/.holdpoint").read_dir().into_iter().flatten().map(Result::unwrap);
    histories
        .filter_map(|history| history.path().join("rows").read_dir().ok())
        .flat_map(|segments| segments.map(|segment| segment.unwrap().path()))
        .collect()
}

#[test]
fn csv_has_the_same_columns_and_keeps_formulas_as_text() {
    let scene = Scene::new();
    scene.write("in.csv", "k,v,t\n=cmd(),-1.50,2024-05-01 10:30\n");
    let job = "aggregate --input in.csv --key k --sum v --time t --window 1h --output out --output-format csv";
    scene.run(&format!("{job} --compression gzip")).assert_done();
    let [(name, _)] = &visible(&scene)[..] else { panic!("{:?}", visible(&scene)) };
    assert!(name.starts_with("part-") && name.ends_with(".csv.gz"), "{name}");
    let text =
        Command::new("gzip").arg("-dc").arg(scene.path("out").join(name)).output().unwrap().stdout;
    assert_eq!(
        String::from_utf8(text).unwrap(),
        "key,window_start,count,sum\n\"'=cmd()\",2024-05-01T10:00:00Z,1,-1.5\n"
    );
    scene.run(&format!("{job} --checkpoints other")).assert(1, &["already holds results"]);
}

#[test]
fn f33_a_file_stays_open_through_kills_and_rolls_at_a_stop_and_when_the_options_change() {
    let scene = Scene::with_rows(70);
    let job = "aggregate --input in.csv --key k --sum v --emit updates --output out --interval 10ms --workers 1";
    let rolling = format!("{job} --follow --roll-time 1h");
    let mut count = 70;
    let mut grow = |end| {
        let running = scene.start(&rolling);
        // With one checkpoint at a time, a second segment shows that the first has committed.
        for _ in 0..3 {
            let before = segments(&scene);
            scene.append("in.csv", &rows(70));
            count += 70;
            wait_until(|| !segments(&scene).is_subset(&before));
        }
        running.signal(end).wait()
    };
    for _ in 0..2 {
        assert_eq!(grow(SIGKILL).code, None);
        assert_eq!(visible(&scene), []);
    }
    grow(SIGTERM).assert_done();
    assert_eq!((visible(&scene).len(), segments(&scene).len()), (1, 0));
    assert_eq!(grow(SIGKILL).code, None);
    scene.run(job).assert_done();
    assert_eq!((scene.lines("part-"), segments(&scene).len()), (updates(count), 0));
}

#[test]
fn files_roll_at_their_size() {
    let scene = Scene::with_rows(7000);
    scene.run("aggregate --input in.csv --key k --sum v --emit updates --output out --workers 1 --roll-size 32KiB").assert_done();
    assert_eq!(scene.lines("part-"), updates(7000));
    let sizes: Vec<_> = visible(&scene).iter().map(|(_, bytes)| bytes.len()).collect();
    assert!(
        sizes.len() > 2
            && sizes[..sizes.len() - 1].iter().all(|size| (32_768..32_810).contains(size)),
        "{sizes:?}"
    );
}

#[test]
fn a_partition_is_marked_when_its_last_window_has_closed() {
    let scene = Scene::new();
    scene.write("in.csv", "k,t\na,2024-05-01 09:50\nb,2024-05-01 10:40\nc,2024-05-01 11:10\n");
    let running = scene.start(
        "aggregate --input in.csv --follow --key k --time t --window 45m --lateness 0s --output out \
         --interval 10ms --workers 3 --roll-time 1h --partition-by --success-marker",
    );
    let marked = || {
        visible(&scene)
            .into_iter()
            .filter_map(|(name, _)| Some(name.strip_suffix("/_SUCCESS")?.to_owned()))
    };
    let lines_in =
        |hour| scene.lines_in(&format!("out/date=2024-05-01/hour={hour}"), "part-").len();
    wait_until(|| marked().count() > 0);
    assert_eq!(
        (Vec::from_iter(marked()), lines_in("09")),
        (vec!["date=2024-05-01/hour=09".to_owned()], 1)
    );
    // The window from 10:30 is still open.
    scene.append("in.csv", "d,2024-05-01 11:14\ne,2024-05-01 11:50\n");
    wait_until(|| marked().count() > 1);
    assert_eq!(lines_in("10"), 3);
    running.signal(SIGTERM).wait().assert_done();
    assert_eq!(marked().count(), 2);
}

#[test]
fn ten_thousand_open_partitions_need_few_descriptors() {
    let scene = Scene::new();
    let rows = (0..10_000).map(|hour| format!("a,{}\n", 1_700_000_000 + hour * 3600));
    scene.write("in.csv", "k,t\n".to_owned() + &rows.collect::<String>());
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -n 64 && exec \"$0\" \"$@\"", crate::scene::PROGRAM]);
    let job = "aggregate --input in.csv --key k --time t --window 1h --emit updates --output out \
               --workers 1 --interval 50ms --roll-time 1h --partition-by";
    scene.start_as(limited, job).wait().assert_done();
    assert_eq!(visible(&scene).len(), 10_000);
}
