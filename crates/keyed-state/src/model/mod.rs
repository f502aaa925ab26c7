//! Compares workers, uploads and restores with plain maps, under random schedules.
//!
//! It is a unit test because those are built with tiny shards, slices, blocks and files: a few
//! hundred keys then split, spill, pause and merge as millions do.

mod cluster;
mod plain;
mod worker;

use proptest::prelude::*;

use cluster::Cluster;

const KEYS: u16 = 160;

/// Something done to one key.
#[derive(Clone, Copy, Debug)]
enum Access {
    Add(u32),
    Remove,
    Push(u32),
    Replace(u8),
    /// So many items, from the first on.
    Insert(u8, u8, u32),
    Delete(u8, u8),
    Range(u8, u8),
    ClearMap,
    Visit,
    SetTimer(bool, i8),
    CancelTimer(bool, i8),
    Read,
}

#[derive(Clone, Debug)]
enum Step {
    /// Accesses so many keys, from the first on.
    Access(u16, u16, Access),
    FireTimers(bool, i8),
    Tick(u8),
    Barrier,
    /// So many slices on each worker.
    Work(u8),
    PollUploads,
    FinishUploads,
    Abort(usize),
    /// The storage fails this many writes, after letting that many through.
    FailWrites(u8, u8),
    /// More barriers are dropped in a row than the state keeps.
    Outage,
    RewriteAll,
    StartLoad(u16),
    InstallLoads,
    ListKeys,
    /// Gives each background task so many turns.
    Background(u8),
    /// Crashes, and resumes.
    Restore(Launch),
}

#[derive(Clone, Copy, Debug)]
struct Launch {
    workers: u32,
    /// The size of the disk back end's cache, if it has one.
    cache_bytes: Option<usize>,
    /// Whether it has a background, and so may restore lazily.
    is_hosted: bool,
    program: u64,
    version: u32,
}

impl Launch {
    const PLAIN: Self =
        Self { workers: 2, cache_bytes: None, is_hosted: false, program: 0, version: 1 };
}

fn any_access() -> impl Strategy<Value = Access> {
    let timer = || (any::<bool>(), -3..6_i8);
    prop_oneof![
        3 => any::<u32>().prop_map(Access::Add),
        2 => Just(Access::Remove),
        3 => any::<u32>().prop_map(Access::Push),
        1 => (0..3_u8).prop_map(Access::Replace),
        6 => (0..16_u8, 1..5_u8, any::<u32>()).prop_map(|(first, count, value)| Access::Insert(first, count, value)),
        2 => (0..16_u8, 1..7_u8).prop_map(|(first, count)| Access::Delete(first, count)),
        2 => (0..20_u8, 0..20_u8).prop_map(|(low, high)| Access::Range(low, high)),
        1 => Just(Access::ClearMap),
        2 => Just(Access::Visit),
        3 => timer().prop_map(|(event, at)| Access::SetTimer(event, at)),
        1 => timer().prop_map(|(event, at)| Access::CancelTimer(event, at)),
        2 => Just(Access::Read),
    ]
}

fn any_launch() -> impl Strategy<Value = Launch> {
    let cache =
        proptest::option::weighted(0.65, prop_oneof![1 => Just(0), 4 => 1000..200_000_usize]);
    let rarely = || proptest::bool::weighted(0.12);
    (1..5_u32, cache, rarely(), rarely(), rarely()).prop_map(
        |(workers, cache_bytes, alone, rebuilt, migrated)| Launch {
            workers,
            cache_bytes,
            is_hosted: !alone,
            program: rebuilt.into(),
            version: 1 + u32::from(migrated),
        },
    )
}

fn any_step() -> impl Strategy<Value = Step> {
    let first = prop_oneof![0..4_u16, 0..KEYS];
    let count = prop_oneof![3 => 1..6_u16, 2 => 1..KEYS];
    prop_oneof![
        50 => (first, count, any_access()).prop_map(|(first, count, access)| Step::Access(first, count, access)),
        2 => (any::<bool>(), -3..6_i8).prop_map(|(event, at)| Step::FireTimers(event, at)),
        3 => (0..60_u8).prop_map(Step::Tick),
        12 => Just(Step::Barrier),
        12 => (0..25_u8).prop_map(Step::Work),
        6 => Just(Step::PollUploads),
        5 => Just(Step::FinishUploads),
        2 => any::<usize>().prop_map(Step::Abort),
        2 => (1..3_u8, 0..4_u8).prop_map(|(fail, after)| Step::FailWrites(fail, after)),
        1 => prop_oneof![Just(Step::Outage), Just(Step::RewriteAll), Just(Step::ListKeys)],
        2 => (0..KEYS).prop_map(Step::StartLoad),
        1 => Just(Step::InstallLoads),
        6 => (1..20_u8).prop_map(Step::Background),
        3 => any_launch().prop_map(Step::Restore),
    ]
}

fn config() -> ProptestConfig {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 24;
        config.rng_seed = proptest::test_runner::RngSeed::Fixed(6);
    }
    config
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_checkpoint_holds_the_plain_maps_as_they_were_at_its_barrier(
        launch in any_launch(),
        steps in proptest::collection::vec(any_step(), 0..200),
    ) {
        let mut cluster = Cluster::new(launch);
        let ending = [Step::Barrier, Step::FinishUploads, Step::ListKeys, Step::Restore(Launch::PLAIN)];
        steps.iter().chain(&ending).for_each(|step| cluster.run(step));
    }
}

/// The write has been evicted, and the removal is still in its shard's log.
#[test]
fn a_key_written_evicted_and_removed_stays_removed() {
    let mut cluster = Cluster::new(Launch { workers: 1, cache_bytes: Some(6000), ..Launch::PLAIN });
    for first in (0..KEYS).step_by(7) {
        let steps = [
            Step::Access(first + 40, KEYS - 40, Access::Push(1)),
            Step::Barrier,
            Step::Access(first, 40, Access::Push(1)),
            Step::Access(first, 40, Access::Replace(0)),
            Step::Barrier,
            Step::FinishUploads,
        ];
        steps.iter().for_each(|step| cluster.run(step));
    }
}
