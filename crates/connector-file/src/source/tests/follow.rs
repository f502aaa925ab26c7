use super::*;
use crate::source::gone::REMEMBERED;

const NONE: [&str; 0] = [];

fn rows(key: &str, values: std::ops::Range<u32>) -> String {
    values.map(|value| format!("{{\"k\":\"{key}\",\"v\":{value}}}\n")).collect()
}

fn follow(input: &Path, saved: &[FilePosition]) -> Result<Reader<String>, InputError> {
    Reader::open(pairs(input).follow(true), saved)
}

/// Runs `change` under a reader that has caught up, and also between its checkpoint and a restore.
/// Both must then find the same.
fn after_change(
    input: &str,
    first_rows: u32,
    change: impl Fn(&Folder),
) -> Result<Vec<String>, String> {
    let folder = Folder::new();
    folder.write("log", rows("a", 0..first_rows));
    let mut live = follow(&folder.path(input), &[]).unwrap();
    assert_eq!(live.rest().unwrap().len(), first_rows as usize);
    let saved = live.0.positions();
    change(&folder);
    let restored = follow(&folder.path(input), &saved).and_then(|mut reader| reader.rest());
    let [live, restored] = [live.poll(), restored].map(|found| {
        let mut found = found.map_err(|error| error.to_string())?;
        found.sort();
        Ok(found)
    });
    assert_eq!(live, restored);
    live
}

#[test]
fn f26_half_a_line_is_read_once_when_it_is_whole() {
    for (name, first, rest) in [
        ("in.jsonl", &b"{\"k\":\"a\",\"v\":1}\n{\"k\":\"b\",\"v\":2"[..], &b"3}\n"[..]),
        ("in.csv", b"k,v\na,1\nb,2", b"3\n"),
        ("in.csv", b"v,k,x\r1,a,\r23,b,\"line\n", b"\"\r"),
        ("in.csv", b"\xFF\xFEk\0,\0v\0\n\0a\0,\x001\0\n\0b\0,\x002", b"\x003\0\n\0"),
    ] {
        let folder = Folder::new();
        let path = folder.write(name, first);
        let mut reader = follow(&path, &[]).unwrap();
        assert_eq!(reader.rest().unwrap(), ["a=1"]);
        assert_eq!(reader.poll().unwrap(), NONE);
        let saved = reader.0.positions();
        assert_eq!(follow(&path, &saved).unwrap().rest().unwrap(), NONE);
        folder.append(name, rest);
        assert_eq!(follow(&path, &saved).unwrap().rest().unwrap(), ["b=23"]);
        assert_eq!(reader.poll().unwrap(), ["b=23"]);
    }
}

#[test]
fn a_file_written_a_byte_at_a_time_gives_each_row_once() {
    let text = "Title\nk;v\r\n\"a\r\n\";1\r\nb;2\r\n";
    for bytes in [text.into(), utf16(&format!("\u{feff}{text}"), u16::to_be_bytes), gzip(text)] {
        let folder = Folder::new();
        let mut reader = follow(folder.root(), &[]).unwrap();
        folder.write("in", "");
        let mut found = Vec::new();
        for byte in bytes {
            folder.append("in", [byte]);
            found.extend(reader.poll().unwrap());
        }
        assert_eq!(found, ["a\r\n=1", "b=2"]);
    }
}

#[test]
fn f27_a_rotated_file_is_finished_and_its_successor_read() {
    for (input, first_rows) in [("log", 2), ("", 2), ("log*", 2), ("log", 9000)] {
        let found = after_change(input, first_rows, |folder| {
            folder.append("log", rows("a", 7..8));
            folder.rename("log", "log.1");
            folder.append("log.1", rows("a", 8..9));
            folder.write("log", rows("a", 0..3));
        });
        assert_eq!(found.unwrap(), ["a=0", "a=1", "a=2", "a=7", "a=8"], "{input:?}");
    }
}

