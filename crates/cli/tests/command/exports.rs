//! Files as other programs export them: each gives the right rows, or names the option that does.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::scene::{Ended, Scene, rows, wait_until};

/// Runs a job on `in.csv` by the key `k`, and gives its results as `key=count` or `key=count/sum`.
fn read(bytes: &[u8], options: &str) -> (Ended, String) {
    let scene = Scene::new();
    scene.write("in.csv", bytes);
    let ended =
        scene.run(&format!("aggregate --input in.csv --key k --output out --workers 2 {options}"));
    (ended, results(&scene))
}

fn results(scene: &Scene) -> String {
    let short = |line: &String| {
        let row: Value = serde_json::from_str(line).unwrap();
        let day = row.get("window_start").map(|it| format!("@{}", &it.as_str().unwrap()[..10]));
        let sum = row.get("sum").map(|sum| format!("/{sum}"));
        let key = row["key"].as_str().unwrap();
        format!("{key}{}={}{}", day.unwrap_or_default(), row["count"], sum.unwrap_or_default())
    };
    Vec::from_iter(scene.lines("part-").iter().map(short)).join(" ")
}

#[track_caller]
fn reads_quietly(bytes: impl AsRef<[u8]>, options: &str, expected: &str) {
    let (ended, found) = read(bytes.as_ref(), options);
    ended.assert_done();
    assert!(!ended.said.contains("WARN"), "{}", ended.said);
    assert_eq!(found, expected);
}

/// The job ends with `code` and names the cause and the option with which `cure` starts.
#[track_caller]
fn asks(
    bytes: impl AsRef<[u8]>,
    options: &str,
    (code, cause): (i32, &str),
    cure: &str,
    expected: &str,
) {
    let (ended, _) = read(bytes.as_ref(), options);
    ended.assert(code, &[cause, cure.split(' ').next().unwrap()]);
    assert_eq!(ended.said.matches(cause).count(), 1, "{}", ended.said);
    reads_quietly(bytes, &format!("{options} {cure}"), expected);
}

#[test]
fn what_joining_files_leaves_between_rows_is_passed_over() {
    for text in [
        "\u{feff}k,v\nx,1\n\u{feff}x,2\n\u{feff}\"y\",4\n",
        "k,v\nx,1\n\"k\",\"v\"\n\"x\",\"2\"\nK, V\r\ny,4\n",
        "k,v\r\nx,1\r\n\u{1a}k,v\r\nx,2\r\ny,4\r\n\u{1a}",
        "v,k\n1,x\n2,x\n4,y\u{1a}",
        "k,v,a,b\nx,1,,\nk,v,b,a\nx,2,,\ny,4,,\n",
    ] {
        reads_quietly(text, "--sum v", "x=2/3 y=1/4");
    }
    reads_quietly(
        "\u{feff}{\"k\":\"x\"}\r\n\u{1a}{\"k\":\"x\"}\r\n\u{1a}",
        "--format jsonl",
        "x=2",
    );
}

#[test]
fn a_second_header_in_another_order_stops_even_a_job_that_skips_rows() {
    let (ended, found) =
        read(b"k,v,w\nx,1,10\n\"w\",\"V\",\"k\"\n20,2,x\n", "--sum v --on-bad-row skip");
    ended.assert(1, &["line 3", "a second header"]);
    assert_eq!(found, "");
    reads_quietly("k,w,n\nw,k,3\n", "", "w=1");
}

#[test]
fn spaces_around_a_quoted_key_are_kept_with_a_warning() {
    let (ended, found) = read(b"{\"k\":\"x\"}\n{\"k\":\"x \"}\n", "--format jsonl");
    ended.assert(0, &["in.csv: \"x \" keeps the spaces"]);
    assert_eq!(found, "x =1 x=1");
    reads_quietly("k,v\n x ,\" 1\"\n", "--sum v", "x=1/1");
}

#[test]
fn a_hole_of_nul_bytes_is_named() {
    let hole = "\0".repeat(20);
    for (text, options) in [
        (format!("k,v\nx,1\n{hole}x,2\n"), ""),
        (format!("{hole}{{\"k\":\"x\"}}\n{hole}{{\"k\":\"x\"}}\n"), "--format jsonl"),
    ] {
        let (ended, found) = read(text.as_bytes(), options);
        ended.assert(0, &["in.csv: NUL bytes"]);
        assert_eq!(found, "x=2");
    }
    read(format!("k,v\nx,1\ny{hole}x,2\nx,3\n").as_bytes(), "")
        .0
        .assert(1, &["line 3", "NUL bytes"]);
}

