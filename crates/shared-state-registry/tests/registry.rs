//! The registry against a model that rescans every checkpoint, and against races.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Barrier;
use std::thread;

use holdpoint_shared_state_registry::{
    CheckpointId, ClaimMode, FileHandle, Registry, RegistryError,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn id(number: u64) -> CheckpointId {
    CheckpointId::new(number)
}

fn file(name: impl ToString) -> FileHandle {
    FileHandle::new(name.to_string(), 1)
}

#[test]
fn f6_a_second_file_under_one_path_is_refused_and_the_first_stays() {
    let registry = Registry::default();
    registry.register(id(1), [&file("a"), &file("b")]).unwrap();
    let refused = registry.register(id(2), [&file("a"), &FileHandle::new("b", 2)]);
    assert!(matches!(refused, Err(RegistryError::Conflict { path, .. }) if path == "b"));
    assert_eq!(registry.reuse(id(2), ["b"]), Ok(vec![file("b")]));
}

#[test]
fn f7_a_file_of_an_aborted_checkpoint_can_be_reused_until_it_is_released() {
    let registry = Registry::default();
    registry.register(id(2), [&file("reused"), &file("dropped")]).unwrap();
    assert_eq!(registry.reuse(id(3), ["reused"]), Ok(vec![file("reused")]));
    assert_eq!(registry.release_below(id(3)), [file("dropped")]);
    assert!(matches!(registry.reuse(id(4), ["dropped"]), Err(RegistryError::Released { .. })));
    assert!(matches!(
        registry.register(id(4), [&file("dropped")]),
        Err(RegistryError::Released { .. })
    ));
}

#[test]
fn a_file_released_long_ago_is_refused_by_its_name() {
    let (registry, files) = (Registry::default(), Vec::from_iter((0..20_000).map(file)));
    registry.register(id(1), &files).unwrap();
    assert_eq!(registry.release_below(id(2)), files);
    let is_new = |file: &FileHandle| file.path().parse::<u32>().unwrap() >= 20_000;
    assert!(registry.register_if(id(2), [&files[0], &file(20_000)], is_new).is_err());
    assert!(!registry.contains("0") && registry.contains("20000"));
}

#[test]
fn a_file_that_races_with_a_release_is_either_kept_or_refused() {
    for _ in 0..50 {
        let (registry, files) = (Registry::default(), Vec::from_iter((0..200).map(file)));
        registry.register(id(1), &files).unwrap();
        let start = Barrier::new(5);
        let claim = |share: &[FileHandle]| {
            start.wait();
            Vec::from_iter(share.iter().filter(|f| registry.register(id(2), [*f]).is_ok()).cloned())
        };
        let mut accounted = thread::scope(|scope| {
            let workers =
                Vec::from_iter(files.chunks(50).map(|share| scope.spawn(|| claim(share))));
            start.wait();
            let mut released = registry.release_below(id(2));
            released.extend(workers.into_iter().flat_map(|worker| worker.join().unwrap()));
            released
        });
        accounted.sort_by_key(|file| file.path().parse::<u32>().unwrap());
        assert_eq!(accounted, files);
    }
}

#[derive(Clone, Debug)]
enum Step {
    Register(u64, Vec<u8>),
    Reuse(u64, Vec<u8>),
    RestoreUnclaimed(Vec<u8>),
    ReleaseBelow(u64),
}

fn any_step() -> impl Strategy<Value = Step> {
    // Runs of neighbours, which is the order that the registry's short cut expects.
    let run = (0..40_u8, 0..8_u8).prop_map(|(first, count)| Vec::from_iter(first..first + count));
    let files = prop_oneof![run, vec(0..48_u8, 0..6)];
    prop_oneof![
        8 => (0..12_u64, files.clone()).prop_map(|(id, files)| Step::Register(id, files)),
        3 => (0..12_u64, files.clone()).prop_map(|(id, files)| Step::Reuse(id, files)),
        1 => files.prop_map(Step::RestoreUnclaimed),
        3 => (0..12_u64).prop_map(Step::ReleaseBelow),
    ]
}

#[derive(Default)]
struct Model {
    checkpoints: BTreeMap<u64, BTreeSet<u8>>,
    unclaimed: BTreeSet<u8>,
    released: BTreeSet<u8>,
}

impl Model {
    fn live(&self) -> BTreeSet<u8> {
        self.checkpoints.values().flatten().chain(&self.unclaimed).copied().collect()
    }

    fn name(&mut self, id: u64, files: &[u8], may_be_new: bool) -> bool {
        let live = self.live();
        let is_fine = |f: &&u8| live.contains(f) || (may_be_new && !self.released.contains(f));
        self.checkpoints.entry(id).or_default().extend(files.iter().filter(is_fine));
        files.iter().all(|file| is_fine(&file))
    }

    fn release_below(&mut self, bound: u64) -> Vec<u8> {
        let before = self.live();
        self.checkpoints.retain(|id, _| *id >= bound);
        let gone = &before - &self.live();
        self.released.extend(&gone);
        gone.into_iter().collect()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn it_releases_exactly_what_a_rescan_finds_unused(steps in vec(any_step(), 0..48)) {
        let (registry, twin, mut model) = (Registry::default(), Registry::default(), Model::default());
        let handles = |names: &[u8]| Vec::from_iter(names.iter().map(file));
        for step in &steps {
            match step {
                Step::Register(n, names) => {
                    let accepted = [&registry, &twin].map(|r| r.register(id(*n), &handles(names)).is_ok());
                    prop_assert_eq!(accepted, [model.name(*n, names, true); 2]);
                }
                Step::Reuse(n, names) => {
                    let resolved = [&registry, &twin].map(|r| r.reuse(id(*n), names.iter().map(u8::to_string)).ok());
                    prop_assert_eq!(&resolved[0], &model.name(*n, names, false).then(|| handles(names)));
                }
                Step::RestoreUnclaimed(names) => {
                    for registry in [&registry, &twin] {
                        registry.register_restored(id(0), &handles(names), ClaimMode::NoClaim).unwrap();
                    }
                    model.unclaimed.extend(names);
                }
                Step::ReleaseBelow(n) => {
                    let mut released = registry.release_below(id(*n));
                    prop_assert_eq!(&released, &twin.release_below(id(*n)), "hash order shows");
                    released.sort_by_key(|file| file.path().parse::<u8>().unwrap());
                    prop_assert_eq!(released, handles(&model.release_below(*n)));
                }
            }
            prop_assert_eq!(registry.len(), model.live().len());
            for name in &model.live() - &model.unclaimed {
                let last = model.checkpoints.iter().rfind(|(_, files)| files.contains(&name));
                prop_assert_eq!(registry.last_use(&name.to_string()), last.map(|(n, _)| id(*n)));
            }
        }
    }
}