/// Writes a file that is younger than `older`, however coarse the file system's clock is.
fn write_after(folder: &Folder, older: &str, name: &str, key: &str) {
    let born = |name: &str| {
        let path = folder.path(name);
        crate::input::Listed::new(path.clone(), &path.metadata().unwrap()).born()
    };
    folder.write(name, rows(key, 0..1));
    while born(name) <= born(older) {
        fs::remove_file(folder.path(name)).unwrap();
        folder.write(name, rows(key, 0..1));
    }
}

#[test]
fn f27_a_generation_that_came_and_went_unseen_is_read() {
    for (live, [old, seen, unseen], stranger) in [
        ("a1.log", ["a1.log.11", "a1.log.10", "a1.log.9"], "a2.log.9"),
        ("a1.log", ["a1-01-30.log", "a1-01-31.log", "a1-02-01.log"], "a12-02-01.log"),
    ] {
        let folder = Folder::new();
        folder.write(old, rows("old", 0..1));
        write_after(&folder, old, live, "seen");
        let mut reader = follow(&folder.path(live), &[]).unwrap();
        assert_eq!(reader.rest().unwrap(), ["seen=0"]);
        let saved = reader.0.positions();
        folder.rename(live, seen);
        for (name, key) in [(unseen, "unseen"), (stranger, "stranger"), (live, "live")] {
            write_after(&folder, seen, name, key);
        }
        let mut restored = follow(&folder.path(live), &saved).unwrap();
        for reader in [&mut reader, &mut restored] {
            let mut found = reader.poll().unwrap();
            found.sort();
            assert_eq!(found, ["live=0", "unseen=0"]);
            assert_eq!(reader.poll().unwrap(), NONE);
            let saved = reader.0.positions();
            assert_eq!(follow(&folder.path(live), &saved).unwrap().rest().unwrap(), NONE);
        }
    }
}

#[test]
fn f27_a_file_that_was_truncated_and_regrown_is_refused() {
    for (first_rows, new_rows) in [(2, 0), (2, 5), (9000, 9500)] {
        let found = after_change("log", first_rows, |folder| {
            folder.write("log", rows("b", 0..new_rows));
        });
        assert_says(found.unwrap_err(), "log: it was truncated, edited or replaced");
    }
}

#[test]
fn f27_a_copy_that_rotation_leaves_is_not_read_again() {
    for first_rows in [2, 9000] {
        let compress = |folder: &Folder| {
            folder.write("log.2.gz", gzip(rows("a", 0..first_rows)));
            fs::remove_file(folder.path("log")).unwrap();
        };
        assert_says(after_change("", first_rows, compress).unwrap_err(), "it is a copy of log,");
    }
    let copy = |folder: &Folder| drop(folder.write("log-20240201", rows("a", 0..2)));
    assert_says(after_change("", 2, copy).unwrap_err(), "it is a copy of log,");
    let other = |folder: &Folder| drop(folder.write("log.2.gz", gzip(rows("b", 0..1))));
    assert_eq!(after_change("", 2, other).unwrap(), ["b=0"]);
}

#[test]
fn f27_a_copy_is_known_also_after_its_original_has_gone() {
    let folder = Folder::new();
    folder.write("log.1", rows("a", 0..2));
    let mut reader = follow(folder.root(), &[]).unwrap();
    assert_eq!(reader.rest().unwrap().len(), 2);
    for (from, to) in [("log.1", ".away"), (".away", "log.1"), ("log.1", ".away")] {
        folder.rename(from, to);
        assert_eq!(reader.poll().unwrap(), NONE);
    }
    folder.write("log.2.gz", gzip(rows("a", 0..2)));
    assert_says(reader.poll().unwrap_err(), "it is a copy of log.1,");
}

