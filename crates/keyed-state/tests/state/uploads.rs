use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Wake;

use futures::executor::block_on;
use holdpoint_keyed_state::key_hash;
use holdpoint_storage::testing::{Fault, Gate, Operation};
use serde_bytes::ByteBuf;

use crate::rig::{Rig, contents, finish, poll, set, values};

#[test]
fn f18_changes_during_the_upload_stay_out_of_it() {
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    (0..30_000_u64).for_each(|key| set(&mut state, all, key, key));
    let at_barrier = contents(&mut state, all);
    let gate = Gate::default();
    rig.faults.inject_once(Operation::Put, "", gate.hold());
    let upload = rig.begin(&mut state);
    let upload = std::thread::spawn(|| block_on(upload));

    let late = state.declare_value("late").unwrap();
    for key in 0..60_000 {
        match key % 3 {
            0 => set(&mut state, all, key, 0),
            1 => _ = all.remove(&mut state, key_hash(&key), &key).unwrap(),
            _ => set(&mut state, late, key, "new".to_owned()),
        }
        if key % 4000 == 3999 {
            state.work().unwrap();
        }
    }
    state.finish_capture().unwrap();
    assert!(!upload.is_finished());
    gate.open();

    let (mut restored, all) = rig.restore(&upload.join().unwrap().unwrap(), "all").unwrap();
    assert!(contents(&mut restored, all) == at_barrier);
}

#[test]
fn changes_of_failed_and_aborted_checkpoints_are_in_the_next() {
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    (0..20_000_u64).for_each(|key| set(&mut state, all, key, key));
    let full_bytes = rig.checkpoint(&mut state).new_bytes;
    set(&mut state, all, 1, 100);
    rig.faults.inject_once(Operation::Put, "", Fault::Fail);
    let failing = rig.begin(&mut state);
    assert!(finish(&mut state, failing).unwrap_err().is_retriable());
    all.remove(&mut state, key_hash(&2), &2).unwrap();
    drop(rig.begin(&mut state));

    let part = rig.checkpoint(&mut state);
    assert!(part.new_bytes < full_bytes / 10);
    let (mut restored, same) = rig.restore(&part, "all").unwrap();
    assert!(contents(&mut restored, same) == contents(&mut state, all));
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[test]
fn capture_goes_in_slices_and_waits_for_a_slow_upload() {
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    (0..3000_u64).for_each(|key| set(&mut state, all, key, ByteBuf::from(vec![0; 4096])));
    let wakes = Arc::new(Wakes::default());
    state.set_waker(wakes.clone().into());
    let mut upload = rig.begin(&mut state);
    let slices = std::iter::from_fn(|| state.work().unwrap().then_some(())).count();
    assert!(slices > 50, "8 MiB took only {slices} slices");
    assert_eq!(wakes.0.load(Ordering::Relaxed), 0);

    // It gives way after each group, so storing what has been captured takes many polls.
    let waits = (0..1000).all(|_| poll(&mut upload).is_pending());
    assert!(waits, "the capture ran ahead without limit");
    assert_eq!(wakes.0.load(Ordering::Relaxed), 1);
    assert_eq!(finish(&mut state, upload).unwrap().entries, 3000);
}

#[test]
fn an_upload_outlives_its_state_only_if_the_capture_had_finished() {
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    set(&mut state, all, 1, 1);
    let captured = rig.begin(&mut state);
    state.finish_capture().unwrap();
    let uncaptured = rig.begin(&mut state);
    drop(state);
    let (mut restored, all) = rig.restore(&block_on(captured).unwrap(), "all").unwrap();
    assert_eq!(contents(&mut restored, all), BTreeMap::from([(1, 1)]));
    assert!(block_on(uncaptured).unwrap_err().to_string().contains("dropped during a checkpoint"));
}
