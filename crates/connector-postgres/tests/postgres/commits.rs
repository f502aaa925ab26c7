//! Each row once, whatever happens to a transaction or to the database.

use holdpoint_connector_postgres::{Database, PostgresError, PostgresSink};
use holdpoint_runtime::conformance::check_sink;
use holdpoint_runtime::{Error, JobHandle, StartMode};

use crate::proxy::{Fault, Proxy};
use crate::rig::{Pair, Rig, cause, pairs, wait_until};

const TABLE: &str = "CREATE TABLE t (k int, v int)";

fn append(database: &Database) -> PostgresSink<Pair> {
    PostgresSink::new(database, "t")
}

fn keys(rig: &Rig<Pair>) -> Vec<i64> {
    rig.sql("SELECT k FROM t ORDER BY k").lines().map(|key| key.parse().unwrap()).collect()
}

/// One run, which writes these keys and stops.
fn write(rig: &Rig<Pair>, workers: usize, keys: std::ops::Range<i64>) -> Result<(), Error> {
    let steer = |job: &JobHandle| {
        rig.send(job, pairs(keys.clone()));
        job.stop();
    };
    rig.run(rig.job().workers(workers), append, Some(&steer)).map(drop)
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn the_sink_conforms() {
    for (table, key) in [(TABLE, None), ("CREATE TABLE t (k int UNIQUE, v int)", Some(["k"]))] {
        let rig = Rig::new(table);
        let sink = || key.into_iter().fold(append(&rig.database), PostgresSink::upsert);
        let visible = || Ok(keys(&rig).into_iter().map(i64::unsigned_abs).collect());
        check_sink(sink, |k| Pair { k: k as i64, v: None }, visible).unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn f30_a_cut_connection_or_a_lost_answer_repeats_and_loses_nothing() {
    use Fault::{CutAfterCommit, CutBeforeCommit, CutInCopy, VanishInCopy};
    let mut rig = Rig::new(TABLE);
    let proxy = Proxy::to(&rig.server);
    rig.database = proxy.database.clone();
    let steer = |job: &JobHandle| {
        for (round, fault) in (0..).zip([CutInCopy, CutBeforeCommit, CutAfterCommit, VanishInCopy])
        {
            proxy.faults.lock().push_back(fault);
            rig.send(job, pairs(round * 10..round * 10 + 10));
            wait_until(|| keys(&rig).len() as i64 >= round * 10 + 10);
            assert!(proxy.faults.lock().is_empty());
        }
        job.stop();
    };
    rig.run(rig.job(), append, Some(&steer)).unwrap();
    assert_eq!(keys(&rig), Vec::from_iter(0..40));
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn f30_a_commit_that_fails_is_tried_again_or_ends_the_job() {
    let fails = |code| {
        format!(
            "CREATE OR REPLACE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                IF nextval('tries') < 3 THEN RAISE 'not now' USING ERRCODE = '{code}'; END IF;
                RETURN NULL; END $$; SELECT setval('tries', 1)"
        )
    };
    let rig = Rig::new(&format!(
        "{TABLE}; CREATE SEQUENCE tries; {}; CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON t
         INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fail()",
        fails("serialization_failure")
    ));
    write(&rig, 1, 0..5).unwrap();
    rig.sql(&fails("internal_error"));
    rig.add(pairs(5..10));
    let error = rig.finish(append).unwrap_err();
    assert!(error.to_string().contains("not now"), "{error}");
    assert_eq!(keys(&rig), Vec::from_iter(0..5));
    rig.finish(append).unwrap();
    assert_eq!(keys(&rig), Vec::from_iter(0..10));
}

const BACK_UP: &str = "CREATE TABLE old_t AS TABLE t; CREATE TABLE old AS TABLE holdpoint_markers";
const RESTORE: &str = "TRUNCATE t, holdpoint_markers; INSERT INTO t TABLE old_t;
    INSERT INTO holdpoint_markers TABLE old";

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn f31_a_database_that_goes_back_under_a_running_job_is_an_error() {
    let rig = Rig::new(TABLE);
    let steer = |job: &JobHandle| {
        for (round, then) in (0..).zip([BACK_UP, RESTORE]) {
            rig.send(job, pairs(round..round + 1));
            wait_until(|| keys(&rig).contains(&round));
            rig.sql(then);
        }
        rig.send(job, pairs(2..3));
        job.stop();
    };
    let error = rig.run(rig.job(), append, Some(&steer)).unwrap_err();
    assert!(
        matches!(cause(&error), PostgresError::MissingOutput { after: 1, until: 2, .. }),
        "{error}"
    );
    assert!(rig.finish(append).is_err() && keys(&rig) == [0]);
    rig.finish(|database| append(database).allow_missing_output(true)).unwrap();
    assert_eq!(keys(&rig), [0, 2]);
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn f31_it_is_noticed_after_clean_stops_idle_runs_and_rescales() {
    let rig = Rig::new(TABLE);
    write(&rig, 1, 0..1).unwrap();
    rig.sql(BACK_UP);
    for (workers, keys) in [(3, 1..2), (1, 2..2), (2, 2..2)] {
        write(&rig, workers, keys).unwrap();
    }
    rig.sql(RESTORE);
    let error = rig.finish(append).unwrap_err();
    assert!(matches!(cause(&error), PostgresError::MissingOutput { worker: 2, .. }), "{error}");
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn a_savepoint_can_go_on_in_an_empty_database() {
    let rig = Rig::new(TABLE);
    let savepoint = rig.folder.path().join("savepoint");
    let steer = |job: &JobHandle| {
        rig.send(job, pairs(0..2));
        job.stop_with_savepoint(savepoint.to_str().unwrap()).unwrap();
    };
    rig.run(rig.job(), append, Some(&steer)).unwrap();
    rig.sql("TRUNCATE t; DROP TABLE holdpoint_markers");
    rig.add(pairs(2..4));
    let job = rig.job().checkpoints(rig.folder.path().join("new"));
    rig.run(job.start_from(savepoint.to_str().unwrap(), StartMode::Copy), append, None).unwrap();
    assert_eq!(keys(&rig), [2, 3]);
}

/// Of the keys below 200, it refuses 0, 77 and 78 at once, 150 for its type, and 199 at the commit.
const CHOOSY: &str =
    "CREATE TABLE t (k int CHECK (k NOT IN (0, 77, 78)), v int2 UNIQUE INITIALLY DEFERRED)";

fn with_bad_rows() -> Vec<Pair> {
    let mut rows = pairs(0..200);
    (rows[150].v, rows[199].v) = (Some(1 << 20), Some(5));
    rows
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn f32_a_refused_row_is_named_and_can_go_to_dead_letters() {
    let rig = Rig::new(CHOOSY);
    rig.add(with_bad_rows().split_off(1));
    for _ in 0..2 {
        let said = rig.finish(append).unwrap_err().to_string();
        assert!(said.contains(r#"row 77 of a commit, {"k":"77","v":"77"}"#), "{said}");
        assert!(said.contains("t_k_check"), "{said}");
        assert_eq!(keys(&rig), Vec::from_iter(1..77));
    }
    rig.finish(|database| append(database).dead_letter_table("dead")).unwrap();
    assert_eq!(keys(&rig), Vec::from_iter((1..199).filter(|k| ![77, 78, 150].contains(k))));
    let dead = "SELECT record ->> 'k', left(cause, 10) FROM dead ORDER BY written_at";
    assert_eq!(rig.sql(dead), "77|new row fo\n78|new row fo\n150|column `v`\n199|duplicate");
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn f32_dead_letters_appear_once_through_cut_connections() {
    let mut rig = Rig::new(CHOOSY);
    let proxy = Proxy::to(&rig.server);
    rig.database = proxy.database.clone();
    proxy.faults.lock().extend([Fault::CutAfterCommit, Fault::CutBeforeCommit].repeat(6));
    rig.add(with_bad_rows());
    rig.finish(|database| append(database).dead_letter_table("dead")).unwrap();
    let all = "SELECT k FROM t UNION ALL SELECT (record ->> 'k')::int FROM dead ORDER BY 1";
    assert!(rig.sql(all).lines().eq((0..200).map(|k| k.to_string())));
    assert_eq!(rig.sql("SELECT count(*) FROM dead"), "5");
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn a_commit_that_is_set_aside_is_kept_and_not_missed() {
    let rig = Rig::new(CHOOSY);
    write(&rig, 1, 76..80).unwrap_err();
    let stuck = rig.finish(append).unwrap_err().unpublished_checkpoint().unwrap();
    rig.add(pairs(80..81));
    let folder = rig.folder.path().join("aside");
    rig.run(rig.job().set_aside(stuck, &folder), append, None).unwrap();
    assert_eq!(keys(&rig), [76, 80]);
    let kept = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    assert!(std::fs::read_to_string(kept).unwrap().contains(r"77\t77\n78\t78\n79\t79\n"));
}
