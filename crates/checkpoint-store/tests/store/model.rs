//! Random histories with faults, whose workers name any file that they have ever seen. The model
//! rescans storage after each step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdpoint_checkpoint_store::{Catalog, CheckpointStore, PinnedCheckpoint, StoreError};
use holdpoint_core::{Checkpoint, FileHandle, JobStatus};
use holdpoint_storage::testing::{Fault, Operation};
use holdpoint_storage::{FileName, Storage};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::leader::{Leader, assert_tidy, checkpoint, memory, options, paths, restore, run};

#[derive(Clone, Debug)]
enum Step {
    /// Uploads two files, and reuses earlier shared ones, counted back from the newest.
    Begin(Vec<usize>),
    /// These take the pending checkpoint with that index.
    Acknowledge(usize),
    Discard(usize),
    Forget(usize),
    Add(usize, Trouble),
    /// The last leader that was replaced wakes up, and goes on.
    Wake,
    Restart(usize),
    Pin,
    Unpin,
    Sweep,
    /// Deletes orphans by a catalog that was read at the previous such step.
    Collect,
}

#[derive(Clone, Copy, Debug)]
enum Trouble {
    None,
    MetadataFails,
    ManifestFails,
    ReplyIsLost,
    NoReplyEver,
}

fn any_step() -> impl Strategy<Value = Step> {
    let trouble = prop_oneof![
        12 => Just(Trouble::None),
        1 => Just(Trouble::MetadataFails),
        1 => Just(Trouble::ManifestFails),
        1 => Just(Trouble::ReplyIsLost),
        1 => Just(Trouble::NoReplyEver),
    ];
    prop_oneof![
        10 => vec(0..4_usize, 0..3).prop_map(Step::Begin),
        3 => (0..3_usize).prop_map(Step::Acknowledge),
        1 => (0..3_usize).prop_map(Step::Discard),
        1 => (0..3_usize).prop_map(Step::Forget),
        9 => (0..2_usize, trouble).prop_map(|(index, trouble)| Step::Add(index, trouble)),
        1 => Just(Step::Wake),
        1 => (1..4_usize).prop_map(Step::Restart),
        1 => Just(Step::Pin),
        1 => Just(Step::Unpin),
        2 => Just(Step::Sweep),
        2 => Just(Step::Collect),
    ]
}

struct World {
    storage: Arc<dyn Storage>,
    leader: Leader,
    replaced: Option<(Leader, Vec<Checkpoint>)>,
    pending: Vec<Checkpoint>,
    shared: Vec<FileHandle>,
    next_number: u64,
    /// The newest checkpoint that was reported committed.
    reported: u64,
    /// The highest checkpoint of this leader that has named each file.
    last_use: BTreeMap<String, u64>,
    pin: Option<(PinnedCheckpoint, Arc<Checkpoint>)>,
    catalog: Option<Catalog>,
}

impl World {
    fn restart(&mut self, max_retained: usize) {
        self.pin = None;
        self.last_use.clear();
        let next = Leader::start(&self.storage, options(max_retained));
        self.next_number = next.store.progress().next_id.get();
        self.replaced =
            Some((std::mem::replace(&mut self.leader, next), std::mem::take(&mut self.pending)));
        assert!(self.leader.store.latest_id().map_or(0, |id| id.get()) >= self.reported);
        assert_tidy(&self.storage);
    }

    fn begin(&mut self, reused: &[usize]) {
        let mut taken = self.leader.take(self.next_number);
        let earlier = reused.iter().filter_map(|back| self.shared.iter().nth_back(*back));
        taken.parts[0].shared.extend(earlier.cloned());
        self.last_use.extend(taken.files().map(|file| (file.path().to_owned(), self.next_number)));
        self.shared.push(taken.parts[0].shared[0].clone());
        self.pending.push(taken);
        self.next_number += 1;
    }

    fn add(&mut self, taken: Checkpoint, trouble: Trouble) {
        self.leader.faults.inject(move |operation, _| match (trouble, operation) {
            (Trouble::MetadataFails, Operation::Put) => Fault::LoseReply,
            (Trouble::ManifestFails, Operation::Create) => Fault::Fail,
            (Trouble::NoReplyEver, Operation::Create) => Fault::LoseReply,
            _ => Fault::None,
        });
        if let Trouble::ReplyIsLost = trouble {
            self.leader.faults.inject_once(Operation::Create, "", Fault::LoseReply);
        }
        let (number, added) = (taken.id.get(), self.leader.add(taken));
        self.leader.faults.heal();
        match added {
            Ok(()) => self.reported = number,
            Err(error) if error.is_stop() => {
                self.leader.sweep();
                self.restart(2);
            }
            Err(error) => assert!(error.is_retriable(), "{error}"),
        }
    }

