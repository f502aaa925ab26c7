use futures::executor::block_on;
use holdpoint_keyed_state::{Backend, KeyedState, key_hash, owner};
use serde::{Deserialize, Serialize};

use crate::rig::{Rig, empty, finish, set, values};

#[test]
fn wrong_calls_are_errors_that_say_what_is_wrong() {
    let rig = Rig::new();
    let worker = |worker| KeyedState::<u64>::new("totals", worker, 2, &Backend::Memory);
    let (mut state, foreign) =
        (worker(0).unwrap(), (0..).find(|key| owner(key_hash(key), 2) == 1).unwrap());
    let all = state.declare_value::<u8>("all").unwrap();
    let half = rig.checkpoint(&mut state);
    let errors = [
        (worker(2).unwrap_err(), "there is no worker 2 among 2"),
        (state.declare_list::<u8>("all").unwrap_err(), "the name `all` is taken"),
        (
            all.set(&mut state, key_hash(&foreign), &foreign, 0).unwrap_err(),
            "another worker owns this key",
        ),
        (
            all.set(&mut empty(), key_hash(&1), &1, 0).unwrap_err(),
            "it was given another state's handle",
        ),
        (
            block_on(state.restore(&rig.storage, [&half])).unwrap_err(),
            "only an unused state can be restored",
        ),
        (
            rig.restore::<u64, u8>(&half, "all").unwrap_err(),
            "the checkpoint does not have one part from each worker",
        ),
    ];
    for (error, cause) in errors {
        assert_eq!(error.to_string(), format!("keyed state of step `totals`: {cause}"));
    }
}

#[test]
fn a_value_that_cannot_be_saved_stops_the_checkpoint_and_names_its_field() {
    #[derive(Serialize, Deserialize)]
    struct Session {
        started: std::time::SystemTime,
    }
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    set(
        &mut state,
        all,
        1,
        Session { started: std::time::UNIX_EPOCH - std::time::Duration::from_secs(1) },
    );
    let upload = rig.begin(&mut state);
    let error = finish(&mut state, upload).unwrap_err().to_string();
    assert!(
        error.starts_with("cannot save state `all` of step `totals`: field `started`: "),
        "{error}"
    );
    assert!(state.finish_capture().is_err(), "the value must not be skipped");
}
