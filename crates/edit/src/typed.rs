//! Reads and changes state with the job's own types.

use std::any::{TypeId, type_name};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::marker::PhantomData;

use futures::executor::block_on;
use holdpoint_codec::{
    CodecError, Decoder, Encoder, UnreadFields, Value, ValueWriter, decode, encode, key_hash,
    saved_key_hash, saved_key_identity, tag,
};
use holdpoint_core::Timestamp;
use holdpoint_state_files::record::{self, open_collection};
use holdpoint_state_files::{EntryReader, SavedEntry, StateKind};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::changes::{Action, Change};
use crate::editor::{Editor, LIST, SOURCE, TIMERS};
use crate::error::{Error, Result};

const POSITIONS: &str = "positions";

type Put<'a> = &'a dyn Fn(&mut Encoder<'_>) -> Result<(), CodecError>;
type Take = fn(&mut Decoder<'_>, &mut UnreadFields) -> Result<(), CodecError>;

/// A handle to one keyed state in the [`Editor`] that gave it. `V` is all that a key has there: a
/// value, a `Vec`, a `BTreeMap`, or the `BTreeSet` of its timers' times.
///
/// # Errors of a change
/// [`Error::Refused`] if a key or value does not serialize, or if the state has a time to live and
/// the handle has no [time of expiry](Self::expiring_at), or the other way round.
/// [`Error::Storage`] if the temporary folder fails.
pub struct State<K, V> {
    handle: Handle,
    types: PhantomData<fn(K, V)>,
}

#[derive(Clone, Copy, Debug)]
struct Handle {
    editor: u64,
    state: usize,
    expires_ms: Option<i64>,
}

impl<K, V> Clone for State<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for State<K, V> {}

impl<K, V> fmt::Debug for State<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("State").field(&self.handle.state).finish()
    }
}

