//! `stop` and `edit` together, as an operator mends a running job.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::Site;
use super::control::{LIVE, PATIENTLY, start_all};
use super::running::{RaiseOnDrop, kills, rows_counted};
use crate::resuming::JOB;
use crate::scene::{Scene, updates, wait_until};

const ROWS: usize = 21_000;

fn stop_mend_and_resume(site: &Site) {
    let three = start_all(site, 3, &format!("{JOB} {LIVE} --interval 50ms --rate 300"));
    site.scene.wait_for_lines("part-", 7);
    let stopped = site.json(&format!("stop @/job --savepoint @/saved {PATIENTLY}"));
    assert_eq!(stopped["checkpoint"], site.json("inspect @/saved")["id"]);
    three.into_iter().for_each(|process| process.wait().assert(0, &["stopped"]));
    let read = rows_counted(site, "@/saved");
    assert!(read < ROWS);
    assert_eq!(site.scene.lines("part-"), updates(read));

    let mut entry = site.json("state @/saved --key 3");
    let count = entry["value"]["count"].as_u64().unwrap();
    entry["value"]["count"] = (count + 1_000_000).into();
    site.edit("@/saved @/mended", &entry.to_string()).0.assert_done();
    let two =
        start_all(site, 2, &format!("{JOB} --from @/mended --checkpoints @/next --workers 2"));
    two.into_iter().for_each(|process| process.wait().assert(0, &["finished"]));

    let line = |row: u64| {
        let (key, sum) = (row % 7, row / 7 + 1);
        let count = if key == 3 && sum > count { sum + 1_000_000 } else { sum };
        format!(r#"{{"key":"{key}","count":{count},"sum":{sum}}}"#)
    };
    let mut expected = Vec::from_iter((0..ROWS as u64).map(line));
    expected.sort();
    assert_eq!(site.scene.lines("part-"), expected);
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn three_processes_on_s3_are_stopped_mended_and_resumed_on_two() {
    stop_mend_and_resume(&Site::on_s3(Scene::with_rows(ROWS)));
}

fn beside_a_job_that_is_killed(site: &Site) {
    let (job, kills) = (format!("{JOB} {LIVE} --interval 50ms --rate 100"), kills());
    let (is_over, asked, edited) =
        (AtomicBool::new(false), AtomicUsize::new(0), AtomicUsize::new(0));
    let (mut running, mut random) = (site.start(&job), fastrand::Rng::with_seed(1));
    site.scene.wait_for_lines("part-", 7);
    let ask = || {
        let (ended, printed) = site.run("checkpoint @/job --json --timeout 2s");
        if ended.code != Some(0) {
            return ended.assert(1, &["error: "]);
        }
        let answer: serde_json::Value = serde_json::from_str(&printed).unwrap();
        let newest = site.json("inspect @/job")["id"].as_u64().unwrap();
        assert!(newest >= answer["checkpoint"].as_u64().unwrap());
        asked.fetch_add(1, Relaxed);
    };
    let edit = || {
        let place = format!("@/edited-{}", edited.load(Relaxed));
        let line = r#"{"step":"totals","key":"7","remove":true}"#;
        site.edit(&format!("@/job {place}"), line).0.assert_done();
        site.print(&format!("verify {place}"));
        assert!(rows_counted(site, &place) >= 7);
        site.print("gc @/job --delete");
        edited.fetch_add(1, Relaxed);
    };
    let actions: [&(dyn Fn() + Sync); 3] = [&ask, &ask, &edit];
    std::thread::scope(|scope| {
        let _over = RaiseOnDrop(&is_over);
        for action in actions {
            let is_over = &is_over;
            scope.spawn(move || {
                let _over = RaiseOnDrop(is_over);
                while !is_over.load(Relaxed) {
                    action();
                }
            });
        }
        for round in 0..kills {
            let before = [&asked, &edited].map(|count| count.load(Relaxed));
            wait_until(|| {
                assert!(!running.has_ended(), "nobody has asked this run to stop");
                let counts = [&asked, &edited].into_iter().zip(before);
                is_over.load(Relaxed)
                    || counts.into_iter().all(|(now, then)| now.load(Relaxed) > then)
            });
            // The job dies at some point of a stop, and its asker with it. The sleep only picks the point.
            let stop = site.start(&format!("stop @/job --savepoint @/saved-{round} {PATIENTLY}"));
            std::thread::sleep(std::time::Duration::from_millis(random.u64(..1200)));
            drop((running, stop));
            running = site.start(&job);
        }
        drop(running);
    });
    site.print(&format!("{JOB} --checkpoints @/job"));
    assert_eq!(site.scene.lines("part-"), updates(ROWS));
    site.print("verify @/job");
    for saved in site.paths("").iter().filter_map(|path| path.strip_suffix("/savepoint")) {
        rows_counted(site, &format!("@/{saved}"));
    }
}

#[test]
fn requests_and_edits_spoil_nothing_in_a_folder() {
    beside_a_job_that_is_killed(&Site::in_folder(Scene::with_rows(ROWS)));
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn requests_and_edits_spoil_nothing_on_s3() {
    beside_a_job_that_is_killed(&Site::on_s3(Scene::with_rows(ROWS)));
}
