//! Finds the saved fields that a type does not read.
//!
//! Serde tells the decoder when a plain struct skips a field. It reads a flattened, internally
//! tagged or untagged type from a buffer of its own, where nothing shows. Such a value is written
//! again, and a field that is then missing is a suspect. It may have been read under an alias, so
//! its value is replaced with nonsense: if the type still decodes, nothing reads the field.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::decoder::{Decoder, Token};
use crate::encoder::Encoder;
use crate::error::CodecError;
use crate::hash::key_hash;
use crate::shapes::{Dictionary, Shapes};
use crate::standalone::decode_with;
use crate::tag;

/// The most names that are kept.
const MAX_NAMES: usize = 100;
/// How often one suspect is tried. The variants of an enum may each treat its name differently.
const TRIALS_A_NAME: u32 = 64;
/// How many bytes all trials together may decode.
const TRIAL_BYTES: usize = 256 << 20;
/// No type that reads a field accepts both: bytes that are not text, and a map with a unit for a key.
const NONSENSE: [&[u8]; 2] = [&[tag::BYTES, 1, 0xFF], &[tag::MAP, tag::UNIT, tag::UNIT, tag::END]];

type Read<T> = Result<T, CodecError>;

/// Reads values, and collects the names of the saved fields that their type has no place for.
///
/// It displays as a list of dotted paths. These hold the names of fields and variants, and never
/// the keys of maps, which are users' data.
///
/// ```
/// #[derive(serde::Serialize)]
/// struct Before { count: u32 }
/// #[derive(serde::Deserialize)]
/// struct After { #[serde(default)] rows: u32 }
///
/// let (mut bytes, mut unread) = (Vec::new(), holdpoint_codec::UnreadFields::default());
/// holdpoint_codec::encode(&Before { count: 2 }, &mut bytes)?;
/// assert_eq!(unread.decode::<After>(&bytes)?.rows, 0);
/// assert_eq!(unread.to_string(), "`count`");
/// # Ok::<(), holdpoint_codec::CodecError>(())
/// ```
#[derive(Debug, Default)]
pub struct UnreadFields {
    names: BTreeSet<String>,
    trials: BTreeMap<String, u32>,
    tried_bytes: usize,
}

impl UnreadFields {
    /// Whether every field so far was read.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// What to log when the fields are dropped.
    pub fn warning(&self) -> String {
        format!("{}; the values are dropped", self.advice())
    }

    /// What to say when a strict restore refuses them.
    pub fn refusal(&self) -> String {
        format!("{}; to drop the values, restore once without strict state", self.advice())
    }

    fn advice(&self) -> String {
        let fields = if self.names.len() == 1 { "field" } else { "fields" };
        format!("nothing reads the saved {fields} {self} (a renamed field needs a serde `alias`)")
    }

    /// As [`decode`](crate::decode). It does not see into flattened, internally tagged or untagged
    /// types.
    pub fn decode<T: DeserializeOwned>(&mut self, bytes: &[u8]) -> Read<T> {
        decode_with(bytes, |decoder| self.watch(decoder, Decoder::take))
    }

    /// As [`decode`](crate::decode), for a type that can be written again. It sees into all types.
    pub fn decode_data<T: Serialize + DeserializeOwned>(&mut self, bytes: &[u8]) -> Read<T> {
        decode_with(bytes, |decoder| self.take(decoder))
    }

    /// Reads one value with `read`, and sees what [`decode`](Self::decode) does.
    pub fn watch<'a, T>(
        &mut self,
        decoder: &mut Decoder<'a>,
        read: impl FnOnce(&mut Decoder<'a>) -> Read<T>,
    ) -> Read<T> {
        let start = decoder.input.0;
        decoder.skipped.clear();
        let value = read(decoder)?;
        if !decoder.skipped.is_empty() {
            let saved = Saved::new(start, decoder)?;
            self.note(&saved, |_, _, is_skipped| is_skipped);
        }
        Ok(value)
    }

    /// Reads one value, and sees what [`decode_data`](Self::decode_data) does.
    #[inline]
    pub fn take<T: Serialize + DeserializeOwned>(&mut self, decoder: &mut Decoder<'_>) -> Read<T> {
        let start = decoder.input.0;
        decoder.skipped.clear();
        decoder.has_buffered = false;
        let value = decoder.take()?;
        if decoder.has_buffered || !decoder.skipped.is_empty() {
            self.compare(&value, start, decoder)?;
        }
        Ok(value)
    }

