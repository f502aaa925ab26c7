use std::num::NonZeroUsize;
use std::sync::mpsc;
use std::thread;

use futures::executor::block_on;
use holdpoint_operator_async_snapshot::{HookBuilder, HookError, hook};

use crate::rig::{Rig, barrier, id, state, word};

#[test]
fn f19_a_hook_that_blocks_past_many_timeouts_is_not_replayed_in_a_burst() {
    let ((calls, called), (release, released)) = (mpsc::channel(), mpsc::channel());
    let (mut handle, lane) = hook(async move |work: &mut Vec<u64>, context| {
        calls.send((context.checkpoint().get(), work.clone())).unwrap();
        released.recv().unwrap();
        if context.is_canceled() { Err(HookError::retriable("canceled")) } else { Ok(()) }
    });
    let lane = thread::spawn(|| block_on(lane.run()));
    for checkpoint in 1..=100 {
        handle.hand_over(checkpoint).unwrap();
        let outcome = handle.begin(barrier(checkpoint));
        if checkpoint == 1 {
            assert_eq!(called.recv().unwrap(), (1, vec![1]));
        }
        let waiter = thread::spawn(|| block_on(outcome));
        handle.abort(id(checkpoint));
        assert_eq!(word(&waiter.join().unwrap()), "aborted");
    }
    let outcome = handle.begin(barrier(101));
    (0..2).for_each(|_| release.send(()).unwrap());
    block_on(outcome).unwrap();
    drop(handle);
    lane.join().unwrap().unwrap();
    assert_eq!(Vec::from_iter(called), [(101, Vec::from_iter(1..=100))]);
}

#[test]
fn f19_an_abort_that_overtakes_the_outcome_discards_the_attachment() {
    let mut rig = Rig::new(HookBuilder::default());
    let mut outcome = rig.begin(1, 0..1);
    rig.end_call(0, Ok(()));
    rig.handle.abort(id(1));
    assert_eq!(state(&mut outcome), "aborted");
}

#[test]
fn f19_lost_abort_notices_do_not_pile_checkpoints_up() {
    let mut rig = Rig::new(HookBuilder::default().max_open_checkpoints(NonZeroUsize::MIN));
    let mut outcomes = [1, 2, 3].map(|checkpoint| rig.begin(checkpoint, 0..1));
    rig.end_call(0, Ok(()));
    assert_eq!(outcomes.each_mut().map(state), ["aborted", "aborted", "done"]);
    assert_eq!(rig.offered().pop(), Some((3, vec![0; 3])));
}

#[test]
fn a_fatal_error_after_the_abort_still_fails_the_lane() {
    let (started, has_started) = mpsc::channel();
    let (mut handle, lane) = hook(async move |_: &mut Vec<()>, context| {
        started.send(()).unwrap();
        let cancellation = context.cancellation();
        thread::spawn(move || block_on(cancellation.canceled())).join().unwrap();
        Err(HookError::fatal("corrupt"))
    });
    let lane = thread::spawn(|| block_on(lane.run()));
    let mut outcome = handle.begin(barrier(1));
    has_started.recv().unwrap();
    handle.abort(id(1));
    assert!(lane.join().unwrap().is_err());
    assert_eq!(state(&mut outcome), "aborted");
    assert_eq!(state(&mut handle.begin(barrier(2))), "fatal");
}

#[test]
fn dropping_the_handle_cancels_the_hook_and_ends_the_lane() {
    let (mut handle, lane) = hook(async |_: &mut Vec<()>, _| std::future::pending().await);
    let mut outcome = handle.begin(barrier(1));
    let (ended, ()) = block_on(async { futures::join!(lane.run(), async { drop(handle) }) });
    ended.unwrap();
    assert_eq!(state(&mut outcome), "aborted");
}
