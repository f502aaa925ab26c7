//! What the first release stored must restore in every later one. See `tests/version-1/README.md`.

use std::fs;

use crate::scene::Scene;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-1");

/// Resumes the job in `fixture` with `arguments`, on each number of workers and each back end.
fn finishes_exactly(fixture: &str, arguments: &str) {
    for setup in ["--workers 2", "--workers 3", "--workers 1 --state disk"] {
        let (scene, folder) = (Scene::new(), format!("{FIXTURES}/{fixture}"));
        for (path, bytes) in scene.files(&folder) {
            scene.write(path.strip_prefix(&folder).unwrap().to_str().unwrap(), bytes);
        }
        scene.write("sales.csv", fs::read(format!("{FIXTURES}/sales.csv")).unwrap());
        let job = "aggregate --input sales.csv --key shop --sum amount --output out";
        scene.run(&format!("{job} {arguments} {setup}")).assert_done();
        let expected = fs::read_to_string(scene.path("expected.txt")).unwrap();
        let lines = [scene.lines("part-"), scene.lines("late-")].concat();
        assert_eq!(lines, expected.lines().collect::<Vec<_>>(), "{setup}");
    }
}

#[test]
fn windows_that_version_1_left_open_are_finished() {
    finishes_exactly("windows", "--time at --window 1h --lateness 10m");
}

#[test]
fn totals_in_a_savepoint_of_version_1_are_finished() {
    finishes_exactly("totals", "--from savepoint");
}