/// What checks saved records against Rust types.
struct Types {
    kind: StateKind,
    key: (TypeId, &'static str),
    hash: fn(&mut Decoder<'_>) -> Result<u64, CodecError>,
    map_key: Take,
    item: Take,
}

fn take<T: Serialize + DeserializeOwned>(
    decoder: &mut Decoder<'_>,
    unread: &mut UnreadFields,
) -> Result<(), CodecError> {
    unread.take::<T>(decoder).map(drop)
}

impl Types {
    fn of<K, M, V>(kind: StateKind) -> Self
    where
        K: Serialize + DeserializeOwned + 'static,
        M: Serialize + DeserializeOwned,
        V: Serialize + DeserializeOwned,
    {
        let hash = |decoder: &mut Decoder<'_>| decoder.take::<K>().map(|key| key_hash(&key));
        let key = (TypeId::of::<K>(), type_name::<K>());
        Self { kind, key, hash, map_key: take::<M>, item: take::<V> }
    }

    fn check_key(&self, key: &mut Decoder<'_>, position: u64) -> Result<()> {
        let misfit = |cause: &dyn fmt::Display| {
            Error::refused(format_args!("its keys are not of the type `{}`: {cause}", self.key.1))
        };
        match (self.hash)(key).map_err(|error| misfit(&error))? >> 32 == position {
            true => Ok(()),
            false => Err(misfit(&"that type would hash them otherwise")),
        }
    }

    fn check_content(
        &self,
        content: &mut Decoder<'_>,
        unread: &mut UnreadFields,
    ) -> Result<(), CodecError> {
        if self.kind == StateKind::Value {
            return (self.item)(content, unread);
        }
        let is_list = self.kind == StateKind::List;
        open_collection(content, if is_list { tag::SEQUENCE } else { tag::MAP })?;
        while !content.input.eat(tag::END) {
            if !is_list {
                (self.map_key)(content, unread)?;
            }
            if !content.input.eat(tag::REMOVED) {
                (self.item)(content, unread)?;
            }
        }
        Ok(())
    }
}

/// Handles to keyed state. Getting one for a saved state reads all of that state once.
///
/// # Errors
/// [`Error::Refused`] if there is no such state, if it is of another kind, or if the types cannot
/// read all that it has saved. The methods that add a state refuse a name that is taken.
#[allow(clippy::missing_errors_doc, reason = "they share them")]
impl Editor {
    /// A state that holds a value for each key. That of `process` and `fold` is named `value`.
    pub fn value<K, V>(&mut self, step: &str, state: &str) -> Result<State<K, V>>
    where
        K: Serialize + DeserializeOwned + 'static,
        V: Serialize + DeserializeOwned,
    {
        self.handle(step, state, &Types::of::<K, (), V>(StateKind::Value)).map(State::new)
    }

    /// A state that holds a list for each key.
    pub fn list<K, V>(&mut self, step: &str, state: &str) -> Result<State<K, Vec<V>>>
    where
        K: Serialize + DeserializeOwned + 'static,
        V: Serialize + DeserializeOwned,
    {
        self.handle(step, state, &Types::of::<K, (), V>(StateKind::List)).map(State::new)
    }

    /// A state that holds a map for each key.
    ///
    /// Tumbling and sliding windows are the map `windows`, by their starts in milliseconds. A window
    /// that is set there gets the timer that closes it.
    pub fn map<K, M, V>(&mut self, step: &str, state: &str) -> Result<State<K, BTreeMap<M, V>>>
    where
        K: Serialize + DeserializeOwned + 'static,
        M: Serialize + DeserializeOwned,
        V: Serialize + DeserializeOwned,
    {
        self.handle(step, state, &Types::of::<K, M, V>(StateKind::Map)).map(State::new)
    }

    /// A step's timers in event time.
    pub fn event_timers<K>(&mut self, step: &str) -> Result<State<K, BTreeSet<Timestamp>>>
    where
        K: Serialize + DeserializeOwned + 'static,
    {
        self.handle(step, TIMERS[0], &Types::of::<K, i64, ()>(StateKind::Timers)).map(State::new)
    }

    /// A step's timers in processing time.
    pub fn processing_timers<K>(&mut self, step: &str) -> Result<State<K, BTreeSet<Timestamp>>>
    where
        K: Serialize + DeserializeOwned + 'static,
    {
        self.handle(step, TIMERS[1], &Types::of::<K, i64, ()>(StateKind::Timers)).map(State::new)
    }

    /// Like [`value`](Self::value), for a new state.
    pub fn add_value<K, V>(&mut self, step: &str, state: &str) -> Result<State<K, V>>
    where
        K: Serialize + DeserializeOwned + 'static,
        V: Serialize + DeserializeOwned,
    {
        self.new_handle(step, state, &Types::of::<K, (), V>(StateKind::Value)).map(State::new)
    }

    /// Like [`list`](Self::list), for a new state.
    pub fn add_list<K, V>(&mut self, step: &str, state: &str) -> Result<State<K, Vec<V>>>
    where
        K: Serialize + DeserializeOwned + 'static,
        V: Serialize + DeserializeOwned,
    {
        self.new_handle(step, state, &Types::of::<K, (), V>(StateKind::List)).map(State::new)
    }

    /// Like [`map`](Self::map), for a new state.
    pub fn add_map<K, M, V>(&mut self, step: &str, state: &str) -> Result<State<K, BTreeMap<M, V>>>
    where
        K: Serialize + DeserializeOwned + 'static,
        M: Serialize + DeserializeOwned,
        V: Serialize + DeserializeOwned,
    {
        self.new_handle(step, state, &Types::of::<K, M, V>(StateKind::Map)).map(State::new)
    }

    /// The items that all workers of a step saved in the list `name`, or that were set since.
    pub fn items<T: DeserializeOwned>(&self, step: &str, name: &str) -> Result<Vec<T>> {
        let step = self.step(step)?;
        self.check_list(step, name)?;
        self.decode_sections(step, &format!("{LIST}{name}"))
    }

    /// Replaces or adds such a list. The step's first worker has all of it.
    pub fn set_items<T: Serialize>(&mut self, step: &str, name: &str, items: &[T]) -> Result<()> {
        let step = self.step(step)?;
        self.encode_section(step, &format!("{LIST}{name}"), &items)
    }

    /// A source's positions, on all workers.
    pub fn positions<T: DeserializeOwned>(&self, step: &str) -> Result<Vec<T>> {
        self.decode_sections(self.source(step)?, POSITIONS)
    }

    /// Replaces a source's positions.
    pub fn set_positions<T: Serialize>(&mut self, step: &str, positions: &[T]) -> Result<()> {
        self.encode_section(self.source(step)?, POSITIONS, &positions)
    }
}

impl Editor {
    fn source(&self, name: &str) -> Result<usize> {
        Some(self.step(name)?)
            .filter(|step| self.steps[*step].kind == SOURCE)
            .ok_or_else(|| Error::refused(format_args!("step `{name}` is no source")))
    }

    fn decode_sections<T: DeserializeOwned>(&self, step: usize, section: &str) -> Result<Vec<T>> {
        let (mut items, mut unread) = (Vec::new(), UnreadFields::default());
        let about = |error: Error| error.about(self.section_label(step, section));
        for bytes in self.sections(step, section)?.into_iter().flatten() {
            items.append(&mut unread.decode(&bytes).map_err(Error::codec).map_err(about)?);
        }
        check_read(&unread).map(|()| items).map_err(about)
    }

    fn encode_section(&mut self, step: usize, section: &str, items: &impl Serialize) -> Result<()> {
        let mut bytes = Vec::new();
        let about = |error| Error::codec(error).about(self.section_label(step, section));
        encode(items, &mut bytes).map_err(about)?;
        self.set_sections(step, section, vec![Some(bytes)]);
        Ok(())
    }

    fn section_label(&self, step: usize, section: &str) -> String {
        let name = section.strip_prefix(LIST).unwrap_or(section);
        format!("`{name}` of step `{}`", self.steps[step].name)
    }

    fn new_handle(&mut self, step: &str, name: &str, types: &Types) -> Result<Handle> {
        let index = self.step(step)?;
        self.check_keys(index, types).map_err(|it| it.about(format_args!("step `{step}`")))?;
        let state = self.add_state(index, name, types.kind)?;
        Ok(Handle { editor: self.id, state, expires_ms: None })
    }

    fn handle(&mut self, step: &str, name: &str, types: &Types) -> Result<Handle> {
        let step = self.step(step)?;
        let state = self.state(step, name)?;
        self.check_kind(state, types.kind)?;
        let checked = self.check_saved(state, types).and_then(|()| self.check_keys(step, types));
        checked.map_err(|error| error.about(self.label(state)))?;
        Ok(Handle { editor: self.id, state, expires_ms: None })
    }

    /// All the states of a step have one type of key, so any of them can show it.
    fn check_keys(&mut self, step: usize, types: &Types) -> Result<()> {
        if let Some((id, name)) = self.steps[step].key {
            let other = || Error::refused(format_args!("its keys are `{name}` in another handle"));
            return if id == types.key.0 { Ok(()) } else { Err(other()) };
        }
        for part in self.steps[step].parts.iter().filter(|part| part.keyed.is_some()) {
            if let Some(first) = block_on(self.origin.entries(&part.part).next())? {
                let (mut bytes, mut dictionary) = Default::default();
                ValueWriter::new(&mut bytes, &mut dictionary)
                    .put(&first.key)
                    .map_err(Error::codec)?;
                let position = saved_key_hash(&first.key) >> 32;
                types.check_key(&mut Decoder::new(&bytes, &dictionary), position)?;
            }
        }
        self.steps[step].key = Some(types.key);
        Ok(())
    }

    fn check_saved(&self, state: usize, types: &Types) -> Result<()> {
        let (state, mut unread) = (&self.states[state], UnreadFields::default());
        let Some(name) = &state.saved_as else { return Ok(()) };
        let mut check = |saved: record::Change<'_>| {
            types.check_key(&mut Decoder::new(saved.key.0, saved.key.1), saved.position)?;
            let content = &mut Decoder::new(saved.content, saved.dictionary);
            let read = saved.head.map_or(Ok(()), |_| types.check_content(content, &mut unread));
            read.map_err(|error| {
                Error::codec(error).about("what it has saved does not fit the type")
            })
        };
        self.steps[state.step].parts.iter().try_for_each(|part| part.replay(name, &mut check))?;
        check_read(&unread)
    }

    fn own(&self, handle: Handle) -> Result<usize> {
        match handle.editor == self.id {
            true => Ok(handle.state),
            false => Err(Error::refused("the handle is of another editor")),
        }
    }

    /// It knows no user's type, and so is compiled once.
    fn change(
        &mut self,
        handle: Handle,
        action: Action,
        (hash, key): (u64, Put<'_>),
        content: Put<'_>,
    ) -> Result<()> {
        let state = self.own(handle)?;
        let [mut typed, mut own] = std::mem::take(&mut self.buffers);
        let mut encode = |put: Put<'_>| {
            typed.clear();
            put(&mut Encoder::new(&mut typed, &mut self.shapes)).map_err(Error::codec)?;
            self.changes.adopt(&typed, self.shapes.dictionary(), &mut own).map(|()| own.len())
        };
        let done = encode(key).and_then(|key_bytes| encode(content).map(|_| key_bytes));
        let done = done.and_then(|key_bytes| {
            let (key, content) = own.split_at(key_bytes);
            let expires_ms = handle.expires_ms.filter(|_| action != Action::Remove);
            if action == Action::Add && self.states[state].kind == StateKind::Value {
                return Err(Error::refused("it is value state, which can only be set whole"));
            }
            self.apply(Change { state, hash, key, action, expires_ms, content })
        });
        own.clear();
        self.buffers = [typed, own];
        done.map_err(|error| error.about(self.label(state)))
    }

    fn saved_entry(&self, handle: Handle, key: &[u8]) -> Result<Option<SavedEntry>> {
        let (state, key) =
            (&self.states[self.own(handle)?], Value::decode(key).map_err(Error::codec)?);
        let near = self.origin.near(&self.steps[state.step].parts, saved_key_hash(&key))?;
        Ok(near.into_iter().find(|entry| {
            Some(&entry.state) == state.saved_as.as_ref()
                && saved_key_identity(&entry.key) == saved_key_identity(&key)
        }))
    }
}

/// Writing back what a type has read only in part would lose the rest.
fn check_read(unread: &UnreadFields) -> Result<()> {
    match unread.is_empty() {
        true => Ok(()),
        false => Err(Error::refused(format_args!("the type has no place for the saved {unread}"))),
    }
}

fn typed<T: DeserializeOwned>(value: &Value) -> Result<T> {
    ValueWriter::standalone(value).and_then(|bytes| decode(&bytes)).map_err(Error::codec)
}

impl<K, V> State<K, V> {
    fn new(handle: Handle) -> Self {
        Self { handle, types: PhantomData }
    }

