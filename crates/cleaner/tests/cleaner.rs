//! The cleaner on one thread, with a manual clock and storage that fails or stalls on demand.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::executor::{LocalPool, block_on};
use futures::task::SpawnExt;
use holdpoint_cleaner::{Cleaner, CleanerBuilder, Delete, DeleteError};
use holdpoint_core::{Clock, ManualClock};
use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Default)]
struct Disk {
    files: BTreeSet<String>,
    /// How many more attempts fail, for each file.
    failures: BTreeMap<String, u32>,
    /// When each request came, in milliseconds, and its size.
    requests: Vec<(u128, usize)>,
    latency: Duration,
}

#[derive(Clone, Default)]
struct Fake {
    disk: Arc<Mutex<Disk>>,
    clock: ManualClock,
}

#[async_trait]
impl Delete for Fake {
    async fn delete(&self, paths: &[String]) -> Vec<Result<(), DeleteError>> {
        assert!(!paths.contains(&"panics".to_owned()), "a bug in storage");
        self.disk.lock().requests.push((self.clock.elapsed().as_millis(), paths.len()));
        let latency = self.disk.lock().latency;
        self.clock.sleep(latency).await;
        let disk = &mut *self.disk.lock();
        let delete = |path: &String| match disk.failures.get_mut(path) {
            Some(left @ 1..) => {
                *left -= 1;
                Err(DeleteError::Retriable("busy".into()))
            }
            _ if path == "forbidden" => Err(DeleteError::Permanent("denied".into())),
            _ => disk.files.remove(path).then_some(()).ok_or(DeleteError::AlreadyGone),
        };
        paths.iter().map(delete).collect()
    }

    fn batch_size(&self) -> usize {
        5
    }
}

struct Rig {
    fake: Fake,
    cleaner: Cleaner,
    pool: LocalPool,
}

impl Rig {
    fn new(set_up: impl FnOnce(CleanerBuilder) -> CleanerBuilder) -> Self {
        let (fake, pool) = (Fake::default(), LocalPool::new());
        let builder = Cleaner::builder(fake.clone()).clock(Arc::new(fake.clock.clone()));
        let (cleaner, task) = set_up(builder).build();
        pool.spawner().spawn(task).unwrap();
        Self { fake, cleaner, pool }
    }

    fn write(&self, stem: impl std::fmt::Display, count: usize) -> Vec<String> {
        let paths: Vec<_> = (0..count).map(|index| format!("{stem}-{index}")).collect();
        self.fake.disk.lock().files.extend(paths.clone());
        paths
    }

    fn run_out(&mut self) {
        self.pool.run_until_stalled();
        while self.fake.clock.advance_to_next_deadline() {
            self.pool.run_until_stalled();
        }
        assert!(self.cleaner.idle().now_or_never().is_some());
    }
}

fn count(number: usize) -> NonZeroUsize {
    NonZeroUsize::new(number).unwrap()
}

#[test]
fn f10_slow_deletes_hold_checkpoints_back_and_let_them_resume() {
    let mut rig = Rig::new(|builder| builder.max_backlog(count(100)).parallel_requests(count(4)));
    rig.fake.disk.lock().latency = Duration::from_secs(3600);
    for checkpoint in 0..1000 {
        if !rig.cleaner.is_behind() {
            rig.cleaner.discard(rig.write(checkpoint, 30));
        }
        rig.pool.run_until_stalled();
    }
    assert_eq!(rig.cleaner.stats().backlog_files, 120);
    assert_eq!(rig.fake.disk.lock().requests, [(0, 5); 4], "four full batches at once");

    let cleaner = rig.cleaner.clone();
    let waiter = rig.pool.spawner().spawn_with_handle(async move { cleaner.caught_up().await });
    let mut waiter = waiter.unwrap();
    rig.pool.run_until_stalled();
    assert!((&mut waiter).now_or_never().is_none());
    rig.run_out();
    assert!(waiter.now_or_never().is_some(), "the waiter was not woken");
    assert!(rig.fake.disk.lock().files.is_empty());
}