#[test]
fn a_file_in_another_dialect_names_the_option_for_it() {
    let (sum, both) = ("--sum v", "x=1/1 y=1/2");
    for (text, cause, cure) in [
        ("k:v\nx:1\ny:2\n", "no field \"k\"", "--delimiter :"),
        ("'k','v'\n'x','1'\n'y','2'\n", "no field \"k\"", "--quote '"),
        ("k,v,n\nx,1,'a,b'\ny,2,\n", "has 4 fields", "--quote '"),
        ("k\tn\tv\nx\t\"Red\" Sky\t1\ny\t\t2\n", "after its closing quote", "--quote none"),
        ("k\tn\tv\nx\t\"Wait\t1\ny\tNo.\"\t2\n", "could each be a row", "--quote none"),
        ("k\tn\tv\nx\t\"Wait\t1\ny\tNo.\t2\n", "never closed", "--quote none"),
        ("k,n,v\nx,\"a 3\\\" nail\",1\ny,\"\\\\\",2\n", "after its closing quote", "--escape \\"),
        ("k,n,v\nx,a\\,b,1\ny,C:\\dir,2\n", "has 4 fields", "--escape \\"),
        ("k,v\nx,1\n# a 3\" note\ny,2\n", "has 1 field", "--comment #"),
        ("k,v\nx,1\n// one, \"two\", three\ny,2\n", "has 3 fields", "--comment //"),
        ("#Version: 2\n#Fields: n k v\n7\tx\t1\n8\ty\t2\n", "no field \"k\"", "--columns n,k,v"),
        ("x;1\ny;2\n", "no field \"k\"", "--columns k,v"),
        ("from,to\n\nk,v\nx,1\ny,2\n", "no field \"k\"", "--skip-rows 2"),
    ] {
        asks(text, sum, (1, cause), cure, both);
    }
    asks("# log\nk,v\nx,1\n#z,9\ny,2\n", sum, (0, "is read as data"), "--comment #", both);
    asks("k,n,v\nx,\"a,1\ny,b\",2\n", sum, (0, "could each be a row"), "--quote none", both);
    reads_quietly("k\tn\tv\nx\t\"a\t1\ny\tb\"\t2\n", "--sum v --quote \"", "x=1/2");
    reads_quietly("x;0,5;1,5\n", "--columns k,v,w --sum v", "x=1/0.5");
    reads_quietly("k,v\n#fff,1\n", sum, "#fff=1/1");
}

#[test]
fn a_header_that_does_not_fit_its_rows_is_named() {
    let named = "--skip-rows 1 --columns row,k,v,note";
    asks(
        "k\tv\tnote\n1\tx\t5\t\n2\tx\t6\t\n",
        "",
        (0, "one field more than the header"),
        named,
        "x=2",
    );
    asks("k;v;w\n;[kg];[m]\nx;1;2\nx;3;5\n", "", (1, "second header"), "--on-bad-row skip", "x=2");
    let replaced = "--skip-rows 2 --columns k,v,w";
    asks("k;v;w\nname;kg;m\nx;1;2\nx;3;5\n", "", (0, "words where other rows"), replaced, "x=2");
}

#[test]
fn a_value_with_two_readings_names_the_option_for_it() {
    let (sum, days) = ("--sum v", "--time t --window 1d");
    asks("k,v,w\nx,2.500,\"7,25\"\n", sum, (1, "ambiguous"), "--decimal comma", "x=1/2500");
    asks("k,v\nx,2\nx,n/a\nx,-\n", sum, (1, "not a number"), "--null n/a --null -", "x=3/2");
    reads_quietly("k,v\nx,2\nx,-999\n", "--sum v --null -999", "x=2/2");
    read("k,v\nx,€4.10\n".as_bytes(), sum).0.assert(1, &["line 2", "currency"]);
    asks(
        b"k\n\x8Cl\xB9sk\n\xA3eba\n",
        "",
        (0, "Windows-1252"),
        "--encoding windows-1250",
        "Łeba=1 Śląsk=1",
    );
    for (time, cure) in [("1999", "%Y"), ("199901", "%Y%m"), ("1999010107", "%Y%m%d%H")] {
        let cure = format!("--time-format {cure}");
        asks(format!("k,t\nx,{time}\n"), days, (1, "ambiguous"), &cure, "x@1999-01-01=1");
    }
    asks("k,t\nx,5\nx,70\n", days, (0, "count from 1970"), "--time-format s", "x@1970-01-01=2");
    reads_quietly("k,t\nx,19990101\nx,0\n", &format!("{days} --on-bad-row skip"), "x@1999-01-01=1");
}

