use std::time::Duration;

use futures::executor::block_on;
use holdpoint_keyed_state::{SavedEntries, key_hash};
use proptest::prelude::*;
use serde::{Deserialize, Serialize};

use crate::rig::{Rig, set, values};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Shape {
    Point,
    Circle(u32),
    Line(i8, i64),
    Label { text: String, initial: char },
}

fn any_shape() -> impl Strategy<Value = Shape> {
    prop_oneof![
        Just(Shape::Point),
        any::<u32>().prop_map(Shape::Circle),
        any::<(i8, i64)>().prop_map(|(a, b)| Shape::Line(a, b)),
        (".{0,60}", any::<char>()).prop_map(|(text, initial)| Shape::Label { text, initial }),
    ]
}

fn config(cases: u32) -> ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

#[test]
fn tools_read_keys_and_values_as_json_would_show_them() {
    proptest!(config(20), |(key in any_shape(), wide: i128, option: Option<u128>, shapes in proptest::collection::vec(any_shape(), 0..4))| {
        let (rig, (mut state, all)) = (Rig::new(), values("all"));
        let (key, value) = ((key, wide, option), (shapes, Duration::from_millis(1500), 0.1_f32));
        set(&mut state, all, key.clone(), value.clone());
        let part = rig.checkpoint(&mut state);
        let entry = block_on(SavedEntries::new(rig.storage.clone(), &part).next()).unwrap().unwrap();
        prop_assert_eq!(serde_json::to_string(&(&entry.key, &entry.value)).unwrap(), serde_json::to_string(&(&key, &value)).unwrap());

        let (mut state, all) = rig.restore(&part, "all").unwrap();
        prop_assert_eq!(all.get(&mut state, key_hash(&key), &key).unwrap(), Some(&value));
    });
}
