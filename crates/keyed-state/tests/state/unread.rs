//! A field that was renamed, and has a default, must not start from zero without a word.

use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_core::StatePart;
use holdpoint_keyed_state::{Backend, KeyedState, StateError, StateSpec, key_hash};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tracing::field::Field;
use tracing::{Event, Level, Metadata, span};

use crate::rig::{Rig, empty};

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Before {
    count: u32,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct After {
    #[serde(default)]
    rows: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type")]
enum Tagged<T> {
    Only(T),
}

/// Keeps each warning as a line.
#[derive(Clone, Default)]
struct Warnings(Arc<Mutex<Vec<String>>>);

impl tracing::Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            line += &format!("{field}={value:?} ");
        });
        self.0.lock().push(line);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

/// Every kind of state, for 300 keys. The lists' only items of the old type are in patches.
fn saved(rig: &Rig) -> StatePart {
    let (mut state, item) = (empty::<u32>(), || Before { count: 7 });
    let value = state.declare_value("value").unwrap();
    let list = state.declare_list("list").unwrap();
    let map = state.declare_map("map").unwrap();
    let map_keys = state.declare_map("map-keys").unwrap();
    let tagged = state.declare_value("tagged").unwrap();
    let migrated = state.declare_value("migrated").unwrap();
    for key in &Vec::from_iter(0..300) {
        let (state, hash) = (&mut state, key_hash(key));
        value.set(state, hash, key, item()).unwrap();
        list.push(state, hash, key, None).unwrap();
        map.insert(state, hash, key, 1_u8, item()).unwrap();
        map_keys.insert(state, hash, key, item(), 1_u8).unwrap();
        tagged.set(state, hash, key, Tagged::Only(item())).unwrap();
        migrated.set(state, hash, key, item()).unwrap();
    }
    rig.checkpoint(&mut state);
    list.push(&mut state, key_hash(&5), &5, Some(item())).unwrap();
    rig.checkpoint(&mut state)
}

/// The state with the type `T` in every place, and the warnings of its restore.
fn restore<T: holdpoint_keyed_state::Key + Ord>(
    (rig, part): (&Rig, &StatePart),
    backend: &Backend,
    is_strict: bool,
) -> Result<(KeyedState<u32>, Vec<String>), StateError> {
    let mut state = KeyedState::new("totals", 0, 1, backend)?;
    state.declare_value::<T>("value")?;
    state.declare_list::<Option<T>>("list")?;
    state.declare_map::<u8, T>("map")?;
    state.declare_map::<T, u8>("map-keys")?;
    state.declare_value::<Tagged<T>>("tagged")?;
    state.declare_value(StateSpec::new("migrated").version(2).migrate(1, |_: T| 0_u8))?;
    state.strict_state(is_strict);
    // With only one subscriber, tracing would ask that of whichever test warns first.
    let (warnings, _second) = (Warnings::default(), tracing::Dispatch::new(Warnings::default()));
    let restore = || block_on(state.restore(&rig.storage, [part]));
    tracing::subscriber::with_default(warnings.clone(), restore)?;
    Ok((state, warnings.0.lock().clone()))
}

fn names_every_unread_field(backend: &Backend) {
    let rig = Rig::new();
    let part = saved(&rig);
    assert_eq!(restore::<Before>((&rig, &part), backend, true).unwrap().1, [""; 0]);

    let error = restore::<After>((&rig, &part), backend, true).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the saved state `value` of step `totals` does not fit its declaration: nothing reads the \
         saved field `count` (a renamed field needs a serde `alias`); to drop the values, restore \
         once without strict state"
    );

    let (mut state, warnings) = restore::<After>((&rig, &part), backend, false).unwrap();
    let expected = ["value", "list", "map", "map-keys", "tagged", "migrated"].map(|state| {
        format!(
            "message=nothing reads the saved field `count` (a renamed field needs a serde \
             `alias`); the values are dropped step=\"totals\" state={state:?} "
        )
    });
    assert_eq!(warnings, expected);

    // The next checkpoint has none of them, so a strict job can start from it.
    let part = rig.checkpoint(&mut state);
    assert_eq!(restore::<After>((&rig, &part), backend, true).unwrap().1, [""; 0]);
}

#[test]
fn a_restore_names_the_unread_fields_of_every_kind_of_state() {
    names_every_unread_field(&Backend::Memory);
}

#[cfg(feature = "disk")]
#[test]
fn a_restore_onto_a_disk_names_them_too() {
    let folder = tempfile::tempdir().unwrap();
    let options = holdpoint_keyed_state::DiskOptions::new(folder.path()).cache_bytes(4096);
    names_every_unread_field(&Backend::Disk(options));
}