#[test]
fn f27_a_reused_inode_is_not_taken_for_the_old_file() {
    // Rewriting and renaming keeps the inode for certain, which deleting does only by chance.
    let found = after_change("", 2, |folder| {
        folder.write("log", rows("b", 0..3));
        folder.rename("log", "other");
    });
    assert_eq!(found.unwrap(), ["b=0", "b=1", "b=2"]);
    let found = after_change("log", 2, |folder| {
        fs::remove_file(folder.path("log")).unwrap();
        folder.write("log", rows("b", 0..3));
    });
    assert_says(found.unwrap_err(), "replaced");
}

#[test]
fn f27_a_rewrite_in_the_middle_of_reading_is_noticed() {
    let folder = Folder::new();
    let path = folder.write("log", rows("a", 0..20_000));
    let mut reader = follow(&path, &[]).unwrap();
    reader.take(10).unwrap();
    let mut file = fs::File::options().write(true).open(&path).unwrap();
    file.write_all(rows("b", 0..20_000).as_bytes()).unwrap();
    let mut out = Collector { records: Vec::new(), limit: usize::MAX };
    reader.0.postpone_listing();
    while reader.0.read(&mut out).unwrap() == Next::Now {}
    assert!(out.records.iter().all(|pair| pair.starts_with('a')));
    assert_says(reader.poll().unwrap_err(), "replaced");
}

#[test]
fn a_truncated_file_can_be_read_from_its_start_on_request() {
    let folder = Folder::new();
    let source = pairs(folder.write("log", rows("a", 0..2))).follow(true).allow_changed_input(true);
    let mut reader = Reader::open(source, &[]).unwrap();
    assert_eq!(reader.rest().unwrap().len(), 2);
    folder.write("log", rows("b", 0..1));
    assert_eq!(reader.poll().unwrap(), ["b=0"]);
}

#[test]
fn new_files_are_read_and_consumed_ones_forgotten() {
    let folder = Folder::new();
    let mut reader = follow(folder.root(), &[]).unwrap();
    for file in 0..REMEMBERED + 5 {
        folder.write(&format!("{file}.tmp"), rows("a", 0..1));
        assert_eq!(reader.poll().unwrap(), NONE);
        folder.rename(&format!("{file}.tmp"), &format!("{file}.jsonl"));
        assert_eq!(reader.poll().unwrap(), ["a=0"]);
        // Kept elsewhere, so that no later file gets its inode.
        folder.rename(&format!("{file}.jsonl"), &format!(".{file}"));
    }
    assert_eq!(reader.poll().unwrap(), NONE);
    assert_eq!(reader.0.positions().len(), REMEMBERED);
}

#[test]
fn files_that_vanish_and_come_back_are_not_read_again() {
    let folder = Folder::new();
    for file in 0..REMEMBERED + 5 {
        folder.write(&format!("in/{file}"), rows("a", 0..1));
    }
    let input = folder.path("in");
    let mut live = follow(&input, &[]).unwrap();
    assert_eq!(live.rest().unwrap().len(), REMEMBERED + 5);
    let before = live.0.positions();
    folder.rename("in", "unmounted");
    assert_eq!(live.poll().unwrap(), NONE);
    let early = follow(&input, &before).unwrap();
    let meanwhile = early.0.positions();

    folder.rename("unmounted", "in");
    folder.append("in/0", rows("a", 1..2));
    folder.write("in/1", rows("b", 0..1));
    for mut reader in [live, early, follow(&input, &meanwhile).unwrap()] {
        assert_eq!(reader.poll().unwrap(), ["a=1", "b=0"]);
    }
}

#[test]
fn more_files_than_may_be_open_all_get_their_turn() {
    let folder = Folder::new();
    for file in 0..40 {
        folder.write(&format!("{file}"), rows("a", 0..3));
    }
    let mut reader = follow(folder.root(), &[]).unwrap();
    let turns = std::iter::from_fn(|| reader.take(1).unwrap().pop());
    assert_eq!(turns.count(), 120);
}