    /// The same handle, for a state with a time to live: what it writes expires at this time. A list
    /// or a map expires as a whole, at the latest of the times of what was added to it.
    #[must_use]
    pub fn expiring_at(self, time: Timestamp) -> Self {
        Self::new(Handle { expires_ms: Some(time.as_millis()), ..self.handle })
    }
}

#[allow(clippy::missing_errors_doc, reason = "every change has the errors that `State` lists")]
impl<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> State<K, V> {
    /// Gives a new state the version of its `StateSpec`. It is 1 otherwise.
    pub fn set_version(self, editor: &mut Editor, version: u32) -> Result<()> {
        editor.set_version(editor.own(self.handle)?, version)
    }

    /// What `key` has in the savepoint that was opened. Changes do not show here.
    pub fn saved(self, editor: &Editor, key: &K) -> Result<Option<V>> {
        let mut bytes = Vec::new();
        encode(key, &mut bytes).map_err(Error::codec)?;
        editor.saved_entry(self.handle, &bytes)?.map(|entry| typed(&entry.value)).transpose()
    }

    /// All that the state has in that savepoint. The editor can be changed meanwhile, and must live
    /// until the last is read.
    pub fn entries(self, editor: &Editor) -> Result<Entries<K, V>> {
        let state = &editor.states[editor.own(self.handle)?];
        let parts = editor.steps[state.step].parts.iter();
        let parts = parts.filter(|part| part.keyed.is_some() && state.saved_as.is_some());
        let readers = parts.map(|part| editor.origin.entries(&part.part)).collect();
        Ok(Entries { state: state.saved_as.clone(), readers, types: PhantomData })
    }

