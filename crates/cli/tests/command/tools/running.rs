//! Every command, in a loop, beside a job that is killed now and then.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::Site;
use crate::scene::{Scene, updates, wait_until};

const JOB: &str = "aggregate --input in.csv --key k --sum v --emit updates --interval 50ms";

/// `HOLDPOINT_TEST_KILLS` makes the run longer.
pub(super) fn kills() -> usize {
    std::env::var("HOLDPOINT_TEST_KILLS").map_or(3, |kills| kills.parse().unwrap())
}

fn rows() -> usize {
    kills() * 1000
}

/// The totals in a checkpoint are those of some first rows. Returns how many.
pub(super) fn rows_counted(site: &Site, place: &str) -> usize {
    let entries = site.json_lines(&format!("state {place}"));
    let count = |entry: &serde_json::Value| entry["value"]["count"].as_u64().unwrap() as usize;
    let rows: usize = entries.iter().map(count).sum();
    for entry in &entries {
        let key: usize = entry["key"].as_str().unwrap().parse().unwrap();
        assert_eq!(count(entry), (rows + 6 - key) / 7, "{entries:?}");
    }
    rows
}

pub(super) struct RaiseOnDrop<'a>(pub(super) &'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn beside_a_job(site: Site) {
    let job = format!("{JOB} --output out --checkpoints @/job --retain 2 --workers 2");
    let (is_over, saved) = (AtomicBool::new(false), AtomicUsize::new(0));
    let mut running = site.start(&format!("{job} --rate 200"));
    site.scene.wait_for_lines("part-", 1);
    std::thread::scope(|scope| {
        let _over = RaiseOnDrop(&is_over);
        let repeat = |action: fn(&Site, &AtomicUsize)| {
            let (site, saved, is_over) = (&site, &saved, &is_over);
            scope.spawn(move || {
                let _over = RaiseOnDrop(is_over);
                while !is_over.load(Relaxed) {
                    action(site, saved);
                }
            })
        };
        repeat(|site, _| drop(site.print("gc @/job --delete")));
        repeat(|site, saved| {
            site.print(&format!("savepoint @/job @/saved-{}", saved.load(Relaxed)));
            saved.fetch_add(1, Relaxed);
            for command in ["verify", "list", "inspect"] {
                site.print(&format!("{command} @/job"));
            }
            rows_counted(site, "@/job");
        });
        for _ in 0..kills() {
            let savepoints = saved.load(Relaxed);
            let published = site.scene.lines("part-").len().min(rows() - 21);
            wait_until(|| {
                let has_moved = site.scene.lines("part-").len() > published + 20;
                is_over.load(Relaxed) || has_moved && saved.load(Relaxed) > savepoints
            });
            drop(running);
            running = site.start(&format!("{job} --rate 200"));
        }
        drop(running);
        site.print(&job);
    });
    assert_eq!(site.scene.lines("part-"), updates(rows()));

    let all = updates(rows());
    for at in 0..saved.into_inner() {
        site.rename(&format!("saved-{at}"), &format!("moved-{at}"));
        let counted = rows_counted(&site, &format!("@/moved-{at}"));
        site.print(&format!("{JOB} --from @/moved-{at} --output out-{at} --workers 1"));
        // It may also publish what the savepoint held unconfirmed, but leaves no later row out.
        let lines = site.scene.lines_in(&format!("out-{at}"), "part-");
        let whole = [&lines[..], &updates(counted)].concat();
        assert_eq!(std::collections::BTreeSet::from_iter(&whole), all.iter().collect(), "{at}");
        assert!(lines.windows(2).all(|two| two[0] != two[1]));
    }
}

#[test]
fn f12_in_a_folder() {
    beside_a_job(Site::in_folder(Scene::with_rows(rows())));
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn f12_on_s3() {
    beside_a_job(Site::on_s3(Scene::with_rows(rows())));
}
