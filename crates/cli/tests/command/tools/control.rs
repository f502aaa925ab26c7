//! `checkpoint` and `stop`, beside real jobs.

use nix::sys::signal::{SIGCONT, SIGSTOP};

use super::Site;
use crate::peers::hosts;
use crate::resuming::JOB;
use crate::scene::{Running, Scene, rows, updates, wait_until};

pub(super) const LIVE: &str = "--follow --checkpoints @/job --workers 1";

/// A request is to be taken, however busy the machine is.
pub(super) const PATIENTLY: &str = "--timeout 2m";

fn await_start(site: &Site, epoch: usize) {
    let first = format!("manifests/{epoch}-");
    wait_until(|| site.paths("job/manifests").iter().any(|path| path.contains(&first)));
}

fn await_request(site: &Site) {
    wait_until(|| site.paths("job/requests").iter().any(|path| path.ends_with(".request")));
}

pub(super) fn start_all(site: &Site, processes: usize, job: &str) -> Vec<Running> {
    let hosts = hosts(processes);
    (0..processes).map(|it| site.start(&format!("{job} --hosts {hosts} --process {it}"))).collect()
}

#[test]
fn a_checkpoint_publishes_and_a_stop_is_resumed_from() {
    let site = Site::in_folder(Scene::with_rows(7));
    let mut job = site.start(&format!("{JOB} {LIVE} --interval 1h"));
    await_start(&site, 1);
    wait_until(|| {
        let id = site.json(&format!("checkpoint @/job {PATIENTLY}"))["checkpoint"].clone();
        assert_eq!(site.json("inspect @/job")["id"], id);
        site.scene.lines("part-").len() == 7
    });
    site.run("stop @/job --savepoint ftp://there").0.assert(2, &["a location is a path"]);
    site.run(&format!("stop @/job --savepoint @ {PATIENTLY}")).0.assert(1, &["it is not empty"]);
    assert!(!job.has_ended());

    let said = site.print(&format!("stop @/job --savepoint @/saved {PATIENTLY}"));
    assert!(said.starts_with("stopped at checkpoint") && said.contains("kept/saved"), "{said}");
    site.print("verify @/saved");
    job.wait().assert(0, &["stopped by a request", "the same command carries on"]);
    assert!(site.paths("job/requests").iter().all(|path| path.ends_with("bell")));
    assert_eq!(site.print("gc @/job"), "no orphans\n");

    site.scene.append("in.csv", &rows(7));
    site.print(&format!("{JOB} --checkpoints @/job"));
    assert_eq!(site.scene.lines("part-"), updates(14));
    site.run("stop @/job").0.assert(1, &["no job runs at", "it has finished"]);
    site.run("checkpoint @/saved").0.assert(1, &["none has ever kept its checkpoints there"]);
    site.run("stop nowhere").0.assert(1, &["no job runs at"]);
    assert!(!site.scene.path("nowhere").exists());
}

#[test]
fn a_stop_that_was_not_taken_never_stops_a_run() {
    let (site, live) = (Site::in_folder(Scene::with_rows(7)), format!("{JOB} {LIVE}"));
    let checkpoint = || drop(site.print(&format!("checkpoint @/job {PATIENTLY}")));
    let job = site.start(&live);
    await_start(&site, 1);
    checkpoint();

    // The job wakes after its asker has given up.
    let job = job.signal(SIGSTOP);
    site.run("stop @/job --timeout 300ms").0.assert(1, &["no job at", "answered within 300ms"]);
    let job = job.signal(SIGCONT);
    checkpoint();

    // The asker is killed, and leaves its request behind for the next run to find.
    drop(job);
    let asker = site.start(&format!("stop @/job {PATIENTLY}"));
    await_request(&site);
    drop(asker);
    let mut job = site.start(&live);
    await_start(&site, 2);
    (0..2).for_each(|_| checkpoint());
    assert!(!job.has_ended());
    assert_eq!(site.print("gc @/job").lines().filter(|it| it.contains("requests")).count(), 0);
    site.print("verify @/job");
    assert_eq!(site.json(&format!("stop @/job {PATIENTLY}"))["finished"], false);
    job.wait().assert_done();
}

#[test]
fn a_job_that_waits_for_a_lost_process_says_so_and_can_be_stopped() {
    let site = Site::in_folder(Scene::with_rows(7));
    let mut all = start_all(&site, 2, &format!("{JOB} {LIVE} --interval 10ms -v"));
    site.scene.wait_for_lines("part-", 7);
    drop(all.pop());
    all[0].wait_to_say("restarting");
    let refused = site.run(&format!("stop @/job --savepoint @/saved {PATIENTLY}")).0;
    refused.assert(1, &["the job is waiting"]);
    assert!(site.print(&format!("stop @/job {PATIENTLY}")).contains("without a last checkpoint"));
    all.remove(0).wait().assert_done();
}

#[test]
fn history_keeps_its_windows_open_for_a_live_job_whose_stop_closes_them() {
    let site = Site::in_folder(Scene::new());
    let row = |hour: u32| format!("a,2024-01-01T{hour:02}:30:00Z\n");
    site.scene.write("in/a.csv", format!("k,t\n{}{}{}", row(0), row(1), row(1)));
    site.scene.write("in/b.csv", format!("k,t\n{}{}", row(0), row(5)));
    let job = "aggregate --input in --key k --time t --window 1h --lateness 1m --output out \
               --checkpoints @/job";
    let window = |hour: u32, count: u32| {
        format!(r#"{{"key":"a","window_start":"2024-01-01T{hour:02}:00:00Z","count":{count}}}"#)
    };
    site.run(&format!("{job} --workers 1 --keep-windows-open")).0.assert(0, &["stopped: 5 rows"]);
    assert_eq!(site.scene.lines("part-"), [window(0, 2)]);

    site.scene.append("in/a.csv", &(row(1) + &row(2)));
    let live = site.start(&format!("{job} --workers 2 --follow --interval 10ms"));
    site.scene.wait_for_lines("part-", 2);
    let said = site.print(&format!("stop @/job --close-windows {PATIENTLY}"));
    assert!(said.starts_with("finished at checkpoint"), "{said}");
    assert_eq!(site.scene.lines("part-"), [window(0, 2), window(1, 3), window(2, 1), window(5, 1)]);
    assert_eq!(site.scene.lines("late-"), [""; 0]);
    live.wait().assert(0, &["finished"]);
}
