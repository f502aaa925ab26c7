use super::*;
use crate::source::catalog::{MAX_HELD, REMEMBERED};
use crate::source::files::pause_after;

pub(super) const NONE: [&str; 0] = [];

pub(super) fn rows(key: &str, values: std::ops::Range<u32>) -> String {
    values.map(|value| format!("{{\"k\":\"{key}\",\"v\":{value}}}\n")).collect()
}

pub(super) fn follow(input: &Path, saved: &[FilePosition]) -> Result<Reader<String>, InputError> {
    Reader::open(pairs(input).follow(true), saved)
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
fn f27_a_rewrite_in_the_middle_of_reading_is_noticed() {
    let folder = Folder::new();
    let path = folder.write("log", rows("a", 0..20_000));
    let mut reader = follow(&path, &[]).unwrap();
    reader.take(10).unwrap();
    let mut file = fs::File::options().write(true).open(&path).unwrap();
    file.write_all(rows("b", 0..20_000).as_bytes()).unwrap();
    let mut out = Collector { records: Vec::new(), limit: usize::MAX };
    while reader.0.read(&mut out).unwrap() == Next::Now {}
    assert!(out.records.iter().all(|pair| pair.starts_with('a')));
    assert_says(reader.settle().unwrap_err(), "replaced");
}

#[test]
fn a_truncated_file_can_be_read_from_its_start_on_request() {
    let folder = Folder::new();
    let source = pairs(folder.write("log", rows("a", 0..2))).follow(true).allow_changed_input(true);
    let mut reader = Reader::open(source, &[]).unwrap();
    assert_eq!(reader.rest().unwrap().len(), 2);
    folder.write("log", rows("b", 0..1));
    assert_eq!(reader.settle().unwrap(), ["b=0"]);
    assert_says(warnings(), "log has changed or is gone");
}

#[test]
fn files_that_vanish_and_come_back_are_not_read_again() {
    let folder = Folder::new();
    for file in 0..MAX_HELD + REMEMBERED {
        folder.write(&format!("in/{file}"), rows("a", 0..1));
    }
    let input = folder.path("in");
    let mut live = follow(&input, &[]).unwrap();
    assert_eq!(live.rest().unwrap().len(), MAX_HELD + REMEMBERED);
    let before = live.0.positions();
    folder.rename("in", ".unmounted");
    assert_eq!(live.settle().unwrap(), NONE);
    let mut early = follow(&input, &before).unwrap();
    assert_eq!(early.settle().unwrap(), NONE);
    let meanwhile = early.0.positions();

    folder.rename(".unmounted", "in");
    folder.append("in/0", rows("a", 1..2));
    folder.write("in/new", rows("b", 0..1));
    for mut reader in [live, early, follow(&input, &meanwhile).unwrap()] {
        assert_eq!(reader.settle().unwrap(), ["a=1", "b=0"]);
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

#[test]
fn files_with_equal_rows_all_count_and_consumed_ones_are_forgotten() {
    type Consume = fn(&Folder, &str);
    let delete: Consume = |folder, name| folder.remove(&format!("in/{name}"));
    let put_away: Consume =
        |folder, name| folder.rename(&format!("in/{name}"), &format!("done/{name}"));
    for (consume, remembered) in [(delete, REMEMBERED), (put_away, REMEMBERED + MAX_HELD)] {
        let folder = Folder::new();
        folder.write("in/part-0.jsonl", rows("a", 0..1));
        let mut reader = follow(&folder.path("in"), &[]).unwrap();
        assert_eq!(reader.rest().unwrap(), ["a=0"]);
        for file in 1..remembered + 20 {
            consume(&folder, &format!("part-{}.jsonl", file - 1));
            folder.write(&format!("in/part-{file}.jsonl"), rows("a", 0..1));
            reader.list_after(QUIET).unwrap();
            assert_eq!(reader.rest().unwrap(), ["a=0"]);
        }
        assert_eq!(reader.settle().unwrap(), NONE);
        assert!(reader.0.positions().len() <= remembered + 2, "{}", reader.0.positions().len());
        assert_eq!(warnings(), "");
    }
}

#[test]
fn a_file_that_is_deleted_before_its_turn_is_read_or_named() {
    let (folder, count) = (Folder::new(), MAX_HELD + 3);
    let mut reader = follow(folder.root(), &[]).unwrap();
    (0..count)
        .for_each(|file| drop(folder.write(&format!("{file}.log"), rows(&file.to_string(), 0..1))));
    reader.list_after(QUIET).unwrap();
    (0..count).for_each(|file| folder.remove(&format!("{file}.log")));
    let (found, said) = (reader.settle().unwrap(), warnings());
    assert_eq!(found.len(), MAX_HELD);
    for file in 0..count {
        let is_named = said
            .contains(&format!("/{file}.log is gone or was overwritten, and its rows went unread"));
        assert_ne!(found.contains(&format!("{file}=0")), is_named, "{file}: {said}");
    }
}

#[test]
fn a_last_row_without_a_line_end_is_told_of_and_read_once_its_file_is_deleted() {
    for count in [1, 2] {
        let folder = Folder::new();
        folder.write("a.jsonl", rows("a", 0..count).trim_end());
        let mut reader = follow(folder.root(), &[]).unwrap();
        assert_eq!(reader.poll().unwrap().len(), count as usize - 1);
        assert_eq!(warnings(), "");
        assert_eq!(reader.settle().unwrap(), NONE);
        assert_eq!(warnings().matches("a.jsonl: its last row has no line end").count(), 1);
        folder.pack("a.jsonl");
        assert_eq!(reader.settle().unwrap(), [format!("a={}", count - 1)]);
        assert_says(warnings(), "a.jsonl was deleted with an unfinished end");
    }
}

#[test]
fn the_pause_after_a_listing_has_both_bounds() {
    let pauses = [0, 2, 60, 5000].map(|took| pause_after(Duration::from_millis(took)).as_millis());
    assert_eq!(pauses, [50, 200, 1000, 1000]);
}
