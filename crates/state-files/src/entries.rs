//! Merges the records of a part into entries, without the job's types.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::TryStreamExt;
use holdpoint_codec::{CodecError, Decoder, Span, Value, saved_key_hash, saved_key_identity, tag};
use holdpoint_core::{StatePart, Timestamp};
use holdpoint_storage::{Storage, StorageError};

use crate::kind::StateKind;
use crate::reader::{OpenBlock, SavedPart};
use crate::record::{open_collection, read_expiry};
use crate::sizes::Sizes;

/// One key's state in a checkpoint.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SavedEntry {
    /// The state's name.
    pub state: String,
    /// The state's kind.
    pub kind: StateKind,
    /// The key.
    pub key: Value,
    /// The value; a sequence for a list and for the times of timers; a map for a map.
    pub value: Value,
    /// When it expires, if the state has a time to live.
    pub expires_at: Option<Timestamp>,
}

/// Reads the entries of one worker's part without the job's code, in bounded memory.
///
/// They come state by state, each in the order of its keys' hashes.
#[derive(Debug)]
pub struct EntryReader {
    storage: Arc<dyn Storage>,
    part: StatePart,
    sizes: Sizes,
    saved: Option<SavedPart>,
    /// The state that is being read, and how far.
    state: usize,
    position: u64,
    ready: std::collections::btree_map::IntoValues<(u64, Vec<u8>), Merged>,
}

/// A key's records so far.
#[derive(Debug)]
struct Merged {
    key: Value,
    content: Content,
    expires_ms: Option<i64>,
}

#[derive(Debug)]
enum Content {
    Value(Value),
    /// By the identity of each key: its place in the order of first appearance, key and value.
    Map(BTreeMap<Vec<u8>, (usize, Value, Value)>, usize),
}

type Window = BTreeMap<(u64, Vec<u8>), Merged>;

impl EntryReader {
    /// Prepares to read `part`, which has the kind `keyed`. Nothing is read yet.
    pub fn new(storage: Arc<dyn Storage>, part: &StatePart, sizes: Sizes) -> Self {
        let ready = Window::new().into_values();
        Self { storage, part: part.clone(), sizes, saved: None, state: 0, position: 0, ready }
    }

    /// The next entry, if there is one.
    pub async fn next(&mut self) -> Result<Option<SavedEntry>, StorageError> {
        let saved = match &mut self.saved {
            Some(saved) => saved,
            none => none
                .insert(SavedPart::open(&self.storage, &self.part, Span::ALL, self.sizes).await?),
        };
        while let Some(state) = saved.states().get(self.state) {
            if let Some(Merged { key, content, expires_ms }) = self.ready.next() {
                let (value, kind) = (content.into_value(state.kind), state.kind);
                let expires_at = expires_ms.map(Timestamp::from_millis);
                return Ok(Some(SavedEntry {
                    state: state.name.to_string(),
                    kind,
                    key,
                    value,
                    expires_at,
                }));
            }
            let start = self.position.max(saved.span.start);
            if start == saved.span.end {
                (self.state, self.position) = (self.state + 1, 0);
                continue;
            }
            let stored_bytes = saved.stored_bytes(&state.name);
            let bytes = state.live_bytes.clamp(stored_bytes, stored_bytes.saturating_mul(255));
            let length = saved.span.len().div_ceil(bytes / self.sizes.merged_bytes + 1);
            let span = Span { start, end: (start + length).min(saved.span.end) };
            let mut window = Window::new();
            let mut reads = saved.fetch(&self.storage, span, |name| *name == *state.name);
            while let Some(fetched) = reads.try_next().await? {
                for block in saved.unpack(&fetched) {
                    let block = block?;
                    merge(&mut window, state.kind, &block)
                        .map_err(|error| StorageError::damaged(block.file, error))?;
                }
            }
            (self.ready, self.position) = (window.into_values(), span.end);
        }
        Ok(None)
    }
}

fn merge(window: &mut Window, kind: StateKind, block: &OpenBlock<'_>) -> Result<(), CodecError> {
    let decoder = &mut Decoder::new(&block.records, &block.dictionary);
    while !decoder.input.is_empty() {
        let key = Value::read(decoder)?;
        let hash = saved_key_hash(&key);
        let place = block.is_live(hash).then(|| (hash, saved_key_identity(&key)));
        let before = place.as_ref().and_then(|place| window.remove(place));
        if !decoder.input.eat(tag::REMOVED) {
            let expires_ms = read_expiry(decoder)?;
            let is_patch = decoder.input.eat(tag::PATCH);
            let base = before.filter(|_| is_patch).map(|merged| merged.content);
            let content = Content::read(decoder, kind, is_patch, base)?;
            window.extend(place.map(|place| (place, Merged { key, content, expires_ms })));
        }
    }
    Ok(())
}

impl Content {
    fn read(
        decoder: &mut Decoder<'_>,
        kind: StateKind,
        is_patch: bool,
        base: Option<Self>,
    ) -> Result<Self, CodecError> {
        let not_of_kind = || CodecError::new(format_args!("a record does not hold {kind} state"));
        match (kind, base) {
            (StateKind::Value, _) if is_patch => Err(not_of_kind()),
            (StateKind::Value, _) => Value::read(decoder).map(Self::Value),
            (StateKind::List, base) => {
                let mut items = match base {
                    Some(Self::Value(Value::Sequence(items))) => items,
                    _ => Vec::new(),
                };
                open_collection(decoder, tag::SEQUENCE)?;
                items.extend(decoder.until_end(Value::read)?);
                Ok(Self::Value(Value::Sequence(items)))
            }
            (StateKind::Map | StateKind::Timers, base) => {
                let (mut items, mut count) = match base {
                    Some(Self::Map(items, count)) => (items, count),
                    _ => (BTreeMap::new(), 0),
                };
                open_collection(decoder, tag::MAP)?;
                while !decoder.input.eat(tag::END) {
                    let key = Value::read(decoder)?;
                    let id = saved_key_identity(&key);
                    let order = items.remove(&id).map_or(count, |(order, ..)| order);
                    count += 1;
                    if !(is_patch && decoder.input.eat(tag::REMOVED)) {
                        items.insert(id, (order, key, Value::read(decoder)?));
                    }
                }
                Ok(Self::Map(items, count))
            }
        }
    }

    fn into_value(self, kind: StateKind) -> Value {
        let mut items: Vec<_> = match self {
            Self::Value(value) => return value,
            Self::Map(items, _) => items.into_values().collect(),
        };
        items.sort_unstable_by_key(|(order, ..)| *order);
        match kind {
            StateKind::Timers => Value::Sequence(items.into_iter().map(|(_, at, _)| at).collect()),
            _ => Value::Map(items.into_iter().map(|(_, key, value)| (key, value)).collect()),
        }
    }
}