    /// Replaces all that `key` has. An empty list, map or set of timers removes the key.
    pub fn set(self, editor: &mut Editor, key: &K, value: &V) -> Result<()> {
        self.change(editor, Action::Set, key, &|out| out.put(value))
    }

    /// Removes `key` from this state, if it is there.
    pub fn remove(self, editor: &mut Editor, key: &K) -> Result<()> {
        self.change(editor, Action::Remove, key, &|_| Ok(()))
    }

    fn change(self, editor: &mut Editor, action: Action, key: &K, content: Put<'_>) -> Result<()> {
        editor.change(self.handle, action, (key_hash(key), &|out| out.put(key)), content)
    }
}

#[allow(clippy::missing_errors_doc, reason = "every change has the errors that `State` lists")]
impl<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> State<K, Vec<V>> {
    /// Appends an item to the list of `key`.
    pub fn push(self, editor: &mut Editor, key: &K, item: &V) -> Result<()> {
        self.change(editor, Action::Add, key, &|out| out.put(&[item]))
    }
}

#[allow(clippy::missing_errors_doc, reason = "every change has the errors that `State` lists")]
impl<K, M, V> State<K, BTreeMap<M, V>>
where
    K: Serialize + DeserializeOwned,
    M: Serialize + DeserializeOwned + Ord,
    V: Serialize + DeserializeOwned,
{
    /// Sets one item in the map of `key`. A map that is built this way need not fit in memory.
    pub fn insert(self, editor: &mut Editor, key: &K, item: &M, value: &V) -> Result<()> {
        self.change(editor, Action::Add, key, &|out| {
            out.tag(tag::MAP);
            out.put(item).and_then(|()| out.put(value)).map(|()| out.tag(tag::END))
        })
    }
}

#[allow(clippy::missing_errors_doc, reason = "every change has the errors that `State` lists")]
impl<K: Serialize + DeserializeOwned> State<K, BTreeSet<Timestamp>> {
    /// Sets one more timer for `key`.
    pub fn set_timer(self, editor: &mut Editor, key: &K, time: Timestamp) -> Result<()> {
        self.change(editor, Action::Add, key, &|out| out.put(&[time]))
    }
}

/// What one key has in a saved state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<K, V> {
    /// The key.
    pub key: K,
    /// Its value, list, map or timers.
    pub value: V,
    /// When that expires, if the state has a time to live.
    pub expires_at: Option<Timestamp>,
}

/// The saved entries of one state. It holds a few keys at a time, and ends after the first error.
pub struct Entries<K, V> {
    state: Option<String>,
    readers: VecDeque<EntryReader>,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K, V> fmt::Debug for Entries<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entries").field("state", &self.state).finish_non_exhaustive()
    }
}

impl<K: DeserializeOwned, V: DeserializeOwned> Entries<K, V> {
    fn read(&mut self) -> Result<Option<Entry<K, V>>> {
        while let Some(reader) = self.readers.front_mut() {
            match block_on(reader.next())? {
                Some(entry) if Some(&entry.state) == self.state.as_ref() => {
                    let (key, value) = (typed(&entry.key)?, typed(&entry.value)?);
                    return Ok(Some(Entry { key, value, expires_at: entry.expires_at }));
                }
                Some(_) => {}
                None => drop(self.readers.pop_front()),
            }
        }
        Ok(None)
    }
}

impl<K: DeserializeOwned, V: DeserializeOwned> Iterator for Entries<K, V> {
    type Item = Result<Entry<K, V>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().inspect_err(|_| self.readers.clear()).transpose()
    }
}