#[test]
fn f11_a_delete_that_always_fails_backs_off_is_reported_and_holds_nothing_up() {
    let reports = Arc::new(Mutex::new(Vec::new()));
    let report = reports.clone();
    let mut rig = Rig::new(|builder| {
        builder
            .parallel_requests(count(1))
            .backoff(Duration::from_millis(100), Duration::from_millis(500))
            .on_failure(move |failure| report.lock().push(failure.to_string()))
    });
    rig.fake.disk.lock().failures.insert("stuck".into(), u32::MAX);
    rig.cleaner.discard(["stuck", "already gone", "forbidden"]);
    rig.pool.run_until_stalled();
    rig.cleaner.discard(rig.write("later", 1));
    rig.pool.run_until_stalled();
    assert!(rig.fake.disk.lock().files.is_empty(), "a later file waited for the backoff");

    rig.run_out();
    let times: Vec<_> = rig.fake.disk.lock().requests.iter().map(|(time, _)| *time).collect();
    assert_eq!(times, [0, 0, 100, 300, 700, 1200, 1700]);
    let expected = ["forbidden (attempts: 1): denied", "stuck (attempts: 6): busy"];
    assert_eq!(*reports.lock(), expected.map(|what| format!("cannot delete {what}")));
    let stats = rig.cleaner.stats();
    assert_eq!((stats.deleted_files, stats.failed_files, stats.retries), (2, 2, 5));
}

#[test]
fn a_panic_in_storage_or_in_an_action_does_not_end_the_task() {
    let mut rig = Rig::new(|builder| builder);
    rig.cleaner.discard_then(["panics"], || panic!("a bug in the action"));
    rig.run_out();
    rig.cleaner.discard(rig.write("later", 1));
    rig.run_out();
    assert_eq!((rig.cleaner.stats().failed_files, rig.cleaner.stats().deleted_files), (1, 1));
}

#[test]
fn the_task_finishes_its_backlog_and_ends_once_the_handles_are_gone() {
    let fake = Fake::default();
    fake.disk.lock().files.extend((0..2000).map(|n| n.to_string()));
    let (cleaner, task) = Cleaner::builder(fake.clone()).build();
    assert_eq!(cleaner.sweep((0..2000).map(|n| n.to_string()), |path| path != "7"), 1999);
    drop(cleaner);
    block_on(task);
    assert_eq!(Vec::from_iter(&fake.disk.lock().files), ["7"]);
}

#[test]
fn waits_end_when_the_task_is_dropped_and_what_stays_is_reported() {
    let (cleaner, task) = Cleaner::builder(Fake::default()).max_backlog(count(1)).build();
    cleaner.discard(["file"]);
    assert!(cleaner.idle().now_or_never().is_none());
    drop(task);
    assert!(cleaner.idle().now_or_never().is_some() && !cleaner.is_behind());
    assert_eq!(block_on(cleaner.try_idle()).unwrap_err().failed_files, 1);
    assert_eq!(cleaner.stats().last_failure.unwrap().path, "file");
}

#[test]
fn a_task_that_is_dropped_after_its_work_is_a_failure_only_once_there_is_more() {
    let (cleaner, mut task) = Cleaner::builder(Fake::default()).build();
    cleaner.discard(["file"]);
    assert!((&mut task).now_or_never().is_none());
    drop(task);
    assert_eq!(block_on(cleaner.try_idle()), Ok(()));
    cleaner.discard(["one", "two"]);
    assert_eq!(block_on(cleaner.try_idle()).unwrap_err().failed_files, 2);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Each file comes with whether it is discarded, and how many attempts on it fail.
    #[test]
    fn exactly_the_discarded_files_go_and_each_action_follows_its_files(
        groups in vec((vec((any::<bool>(), 0..5_u32), 0..14), 0..300_u64), 0..10),
        parallel in 1..4_usize,
    ) {
        const ATTEMPTS: u32 = 4;
        let attempts = NonZeroU32::new(ATTEMPTS).unwrap();
        let mut rig = Rig::new(|builder| builder.attempts(attempts).parallel_requests(count(parallel)));
        rig.fake.disk.lock().latency = Duration::from_millis(30);
        let (mut staying, punctual) = (BTreeSet::new(), Arc::new(AtomicUsize::new(0)));
        for (number, (files, pause_ms)) in groups.iter().enumerate() {
            let (mut discarded, mut going) = (Vec::new(), BTreeSet::new());
            for (path, &(discard, failures)) in rig.write(number, files.len()).into_iter().zip(files) {
                rig.fake.disk.lock().failures.insert(path.clone(), failures);
                discarded.extend(discard.then(|| path.clone()));
                if discard && failures < ATTEMPTS { going.insert(path) } else { staying.insert(path) };
            }
            let (disk, punctual) = (rig.fake.disk.clone(), punctual.clone());
            rig.cleaner.discard_then(discarded, move || {
                punctual.fetch_add(disk.lock().files.is_disjoint(&going).into(), Ordering::Relaxed);
            });
            rig.pool.run_until_stalled();
            rig.fake.clock.advance(Duration::from_millis(*pause_ms));
        }
        rig.run_out();
        prop_assert_eq!(&rig.fake.disk.lock().files, &staying);
        prop_assert_eq!(punctual.load(Ordering::Relaxed), groups.len());
        prop_assert_eq!(rig.cleaner.stats().backlog_files, 0);
    }
}
