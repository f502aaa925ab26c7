//! Works out what each key is left with, and writes it as a job would have.
//!
//! The records of keys are written as they come. The chunks of large maps and the queues of timers
//! have other orders, so they go through a second sorter.

use std::mem::{replace, take};
use std::ops::Range;

use holdpoint_codec::{Decoder, Dictionary, Encoder, Shapes, Span, Value, tag};
use holdpoint_state_files::record::{Head, REMOVAL};
use holdpoint_state_files::{Rank, Record, Role, StateKind, chunk_rank, rank, timer_rank};

use super::trees::{Tree, Trees};
use crate::changes::{Action, Changes, FIRST_EDIT, Sorted};
use crate::error::{Error, Result};
use crate::sorter::Sorter;

/// A map with more items than this is kept in chunks, of at most so many.
const SMALL_ITEMS: usize = 16;
const CHUNK_ITEMS: usize = 64;
const MAX_RECORD_BYTES: usize = 512 << 20;

const ROLES: [Role; 3] = [Role::Keys, Role::Chunks, Role::Queue];

/// How one state is to be written, and what came of it.
#[derive(Debug)]
pub(crate) struct Layout {
    /// Names it in errors.
    pub(crate) label: String,
    pub(crate) step: usize,
    pub(crate) kind: StateKind,
    pub(crate) refuses_repeats: bool,
    /// For each part of its step, the positions and how many keys and chunks lie there.
    pub(crate) parts: Vec<(Span, [u64; 2])>,
    pub(crate) first_expiry: Option<i64>,
    pub(crate) next_chunk: u64,
    /// How many of its keys an edit took away.
    pub(crate) removed: u64,
}

/// The key whose changes are coming.
#[derive(Default)]
struct Open {
    owner: Vec<u8>,
    state: usize,
    hash: u64,
    key: Vec<u8>,
    was_saved: bool,
    /// Whether an edit has set it, and whether one has set the last item.
    is_set: bool,
    is_item_set: bool,
    /// Whether items were added to it one by one.
    has_grown: bool,
    /// The changes before this one no longer count.
    cleared_at: u64,
    expires_ms: Option<i64>,
    /// A value, the items of a list, or those items of a map that are in no chunk yet.
    content: Vec<u8>,
    /// For each of the last, when it was first set and where it lies.
    items: Vec<(u64, Range<usize>)>,
    /// The place of the last item in the map, while further changes to it may come.
    last_item: Vec<u8>,
    directory: Vec<u8>,
    chunked_items: u64,
}

struct Writer<'a, 't> {
    layouts: &'a mut [Option<Layout>],
    dictionary: &'a Dictionary,
    trees: &'a mut Trees<'t>,
    later: Sorter,
    open: Open,
    record: Vec<u8>,
    /// Numbers need no shapes, but an encoder does.
    shapes: Shapes,
}

/// Writes the states that have a layout, which is at their index. The changes of others are dropped.
pub(crate) fn write_records(
    changes: Changes,
    layouts: &mut [Option<Layout>],
    trees: &mut Trees<'_>,
    sort_bytes: usize,
) -> Result<()> {
    let dictionary = &*changes.dictionary;
    let (later, (open, record, shapes)) = (Sorter::new(sort_bytes), Default::default());
    let mut writer = Writer { layouts, dictionary, trees, later, open, record, shapes };
    changes
        .sorter
        .drain(&mut |key, payload| writer.take(Sorted::read(key, payload, dictionary)))?;
    writer.end_key()?;
    writer.later.drain(&mut |place, bytes| {
        let number =
            |at: Range<usize>| place[at].iter().fold(0, |all, it| all << 8 | Rank::from(*it));
        let (state, part) = (number(0..2) as usize, number(2..5) as usize);
        let record = Record { rank: number(6..18), bytes, key_bytes: number(18..22) as usize };
        let step = layouts[state].as_ref().expect("only states with a layout are written").step;
        trees.push(step, (state, part, ROLES[usize::from(place[5])]), record)
    })
}

impl Writer<'_, '_> {
    fn layout(&mut self) -> &mut Layout {
        self.layouts[self.open.state].as_mut().expect("only states with a layout are opened")
    }

