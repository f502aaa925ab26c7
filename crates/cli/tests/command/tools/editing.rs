//! `holdpoint edit`, and the forms of `state` that go with it.

use std::fs::File;

use nix::sys::signal::SIGTERM;

use super::Site;
use crate::scene::{Ended, FLIGHTS, Scene, rows};

const JOB: &str = "aggregate --input in.csv --key k --sum v";

impl Site {
    pub(super) fn edit(&self, arguments: &str, lines: &str) -> (Ended, String) {
        self.scene.write("changes.jsonl", lines);
        let mut command = self.command(&format!("edit {arguments}"));
        let output =
            command.stdin(File::open(self.scene.path("changes.jsonl")).unwrap()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (Ended { code: output.status.code(), said: text(output.stderr) }, text(output.stdout))
    }

    fn sorted_state(&self, place: &str) -> Vec<String> {
        let mut lines =
            Vec::from_iter(self.print(&format!("state {place}")).lines().map(str::to_owned));
        lines.sort();
        lines
    }

    /// Has `job` read all of its input, and stops it with `@/saved`.
    fn stop_at_the_end(&self, job: &str, is_done: &str) {
        let mut running =
            self.start(&format!("{job} --follow --interval 50ms --workers 3 --checkpoints @/job"));
        crate::scene::wait_until(|| {
            running.has_ended() || self.run("state @/job").1.contains(is_done)
        });
        running.signal(SIGTERM).wait().assert_done();
        self.print("savepoint @/job @/saved");
    }
}

fn keys_are_mended(site: Site) {
    let job = format!("{JOB} --emit updates");
    site.scene.append("in.csv", "last,1\n");
    site.stop_at_the_end(&format!("{job} --output first"), "last");
    let lines = site.print("state @/saved --key 0").replace(r#""sum":10"#, r#""sum":0.5"#)
        + r#"{"step":"totals","state":"value","key":"1","remove":true}
{"step":"totals","key":"last","remove":true}
{"step":"totals","state":"value","key":null,"value":{"count":5,"sum":null}}
{"step":"totals","state":"value","key":"new","value":{"count":5,"sum":"-1.25"}}"#;
    let before = site.paths("");
    site.scene.append("in.csv", &(rows(7) + "new,1\n"));
    for (source, options) in [("saved", "--workers 2"), ("job", "--workers 1 --state disk")] {
        let (ended, printed) = site.edit(&format!("@/{source} @/then/{source}"), &lines);
        ended.assert_done();
        assert!(printed.ends_with("with 3 set and 2 removed\n"), "{printed}");
        site.print(&format!("verify @/then/{source}"));
        site.print(&format!("{job} --from @/then/{source} --output {source} {options}"));
        let line = |key, count, sum| format!(r#"{{"key":"{key}","count":{count},"sum":{sum}}}"#);
        let mut expected = vec![line("0", 11, "1.5"), line("1", 1, "1")];
        expected.extend(["2", "3", "4", "5", "6"].map(|key| line(key, 11, "11")));
        expected.push(line("new", 6, "-0.25"));
        let null = site.json(&format!("state {source}/.checkpoints --key null"));
        assert_eq!(null["value"]["count"], 5);
        assert_eq!(site.scene.lines_in(source, "part-"), expected);
    }
    let mut after = site.paths("");
    after.retain(|path| !path.starts_with("then/"));
    assert_eq!(after, before);
}

#[test]
fn keys_are_mended_in_a_folder() {
    keys_are_mended(Site::in_folder(Scene::with_rows(70)));
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn keys_are_mended_on_s3() {
    keys_are_mended(Site::on_s3(Scene::with_rows(70)));
}

#[test]
fn a_new_window_closes_like_the_others() {
    let site = Site::in_folder(Scene::new());
    site.scene.write("in.csv", "k,v,t\na,1,2026-03-29T10:00:00Z\n");
    let job = format!("{JOB} --time t --window 1d --time-zone Europe/Berlin");
    site.stop_at_the_end(&format!("{job} --output first"), "windows");
    let state = site.print("state @/saved --key a");
    let window = state.lines().find(|line| line.contains("windows")).unwrap();
    site.edit("@/saved @/more", &window.replace(r#""a""#, r#""b""#)).0.assert_done();
    assert_eq!(site.print("state @/more --key b"), state.replace(r#""a""#, r#""b""#));
    site.print(&format!("{job} --from @/more --output out"));
    let line = |key| {
        format!(r#"{{"key":"{key}","window_start":"2026-03-28T23:00:00Z","count":1,"sum":1}}"#)
    };
    assert_eq!(site.scene.lines("part-"), ["a", "b"].map(line));
}

#[test]
fn a_bad_edit_names_its_line_and_writes_nothing() {
    let site = Site::in_folder(Scene::with_rows(7));
    site.print(&format!("{JOB} --output out --checkpoints @/job"));
    site.print("savepoint @/job @/saved");
    let (good, before) = (site.print("state @/saved --key 3"), site.scene.files("kept"));
    for (bad, cause) in [
        (
            good.replace(r#""count":1"#, r#""count":"1""#),
            r#"at `count`: "1" is not of the type u64"#,
        ),
        (good.replace(r#""count":1"#, r#""count":-1"#), "-1 is not of the type u64"),
        (good.replace(r#""sum":1"#, r#""sum":"many""#), "at `sum`"),
        (good.replace(r#""3""#, "3"), "its key does not fit"),
        (good.replace("totals", "total"), "no step `total`"),
        (good[..good.len() - 3].to_owned(), "ends too early"),
    ] {
        site.edit("@/saved @/new", &format!("{good}{good}{bad}")).0.assert(1, &["line 3: ", cause]);
    }
    site.edit("@/saved @/new --drop-state totals valeu", "").0.assert(1, &["no state `valeu`"]);
    site.edit("@/typo @/new", "").0.assert(1, &["holds no savepoint"]);
    site.edit("@/saved @/job", &good).0.assert(1, &["not empty"]);
    std::os::unix::fs::symlink("kept/saved", site.scene.path("link")).unwrap();
    for inside in ["@/saved", "@/saved/new", "link/new"] {
        site.edit(&format!("@/saved {inside}"), &good).0.assert(1, &["never changes"]);
    }
    site.edit("@/saved", "").0.assert(2, &["DESTINATION"]);
    assert_eq!(site.scene.files("kept"), before);
    assert!(!site.scene.path("kept/new").exists());
}

#[test]
fn printed_lines_change_nothing_in_the_checkpoints_of_any_release() {
    let (site, crates) =
        (Site::in_folder(Scene::new()), concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    for (number, fixture) in [
        "cli/tests/version-1/totals/savepoint",
        "cli/tests/version-1/windows/out/.checkpoints",
        "holdpoint/tests/version-1/savepoint/savepoint",
        "holdpoint/tests/version-2/savepoint/savepoint",
    ]
    .into_iter()
    .enumerate()
    {
        let (old, new) = (format!("old-{number}"), format!("new-{number}"));
        std::os::unix::fs::symlink(format!("{crates}/{fixture}"), site.scene.path(&old)).unwrap();
        let lines = site.print(&format!("state {old}"));
        site.edit(&format!("{old} {new}"), &lines).0.assert_done();
        assert!(
            lines.lines().count() > 3 && site.sorted_state(&new) == site.sorted_state(&old),
            "{fixture}"
        );
    }
}

#[test]
fn a_job_starts_from_a_file_of_entries() {
    let site = Site::in_folder(Scene::new());
    let flights = std::fs::read_to_string(FLIGHTS).unwrap();
    let (header, rows) = flights.split_once('\n').unwrap();
    let (early, late) = rows.split_at(rows[..rows.len() / 2].rfind('\n').unwrap() + 1);
    let job =
        "aggregate --key origin --key carrier --mean dep_delay --max distance --distinct dest";
    for (name, rows) in [("early", early), ("late", late), ("all", rows)] {
        site.scene.write(&format!("{name}.csv"), format!("{header}\n{rows}"));
    }
    site.print(&format!("{job} --input all.csv --output all"));
    site.print(&format!("{job} --input early.csv --output early"));
    let lines =
        ["--schema", ""].map(|form| site.print(&format!("state early/.checkpoints {form}")));

    site.edit("--new first", &lines[1]).0.assert(1, &["line 1: there is no step `totals`"]);
    site.edit("--new first", &lines.concat()).0.assert_done();
    site.edit("first second --rename-step totals t", "").0.assert_done();
    site.run(&format!("{job} --input late.csv --output no --from second"))
        .0
        .assert(1, &["step `t`"]);
    site.edit("second third --rename-step t totals", "").0.assert_done();
    site.print(&format!("{job} --input late.csv --output out --from third --workers 3"));
    assert_eq!(site.scene.lines("part-"), site.scene.lines_in("all", "part-"));
}

#[cfg(feature = "parquet")]
const TABLES: &str = r#"
{"step":"a/b","state":"v","kind":"value","key_type":"(Option<String>, i8)","value_type":"{n: u64, rare?: f32, sum: Option<i64 | Decimal>, how: enum {up, by(u8)}, raw: Bytes}"}
{"step":"a/b","state":"v","key":["x",-1],"value":{"n":18446744073709551615,"sum":2,"how":"up","raw":[65]},"expires_at":1000}
{"step":"a/b","state":"v","key":[null,2],"value":{"n":1,"rare":0.5,"sum":"0.25","how":{"by":3},"raw":[]},"expires_at":2000}
{"step":"a/b","state":"m","kind":"map","value_type":"Map<i64, Vec<bool>>"}
{"step":"a/b","state":"m","key":["x",-1],"value":[[1,[true]],[2,[]]]}
{"step":"a/b","state":"event-timers","key":["x",-1],"value":[5000,6000]}
{"step":"a_b","state":"v","kind":"operator","value_type":"String"}
{"step":"a_b","state":"v","value":"é"}
"#;

#[cfg(feature = "parquet")]
fn with_tables() -> Site {
    let site = Site::in_folder(Scene::new());
    site.edit("--new saved", TABLES).0.assert_done();
    site.print("state saved --parquet @");
    site
}

#[test]
#[cfg(feature = "parquet")]
fn each_state_becomes_a_parquet_file() {
    let site = with_tables();
    let files = ["a_b.event-timers.parquet", "a_b.m.parquet", "a_b.v.3.parquet", "a_b.v.parquet"];
    assert_eq!(site.paths(""), files);
    site.run("state saved --parquet @").0.assert(1, &["not empty"]);
    site.print("aggregate --input @/a_b.v.parquet --sum value.n --sum value.sum --output out");
    let totals = r#"{"count":2,"sum":18446744073709551616,"sum_value.sum":2.25}"#;
    assert_eq!(site.scene.lines("part-"), [totals]);
}

#[test]
#[cfg(feature = "parquet")]
#[ignore = "needs Python; run cargo xtask services"]
fn duckdb_queries_state() {
    let site = with_tables();
    for (sql, expected) in [
        (
            "select key._0, key._1, value.n, value.rare, value.sum::double, value.how, \
             decode(value.raw), epoch_ms(expires_at) from 'a_b.v.parquet' order by 2",
            r#"[["x", -1, 18446744073709551615, null, 2.0, "up", "A", 1000], [null, 2, 1, 0.5, 0.25, "{\"by\":3}", "", 2000]]"#,
        ),
        ("select value[1], value[2] from 'a_b.m.parquet'", "[[[true], []]]"),
        ("select epoch_ms(unnest(value)) from 'a_b.event-timers.parquet'", "[[5000], [6000]]"),
        ("select * from 'a_b.v.3.parquet'", r#"[["\u00e9"]]"#),
    ] {
        let mut peer = xtask_services::lake_peer().unwrap();
        let output =
            peer.args(["query", sql]).current_dir(site.scene.path("kept")).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected, "{said}");
    }
}
