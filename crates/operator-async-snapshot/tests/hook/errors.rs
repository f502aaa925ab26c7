use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::mpsc;
use std::thread;

use futures::FutureExt;
use futures::executor::block_on;
use holdpoint_operator_async_snapshot::{
    Barrier, CheckpointKind, HookBuilder, HookError, Timestamp, hook,
};

use crate::rig::{Rig, barrier, id, state};

#[test]
fn f18_the_hook_sees_the_state_at_the_barrier_however_it_changes_meanwhile() {
    let (release, released) = mpsc::channel();
    let (mut handle, lane) = hook(async move |changes: &mut Vec<(&str, u32)>, context| {
        released.recv().unwrap();
        context.attach(format!("{:?}", BTreeMap::from_iter(changes.iter().copied())));
        Ok(())
    });
    handle.hand_over(("a", 1)).unwrap();
    let first = handle.begin(barrier(1));
    handle.hand_over(("a", 2)).unwrap();
    handle.hand_over(("new", 3)).unwrap();
    let second = handle.begin(barrier(2));
    thread::spawn(|| block_on(lane.run()));
    for (outcome, expected) in [(first, r#"{"a": 1}"#), (second, r#"{"a": 2, "new": 3}"#)] {
        handle.hand_over(("a", 9)).unwrap();
        release.send(()).unwrap();
        assert_eq!(block_on(outcome).unwrap().attachment.unwrap(), expected.as_bytes());
    }
}

#[test]
fn the_context_describes_the_checkpoint() {
    let (mut handle, lane) = hook(async |_: &mut Vec<()>, cx| {
        let facts = (cx.checkpoint(), cx.triggered_at().as_millis(), cx.kind(), cx.worker());
        assert_eq!(facts, (id(7), 99, CheckpointKind::Savepoint, 3));
        assert_eq!((cx.last_committed(), cx.is_canceled()), (Some(id(6)), false));
        Ok(())
    });
    handle.commit(id(6));
    let barrier = Barrier::new(id(7), Timestamp::from_millis(99));
    let outcome = handle.begin(barrier.kind(CheckpointKind::Savepoint).worker(3));
    thread::spawn(|| block_on(lane.run()));
    assert_eq!(block_on(outcome).unwrap().attachment, None);
}

#[test]
fn a_fatal_error_fails_its_checkpoint_and_all_later_ones() {
    let mut rig = Rig::new(HookBuilder::default());
    let [mut before, failing, queued] = [1, 2, 3].map(|checkpoint| rig.begin(checkpoint, 0..0));
    rig.end_call(0, Ok(()));
    rig.end_call(0, Err(HookError::fatal("no such table")));
    assert_eq!(state(&mut before), "done");
    let message = "the async phase of checkpoint 2 failed for good: no such table";
    for outcome in [failing, queued, rig.begin(4, 0..0)] {
        assert_eq!(outcome.now_or_never().unwrap().unwrap_err().to_string(), message);
    }
    assert_eq!(rig.offered().len(), 2);
    assert_eq!(rig.handle.notifier().failure().unwrap().to_string(), message);
    assert_eq!(rig.lane.now_or_never().unwrap().unwrap_err().to_string(), message);
}

#[test]
fn a_panic_is_fatal_and_keeps_its_message() {
    let (mut handle, lane) = hook(async |rows: &mut Vec<()>, _| panic!("{} rows", rows.len()));
    let mut outcome = handle.begin(barrier(1));
    let error = block_on(lane.run()).unwrap_err();
    assert!(error.to_string().ends_with("1 failed for good: the hook panicked: 0 rows"), "{error}");
    assert_eq!(state(&mut outcome), "fatal");
}

#[test]
fn a_dropped_lane_or_an_id_that_does_not_rise_is_fatal_and_never_a_hang() {
    let (mut handle, lane) = hook(async |_: &mut Vec<()>, _| Ok(()));
    let mut outcome = handle.begin(barrier(2));
    assert_eq!(state(&mut handle.begin(barrier(2))), "fatal");
    assert_eq!(state(&mut outcome), "pending");
    drop(lane);
    assert_eq!(state(&mut outcome), "fatal");
}

#[test]
fn a_full_backlog_hands_work_back_until_the_hook_has_caught_up() {
    let mut rig = Rig::new(HookBuilder::default().max_backlog(NonZeroUsize::new(3).unwrap()));
    let _failing = rig.begin(1, 0..3);
    assert_eq!(rig.handle.hand_over(3).unwrap_err().into_inner(), 3);
    rig.end_call(1, Err(HookError::retriable("busy")));
    rig.handle.hand_over(3).unwrap();
    assert!(rig.handle.hand_over(4).is_err());
}
