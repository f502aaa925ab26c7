use std::collections::{BTreeMap, BTreeSet};

use holdpoint_operator_async_snapshot::{HookBuilder, HookError};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::rig::{Rig, id, state};

#[derive(Clone, Copy, Debug)]
enum Step {
    Begin { items: u32 },
    Succeed,
    FailAfter(Index),
    Abort(Index),
    Commit(Index),
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (0..4u32).prop_map(|items| Step::Begin { items }),
        2 => Just(Step::Succeed),
        2 => any::<Index>().prop_map(Step::FailAfter),
        3 => any::<Index>().prop_map(Step::Abort),
        1 => any::<Index>().prop_map(Step::Commit),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

    /// The model: the oldest open checkpoint runs, with every item before its barrier that is not
    /// written yet.
    #[test]
    fn no_work_is_lost_repeated_or_seen_early(steps in prop::collection::vec(any_step(), 0..60)) {
        let mut rig = Rig::new(HookBuilder::default());
        let (mut begun, mut handed_over, mut written, mut committed) = (0, 0, 0, 0);
        let (mut open, mut aborted) = (BTreeMap::new(), BTreeSet::new());
        let mut calls: Vec<(u64, Vec<u32>)> = Vec::new();
        for step in steps {
            // Notices may be for any checkpoint, even one whose barrier has not come yet.
            let any_checkpoint = |index: Index| index.index(begun as usize + 2) as u64 + 1;
            match step {
                Step::Begin { items } => {
                    begun += 1;
                    let outcome = rig.begin(begun, handed_over..handed_over + items);
                    handed_over += items;
                    open.insert(begun, (outcome, handed_over));
                    if begun == committed {
                        aborted.insert(begun);
                    }
                }
                Step::Succeed => if let Some((_, (mut outcome, end))) = open.pop_first() {
                    rig.end_call(0, Ok(()));
                    written = end;
                    prop_assert_eq!(state(&mut outcome), "done");
                },
                Step::FailAfter(some) => if let Some((_, (mut outcome, end))) = open.pop_first() {
                    let taken = some.index((end - written) as usize + 1);
                    rig.end_call(taken, Err(HookError::retriable("busy")));
                    written += taken as u32;
                    prop_assert_eq!(state(&mut outcome), "retriable");
                },
                Step::Abort(index) => {
                    let checkpoint = any_checkpoint(index);
                    let is_news = aborted.insert(checkpoint) && checkpoint > committed;
                    prop_assert_eq!(rig.handle.abort(id(checkpoint)), is_news);
                }
                Step::Commit(index) => {
                    let checkpoint = any_checkpoint(index);
                    prop_assert_eq!(rig.handle.commit(id(checkpoint)), checkpoint > committed);
                    committed = committed.max(checkpoint);
                }
            }
            rig.settle();
            for (&checkpoint, (outcome, _)) in &mut open {
                if checkpoint < committed {
                    aborted.insert(checkpoint);
                }
                let expected = if aborted.contains(&checkpoint) { "aborted" } else { "pending" };
                prop_assert_eq!(state(outcome), expected);
            }
            open.retain(|checkpoint, _| !aborted.contains(checkpoint));
            if let Some((&oldest, &(_, end))) = open.first_key_value()
                && calls.last().is_none_or(|&(last, _)| last != oldest)
            {
                calls.push((oldest, (written..end).collect()));
            }
            prop_assert_eq!(&rig.offered(), &calls);
            prop_assert_eq!(rig.is_running(), !open.is_empty());
            prop_assert_eq!(rig.handle.backlog(), (handed_over - written) as usize);
        }
    }
}
