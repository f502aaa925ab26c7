use super::*;

#[test]
fn ordinary_files_read_like_a_clean_one() {
    for text in [
        "{\"k\":\"a\",\"v\":1}\n{\"k\":\"b\",\"v\":2.5}\n",
        "\u{feff}{\"k\":\"a\",\"v\":1}\r\n\r\n \r\n{\"k\":\"b\",\"v\":25e-1}",
        "{ \"v\" : \"1\", \"k\" : \"a\" }\r{\"\\u006b\":\"\\u0062\",\"v\":\" 2.50\"}\r",
        "{\"K\":\"a\",\"V\":1}\n{\"K\":\"b\",\"V\":2.5}\n",
        "{\"x\":{\"k\":0,\"l\":[{\"v\":[]}]},\"k\":\"a\",\"v\":1}\n{\"k\":\"b\",\"v\":2.5}\n",
    ] {
        assert_eq!(read("in.jsonl", text), "a=1 b=2.5", "{text:?}");
        assert_eq!(read("no-extension", text), "a=1 b=2.5", "{text:?}");
    }
}

#[test]
fn keys_are_text_and_may_be_missing() {
    let text = r#"{"k":7.0,"v":null}
        {"v":"NA"}
        {"k":null,"v":""}
        {"k":true}
        {"k":"\ud83d\ude00\n","v":0.30000000000000004}"#;
    assert_eq!(read("in.jsonl", text), "7.0=- -=- -=- true=- 😀\n=0.30000000000000004");
}

#[test]
fn dotted_paths_reach_nested_and_dotted_keys() {
    let folder = Folder::new();
    let text = "{\"a\":{\"b\":{\"c\":1}}}\n{\"a.b\":{\"c\":2}}\n{\"a\":[{\"b\":{\"c\":3}}]}\n";
    let source = FileSource::rows(folder.write("in", text), ["a.b.c"], |row| row.decimal(0));
    let values = Reader::open(source, &[]).unwrap().rest().unwrap();
    assert_eq!(values, [Some(1.into()), Some(2.into()), None]);
}

#[test]
fn invalid_json_is_refused_wherever_the_fault_is() {
    let good = "{\"k\":\"a\",\"v\":1,\"x\":2}\n";
    let deep = format!("{{\"x\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    for (bad, cause) in [
        (r#"{"k":"a","v":1,"x":02}"#, "unexpected \"2}\" at byte 21"),
        (r#"{"k":"a","v":1,"x":2}{"k":"b"}"#, "not valid JSON"),
        (r#"{"k":"a","v":1,"x":2,}"#, "not valid JSON"),
        (r#"{"k":"a","v":1,"x":"\q"}"#, "not valid JSON"),
        (r#"{"k":"a","v":1,"x":"2"#, "ends too soon"),
        (r#"{"k":"a","v":NaN,"x":2}"#, "not valid JSON"),
        (r#"{"k":"a","v":1,"v":2}"#, "has it twice"),
        (r#"{"k":["a"],"v":1,"x":2}"#, "not a single value"),
        (r#"{"k":"\ud83d","v":1,"x":2}"#, "half a surrogate"),
        (r#"{"k":"a","v":true,"x":2}"#, "is not a number"),
        ("17", "not a JSON object"),
        (&deep, "more than 128 levels"),
    ] {
        let message = read("in.jsonl", format!("{good}{good}{bad}\n{good}"));
        assert_says(&message, ", line 3");
        assert_says(&message, cause);
    }
    assert_says(read("in.json", "[\n{\"k\":1}\n]\n"), "one JSON array");
    assert_says(read("in.json", "{\n  \"k\": 1\n}\n"), "indented JSON");
}

#[test]
fn a_field_that_no_row_has_is_taken_for_a_typo() {
    let text = "{\"key\":\"a\",\"v\":1,\"w\":{\"x\":[]}}\n";
    assert_says(read("in.jsonl", text), "no field \"k\"; the fields are: key, v, w.x");
    assert_eq!(read_with("in.jsonl", text, ReadOptions::new().allow_unseen_fields(true)), "-=1");
    let sparse = format!("{}{{\"k\":\"z\"}}\n", text.repeat(5000));
    assert!(read("in.jsonl", sparse).ends_with("-=1 z=-"));
}

#[test]
fn bad_rows_can_flow_on_as_records() {
    let folder = Folder::new();
    let path =
        folder.write("in.jsonl", "{\"k\":\"a\",\"v\":\"x\"}\r\n{oops\n{\"k\":\"b\",\"v\":2}\n");
    let describe =
        |bad: crate::BadRow| format!("{:?} {:?} {}", bad.line(), bad.field(), bad.text());
    let records = Reader::open(pairs(path).on_bad_row(describe), &[]).unwrap().rest().unwrap();
    assert_eq!(records, [r#"Some(1) Some("v") {"k":"a","v":"x"}"#, "Some(2) None {oops", "b=2"]);
}
