//! Puts the records of a part together as entries, without the job's types.

use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use futures::TryStreamExt;
use holdpoint_codec::{CodecError, Decoder, Span, Value, saved_key_hash, saved_key_identity, tag};
use holdpoint_core::{StatePart, Timestamp};
use holdpoint_storage::{Storage, StorageError};

use crate::error::{Error, Result};
use crate::kind::StateKind;
use crate::part::{Content as Form, SavedPart, SavedState};
use crate::rank::Ranks;
use crate::record::{Change, open_collection};
use crate::scan::{Purpose, Scan};
use crate::section::{Opener, Role};
use crate::segment::IndexBudget;
use crate::sizes::Sizes;

const INDEX_BYTES: usize = 32 << 20;
/// How many keys are decoded at a time. Each may be a large map.
const KEYS_AT_ONCE: usize = 64;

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
    opener: Opener,
    part: StatePart,
    sizes: Sizes,
    /// The positions to read in each state, in order.
    spans: Vec<Span>,
    saved: Option<SavedPart>,
    /// How many states have been begun, and what is left of the last of them.
    states: usize,
    left: VecDeque<Span>,
    scan: Option<Scan>,
    ready: VecDeque<SavedEntry>,
}

impl EntryReader {
    /// Prepares to read `part`, which has the kind `keyed`. Nothing is read yet.
    pub fn new(storage: Arc<dyn Storage>, part: &StatePart, sizes: Sizes) -> Self {
        let (opener, part) = (Opener::new(storage, IndexBudget::new(INDEX_BYTES)), part.clone());
        let (left, ready) = Default::default();
        Self {
            opener,
            part,
            sizes,
            spans: vec![Span::ALL],
            saved: None,
            states: 0,
            left,
            scan: None,
            ready,
        }
    }

    /// Keeps to the keys at the positions of these hashes, which takes a few pages for each.
    #[must_use]
    pub fn near(self, hashes: &[u64]) -> Self {
        let positions = std::collections::BTreeSet::from_iter(hashes.iter().map(|hash| hash >> 32));
        Self {
            spans: positions.into_iter().map(|start| Span { start, end: start + 1 }).collect(),
            ..self
        }
    }