    #[inline(never)]
    fn compare<'a, T: Serialize + DeserializeOwned>(
        &mut self,
        value: &T,
        start: &'a [u8],
        decoder: &Decoder<'a>,
    ) -> Read<()> {
        let saved = Saved::new(start, decoder)?;
        let (mut bytes, mut shapes) = (Vec::with_capacity(saved.bytes.len()), Shapes::default());
        // A value that cannot be written is reported when it is saved. All its fields are suspects.
        let written = Encoder::new(&mut bytes, &mut shapes).put(value);
        let written = written.and_then(|()| fields_of(&bytes, shapes.dictionary()));
        let [saved_ids, written_ids] =
            [&saved.fields, &written.unwrap_or_default()].map(|fields| {
                let mut ids: Vec<u64> = fields.iter().map(|field| field.id).collect();
                ids.sort_unstable();
                ids
            });
        if saved_ids == written_ids {
            return Ok(());
        }
        let count = |ids: &[u64], id: u64| {
            ids.partition_point(|&it| it <= id) - ids.partition_point(|&it| it < id)
        };
        self.note(&saved, |this, field, is_skipped| {
            count(&saved_ids, field.id) > count(&written_ids, field.id)
                && (is_skipped || decoder.has_buffered && this.takes_nonsense::<T>(&saved, field))
        });
        Ok(())
    }

    /// Keeps the names of the fields that are `unread`, but not those of the fields within them.
    fn note(&mut self, saved: &Saved<'_>, unread: impl Fn(&mut Self, &Field<'_>, bool) -> bool) {
        let mut from = 0;
        for field in &saved.fields {
            let is_skipped = saved.skipped.binary_search(&field.bytes.start).is_ok();
            if field.bytes.start >= from && !field.is_variant && unread(self, field, is_skipped) {
                from = field.bytes.end;
                if self.names.len() < MAX_NAMES {
                    self.names.insert(saved.path(field));
                }
            }
        }
    }

    fn takes_nonsense<T: DeserializeOwned>(
        &mut self,
        saved: &Saved<'_>,
        field: &Field<'_>,
    ) -> bool {
        let path = saved.path(field);
        if self.names.contains(&path) {
            return true;
        }
        if self.tried_bytes > TRIAL_BYTES || self.trials.len() > MAX_NAMES * MAX_NAMES {
            return false;
        }
        let trials = self.trials.entry(path).or_default();
        *trials = trials.saturating_add(1);
        *trials <= TRIALS_A_NAME
            && NONSENSE.iter().all(|nonsense| {
                let (before, after) = (..field.bytes.start, field.bytes.end..);
                let bytes = [&saved.bytes[before], nonsense, &saved.bytes[after]].concat();
                self.tried_bytes += bytes.len();
                Decoder::new(&bytes, saved.dictionary).take::<T>().is_ok()
            })
    }
}

impl fmt::Display for UnreadFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = self.names.iter().enumerate();
        names.try_for_each(|(at, name)| write!(f, "{}`{name}`", if at == 0 { "" } else { ", " }))
    }
}

/// One saved value that has been decoded.
struct Saved<'a> {
    bytes: &'a [u8],
    dictionary: &'a Dictionary,
    fields: Vec<Field<'a>>,
    /// The offsets of the values that the type skipped, in order.
    skipped: Vec<usize>,
}

impl<'a> Saved<'a> {
    /// The value that `decoder` has just read from `start`.
    fn new(start: &'a [u8], decoder: &Decoder<'a>) -> Read<Self> {
        let (bytes, dictionary) =
            (&start[..start.len() - decoder.input.0.len()], decoder.dictionary);
        let skipped = decoder.skipped.iter().map(|left| start.len() - left).collect();
        Ok(Self { bytes, dictionary, fields: fields_of(bytes, dictionary)?, skipped })
    }

    fn path(&self, field: &Field<'_>) -> String {
        let parent = |field: &Field<'_>| field.parent.map(|index| &self.fields[index]);
        let parents = std::iter::successors(parent(field), |field| parent(field));
        let mut names = vec![field.name];
        names.extend(parents.filter(|field| !field.is_map_key).map(|field| field.name));
        names.reverse();
        names.join(".")
    }
}

/// A named part of a value: a struct's field, a variant's content, or a map's value under a text.
#[derive(Clone, Default)]
struct Field<'a> {
    name: &'a str,
    is_variant: bool,
    is_map_key: bool,
    parent: Option<usize>,
    /// A hash of the names that lead to it.
    id: u64,
    bytes: Range<usize>,
}

/// All named parts of the value in `bytes`, each before those within it.
fn fields_of<'a>(bytes: &'a [u8], dictionary: &'a Dictionary) -> Read<Vec<Field<'a>>> {
    let mut walk = Walk { fields: Vec::new(), length: bytes.len() };
    walk.value(&mut Decoder::new(bytes, dictionary), None)?;
    Ok(walk.fields)
}

struct Walk<'a> {
    fields: Vec<Field<'a>>,
    length: usize,
}

impl<'a> Walk<'a> {
    fn value(&mut self, decoder: &mut Decoder<'a>, parent: Option<usize>) -> Read<Token<'a>> {
        let token = decoder.token()?;
        let named = |name| Field { name, parent, ..Field::default() };
        match token {
            Token::Some => drop(self.inner(decoder, parent)?),
            Token::Sequence => drop(decoder.until_end(|it| self.inner(it, parent).map(drop))?),
            Token::Map => drop(decoder.until_end(|it| match self.inner(it, parent)? {
                Token::Text(name) => self.field(it, Field { is_map_key: true, ..named(name) }),
                _ => self.inner(it, parent).map(drop),
            })?),
            Token::Struct(names) => {
                for name in names {
                    if !decoder.input.eat(tag::ABSENT) {
                        self.field(decoder, named(name))?;
                    }
                }
            }
            Token::Variant(name) => {
                self.field(decoder, Field { is_variant: true, ..named(name) })?
            }
            _ => {}
        }
        Ok(token)
    }

    fn inner(&mut self, decoder: &mut Decoder<'a>, parent: Option<usize>) -> Read<Token<'a>> {
        decoder.nested(|decoder| self.value(decoder, parent))
    }

    fn field(&mut self, decoder: &mut Decoder<'a>, field: Field<'a>) -> Read<()> {
        let id = key_hash(&(field.parent.map(|index| self.fields[index].id), field.name));
        let (index, start) = (self.fields.len(), self.length - decoder.input.0.len());
        self.fields.push(Field { id, ..field });
        self.inner(decoder, Some(index))?;
        self.fields[index].bytes = start..self.length - decoder.input.0.len();
        Ok(())
    }
}
