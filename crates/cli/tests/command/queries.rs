//! Several keys or none, every measure, conditions, and each kind of window.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use std::{env, fs, thread};

use nix::sys::signal::SIGKILL;
use serde_json::{Value, json};
use xtask_services::lake_peer;

use crate::scene::{FLIGHTS, Scene, wait_until};

const SALES: &str = "shop,item,price,t\n\
                     a,pen,1.50,2024-03-30 23:30\n\
                     a,pen,-2,2024-03-31 00:30\n\
                     a,ink,NA,2024-03-31 23:30\n\
                     b,,10,2024-04-01 00:10\n";

#[track_caller]
fn lines_of(options: &str) -> Vec<String> {
    let scene = Scene::new();
    scene.write("in.csv", SALES);
    scene.run(&format!("aggregate --input in.csv --output out {options}")).assert_done();
    scene.lines("part-")
}

#[test]
fn a_result_has_the_keys_and_the_measures_in_their_order() {
    assert_eq!(lines_of(""), [r#"{"count":4}"#]);
    assert_eq!(
        lines_of("--distinct item --mean price --max price --min price --sum price --key shop"),
        [
            r#"{"key":"a","count":3,"sum":-0.5,"min_price":-2,"max_price":1.5,"mean_price":-0.25,"distinct_item":2}"#,
            r#"{"key":"b","count":1,"sum":10,"min_price":10,"max_price":10,"mean_price":10,"distinct_item":0}"#,
        ]
    );
    assert_eq!(
        lines_of("--key item --key shop --mean price --where shop!=b"),
        [
            r#"{"key":["ink","a"],"count":1,"mean_price":null}"#,
            r#"{"key":["pen","a"],"count":2,"mean_price":-0.25}"#,
        ]
    );
    assert_eq!(
        lines_of("--distinct price --distinct item --null ink"),
        [r#"{"count":4,"distinct_price":4,"distinct_item":1}"#]
    );
}

#[test]
fn a_condition_compares_numbers_as_numbers_and_never_holds_for_no_value() {
    for (options, count) in [
        ("--where price>9", 1),
        ("--where price>'9'", 1),
        ("--where price<'9'", 3),
        ("--where price=1.5", 1),
        ("--where price!=1.5", 2),
        ("--where price>=-2 --where price<=1.5", 2),
        ("--where item=", 1),
        ("--where t>=2024-03-31", 3),
    ] {
        assert_eq!(lines_of(options), [format!(r#"{{"count":{count}}}"#)], "{options}");
    }
    // A row that is not wanted need not have a number to add.
    assert_eq!(lines_of("--where shop=b --sum item"), [r#"{"count":1,"sum":null}"#]);
}

#[test]
fn days_and_weeks_begin_at_midnight_in_the_time_zone() {
    let line = |start: &str, count| {
        format!(r#"{{"window_start":"2024-03-{start}:00:00Z","count":{count}}}"#)
    };
    let zoned = "--time t --time-zone Europe/Berlin --window";
    assert_eq!(
        lines_of(&format!("{zoned} 1d")),
        [line("29T23", 1), line("30T23", 2), line("31T22", 1)]
    );
    assert_eq!(lines_of(&format!("{zoned} 1w")), [line("24T23", 3), line("31T22", 1)]);
}

#[test]
fn a_late_row_updates_its_window_and_an_unwanted_one_moves_the_watermark() {
    let scene = Scene::new();
    let rows = ["10:00,x,1", "11:05,z,1", "10:30,x,2", "12:00,z,1", "10:45,x,4"];
    scene.write(
        "in.csv",
        format!("t,k,v\n{}", rows.map(|row| format!("2024-05-01 {row}\n")).concat()),
    );
    let job = "aggregate --input in.csv --output out --where k=x --sum v --max v --distinct k --time t \
               --window 1h --lateness 0s --allowed-lateness 30m";
    scene.run(job).assert(0, &["1 late row"]);
    let line = |count, sum, max| {
        format!(
            r#"{{"window_start":"2024-05-01T10:00:00Z","count":{count},"sum":{sum},"max_v":{max},"distinct_k":1}}"#
        )
    };
    assert_eq!(scene.lines("part-"), [line(1, 1, 1), line(2, 3, 2)]);
    assert_eq!(
        scene.lines("late-"),
        [r#"{"time":"2024-05-01T10:45:00Z","value":4,"max_v":4,"distinct_k":"x"}"#]
    );
}

#[test]
fn a_table_has_the_columns_of_the_lines() {
    let options = "--key shop --key item --min price --mean price --distinct item --where shop=a \
                   --time t --session 1h --workers 1";
    let rows = [
        r#""[""a"",""ink""]",2024-03-31T23:30:00Z,2024-04-01T00:30:00Z,1,,,1"#,
        r#""[""a"",""pen""]",2024-03-30T23:30:00Z,2024-03-31T01:30:00Z,2,-2,-0.25,1"#,
        "key,window_start,window_end,count,min_price,mean_price,distinct_item",
    ];
    assert_eq!(lines_of(&format!("{options} --output-format csv --interval 1h")), rows);
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_holds_every_measure_and_can_be_counted_without_a_field() {
    let scene = Scene::new();
    scene.write("in.csv", SALES);
    let job =
        "aggregate --input in.csv --key shop --key item --min price --mean price --distinct item";
    scene.run(&format!("{job} --output all.parquet")).assert_done();
    let job = "aggregate --input all.parquet --sum min_price --sum mean_price --sum distinct_item";
    scene.run(&format!("{job} --output out")).assert_done();
    assert_eq!(
        scene.lines("part-"),
        [r#"{"count":3,"sum":8,"sum_mean_price":9.75,"sum_distinct_item":2}"#]
    );
    scene.run("aggregate --input all.parquet --output count").assert_done();
    assert_eq!(scene.lines_in("count", "part-"), [r#"{"count":3}"#]);
}

#[test]
fn another_question_is_refused_on_a_resume() {
    let scene = Scene::new();
    scene.write("in.csv", SALES);
    let job = "aggregate --input in.csv --output out --key shop --key item --distinct item --time t --window 1d";
    let run = |more: &str| scene.run(&format!("{job} {more}"));
    run("--where price>1").assert_done();
    run("--where price>1.0").assert(0, &["already finished"]);
    run("--where price>2").assert(1, &["--where was `price > 1`"]);
    for more in [
        "--key t",
        "--min price",
        "--slide 1h",
        "--allowed-lateness 1h",
        "--time-zone UTC",
        "--null x",
    ] {
        run(&format!("--where price>1 {more}"))
            .assert(1, &[&format!("{} was", more.split(' ').next().unwrap())]);
    }
}

/// Runs `job` on `rows` rows to its end, after killing it so many times with other workers and back ends.
fn run_through_kills(scene: &Scene, job: &str, rows: usize, kills: usize, longest_ms: u64) {
    let newest = || {
        let manifests = scene.path("out/.checkpoints/manifests").read_dir().ok()?;
        manifests.map(|entry| entry.unwrap().file_name()).max()
    };
    let mut dice = fastrand::Rng::with_seed(rows as u64);
    for kill in 0..kills {
        let pace =
            format!("--interval 20ms --rate {} --workers {}", rows / kills / 8, kill % 3 + 1);
        let running =
            scene.start(&format!("{job} {pace} --state {}", ["memory", "disk"][kill % 2]));
        for _ in 0..4 {
            let before = newest();
            wait_until(|| newest() != before);
        }
        // The moment of the fault, not a wait for anything.
        thread::sleep(Duration::from_millis(dice.u64(..longest_ms)));
        let ended = running.signal(SIGKILL).wait();
        assert_eq!(ended.code, None, "it ended by itself: {}", ended.said);
    }
    let ended = scene.run(&format!("{job} --workers 4"));
    ended.assert(0, &["resumed from checkpoint"]);
    assert!(!ended.said.contains("WARN"), "{}", ended.said);
}

/// The rows in `lines`, with every number as a float.
fn canonical<'a>(lines: impl IntoIterator<Item = &'a str>) -> Vec<Value> {
    let parse = |line| {
        let mut row: BTreeMap<String, Value> = serde_json::from_str(line).unwrap();
        row.values_mut().for_each(|it| *it = it.as_f64().map_or(it.clone(), Value::from));
        json!(row)
    };
    let mut rows = Vec::from_iter(lines.into_iter().map(parse));
    rows.sort_by_cached_key(Value::to_string);
    rows
}

#[test]
fn random_rows_give_what_a_plain_model_does_through_kills_and_rescales() {
    let mut dice = fastrand::Rng::with_seed(5);
    let mut row = |_| (dice.u8(..3), dice.u8(..2), dice.i64(-50..50), dice.i64(0..9000));
    let mut rows = Vec::from_iter((0..2000).map(&mut row));
    let text: String = rows.iter().map(|(a, b, v, t)| format!("{a},{b},{v},{t}\n")).collect();
    rows.retain(|row| row.2 > -40);
    rows.sort_by_key(|&(a, b, _, t)| (a, b, t));
    let time = |second| jiff::Timestamp::from_second(second).unwrap().to_string();
    let result = |group: &[(u8, u8, i64, i64)], window: &[(&str, i64)]| {
        let values = || group.iter().map(|row| row.2);
        let mut row = json!({
            "key": [group[0].0.to_string(), group[0].1.to_string()], "count": group.len(),
            "sum": values().sum::<i64>(), "min_v": values().min(), "max_v": values().max(),
            "mean_v": values().sum::<i64>() as f64 / group.len() as f64,
            "distinct_v": BTreeSet::from_iter(values()).len(),
        });
        window.iter().for_each(|(name, second)| row[name] = time(*second).into());
        row.to_string()
    };
    let (mut totals, mut sliding, mut sessions) = (Vec::new(), Vec::new(), Vec::new());
    for group in rows.chunk_by(|x, y| (x.0, x.1) == (y.0, y.1)) {
        totals.push(result(group, &[]));
        for start in (-600..9000).step_by(300) {
            let inside = group.iter().filter(|row| (start..start + 900).contains(&row.3));
            let inside = Vec::from_iter(inside.copied());
            sliding
                .extend((!inside.is_empty()).then(|| result(&inside, &[("window_start", start)])));
        }
        for session in group.chunk_by(|x, y| y.3 - x.3 <= 60) {
            let (start, end) = (session[0].3, session[session.len() - 1].3 + 60);
            sessions.push(result(session, &[("window_start", start), ("window_end", end)]));
        }
    }
    for (windows, expected) in [
        ("", totals),
        ("--time t --time-format s --window 15m --slide 5m", sliding),
        ("--time t --time-format s --session 1m", sessions),
    ] {
        let scene = Scene::new();
        scene.write("in.csv", format!("a,b,v,t\n{text}"));
        let job = format!(
            "aggregate --input in.csv --output out --key a --key b --where v>-40 --sum v --min v --max v \
             --mean v --distinct v {windows}"
        );
        run_through_kills(&scene, &job, 2000, 2, 100);
        let found = canonical(scene.lines("part-").iter().map(String::as_str));
        assert_eq!(found, canonical(expected.iter().map(String::as_str)), "{windows}");
    }
}

/// `HOLDPOINT_TEST_FLIGHTS` can name the whole table, and `HOLDPOINT_TEST_KILLS` a longer run.
#[test]
#[ignore = "needs Python; run cargo xtask services"]
fn flights_give_what_duckdb_does_through_kills_and_rescales() {
    const MEASURES: &str = "--sum distance --sum air_time --min dep_delay --max arr_delay --mean dep_delay \
                            --distinct dest --distinct tailnum --null NA";
    const COLUMNS: &str = "count(*) AS count, sum(distance) AS sum, sum(air_time) AS sum_air_time,
        min(dep_delay) AS min_dep_delay, max(arr_delay) AS max_arr_delay, avg(dep_delay) AS mean_dep_delay,
        count(DISTINCT dest) AS distinct_dest, count(DISTINCT tailnum) AS distinct_tailnum";
    let local = |unit| {
        let start = format!("date_trunc('{unit}', time_hour AT TIME ZONE 'America/New_York')");
        format!(
            "origin AS key, utc({start} AT TIME ZONE 'America/New_York') AS window_start FROM flights"
        )
    };
    let queries = [
        ("", "FROM flights".to_owned()),
        (
            "--key origin --key carrier --where dep_delay>=15 --where dest!=ORD",
            "[origin, carrier] AS key FROM flights WHERE dep_delay >= 15 AND dest != 'ORD'".to_owned(),
        ),
        (
            "--key origin --time time_hour --window 12h --slide 4h",
            "origin AS key, utc(time_bucket(INTERVAL 4 HOUR, time_hour) - to_hours(4 * back)) AS window_start
             FROM flights, range(3) AS earlier(back)"
                .to_owned(),
        ),
        (
            "--key carrier --time time_hour --session 2h",
            "carrier AS key, utc(first) AS window_start, utc(last + INTERVAL 2 HOUR) AS window_end FROM (
                FROM (
                    FROM (
                        FROM flights SELECT *, coalesce(time_hour - lag(time_hour)
                            OVER (PARTITION BY carrier ORDER BY time_hour) > INTERVAL 2 HOUR, true) AS opens
                    ) SELECT *, sum(opens::INT) OVER (PARTITION BY carrier ORDER BY time_hour) AS session
                ) SELECT *, min(time_hour) OVER own AS first, max(time_hour) OVER own AS last
                WINDOW own AS (PARTITION BY carrier, session))"
                .to_owned(),
        ),
        ("--key origin --time time_hour --window 1d --time-zone America/New_York", local("day")),
        ("--key origin --time time_hour --window 1w --time-zone America/New_York", local("week")),
        (
            "--key origin --time time_hour --window 1h --lateness 1h --allowed-lateness 3h",
            "origin AS key, utc(time_hour) AS window_start FROM (
                FROM flights SELECT *, max(time_hour) OVER (ORDER BY rowid) - INTERVAL 1 HOUR AS watermark
             ) WHERE time_hour + INTERVAL 4 HOUR > watermark"
                .to_owned(),
        ),
    ];
    let kills = env::var("HOLDPOINT_TEST_KILLS").map_or(3, |kills| kills.parse().unwrap());
    let flights = env::var("HOLDPOINT_TEST_FLIGHTS").unwrap_or(FLIGHTS.to_owned());
    let rows = fs::read_to_string(&flights).unwrap().lines().count() - 1;
    for (options, rest) in queries {
        let scene = Scene::new();
        std::os::unix::fs::symlink(&flights, scene.path("in.csv")).unwrap();
        let job = format!("aggregate --input in.csv --output out {MEASURES} {options}");
        run_through_kills(&scene, &job, rows, kills, if rows > 100_000 { 2000 } else { 200 });
        let mut found = canonical(scene.lines("part-").iter().map(String::as_str));
        if options.contains("--allowed-lateness") {
            let all = found.len();
            found.sort_by_key(|row| row["count"].as_f64().unwrap() as u64);
            let window =
                |row: Value| (format!("{}{}", row["key"], row["window_start"]), row.to_string());
            let latest = BTreeMap::from_iter(found.into_iter().map(window));
            found = canonical(latest.values().map(String::as_str));
            assert!(found.len() < all, "no window was updated");
        }
        let sql = format!("SELECT {COLUMNS}, {rest} GROUP BY ALL");
        let answer = lake_peer().unwrap().args(["query-flights", &flights, &sql]).output().unwrap();
        assert!(answer.status.success(), "{}", String::from_utf8_lossy(&answer.stderr));
        let expected = canonical(str::from_utf8(&answer.stdout).unwrap().lines());
        assert_eq!(
            found.iter().zip(&expected).find(|(ours, theirs)| ours != theirs),
            None,
            "{options}"
        );
        assert_eq!(found.len(), expected.len(), "{options}");
        eprintln!("{} results of {rows} rows agree, after {kills} kills: {options}", found.len());
    }
}
