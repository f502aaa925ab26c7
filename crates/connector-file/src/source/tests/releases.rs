//! Positions as releases stored them, in the forms that no job's fixture has.

use serde_json::{Value, json};

use super::*;

/// What is left to read in a file with these bytes, from a position that has these fields.
fn rest(bytes: &[u8], fields: &Value) -> Vec<String> {
    let folder = Folder::new();
    let path = folder.write("in.csv", bytes).canonicalize().unwrap();
    let mut stored = json!({"input": path, "path": path, "size": bytes.len(), "id": null});
    stored.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let position: FilePosition = serde_json::from_value(stored.clone()).unwrap();
    let again = serde_json::to_value(&position).unwrap();
    assert!(stored.as_object().unwrap().iter().all(|(name, value)| again[name] == *value));
    Reader::open(pairs(path), &[position]).unwrap().rest().unwrap()
}

#[test]
fn converted_offsets_of_version_1_leave_the_byte_order_mark_out() {
    let fields = json!({
        "done": [[0, 9]], "decoded": true, "encoding": "UTF-16LE", "drained": false, "gone": false,
        "marks": [{"start": 0, "end": 26, "hash": 10_492_765_515_716_990_803_u64, "open_row": false}],
    });
    assert_eq!(rest(&utf16("\u{feff}k,v\né,1\nb,2\n", u16::to_le_bytes), &fields), ["b=2"]);
}

#[test]
fn plain_offsets_of_version_1_count_the_mark_and_can_have_gaps() {
    let fields = json!({
        "done": [[0, 12], [16, 19]], "decoded": false, "drained": false, "gone": false,
        "marks": [{"start": 0, "end": 19, "hash": 2_865_943_959_239_982_316_u64, "open_row": true}],
    });
    assert_eq!(rest("\u{feff}k,v\né,1\nb,2\nc,3".as_bytes(), &fields), ["b=2"]);
}

/// A followed `log` as the first release saved it after its first row.
fn followed(folder: &Folder, name: &str, bytes: &[u8], decoded: bool) -> Vec<FilePosition> {
    let path = folder.write(name, bytes).canonicalize().unwrap();
    let id = crate::input::Listed::at(&path).unwrap().id;
    let hash = xxhash_rust::xxh64::xxh64(bytes, 0);
    let stored = json!([{
        "input": format!("{}@1767225600000000", path.display()), "path": path, "size": bytes.len(),
        "id": id, "done": [[0, 8]], "decoded": decoded, "drained": true, "gone": false,
        "marks": [{"start": 0, "end": bytes.len(), "hash": hash, "open_row": false}],
    }]);
    serde_json::from_value(stored).unwrap()
}

#[test]
fn a_log_of_version_1_is_found_after_it_was_rotated_and_packed() {
    let folder = Folder::new();
    let old = fs::File::open(folder.write("log.3.gz", gzip("k,v\nold,1\n"))).unwrap();
    old.set_modified(std::time::UNIX_EPOCH).unwrap();
    let saved = followed(&folder, "log", b"k,v\na,1\n", false);
    folder.append("log", "a,2\n");
    folder.rename("log", "log.2");
    folder.pack("log.2");
    folder.write("log.1.gz", gzip("k,v\nb,1\n"));
    folder.write("log", "k,v\nc,1\n");
    let mut reader = Reader::open(pairs(folder.path("log")).follow(true), &saved).unwrap();
    assert_eq!(reader.settle().unwrap(), ["a=2", "b=1", "c=1"]);
}

#[test]
fn an_archive_of_version_1_cannot_be_known_unpacked() {
    let folder = Folder::new();
    let saved = followed(&folder, "a.csv.gz", &gzip("k,v\na,1\n"), true);
    folder.remove("a.csv.gz");
    folder.write("a.csv", "k,v\na,1\n");
    let error = Reader::open(pairs(folder.root()), &saved).err().unwrap();
    assert_says(error, "it seems to be a.csv.gz unpacked");
}

/// Positions of release 2, whose files were in `/in`. Their ids fit no file of today.
fn of_release_2(folder: &Folder, stored: &str) -> Vec<FilePosition> {
    let root = folder.root().canonicalize().unwrap();
    let stored = stored.replace("/in/", &format!("{}/", root.display()));
    let positions: Vec<FilePosition> = serde_json::from_str(&stored).unwrap();
    assert_eq!(json!(positions), stored.parse::<Value>().unwrap());
    positions
}

#[test]
fn a_log_of_release_2_is_found_after_a_rotation_and_its_older_generation_stays_unread() {
    let stored = r#"[
        {"input": "/in/log@1767225600000001", "path": "/in/log.1.gz", "size": 30,
         "id": {"inode": 1, "created": 1}, "done": [], "decoded": true, "drained": false, "marks": [],
         "gone": false, "packed": true, "first_row": 782254278387377370, "since": 1, "skipped": "older",
         "text_marks": [{"start": 0, "end": 10, "hash": 14125058912321110968, "open_row": false}]},
        {"input": "/in/log@1767225600000000", "path": "/in/log", "size": 8,
         "id": {"inode": 2, "created": 2}, "done": [[0, 8]], "decoded": false, "drained": true,
         "gone": false, "first_row": 10461942835648366987, "since": 2,
         "marks": [{"start": 0, "end": 8, "hash": 15148929304736171375, "open_row": false}]}]"#;
    let folder = Folder::new();
    let old = fs::File::open(folder.write("log.2.gz", gzip("k,v\nold,1\n"))).unwrap();
    old.set_modified(std::time::UNIX_EPOCH).unwrap();
    folder.write("log.1.gz", gzip("k,v\na,1\na,2\n"));
    folder.write("log", "k,v\nb,1\n");
    let saved = of_release_2(&folder, stored);
    let mut reader = Reader::open(pairs(folder.path("log")).follow(true), &saved).unwrap();
    assert_eq!(reader.settle().unwrap(), ["a=2", "b=1"]);
}

#[test]
fn an_archive_of_release_2_is_known_unpacked() {
    let stored = r#"[
        {"input": "/in/b.csv.gz@1767225600000000", "path": "/in/b.csv.gz", "size": 28,
         "id": {"inode": 1, "created": 1}, "done": [[0, 8]], "decoded": true, "drained": true,
         "gone": false, "packed": true, "first_row": 14823331546639697445, "since": 1,
         "marks": [{"start": 0, "end": 28, "hash": 16715001941348684808, "open_row": false}],
         "text_marks": [{"start": 0, "end": 8, "hash": 18190841271608108046, "open_row": false}]}]"#;
    let folder = Folder::new();
    folder.write("b.csv", "k,v\nb,1\nb,2\n");
    let saved = of_release_2(&folder, stored);
    let mut reader = Reader::open(pairs(folder.root()).follow(true), &saved).unwrap();
    assert_eq!(reader.settle().unwrap(), ["b=2"]);
}