    fn take(&mut self, Sorted { change, owner, item, sequence }: Sorted<'_>) -> Result<()> {
        if self.layouts[change.state].is_none() {
            return Ok(());
        }
        if self.open.owner != owner {
            self.end_key()?;
            let open = &mut self.open;
            open.owner.extend_from_slice(owner);
            open.key.extend_from_slice(change.key);
            (open.state, open.hash) = (change.state, change.hash);
        }
        let open = &mut self.open;
        if sequence < open.cleared_at {
            return Ok(());
        }
        if change.action == Action::Add {
            (open.expires_ms, open.has_grown) = (open.expires_ms.max(change.expires_ms), true);
        }
        if let Some(item) = item {
            return self.take_item(item, change.content, sequence);
        }
        if sequence < FIRST_EDIT {
            open.was_saved = change.action != Action::Remove;
        } else if replace(&mut open.is_set, change.action != Action::Remove)
            && change.action == Action::Set
        {
            self.check_repeat(None)?;
        }
        let open = &mut self.open;
        if change.action != Action::Add {
            open.expires_ms = change.expires_ms;
        }
        if matches!(change.action, Action::Remove | Action::Set) {
            open.cleared_at = sequence;
            open.content.clear();
        }
        open.content.extend_from_slice(change.content);
        self.check_size(self.open.content.len())
    }

    fn check_repeat(&mut self, item: Option<&[u8]>) -> Result<()> {
        if !self.layout().refuses_repeats {
            return Ok(());
        }
        let json = |bytes| {
            let value = Value::read(&mut Decoder::new(bytes, self.dictionary));
            value.ok().and_then(|value| serde_json::to_string(&value).ok()).unwrap_or_default()
        };
        let item = item.map(|item| format!("the item {:.200} of ", json(item))).unwrap_or_default();
        let reason = format!("{item}the key {:.200} is set twice", json(&self.open.key));
        Err(Error::refused(reason).about(&self.layout().label))
    }

    fn check_size(&mut self, bytes: usize) -> Result<()> {
        if bytes <= MAX_RECORD_BYTES {
            return Ok(());
        }
        Err(Error::refused("one key's state is over the limit of 512 MiB")
            .about(&self.layout().label))
    }

    fn take_item(&mut self, item: &[u8], content: &[u8], mut sequence: u64) -> Result<()> {
        if replace(&mut self.open.is_item_set, sequence >= FIRST_EDIT)
            && self.open.last_item == item
        {
            self.check_repeat(Some(content))?;
        }
        let open = &mut self.open;
        if open.last_item == item
            && let Some((first_set, place)) = open.items.pop()
        {
            sequence = first_set;
            open.content.truncate(place.start);
        }
        open.last_item.clear();
        let decoder = &mut Decoder::new(content, self.dictionary);
        decoder.skip().map_err(Error::codec)?;
        if decoder.input.rest() == REMOVAL {
            return Ok(());
        }
        if open.items.len() == CHUNK_ITEMS {
            self.end_chunk()?;
        }
        let (start, open) = (self.open.content.len(), &mut self.open);
        open.last_item.extend_from_slice(item);
        open.content.extend_from_slice(content);
        open.items.push((sequence, start..open.content.len()));
        Ok(())
    }

    /// The tree that has this `role` for the open key. It is counted there.
    fn tree(&mut self, role: Role) -> Tree {
        let (state, hash) = (self.open.state, self.open.hash);
        let parts = &mut self.layout().parts;
        let part = parts.partition_point(|(span, _)| span.end <= hash >> 32);
        parts[part].1.get_mut(role as usize).into_iter().for_each(|count| *count += 1);
        (state, part, role)
    }

    fn put_later(&mut self, role: Role, rank: Rank, key_bytes: usize) -> Result<()> {
        self.check_size(self.record.len())?;
        let (state, part, _) = self.tree(role);
        let tree = (state as u64) << 32 | (part as u64) << 8 | role as u64;
        let place: [&[u8]; 4] = [
            &tree.to_be_bytes()[2..],
            &rank.to_be_bytes()[4..],
            &(key_bytes as u32).to_be_bytes(),
            &self.open.hash.to_be_bytes(),
        ];
        self.later.push(&place, &[&self.record])
    }

