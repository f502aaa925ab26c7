use std::collections::BTreeMap;

use futures::executor::block_on;
use holdpoint_core::StatePart;
use holdpoint_keyed_state::{Data, StateError, StateSpec, key_hash};
use serde::{Deserialize, Serialize};

use crate::rig::{Rig, contents, empty, set, values};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Total<S> {
    count: u32,
    amount: Amount<S>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Amount<S> {
    sum: S,
}

fn saved(rig: &Rig) -> StatePart {
    let (mut state, all) = values("all");
    set(&mut state, all, 1_u32, Total { count: 2, amount: Amount { sum: 300_i64 } });
    rig.checkpoint(&mut state)
}

fn restored<V: Data + Clone>(
    rig: &Rig,
    part: &StatePart,
    spec: impl Into<StateSpec<V>>,
) -> Result<V, StateError> {
    let (mut state, all) = rig.restore::<u32, V>(part, spec)?;
    Ok(contents(&mut state, all).remove(&1).unwrap())
}

#[test]
fn a_struct_may_gain_a_defaulted_field_and_reorder_or_widen_the_others() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Renamed {
        #[serde(default)]
        tags: Vec<String>,
        amount: Amount<i128>,
        note: Option<String>,
        #[serde(alias = "count")]
        rows: u64,
    }
    let rig = Rig::new();
    let expected = Renamed { tags: Vec::new(), amount: Amount { sum: 300 }, note: None, rows: 2 };
    assert_eq!(restored::<Renamed>(&rig, &saved(&rig), "all").unwrap(), expected);
}

#[test]
fn a_struct_may_lose_a_field_which_then_never_comes_back() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Less {
        count: u32,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Again {
        count: u32,
        amount: Option<String>,
    }
    let rig = Rig::new();
    let (mut state, _) = rig.restore::<u32, Less>(&saved(&rig), "all").unwrap();
    let part = rig.checkpoint(&mut state);
    assert_eq!(restored::<Again>(&rig, &part, "all").unwrap(), Again { count: 2, amount: None });
}

#[test]
fn an_enum_may_gain_and_reorder_variants() {
    #[derive(Serialize, Deserialize)]
    enum Before {
        Open(u8),
        Closed,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum After {
        Closed,
        Lost,
        Open(u8),
    }
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    set(&mut state, all, 1, [Before::Open(3), Before::Closed]);
    let after = restored::<[After; 2]>(&rig, &rig.checkpoint(&mut state), "all");
    assert_eq!(after.unwrap(), [After::Open(3), After::Closed]);
}

#[test]
fn another_change_is_an_error_that_names_step_state_and_field() {
    #[derive(Clone, Debug, Serialize, Deserialize)]
    struct More {
        count: u32,
        highest: u32,
    }
    let rig = Rig::new();
    let part = saved(&rig);
    let errors = [
        (
            restored::<Total<String>>(&rig, &part, "all").unwrap_err(),
            "field `amount.sum`: invalid type",
        ),
        (
            restored::<Total<f64>>(&rig, &part, "all").unwrap_err(),
            "field `amount.sum`: invalid type",
        ),
        (
            restored::<Total<u8>>(&rig, &part, "all").unwrap_err(),
            "field `amount.sum`: invalid value",
        ),
        (restored::<More>(&rig, &part, "all").unwrap_err(), "missing field `highest`"),
        (rig.restore::<String, Total<i64>>(&part, "all").unwrap_err(), "its key: invalid type"),
        (
            restored::<More>(&rig, &part, StateSpec::new("all").version(2)).unwrap_err(),
            "it was saved at version 1",
        ),
    ];
    for (error, cause) in errors {
        let start =
            format!("the saved state `all` of step `totals` does not fit its declaration: {cause}");
        assert!(error.to_string().starts_with(&start), "{error}");
    }
    let mut state = empty::<u32>();
    state.declare_list::<Total<i64>>("all").unwrap();
    let error = block_on(state.restore(&rig.storage, [&part])).unwrap_err();
    assert!(error.to_string().ends_with("it was saved as value state, not as list state"));
}

#[test]
fn a_key_type_that_hashes_otherwise_is_refused() {
    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
    struct Route {
        from: u8,
        to: u8,
    }
    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
    struct Reordered {
        to: u8,
        from: u8,
    }
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    set(&mut state, all, Route { from: 1, to: 2 }, 0);
    let error = rig.restore::<Reordered, u8>(&rig.checkpoint(&mut state), "all").unwrap_err();
    assert!(error.to_string().contains("its key: the type has changed"), "{error}");
}

#[test]
fn a_migration_runs_once_and_can_then_be_removed() {
    let rig = Rig::new();
    let spec = || StateSpec::<i64>::new("all").version(2);
    let migrating = || spec().migrate(1, |old: Total<i64>| old.amount.sum / i64::from(old.count));
    let (mut state, all) = rig.restore::<u32, _>(&saved(&rig), migrating()).unwrap();
    assert_eq!(contents(&mut state, all), BTreeMap::from([(1, 150)]));
    let part = rig.checkpoint(&mut state);
    assert_eq!(restored(&rig, &part, migrating()).unwrap(), 150);
    assert_eq!(restored(&rig, &part, spec()).unwrap(), 150);
}

#[test]
fn a_migration_converts_each_item_of_a_list_and_its_patches() {
    let (rig, mut state, hash) = (Rig::new(), empty(), key_hash(&1));
    let list = state.declare_list("list").unwrap();
    list.replace(&mut state, hash, &1, (0..500).collect()).unwrap();
    rig.checkpoint(&mut state);
    list.push(&mut state, hash, &1, 500).unwrap();
    let part = rig.checkpoint(&mut state);

    let mut state = empty();
    let list = state
        .declare_list(StateSpec::new("list").version(2).migrate(1, |old: u32| old * 2))
        .unwrap();
    block_on(state.restore(&rig.storage, [&part])).unwrap();
    assert_eq!(list.get(&mut state, hash, &1).unwrap(), Vec::from_iter((0..=1000).step_by(2)));
}

#[test]
fn saved_state_that_nothing_declares_is_an_error_unless_it_may_be_dropped() {
    let rig = Rig::new();
    let part = saved(&rig);
    let error = rig.restore::<u32, u8>(&part, "other").unwrap_err().to_string();
    assert!(error.starts_with("step `totals` does not declare its saved state `all`"), "{error}");

    let (mut state, _) = values::<u32, u8>("other");
    state.allow_dropped_state(true);
    block_on(state.restore(&rig.storage, [&part])).unwrap();
    let part = rig.checkpoint(&mut state);
    assert_eq!((part.entries, part.shared.len()), (0, 0));
}
