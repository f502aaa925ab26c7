//! The takers of plain keyed state, of timers, and of state without keys.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::replace;
use std::rc::Rc;
use std::time::Duration;

use holdpoint_core::Timestamp;
use holdpoint_edit::{Editor, State};
use holdpoint_flink::{Entry, Value};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::BoxError;
use crate::feed::Read;
use crate::plan::Taker;

/// A type that a job can keep in state.
pub(crate) trait Data: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Data for T {}

/// Makes our keys from Flink's.
pub(crate) struct Keys<K>(pub(crate) Rc<Read<K>>);

impl<K> Clone for Keys<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> Keys<K> {
    pub(crate) fn of(&self, entry: &Entry) -> Result<K, BoxError> {
        let key = (self.0)(entry.key.as_ref().ok_or("it has no key")?);
        key.map_err(|cause| format!("the key does not fit its type: {cause}").into())
    }
}

/// One of our keyed states, which holds `V`, and how its items of the type `T` are read.
pub(crate) struct Keyed<K, V, T> {
    pub(crate) keys: Keys<K>,
    pub(crate) state: State<K, V>,
    pub(crate) read: Read<T>,
}

impl<K, V, T> Keyed<K, V, T> {
    fn state(&self, expiry: Option<Timestamp>) -> State<K, V> {
        expiry.map_or(self.state, |expiry| self.state.expiring_at(expiry))
    }
}

/// Takes out a map's key and value as one value.
fn pair(entry: &mut Entry) -> Value {
    Value::List(vec![
        entry.map_key.take().unwrap_or(Value::Null),
        replace(&mut entry.value, Value::Null),
    ])
}

pub(crate) struct Values<K, V>(pub(crate) Keyed<K, V, V>);

impl<K: Data, V: Data> Taker for Values<K, V> {
    fn take(
        &mut self,
        entry: &mut Entry,
        expiry: Option<Timestamp>,
        editor: &mut Editor,
    ) -> Result<(), BoxError> {
        let (key, value) = (self.0.keys.of(entry)?, (self.0.read)(&entry.value)?);
        Ok(self.0.state(expiry).set(editor, &key, &value)?)
    }
}

// The first item of a collection is set rather than added, so that the editor notices two of Flink's
// keys that have become one of ours.

pub(crate) struct Lists<K, V>(pub(crate) Keyed<K, Vec<V>, V>);

impl<K: Data, V: Data> Taker for Lists<K, V> {
    fn take(
        &mut self,
        entry: &mut Entry,
        expiry: Option<Timestamp>,
        editor: &mut Editor,
    ) -> Result<(), BoxError> {
        let (key, item) = (self.0.keys.of(entry)?, (self.0.read)(&entry.value)?);
        Ok(match entry.is_first {
            true => self.0.state(expiry).set(editor, &key, &vec![item]),
            false => self.0.state(expiry).push(editor, &key, &item),
        }?)
    }
}

pub(crate) struct Maps<K, M, V>(pub(crate) Keyed<K, BTreeMap<M, V>, (M, V)>);

impl<K: Data, M: Data + Ord, V: Data> Taker for Maps<K, M, V> {
    fn take(
        &mut self,
        entry: &mut Entry,
        expiry: Option<Timestamp>,
        editor: &mut Editor,
    ) -> Result<(), BoxError> {
        let (key, (item, value)) = (self.0.keys.of(entry)?, (self.0.read)(&pair(entry))?);
        if entry.is_first {
            self.0.state(expiry).set(editor, &key, &BTreeMap::new())?;
        }
        Ok(self.0.state(expiry).insert(editor, &key, &item, &value)?)
    }
}

pub(crate) struct Timers<K> {
    pub(crate) keys: Keys<K>,
    pub(crate) state: State<K, BTreeSet<Timestamp>>,
    pub(crate) later_by: Duration,
}

impl<K: Data> Taker for Timers<K> {
    fn take(
        &mut self,
        entry: &mut Entry,
        _: Option<Timestamp>,
        editor: &mut Editor,
    ) -> Result<(), BoxError> {
        let time = Timestamp::from_millis(entry.value.to()?) + self.later_by;
        Ok(self.state.set_timer(editor, &self.keys.of(entry)?, time)?)
    }
}

/// One of a step's lists. A job holds those in memory, so this does too.
pub(crate) struct Unkeyed<T, C> {
    pub(crate) step: String,
    pub(crate) name: String,
    pub(crate) read: Read<T>,
    pub(crate) gathered: C,
}

pub(crate) struct Items<T>(pub(crate) Unkeyed<T, Vec<T>>);

impl<T: Serialize> Taker for Items<T> {
    fn take(
        &mut self,
        entry: &mut Entry,
        _: Option<Timestamp>,
        _: &mut Editor,
    ) -> Result<(), BoxError> {
        (self.0.read)(&entry.value).map(|item| self.0.gathered.push(item))
    }

    fn finish(&mut self, editor: &mut Editor) -> Result<(), BoxError> {
        Ok(editor.set_items(&self.0.step, &self.0.name, &self.0.gathered)?)
    }
}

/// Broadcast state is a list whose one item is the map.
pub(crate) struct Table<M, V>(pub(crate) Unkeyed<(M, V), BTreeMap<M, V>>);

impl<M: Serialize + Ord, V: Serialize> Taker for Table<M, V> {
    fn take(
        &mut self,
        entry: &mut Entry,
        _: Option<Timestamp>,
        _: &mut Editor,
    ) -> Result<(), BoxError> {
        let (key, value) = (self.0.read)(&pair(entry))?;
        self.0
            .gathered
            .insert(key, value)
            .map_or(Ok(()), |_| Err("two of its keys become one".into()))
    }

    fn finish(&mut self, editor: &mut Editor) -> Result<(), BoxError> {
        Ok(editor.set_items(&self.0.step, &self.0.name, &[&self.0.gathered])?)
    }
}
