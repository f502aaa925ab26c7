//! What a release stored must restore in every later one. See the READMEs in `tests/version-*`.

use std::fs;

use crate::scene::Scene;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-1");
const VERSION_2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-2");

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
    let scene = scene_from(&format!("{VERSION_2}/many-files"));
    (0..1000).for_each(|file| scene.write(&format!("in/{file}.csv"), format!("k,v\na,{file}\n")));
    let ended = scene.run("aggregate --input in --key k --sum v --output out --workers 2");
    ended.assert(0, &["resumed"]);
    assert_eq!(scene.lines("part-"), [r#"{"key":"a","count":1000,"sum":499500}"#]);
}

/// Finishes a job of `tests/version-2` that has open files, and a roll that is not yet published.
fn open_files_are_finished(fixture: &str, arguments: &str, read: impl Fn(&Scene) -> Vec<String>) {
    for setup in ["--workers 2", "--workers 1 --state disk"] {
        let scene = scene_from(&format!("{VERSION_2}/{fixture}"));
        for input in ["tills.csv", "minutes.parquet"] {
            scene.write(input, fs::read(format!("{VERSION_2}/{input}")).unwrap());
        }
        let output = "--output out --partition-by --roll-time 1h --success-marker";
        scene.run(&format!("aggregate {arguments} {output} {setup}")).assert(0, &["resumed"]);
        let expected = fs::read_to_string(scene.path("expected.txt")).unwrap();
        assert_eq!(read(&scene), expected.lines().collect::<Vec<_>>(), "{setup}");
        let files = scene.files("out/date=2024-05-01");
        assert!(files.keys().all(|path| files.contains_key(&path.with_file_name("_SUCCESS"))));
    }
}

#[test]
fn measures_and_open_csv_files_of_version_2_are_finished() {
    let arguments = "--input tills.csv --decimal comma --null - --key shop --key till --where amount>1 \
        --sum amount --min amount --max amount --mean amount --distinct amount --time at \
        --time-zone Europe/Berlin --window 1h --slide 30m --lateness 5m --allowed-lateness 2h \
        --reset-watermarks 2030-01-01T00:00:00Z --output-format csv";
    open_files_are_finished("csv", arguments, |scene| {
        let mut lines = Vec::new();
        for (path, bytes) in scene.files("out") {
            let folder = path.parent().unwrap().strip_prefix(scene.path("out")).unwrap();
            if folder.to_str().unwrap().starts_with("date=") {
                let text = String::from_utf8(bytes).unwrap();
                lines.extend(text.lines().skip(1).map(|row| format!("{} {row}", folder.display())));
            }
        }
        lines.sort();
        lines
    });
}

#[test]
#[cfg(feature = "parquet")]
fn a_position_in_parquet_and_open_parquet_files_of_version_2_are_finished() {
    let arguments = "--input minutes.parquet --key key --sum sum --time window_start --window 20m \
        --lateness 5m --output-format parquet --compression zstd";
    open_files_are_finished("parquet", arguments, |scene| {
        let count_each_row = "aggregate --input out/date=*/*/*.parquet --output read --key key \
            --key window_start --key count --key sum";
        scene.run(count_each_row).assert_done();
        scene.lines_in("read", "part-")
    });
}

#[test]
fn open_sessions_of_version_2_are_finished() {
    let scene = scene_from(&format!("{VERSION_2}/sessions"));
    scene.write("tills.csv", fs::read(format!("{VERSION_2}/tills.csv")).unwrap());
    let job = "aggregate --input tills.csv --key till --time at --session 5m --lateness 5m";
    scene.run(&format!("{job} --output out --workers 3")).assert(0, &["resumed"]);
    let expected = fs::read_to_string(scene.path("expected.txt")).unwrap();
    assert_eq!(scene.lines("part-"), expected.lines().collect::<Vec<_>>());
}

#[test]
fn an_edited_savepoint_of_version_2_is_finished() {
    let scene = scene_from(&format!("{VERSION_2}/edited"));
    scene.write("in.csv", "k,v\na,1\nb,2\nc,3\na,5\nb,5\nc,5\n");
    scene
        .run("aggregate --input in.csv --key k --sum v --output out --from savepoint")
        .assert_done();
    let row = |(key, count, sum)| format!(r#"{{"key":"{key}","count":{count},"sum":{sum}}}"#);
    assert_eq!(
        scene.lines("part-"),
        [("a", 11, 105), ("b", 1, 5), ("c", 2, 8), ("d", 4, 40)].map(row)
    );
}
