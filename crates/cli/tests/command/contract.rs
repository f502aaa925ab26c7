//! What a job writes when nothing goes wrong.

use std::collections::BTreeMap;
use std::fs;

use crate::scene::{FLIGHTS, Scene};

#[test]
fn flights_give_the_totals_of_a_plain_count_on_any_number_of_workers() {
    let text = fs::read_to_string(FLIGHTS).unwrap();
    let mut totals = BTreeMap::<(&str, &str), (u64, Option<i64>)>::new();
    for cells in text.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>()) {
        let (count, sum) = totals.entry((cells[11], &cells[18][..10])).or_default();
        *count += 1;
        *sum = cells[8].parse::<i64>().map_or(*sum, |delay| Some(sum.unwrap_or(0) + delay));
    }
    let line = |((key, day), (count, sum)): ((&str, &str), (u64, Option<i64>))| {
        let sum = sum.map_or("null".to_owned(), |sum| sum.to_string());
        format!(r#"{{"key":"{key}","window_start":"{day}T00:00:00Z","count":{count},"sum":{sum}}}"#)
    };
    let mut expected: Vec<_> = totals.into_iter().map(line).collect();
    expected.sort();
    for options in
        ["--workers 1", "--workers 2", "--workers 5", "--state disk --state-cache-bytes 9999"]
    {
        let scene = Scene::new();
        scene.write("in.csv", &text);
        let job = "aggregate --input in.csv --key tailnum --sum arr_delay --output out";
        let ended = scene.run(&format!("{job} --time time_hour --window 1d {options}"));
        ended.assert(0, &["finished: 2,699 rows", "started from the beginning"]);
        assert_eq!(scene.lines("part-"), expected, "{options}");
    }
}

