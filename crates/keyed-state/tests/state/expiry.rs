use std::time::Duration;

use futures::executor::block_on;
use holdpoint_core::Timestamp;
use holdpoint_keyed_state::{KeyedState, StateSpec, key_hash};

use crate::rig::{Rig, contents, set, values};

pub(crate) fn for_a_second<V>() -> StateSpec<V> {
    StateSpec::new("all").time_to_live(Duration::from_secs(1))
}

/// Moves to `millis`, works until nothing is due, and returns how many slices that took.
pub(crate) fn advance(state: &mut KeyedState<u64>, millis: i64) -> usize {
    state.set_time(Timestamp::from_millis(millis));
    std::iter::from_fn(|| state.work().unwrap().then_some(())).count()
}

#[test]
fn a_write_renews_a_key_and_a_read_does_not() {
    let (mut state, all) = values(for_a_second());
    (1..=2).for_each(|key| set(&mut state, all, key, 1));
    state.set_time(Timestamp::from_millis(999));
    assert_eq!(all.get(&mut state, key_hash(&1), &1).unwrap(), Some(&1));
    set(&mut state, all, 2, 2);
    state.set_time(Timestamp::from_millis(1000));
    assert_eq!(*all.get_or_default(&mut state, key_hash(&1), &1).unwrap(), 0);
    assert_eq!(all.get(&mut state, key_hash(&2), &2).unwrap(), Some(&2));
}

#[test]
fn keys_that_are_never_read_again_leave_memory_and_storage_in_slices() {
    let (rig, (mut state, all)) = (Rig::new(), values(for_a_second()));
    assert_eq!(state.next_expiry(), None);
    (0..20_000).for_each(|key| set(&mut state, all, key, key));
    assert_eq!(advance(&mut state, 600), 0);
    set(&mut state, all, 7, 7);
    rig.checkpoint(&mut state);

    assert_eq!(state.next_expiry(), Some(Timestamp::from_millis(1000)));
    assert!(advance(&mut state, 1000) > 30);
    assert_eq!((state.entries(), state.next_expiry()), (1, Some(Timestamp::from_millis(1600))));
    advance(&mut state, 1600);
    assert_eq!((state.entries(), state.next_expiry()), (0, None));
    assert_eq!(rig.checkpoint(&mut state).shared, []);
}

#[test]
fn deadlines_survive_a_restore_and_a_time_to_live_may_be_added_or_removed() {
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    set(&mut state, all, 1_u64, 1_u8);
    let resume = |part, spec: StateSpec<u8>, millis| {
        let (mut state, all) = values(spec);
        state.set_time(Timestamp::from_millis(millis));
        block_on(state.restore(&rig.storage, [&part])).unwrap();
        advance(&mut state, millis);
        (contents(&mut state, all).len(), rig.checkpoint(&mut state))
    };
    let (_, added) = resume(rig.checkpoint(&mut state), for_a_second(), 5000);
    assert_eq!(resume(added.clone(), for_a_second(), 5999).0, 1);
    assert_eq!(resume(added.clone(), for_a_second(), 6000).0, 0);
    assert_eq!(resume(added, "all".into(), 9000).0, 1);
}