#[test]
fn a_row_of_totals_is_known_by_its_sums() {
    let (sum, drop, sure) = ("--sum v", "--totals-row drop", (1, "holds the totals"));
    asks(
        "d;k;v\n1.2.2020;x;1.200,50\n2.2.2020;x;3,00\nSumme;;1.203,50\n;;\n",
        sum,
        sure,
        drop,
        "x=2/1203.5",
    );
    asks("k,v\nx,0.33\nx,0.33\nx,0.33\nx,0.33\n合計,1.33\n", sum, sure, drop, "x=4/1.32");
    asks("k,v\nx,4\nx,7\nAll,11\n", sum, (0, "may hold the totals"), drop, "x=2/11");
    asks(
        "k,v\nx,4\nx,7\ny,11\n",
        sum,
        (0, "may hold the totals"),
        "--totals-row keep",
        "x=2/11 y=1/11",
    );
    reads_quietly("k,n,v\nx,,4\nx,,7\nTotal,,9\n", sum, "Total=1/9 x=2/11");
    reads_quietly("id,k,v\n1,x,5\n2,x,7\n3,y,9\n", sum, "x=2/12 y=1/9");
    read(b"k,v\nx,4\nx,7\ny,9\n", drop).0.assert(0, &["does not hold the totals"]);
    // Beyond one worker's first block, and with both signs.
    let long =
        format!("k,v\n{}Net,7000\n", format!("x,3{0}\nx,-2{0}\n", " ".repeat(80)).repeat(7000));
    asks(
        long.replace("Net", "Net,").replace("k,v", "k,n,v").replace("x,", "x,a,"),
        sum,
        sure,
        drop,
        "x=14000/7000",
    );
    asks(long, sum, (0, "may hold the totals"), drop, "x=14000/7000");
}

#[test]
fn a_followed_row_of_totals_waits_for_the_rows_after_it() {
    let scene = Scene::new();
    scene.write("in.csv", "k,v\nx,1\nx,2\nx,3\nx,4\ny,10\n");
    let mut running =
        scene.start("aggregate --input in.csv --key k --output out --follow --interval 10ms");
    running.wait_to_say("only if more rows follow");
    scene.wait_for_lines("part-", 4);
    assert_eq!(results(&scene), "x=1 x=2 x=3 x=4");
    scene.append("in.csv", "z,1\n");
    scene.wait_for_lines("part-", 6);
    running.signal(Signal::SIGTERM).wait().assert_done();
    assert_eq!(results(&scene), "x=1 x=2 x=3 x=4 y=1 z=1");
}

#[test]
fn a_file_that_is_still_being_copied_is_left_out() {
    let scene = Scene::new();
    for name in ["1.csv", "2.csv._COPYING_", "3.csv.filepart"] {
        scene.write(&format!("in/{name}"), "k\nx\n");
    }
    scene.run("aggregate --input in --key k --output out").assert_done();
    assert_eq!(results(&scene), "x=1");
}

#[test]
fn an_overlong_row_is_set_aside_with_all_its_bytes() {
    let long = "y\n".repeat(700_000);
    for (name, before, row, after) in [
        ("in.csv", "k,v\nx,1\n", format!("\"{long}\",1"), "\nx,2\n"),
        (
            "in.jsonl",
            "",
            serde_json::json!({"k": long}).to_string(),
            "\n{\"k\":\"x\"}\n{\"k\":\"x\"}\n",
        ),
    ] {
        let scene = Scene::new();
        scene.write(name, format!("{before}{row}{after}"));
        let job = format!(
            "aggregate --input {name} --key k --output out --max-row-bytes 100 --workers 3"
        );
        scene.run(&job).assert(1, &["longer than the limit of 100", "--on-bad-row skip"]);
        scene.run(&format!("{job} --on-bad-row skip")).assert(0, &["1 rejected row"]);
        let rejected: Value = serde_json::from_str(&scene.lines("rejected-").concat()).unwrap();
        assert!(rejected["row"] == row);
        assert_eq!(results(&scene), "x=2");
    }
}

#[test]
fn an_option_that_changes_what_earlier_rows_meant_is_refused() {
    let scene = Scene::new();
    let job = "aggregate --input in --key k --sum v --output out --follow --interval 10ms";
    let stop_at = |options: &str, lines| {
        let epochs = || scene.path("out/.checkpoints/epochs").read_dir().map_or(0, Iterator::count);
        let (before, running) = (epochs(), scene.start(&format!("{job} {options}")));
        wait_until(|| epochs() > before);
        scene.wait_for_lines("part-", lines);
        running.signal(Signal::SIGTERM).wait().assert_done();
    };
    // No row has been read yet, so any option may still change.
    fs::create_dir(scene.path("in")).unwrap();
    stop_at("--delimiter ;", 0);
    scene.write("in/a.csv", format!("k,v\n{}", rows(7)));
    stop_at("--decimal point", 7);
    // A run that reads nothing must not forget it.
    stop_at("--decimal point", 7);
    for (options, change) in [
        ("", "now it has the default options"),
        ("--decimal comma", "now it has --decimal comma"),
        ("--decimal point --null 1", "--null 1"),
        ("--decimal point --quote none --skip-rows 1", "--quote none --skip-rows 1"),
    ] {
        scene.run(&format!("{job} {options}")).assert(1, &["read with --decimal point", change]);
    }
    scene.append("in/a.csv", "0,n/a\n");
    stop_at("--decimal point --null n/a --totals-row keep", 8);
    scene.append("in/a.csv", "0,\"0,5\"\n");
    stop_at("--decimal comma --allow-changed-input", 9);
    assert!(results(&scene).starts_with("0=1/1 0=2/1 0=3/1.5 1=1/1"));
}
