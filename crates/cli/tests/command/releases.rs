//! What a release stored must restore in every later one. See the READMEs in `tests/version-*`.

use std::fs;

use crate::scene::Scene;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-1");

fn scene_from(folder: &str) -> Scene {
    let scene = Scene::new();
    for (path, bytes) in scene.files(folder) {
        scene.write(path.strip_prefix(folder).unwrap().to_str().unwrap(), bytes);
    }
    scene
}

/// Resumes the job in `fixture` with `arguments`, on each number of workers and each back end.
fn finishes_exactly(fixture: &str, arguments: &str, says: &[&str]) {
    for setup in ["--workers 2", "--workers 3", "--workers 1 --state disk"] {
        let scene = scene_from(&format!("{FIXTURES}/{fixture}"));
        scene.write("sales.csv", fs::read(format!("{FIXTURES}/sales.csv")).unwrap());
        let job = "aggregate --input sales.csv --key shop --sum amount --output out";
        scene.run(&format!("{job} {arguments} {setup}")).assert(0, says);
        let expected = fs::read_to_string(scene.path("expected.txt")).unwrap();
        let lines = [scene.lines("part-"), scene.lines("late-")].concat();
        assert_eq!(lines, expected.lines().collect::<Vec<_>>(), "{setup}");
    }
}

#[test]
fn windows_that_version_1_left_open_are_finished() {
    // It kept no totals, so they count only what came later.
    let says = ["late rows since checkpoint 3"];
    finishes_exactly("windows", "--time at --window 1h --lateness 10m", &says);
}

#[test]
fn totals_in_a_savepoint_of_version_1_are_finished() {
    finishes_exactly("totals", "--from savepoint", &[]);
}

#[test]
fn positions_in_a_shared_section_of_version_2_are_finished() {
    let scene = scene_from(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-2/many-files"));
    (0..1000).for_each(|file| scene.write(&format!("in/{file}.csv"), format!("k,v\na,{file}\n")));
    let ended = scene.run("aggregate --input in --key k --sum v --output out --workers 2");
    ended.assert(0, &["resumed"]);
    assert_eq!(scene.lines("part-"), [r#"{"key":"a","count":1000,"sum":499500}"#]);
}
