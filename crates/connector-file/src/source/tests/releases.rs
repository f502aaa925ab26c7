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