    fn step(&mut self, step: &Step) {
        let (store, cleaner) = (self.leader.store.clone(), self.leader.cleaner.clone());
        match *step {
            Step::Begin(ref reused) => self.begin(reused),
            Step::Acknowledge(index)
            | Step::Discard(index)
            | Step::Forget(index)
            | Step::Add(index, _)
                if index >= self.pending.len() => {}
            Step::Acknowledge(index) => {
                let Checkpoint { id, parts, .. } = &self.pending[index];
                let acknowledged = store.acknowledge(*id, &parts[0], &cleaner);
                assert!(matches!(acknowledged, Ok(()) | Err(StoreError::Refused { .. })));
            }
            // It stays in the list, so that later steps offer it again.
            Step::Discard(index) => {
                store.discard(self.pending[index].id, &self.pending[index].parts, &cleaner)
            }
            Step::Forget(index) => drop(self.pending.remove(index)),
            Step::Add(index, trouble) => {
                let taken = self.pending.remove(index);
                self.add(taken, trouble);
            }
            Step::Wake => {
                if let Some((mut replaced, pending)) = self.replaced.take() {
                    for taken in pending.into_iter().chain([checkpoint(1000, &[], &[])]) {
                        assert!(replaced.add(taken).is_err());
                    }
                    replaced.sweep();
                }
            }
            Step::Restart(max_retained) => self.restart(max_retained),
            Step::Pin => self.pin = store.latest().map(|it| (store.pin(it.id).unwrap(), it)),
            Step::Unpin => self.pin = None,
            Step::Sweep => self.leader.sweep(),
            Step::Collect => {
                let now = run(Catalog::read(self.storage.clone())).unwrap();
                for catalog in
                    [std::mem::replace(&mut self.catalog, now.clone()), now].iter().flatten()
                {
                    run(catalog.delete_orphans()).unwrap();
                }
            }
        }
        self.leader.clean();
    }

    fn assert_no_needed_file_is_gone(&self) {
        let catalog = run(Catalog::read(self.storage.clone())).unwrap().unwrap();
        let stored: Vec<_> =
            catalog.entries().iter().map(|e| e.checkpoint.clone().unwrap()).collect();
        assert_eq!(stored, self.leader.store.all());
        for kept in stored.iter().chain(self.pin.iter().map(|(_, pinned)| pinned)) {
            restore(&self.storage, kept).unwrap();
        }
    }

    fn assert_no_unneeded_file_stays(&mut self) {
        run(self.leader.store.flush(&self.leader.cleaner)).unwrap();
        self.leader.sweep();
        let retained = self.leader.store.all();
        let oldest = retained.first().map_or(0, |oldest| oldest.id.get());
        let needed: BTreeSet<_> =
            retained.iter().flat_map(|one| one.files()).map(FileHandle::path).collect();
        for path in paths(&self.storage).iter().filter(|path| FileName::parse(path).is_some()) {
            let may_be_needed = self.last_use.get(path).is_some_and(|last| *last >= oldest);
            assert!(needed.contains(path.as_str()) || may_be_needed, "{path} stays");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

    #[test]
    fn no_needed_file_is_deleted_and_no_other_stays(steps in vec(any_step(), 0..60)) {
        let storage = memory("job");
        let mut world = World {
            leader: Leader::start(&storage, options(1)),
            storage,
            replaced: None,
            pending: Vec::new(),
            shared: Vec::new(),
            next_number: 1,
            reported: 0,
            last_use: BTreeMap::new(),
            pin: None,
            catalog: None,
        };
        for step in &steps {
            world.step(step);
            world.assert_no_needed_file_is_gone();
            if matches!(step, Step::Sweep) && world.pin.is_none() {
                world.assert_no_unneeded_file_stays();
            }
        }
        world.pin = None;
        run(world.leader.store.shut_down(JobStatus::Finished, &world.leader.cleaner)).unwrap();
        world.leader.clean();
        assert_tidy(&world.storage);
    }
}
