//! All that happens to keyed state, the saved entries included, as records of a sorter.
//!
//! ```text
//!   key      state | hash | the key's identity | 0          | sequence     for the key as a whole
//!            state | hash | the key's identity | 1 and item | sequence     for one item of a map
//!   payload  action | expiry | the key, unless it is its own identity | content
//! ```
//! So what happens to one key comes together and in order, and a map's items come one by one in the
//! order in which they are stored. No map is ever held whole.

use std::sync::Arc;

use holdpoint_codec::{CodecError, Decoder, Dictionary, EncodedKey, Renumbering, Value, tag};
use holdpoint_state_files::StateKind;
use holdpoint_state_files::record::{REMOVAL, open_collection};

use crate::error::{Error, Result};
use crate::sorter::Sorter;

/// Saved entries have lower sequence numbers than this, and edits none lower.
pub(crate) const FIRST_EDIT: u64 = 1 << 62;
/// What follows from an edit comes after all edits.
const FIRST_CONSEQUENCE: u64 = 1 << 63;
/// For how many other dictionaries the new numbers of their shapes are remembered.
const KNOWN_DICTIONARIES: usize = 8;

/// What a change does to its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Remove,
    /// Replaces its content and its time of expiry.
    Set,
    /// Adds to its collection, and replaces its time of expiry.
    Patch,
    /// Adds to its collection, which then expires with its last item.
    Add,
}

const ACTIONS: [Action; 4] = [Action::Remove, Action::Set, Action::Patch, Action::Add];

/// Where a change comes from, which decides its place in the sequence.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cause {
    Saved,
    Edit,
    Consequence,
}

/// One change, with the shapes of [`Changes::dictionary`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Change<'a> {
    pub(crate) state: usize,
    pub(crate) hash: u64,
    pub(crate) key: &'a [u8],
    pub(crate) action: Action,
    pub(crate) expires_ms: Option<i64>,
    /// A value, a list, a map, or timers as a list or a map. Once [sorted](Sorted) it is a value, the
    /// bare items of a list, or one key and value of a map.
    pub(crate) content: &'a [u8],
}

#[derive(Debug)]
pub(crate) struct Changes {
    /// It only grows, so it reads all that was added.
    pub(crate) dictionary: Arc<Dictionary>,
    pub(crate) sorter: Sorter,
    known: Vec<(Vec<u8>, Option<Renumbering>)>,
    /// The next sequence number for each cause.
    next: [u64; 3],
    item_order: Vec<u8>,
}

impl Changes {
    pub(crate) fn new(sort_bytes: usize) -> Self {
        let (dictionary, known, item_order) = Default::default();
        let next = [0, FIRST_EDIT, FIRST_CONSEQUENCE];
        Self { dictionary, sorter: Sorter::new(sort_bytes), known, next, item_order }
    }

    /// Appends `bytes`, which were written with the dictionary `from`, as its own dictionary has them.
    pub(crate) fn adopt(
        &mut self,
        bytes: &[u8],
        from: &Dictionary,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let known = self.known.iter().rposition(|(names, _)| names == from.encoded());
        let index = known.unwrap_or_else(|| {
            self.known.drain(..self.known.len().saturating_sub(KNOWN_DICTIONARIES));
            let numbers = Renumbering::between(&Arc::new(from.clone()), &mut self.dictionary);
            self.known.push((from.encoded().to_vec(), numbers));
            self.known.len() - 1
        });
        match &self.known[index].1 {
            Some(numbers) => numbers.copy(bytes, out).map_err(Error::codec)?,
            None => out.extend_from_slice(bytes),
        }
        Ok(())
    }

    pub(crate) fn push(&mut self, change: Change<'_>, kind: StateKind, cause: Cause) -> Result<()> {
        let Self { dictionary, sorter, next, item_order, .. } = self;
        let Change { state, hash, key, action, expires_ms, content } = change;
        let encoded = EncodedKey(key, dictionary);
        let identity = (!encoded.is_canonical()).then(|| encoded.identity());
        let identity = identity.transpose().map_err(Error::codec)?;
        let (identity, spelt) = identity.as_deref().map_or((key, &[][..]), |it| (it, key));

        let mut start = [0; START_BYTES];
        start[..4].copy_from_slice(&(state as u32).to_be_bytes());
        start[4..12].copy_from_slice(&hash.to_be_bytes());
        start[12..16].copy_from_slice(&(identity.len() as u32).to_be_bytes());
        start[16] = u8::from(!spelt.is_empty());
        let expiry = expires_ms.map(i64::to_le_bytes);
        let expiry = expiry.as_ref().map_or(&[][..], |bytes| bytes);
        let marks = [action as u8, expiry.len() as u8];
        let mut add = |order: &[u8], content: [&[u8]; 2]| {
            next[cause as usize] += 1;
            let sequence = next[cause as usize].to_be_bytes();
            let payload = [&marks, expiry, spelt, content[0], content[1]];
            sorter.push(&[&start, identity, order, &sequence], &payload)
        };

        let misfit = || Error::refused(format_args!("it is not the content of {kind} state"));
        if action == Action::Remove || kind == StateKind::Value {
            return add(&[0], [content, &[]]);
        } else if kind == StateKind::List {
            let items = content.strip_prefix(&[tag::SEQUENCE]).ok_or_else(misfit)?;
            return add(&[0], [items.strip_suffix(&[tag::END]).ok_or_else(misfit)?, &[]]);
        } else if action != Action::Add {
            add(&[0], [&[], &[]])?;
        }
        let decoder = &mut Decoder::new(content, dictionary);
        let is_bare = kind == StateKind::Timers && decoder.input.eat(tag::SEQUENCE);
        if !is_bare {
            open_collection(decoder, tag::MAP).map_err(|_| misfit())?;
        }
        while !decoder.input.eat(tag::END) {
            let item = next_item(decoder, is_bare, item_order).map_err(Error::codec)?;
            add(item_order, item)?;
        }
        Ok(())
    }
}

