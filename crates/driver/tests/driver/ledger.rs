use holdpoint_driver::Ledger;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::rig::id;

fn notify<C: Copy>(ledger: &mut Ledger<C>, committed: u64) -> Vec<C> {
    let mut published = Vec::new();
    let publish = |commit: &C| {
        published.push(*commit);
        Ok::<(), ()>(())
    };
    ledger.publish(id(committed), publish).unwrap();
    published
}

#[test]
fn f24_notices_may_be_lost_late_or_reordered() {
    let mut ledger = Ledger::default();
    (3..=7).for_each(|number| ledger.prepared(id(number), number));
    // The notice for 3 is lost, 5 comes before 4, and 6 is aborted.
    assert_eq!(notify(&mut ledger, 5), [3, 4, 5]);
    assert!(notify(&mut ledger, 4).is_empty());

    // 7 commits with what is unpublished, and the process dies before the notice.
    let mut restored = Ledger::default();
    ledger.unpublished().for_each(|(id, commit)| restored.prepared(id, *commit));
    assert_eq!(notify(&mut restored, 7), [6, 7]);
    assert!(notify(&mut restored, 7).is_empty());
}

#[test]
fn a_commit_whose_publishing_fails_stays_with_all_later_ones() {
    let mut ledger = Ledger::default();
    (1..=3).for_each(|number| ledger.prepared(id(number), number));
    assert_eq!(
        ledger.publish(id(3), |&it| if it == 2 { Err("full") } else { Ok(()) }),
        Err("full")
    );
    assert_eq!(notify(&mut ledger, 3), [2, 3]);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(24), ..Config::default() })]

    #[test]
    fn it_agrees_with_a_list(events in proptest::collection::vec((any::<bool>(), 0..8u64), 0..40)) {
        let (mut ledger, mut list) = (Ledger::default(), Vec::new());
        for (serial, (prepares, number)) in events.into_iter().enumerate() {
            if prepares {
                ledger.prepared(id(number), (number, serial));
                list.push((number, serial));
                list.sort_unstable();
            } else {
                let due: Vec<_> = list.extract_if(.., |(at, _)| *at <= number).collect();
                prop_assert_eq!(notify(&mut ledger, number), due);
            }
            prop_assert!(ledger.unpublished().map(|(_, commit)| commit).eq(&list));
        }
    }
}
