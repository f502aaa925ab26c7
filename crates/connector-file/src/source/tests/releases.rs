//! Positions as the first release stored them, in the forms that no job's fixture has.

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