    fn queue_timers(&mut self) -> Result<()> {
        if self.layout().kind != StateKind::Timers {
            return Ok(());
        }
        self.record.clone_from(&self.open.key);
        self.record.push(tag::UNIT);
        for index in 0..self.open.items.len() {
            let item = &self.open.content[self.open.items[index].1.clone()];
            let at = Decoder::new(item, self.dictionary).take().map_err(Error::codec)?;
            self.put_later(Role::Queue, timer_rank(at, self.open.hash), self.open.key.len())?;
        }
        Ok(())
    }

    fn end_chunk(&mut self) -> Result<()> {
        self.queue_timers()?;
        let key = ((self.open.hash >> 32) as u32, self.layout().next_chunk);
        self.layout().next_chunk += 1;
        let Self { open, record, shapes, dictionary, .. } = self;
        let bound = Decoder::new(&open.content, dictionary).skip().map_err(Error::codec)?;
        open.directory.extend_from_slice(bound);
        Encoder::new(&mut open.directory, shapes).put(&key.1).map_err(Error::codec)?;
        record.clear();
        Encoder::new(record, shapes).put(&key).map_err(Error::codec)?;
        let key_bytes = record.len();
        record.push(tag::MAP);
        record.append(&mut open.content);
        record.push(tag::END);
        open.chunked_items += open.items.len() as u64;
        open.items.clear();
        self.put_later(Role::Chunks, chunk_rank(key), key_bytes)
    }

    fn end_key(&mut self) -> Result<()> {
        if !self.open.content.is_empty() || !self.open.directory.is_empty() {
            self.write_key()?;
        } else if self.open.was_saved {
            self.layout().removed += 1;
        }
        let Open { owner, key, content, items, last_item, .. } = take(&mut self.open);
        let mut open = Open { owner, key, content, items, last_item, ..Open::default() };
        let buffers = [&mut open.owner, &mut open.key, &mut open.content, &mut open.last_item];
        buffers.into_iter().for_each(Vec::clear);
        open.items.clear();
        self.open = open;
        Ok(())
    }

    fn write_key(&mut self) -> Result<()> {
        let (kind, step) = (self.layout().kind, self.layout().step);
        let is_large = self.open.items.len() > SMALL_ITEMS || !self.open.directory.is_empty();
        if is_large && !self.open.items.is_empty() {
            self.end_chunk()?;
        }
        self.queue_timers()?;
        let Self { open, record, shapes, dictionary, .. } = self;
        let length = match kind {
            StateKind::List => Some(count_items(&open.content, dictionary)?),
            _ => is_large.then_some(open.chunked_items),
        };
        record.clone_from(&open.key);
        let head = Head { expires_ms: open.expires_ms, length, is_patch: false };
        head.write(&mut Encoder::new(record, shapes)).map_err(Error::codec)?;
        match kind {
            StateKind::Value => record.extend_from_slice(&open.content),
            StateKind::List => {
                record.push(tag::SEQUENCE);
                record.extend_from_slice(&open.content);
                record.push(tag::END);
            }
            _ => {
                // A small map that came whole keeps its order, which may be that of its type.
                if kind == StateKind::Map && !open.has_grown {
                    open.items.sort_unstable_by_key(|(first_set, _)| *first_set);
                }
                record.push(tag::MAP);
                record.extend_from_slice(&open.directory);
                open.items
                    .iter()
                    .for_each(|it| record.extend_from_slice(&open.content[it.1.clone()]));
                record.push(tag::END);
            }
        }
        self.check_size(self.record.len())?;
        let layout = self.layout();
        layout.first_expiry = layout.first_expiry.into_iter().chain(head.expires_ms).min();
        let (tree, key_bytes) = (self.tree(Role::Keys), self.open.key.len());
        let record = Record { rank: rank(0, self.open.hash), bytes: &self.record, key_bytes };
        self.trees.push(step, tree, record)
    }
}

fn count_items(items: &[u8], dictionary: &Dictionary) -> Result<u64> {
    let (mut decoder, mut count) = (Decoder::new(items, dictionary), 0);
    while !decoder.input.is_empty() {
        decoder.skip().map_err(Error::codec)?;
        count += 1;
    }
    Ok(count)
}