/// The state, the hash, the length of the identity, and whether the key is spelt out in the payload.
const START_BYTES: usize = 17;

/// A map's next key and its value or its removal. Its place among the others is left in `order`.
fn next_item<'a>(
    decoder: &mut Decoder<'a>,
    is_bare: bool,
    order: &mut Vec<u8>,
) -> Result<[&'a [u8]; 2], CodecError> {
    let rest = decoder.input.rest();
    order.clear();
    order.push(1);
    put_order(&Value::read(decoder)?, order);
    let key = &rest[..rest.len() - decoder.input.rest().len()];
    Ok(match is_bare {
        true => [key, &[tag::UNIT]],
        false if decoder.input.eat(tag::REMOVED) => [key, REMOVAL],
        false => [key, decoder.skip()?],
    })
}

/// Appends bytes that are equal when the values are, and are the start of no others.
///
/// They sort as `Ord` sorts numbers and text, and what is derived from those. A job whose type has
/// another order finds that out as it restores, and sorts the map anew.
fn put_order(value: &Value, out: &mut Vec<u8>) {
    fn escaped(sort: u8, bytes: &[u8], out: &mut Vec<u8>) {
        out.push(sort);
        for piece in bytes.split_inclusive(|byte| *byte == 0) {
            out.extend_from_slice(piece);
            out.extend(piece.ends_with(&[0]).then_some(0xFF));
        }
        out.extend_from_slice(&[0, 0]);
    }
    fn all<'a>(sort: u8, parts: impl Iterator<Item = &'a Value>, out: &mut Vec<u8>) {
        out.push(sort);
        parts.for_each(|part| put_order(part, out));
        out.push(0);
    }
    match value {
        Value::Bool(value) => out.extend_from_slice(&[2, u8::from(*value)]),
        Value::Negative(number) => {
            out.push(3);
            out.extend_from_slice(&number.to_be_bytes());
        }
        Value::Unsigned(number) => {
            let zeros = number.leading_zeros() as usize / 8;
            out.extend_from_slice(&[4, 16 - zeros as u8]);
            out.extend_from_slice(&number.to_be_bytes()[zeros..]);
        }
        Value::F32(number) => put_order(&Value::F64((*number).into()), out),
        Value::F64(number) => {
            let bits = if number.is_nan() { u64::MAX >> 1 } else { (number + 0.0).to_bits() };
            out.push(5);
            out.extend_from_slice(
                &if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }.to_be_bytes(),
            );
        }
        Value::Text(text) => escaped(6, text.as_bytes(), out),
        Value::Bytes(bytes) => escaped(7, bytes, out),
        Value::Option(inner) => all(8, inner.as_deref().into_iter(), out),
        Value::Sequence(items) => all(9, items.iter(), out),
        Value::Map(pairs) => all(10, pairs.iter().flat_map(|(key, value)| [key, value]), out),
        Value::Struct(fields) => {
            out.push(11);
            for (name, field) in fields {
                escaped(6, name.as_bytes(), out);
                put_order(field, out);
            }
            out.push(0);
        }
        Value::Variant(name, inner) => {
            escaped(12, name.as_bytes(), out);
            all(8, inner.as_deref().into_iter(), out);
        }
        _ => out.push(1),
    }
}

/// A record that has come out of the sorter.
pub(crate) struct Sorted<'a> {
    pub(crate) change: Change<'a>,
    /// Equal for all the changes of one key in one state.
    pub(crate) owner: &'a [u8],
    /// Equal for all the changes of one item of its map. `None` for the key as a whole.
    pub(crate) item: Option<&'a [u8]>,
    pub(crate) sequence: u64,
}

impl<'a> Sorted<'a> {
    pub(crate) fn read(key: &'a [u8], payload: &'a [u8], dictionary: &'a Dictionary) -> Self {
        let number = |bytes: &[u8]| bytes.iter().fold(0, |all, byte| all << 8 | u64::from(*byte));
        let (owner, rest) = key.split_at(START_BYTES + number(&key[12..16]) as usize);
        let (order, sequence) = rest.split_at(rest.len() - 8);
        let (expiry, rest) = payload[2..].split_at(payload[1].into());
        let decoder = &mut Decoder::new(rest, dictionary);
        let change = Change {
            state: number(&key[..4]) as usize,
            hash: number(&key[4..12]),
            key: match key[16] {
                0 => &owner[START_BYTES..],
                _ => decoder.skip().expect("the key was read before it was sorted"),
            },
            action: ACTIONS[usize::from(payload[0])],
            expires_ms: expiry.try_into().ok().map(i64::from_le_bytes),
            content: decoder.input.rest(),
        };
        Self { change, owner, item: (order[0] == 1).then_some(order), sequence: number(sequence) }
    }
}