#[test]
fn keys_are_text_and_sums_are_exact() {
    let scene = Scene::new();
    scene.write("a.csv", "k,v\nNA,0.1\nNA,0.2\n007,NA\n007,\n7,1e2\n\"q\"\"\\\",-0.50\n");
    scene.write("b.jsonl", "{\"k\":7,\"v\":\"9223372036854775807\"}\n{\"v\":1}\n{\"k\":null}\n");
    scene.run("aggregate --input a.csv b.jsonl --key k --sum v --output out").assert_done();
    let expected = [
        r#"{"key":"007","count":2,"sum":null}"#,
        r#"{"key":"7","count":2,"sum":9223372036854775907}"#,
        r#"{"key":"NA","count":2,"sum":0.3}"#,
        r#"{"key":"q\"\\","count":1,"sum":-0.5}"#,
        r#"{"key":null,"count":2,"sum":1}"#,
    ];
    assert_eq!(scene.lines("part-"), expected);
    scene.run("aggregate --input a.csv --input b.jsonl --key k --output counts").assert_done();
    assert_eq!(scene.lines_in("counts", "part-")[0], r#"{"key":"007","count":2}"#);
}

#[test]
fn f23_a_short_job_publishes_its_tail_without_waiting_for_the_interval() {
    let scene = Scene::with_rows(10);
    scene.write("empty.csv", "");
    let job = "aggregate --input in.csv empty.csv --key k --sum v --emit updates --output out";
    scene.run(&format!("{job} --interval 1h")).assert(0, &["10 rows", "1 checkpoint,"]);
    assert_eq!(scene.lines("part-"), crate::scene::updates(10));
}

#[test]
fn a_row_is_late_once_its_window_has_ended_at_the_watermark() {
    let scene = Scene::new();
    let times = ["10:00", "11:09", "10:30", "11:10", "10:59", "11:00"];
    scene.write(
        "in.csv",
        format!("k,v,t\n{}", times.map(|at| format!("a,1,1969-12-31 {at}\n")).concat()),
    );
    let job = "aggregate --input in.csv --key k --sum v --time t --window 1h";
    scene.run(&format!("{job} --lateness 10m --output out")).assert(0, &["1 late row"]);
    let window = |hour, count| {
        format!(
            r#"{{"key":"a","window_start":"1969-12-31T{hour}:00:00Z","count":{count},"sum":{count}}}"#
        )
    };
    assert_eq!(scene.lines("part-"), [window(10, 2), window(11, 3)]);
    assert_eq!(scene.lines("late-"), [r#"{"key":"a","time":"1969-12-31T10:59:00Z","value":1}"#]);

    scene.run(&format!("{job} --emit updates --output all")).assert_done();
    let all: Vec<_> =
        [10, 11].iter().flat_map(|&hour| [1, 2, 3].map(|n| window(hour, n))).collect();
    assert_eq!(scene.lines_in("all", "part-"), all);
}

#[test]
fn skipped_rows_are_kept_with_their_place() {
    let scene = Scene::new();
    scene.write("in.csv", "k,v\na,1\na,one\n");
    let job = "aggregate --input in.csv --key k --sum v --output out --on-bad-row skip";
    scene.run(job).assert(0, &["1 rejected row"]);
    assert_eq!(scene.lines("part-"), [r#"{"key":"a","count":1,"sum":1}"#]);
    let file = scene.path("in.csv").canonicalize().unwrap();
    let expected = serde_json::json!({
        "file": file, "line": 3, "field": "v", "error": "\"one\" is not a number", "row": "a,one",
    });
    let rejected = scene.lines("rejected-");
    assert_eq!(serde_json::from_str::<serde_json::Value>(&rejected.concat()).unwrap(), expected);
}

#[test]
fn output_inside_an_input_folder_is_not_read() {
    let scene = Scene::with_rows(7);
    scene.write("out/other.csv", "k,v\nx,1\n");
    scene.run("aggregate --input . --key k --sum v --output out").assert_done();
    assert_eq!(scene.lines("part-"), crate::scene::updates(7));
}

#[test]
fn wrong_usage_exits_with_2_and_writes_nothing() {
    let scene = Scene::with_rows(1);
    for (options, cause) in [
        ("--window 1h", "--time"),
        ("--time t", "--window"),
        ("--lateness 1m", "--window"),
        ("--time t --window 0s", "above 0"),
        ("--time t --window 1mo", "length of time"),
        ("--time t --window 1500us", "milliseconds"),
        ("--time t --window 1h --session 1h", "--session"),
        ("--time t --session 1h --slide 1m", "--slide"),
        ("--time t --session 1h --emit updates", "sessions merge"),
        ("--time t --session 1h --partition-by", "--partition-by"),
        ("--time t --window 1d --time-zone Mars/Olympus", "name of a zone"),
        ("--where v", "FIELD OP VALUE"),
        ("--min v --min v", "given twice"),
        ("--delimiter ab", "one ASCII character"),
        ("--delimiter ; --quote ;", "must differ"),
        ("--interval 5", "length of time"),
        ("--workers 0", "--workers"),
        ("--retain 0", "--retain"),
        ("--rate 0", "--rate"),
        ("--claim", "--from"),
        ("--follow --emit final", "--follow"),
        ("--hosts 127.0.0.1:1", "--process"),
        ("--input out", "its own results"),
        ("--input ftp://127.0.0.1/in.csv", "not ftp://"),
        ("--partition-by", "--window"),
        ("--roll-size big", "--roll-size"),
        ("--decimal-places 2", "parquet"),
        ("--checkpoints ftp://127.0.0.1/c", "an s3:// URL"),
        ("--from ftp://127.0.0.1/c", "an s3:// URL"),
        ("--state-dir state", "--state"),
        ("--state-cache-bytes 9999", "--state"),
        ("--peer-timeout 1s", "--hosts"),
        ("--idle-after 1s", "--window"),
        ("--max-row-bytes 0", "--max-row-bytes"),
    ] {
        let ended = scene.run(&format!("aggregate --input in.csv --key k --output out {options}"));
        ended.assert(2, &[cause]);
        assert!(!scene.path("out").exists(), "{options}");
    }
    scene.run("aggregate --input in.csv --key k --output -").assert(2, &["standard output"]);
    for tool in ["verify", "savepoint c"] {
        scene.run(&format!("{tool} ftp://user:secret@127.0.0.1/c")).assert(2, &["use ftp://: "]);
    }
}

#[test]
fn a_process_listens_where_it_is_told_to() {
    let scene = Scene::with_rows(1);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let job = "aggregate --input in.csv --key k --output out --hosts 127.0.0.1:1,127.0.0.1:2";
    scene.run(&format!("{job} --process 0 --listen {address}")).assert(1, &[&address]);
}

#[test]
fn the_first_and_the_last_day_have_their_windows() {
    let scene = Scene::new();
    scene.write("in.csv", "k,t\na,0001-01-01\na,9999-12-31 23:59:59.999\n");
    scene
        .run("aggregate --input in.csv --key k --time t --window 250ms --output out")
        .assert_done();
    let line = |start| format!(r#"{{"key":"a","window_start":"{start}Z","count":1}}"#);
    assert_eq!(scene.lines("part-"), ["0001-01-01T00:00:00", "9999-12-31T23:59:59.75"].map(line));
}

#[test]
fn only_a_changed_option_is_met_with_advice_to_change_it_back() {
    let scene = Scene::with_rows(1);
    let job = "aggregate --input in.csv --key k --output out";
    let ended = scene.run(&format!("{job} --from nowhere"));
    ended.assert(1, &["nowhere"]);
    assert!(!ended.said.contains("earlier options"), "{}", ended.said);
    scene.run(job).assert_done();
    scene.run(&format!("{job} --sum v")).assert(1, &["--sum was", "earlier options"]);
}
