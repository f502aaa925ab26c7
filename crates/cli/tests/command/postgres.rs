//! `--output postgres://…`, read back with `psql`.

use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use nix::sys::signal::SIGKILL;
use xtask_services::{Postgres, PostgresDatabase};

use crate::scene::{FLIGHTS, PROGRAM, Scene, wait_until};

/// `HOLDPOINT_TEST_FLIGHTS` can name the whole table, and `HOLDPOINT_TEST_KILLS` a longer run.
#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn flights_reach_tables_exactly_while_jobs_and_the_server_are_killed() {
    let kills: usize = env::var("HOLDPOINT_TEST_KILLS").map_or(10, |kills| kills.parse().unwrap());
    let flights = env::var("HOLDPOINT_TEST_FLIGHTS").unwrap_or(FLIGHTS.to_owned());
    let (scene, mut server) = (Scene::new(), Postgres::start().unwrap());
    let (database, text) = (server.database(), fs::read_to_string(&flights).unwrap());
    let columns = text.lines().next().unwrap().replace(',', " text, ");
    let sql = |statements: &str| database.sql(statements).unwrap();
    sql(&format!(
        "CREATE TABLE flights ({columns} text);
         CREATE TABLE appended (key text, count bigint, sum numeric);
         CREATE TABLE upserted (key text PRIMARY KEY, count bigint, sum bigint);
         CREATE FUNCTION in_order() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            ASSERT new.count > old.count; RETURN new; END $$;
         CREATE TRIGGER in_order BEFORE UPDATE ON upserted FOR EACH ROW EXECUTE FUNCTION in_order()"
    ));
    scene.write("flights.csv", &text);
    sql(&format!(
        "\\copy flights FROM '{}' (FORMAT csv, HEADER, NULL 'NA')",
        scene.path("flights.csv").display()
    ));
    let rows = text.lines().count() - 1;

    let commands = [("appended", ""), ("upserted", "--upsert")].map(|(table, upsert)| {
        format!(
            "aggregate --input flights.csv --key carrier --sum dep_delay --emit updates --interval 30ms \
             --output {} --table {table} {upsert} --checkpoints {table}",
            database.url
        )
    });
    let written = || {
        let both = "SELECT (SELECT count(*) FROM appended), coalesce(sum(count), 0) FROM upserted";
        Vec::from_iter(sql(both).split('|').map(|count| count.parse::<usize>().unwrap()))
    };
    let await_progress = || {
        let before = written();
        wait_until(|| written().iter().zip(&before).all(|(now, before)| now > before));
    };
    let mut dice = fastrand::Rng::with_seed(1);
    for kill in 1..=kills {
        // With `--follow` it never ends, and it is slow enough that rows last for every kill.
        let options =
            format!("--follow --rate {} --workers {}", rows / kills / 4, dice.usize(1..=3));
        let jobs = commands.each_ref().map(|command| scene.start(&format!("{command} {options}")));
        await_progress();
        // The moment of the fault, not a wait for anything.
        thread::sleep(Duration::from_millis(dice.u64(..100)));
        if kill % 10 == 5 {
            server.crash().and_then(|()| server.restart()).unwrap();
            await_progress();
        }
        for ended in jobs.map(|job| job.signal(SIGKILL).wait()) {
            assert_eq!(ended.code, None, "it ended by itself: {}", ended.said);
            assert!(!ended.said.contains(PostgresDatabase::PASSWORD), "{}", ended.said);
        }
    }
    commands.iter().for_each(|command| scene.run(command).assert(0, &["resumed"]));

    let totals =
        sql("SELECT carrier, count(*), sum(dep_delay::int) FROM flights GROUP BY 1 ORDER BY 1");
    assert_eq!(sql("TABLE upserted ORDER BY 1"), totals);
    assert_eq!(sql("SELECT DISTINCT ON (key) * FROM appended ORDER BY key, count DESC"), totals);
    let updates = "SELECT count(*), count(DISTINCT (key, count)) FROM appended";
    assert_eq!(sql(updates), format!("{rows}|{rows}"));
    let password = PostgresDatabase::PASSWORD.as_bytes();
    for (file, bytes) in scene.files("appended") {
        assert!(!bytes.windows(password.len()).any(|part| part == password), "{}", file.display());
    }
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn windows_late_rows_and_refused_rows_each_have_their_table() {
    let (scene, database) = (Scene::new(), PostgresDatabase::shared().unwrap());
    let sql = |statements: &str| database.sql(statements).unwrap();
    sql("CREATE TABLE t (key text, window_start timestamptz, count date, sum numeric CHECK (sum < 9),
         PRIMARY KEY (key, window_start))");
    let rows = "k,v,t\na,0.10,2024-05-01 10:00\na,2,2024-05-01 10:59\nb,9,2024-05-01 12:00\n\
                a,1,2024-05-01 10:30\na,x,2024-05-01 12:00\n";
    scene.write("in.csv", rows);
    let run = |more: &str| {
        let mut command = Command::new(PROGRAM);
        command.env("PGPASSWORD", PostgresDatabase::PASSWORD);
        let url = database.url.replace(&format!(":{}", PostgresDatabase::PASSWORD), "");
        let arguments = format!(
            "aggregate --input in.csv --key k --sum v --time t --window 1h --lateness 0s \
             --on-bad-row skip --output {url} {more}"
        );
        scene.start_as(command, &arguments).wait()
    };
    run("").assert(2, &["--table is needed"]);
    run("--table t").assert(2, &["--checkpoints is needed"]);
    let all = "--table t --upsert --checkpoints c";
    run(all).assert(1, &["`count` is date, and the field is an integer"]);
    sql("ALTER TABLE t ALTER count TYPE int USING 0");
    run(all).assert(1, &[r#""key":"b""#, "t_sum_check", "--dead-letter-table"]);
    run(&format!("{all} --dead-letter-table dead")).assert_done();

    assert_eq!(
        sql("SELECT key, window_start, count, sum = 2.1 FROM t"),
        "a|2024-05-01 10:00:00+00|2|t"
    );
    assert_eq!(sql("SELECT record ->> 'sum' FROM dead"), "9");
    assert_eq!(
        sql("SELECT record FROM t_late"),
        r#"{"key":"a","time":"2024-05-01T10:30:00Z","value":1}"#
    );
    assert_eq!(sql("SELECT record ->> 'line' FROM t_rejected"), "6");
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn several_keys_and_every_measure_have_columns() {
    let (scene, server) = (Scene::new(), Postgres::start().unwrap());
    let database = server.database();
    let sql = |statements: &str| database.sql(statements).unwrap();
    sql(
        "CREATE TABLE t (key text[] PRIMARY KEY, count int, min_v numeric, mean_v float8, distinct_v int)",
    );
    scene.write("in.csv", "a,b,v\nx,\"y,z\",1.5\nx,\"y,z\",3\nx,,\n");
    let job = format!(
        "aggregate --input in.csv --min v --mean v --distinct v --emit updates --output {} --table t \
         --upsert --checkpoints c",
        database.url
    );
    scene.run(&job).assert(2, &["--upsert needs a --key"]);
    scene.run(&format!("{job} --key a --key b")).assert_done();
    assert_eq!(sql("SELECT * FROM t ORDER BY count"), "{x,\"\"}|1|||0\n{x,\"y,z\"}|2|1.5|2.25|2");
}