    /// The next entry, if there is one.
    pub async fn next(&mut self) -> Result<Option<SavedEntry>, StorageError> {
        while self.ready.is_empty() {
            match self.read_more().await {
                Ok(true) => {}
                Ok(false) => break,
                Err(Error::Storage(error)) => return Err(error),
                Err(error) => unreachable!("it uses no local disk: {error}"),
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Returns whether there may be more.
    async fn read_more(&mut self) -> Result<bool> {
        let saved = match &mut self.saved {
            Some(saved) => saved,
            none => none.insert(
                SavedPart::open(&mut self.opener, &self.part, Span::ALL, self.sizes).await?,
            ),
        };
        let states = saved.states();
        let Some(span) = self.left.front_mut() else {
            let spans = self.spans.iter().map(|span| span.intersection(saved.span));
            self.states += usize::from(self.states <= states.len());
            self.left.extend(spans.filter(|span| !span.is_empty() && self.states <= states.len()));
            return Ok(self.states <= states.len());
        };
        let mut window = Window { state: states[self.states - 1], keys: BTreeMap::new() };
        if let Form::Blocks(part) = &saved.content {
            let read = part.window(window.state.name, *span);
            let mut reads = part.fetch(read, window.state.name);
            while let Some(fetched) = reads.try_next().await? {
                for block in part.unpack(&fetched) {
                    let block = block?;
                    for change in block.changes(window.state.kind) {
                        window
                            .apply(change?)
                            .map_err(|error| StorageError::damaged(block.file, error))?;
                    }
                }
            }
            span.start = read.end;
        } else {
            let runs = saved.runs(window.state.name, Role::Keys);
            let scan = self.scan.get_or_insert_with(|| {
                Scan::new(runs, Ranks::of(*span), Purpose::READING, self.sizes)
            });
            if let Some(group) = scan.next(KEYS_AT_ONCE).await? {
                let state = window.state;
                let mut apply =
                    |change: Change<'_>| window.apply(change).map_err(|error| saved.damaged(error));
                for record in Vec::from_iter(group.records()) {
                    saved.replay_record(state, record, &group.dictionary, &mut apply).await?;
                }
            }
            if self.scan.take_if(|scan| scan.is_done()).is_some() {
                span.start = span.end;
            }
        }
        if span.is_empty() {
            self.left.pop_front();
        }
        self.ready.extend(window.into_entries());
        Ok(true)
    }
}

/// Some keys of one state, by hash and identity, as their changes so far leave them.
struct Window<'a> {
    state: SavedState<'a>,
    keys: BTreeMap<(u64, Vec<u8>), Merged>,
}

struct Merged {
    key: Value,
    content: Content,
    expires_ms: Option<i64>,
}

enum Content {
    Value(Value),
    /// By the identity of each key: its place in the order of first appearance, key and value. Then
    /// how many places there have been, and whether the map was patched.
    Map(BTreeMap<Vec<u8>, (usize, Value, Value)>, usize, bool),
}

impl Window<'_> {
    fn apply(&mut self, change: Change<'_>) -> Result<(), CodecError> {
        let key = Value::read(&mut Decoder::new(change.key.0, change.key.1))?;
        let place = (saved_key_hash(&key), saved_key_identity(&key));
        let before = self.keys.remove(&place);
        if let Some(head) = change.head {
            let base = before.filter(|_| head.is_patch).map(|merged| merged.content);
            let decoder = &mut Decoder::new(change.content, change.dictionary);
            let content = Content::read(decoder, self.state.kind, head.is_patch, base)?;
            self.keys.insert(place, Merged { key, content, expires_ms: head.expires_ms });
        }
        Ok(())
    }

    fn into_entries(self) -> impl Iterator<Item = SavedEntry> {
        let SavedState { name, kind, .. } = self.state;
        self.keys.into_values().map(move |Merged { key, content, expires_ms }| SavedEntry {
            state: name.to_owned(),
            kind,
            key,
            value: content.into_value(kind),
            expires_at: expires_ms.map(Timestamp::from_millis),
        })
    }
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
                    Some(Self::Map(items, count, _)) => (items, count),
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
                Ok(Self::Map(items, count, is_patch))
            }
        }
    }

    fn into_value(self, kind: StateKind) -> Value {
        let (mut items, is_patched): (Vec<_>, _) = match self {
            Self::Value(value) => return value,
            Self::Map(items, _, is_patched) => (items.into_values().collect(), is_patched),
        };
        items.sort_unstable_by_key(|(order, ..)| *order);
        // Patches leave items out of order, and the order of the keys' own type is not known.
        if is_patched {
            items.sort_by(|a, b| natural_order(&a.1, &b.1));
        }
        match kind {
            StateKind::Timers => Value::Sequence(items.into_iter().map(|(_, at, _)| at).collect()),
            _ => Value::Map(items.into_iter().map(|(_, key, value)| (key, value)).collect()),
        }
    }
}

/// The order that `Ord` gives numbers and text, and what is made only of those.
fn natural_order(a: &Value, b: &Value) -> Ordering {
    fn in_turn<'a>(
        a: impl Iterator<Item = &'a Value>,
        mut b: impl Iterator<Item = &'a Value>,
    ) -> Ordering {
        let mut orders = a.map(|a| b.next().map_or(Ordering::Greater, |b| natural_order(a, b)));
        orders.find(|order| order.is_ne()).unwrap_or_else(|| 0.cmp(&b.count()))
    }
    let sort = |value: &Value| match value {
        Value::Negative(_) => 0,
        Value::Unsigned(_) => 1,
        Value::Text(_) => 2,
        Value::Sequence(_) => 3,
        Value::Struct(_) => 4,
        _ => 5,
    };
    match (a, b) {
        (Value::Negative(a), Value::Negative(b)) => a.cmp(b),
        (Value::Unsigned(a), Value::Unsigned(b)) => a.cmp(b),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Sequence(a), Value::Sequence(b)) => in_turn(a.iter(), b.iter()),
        (Value::Struct(a), Value::Struct(b)) => {
            in_turn(a.iter().map(|it| &it.1), b.iter().map(|it| &it.1))
        }
        _ => sort(a).cmp(&sort(b)),
    }
}
