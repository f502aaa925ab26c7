//! The parts of a record around its value.
//!
//! A record is a key and a *body*. The body is the mark of a removal, or else a [`Head`] and the
//! key's value, list or map.

use std::borrow::Cow;
use std::collections::BTreeMap;

use holdpoint_codec::{CodecError, Decoder, Dictionary, EncodedKey, Encoder, tag};

type Read<T> = Result<T, CodecError>;

/// The body of a removal.
pub const REMOVAL: &[u8] = &[tag::REMOVED];

/// What a body says before its content.
#[derive(Clone, Copy, Debug, Default)]
pub struct Head {
    /// When the key expires.
    pub expires_ms: Option<i64>,
    /// How many items a list has, or a map that is kept in chunks. The content of such a map is its
    /// directory.
    pub length: Option<u64>,
    /// Whether the content is a change to what the key has.
    pub is_patch: bool,
}

impl Head {
    /// Reads the start of a body that is no removal.
    #[inline]
    pub fn read(decoder: &mut Decoder<'_>) -> Read<Self> {
        Ok(Self {
            expires_ms: decoder.input.eat(tag::EXPIRES).then(|| decoder.take()).transpose()?,
            length: decoder.input.eat(tag::LENGTH).then(|| decoder.take()).transpose()?,
            is_patch: decoder.input.eat(tag::PATCH),
        })
    }

    /// Writes the start of a body.
    #[inline(always)]
    pub fn write(self, encoder: &mut Encoder<'_>) -> Read<()> {
        if let Some(expires_ms) = self.expires_ms {
            encoder.tag(tag::EXPIRES);
            encoder.put(&expires_ms)?;
        }
        if let Some(length) = self.length {
            encoder.tag(tag::LENGTH);
            encoder.put(&length)?;
        }
        if self.is_patch {
            encoder.tag(tag::PATCH);
        }
        Ok(())
    }
}

/// One step of making a state anew: what a key has, or a change to that.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    /// The key's position.
    pub position: u64,
    /// The key.
    pub key: EncodedKey<'a>,
    /// What comes before the content, or `None` for a removal.
    pub head: Option<Head>,
    /// The value, list or map.
    pub content: &'a [u8],
    /// The names in the content.
    pub dictionary: &'a Dictionary,
}

/// Whether a body needs the key's earlier records.
#[inline]
pub(crate) fn is_patch(body: &[u8], dictionary: &Dictionary) -> Read<bool> {
    match body.first() {
        Some(tag::EXPIRES..=tag::LENGTH) => {
            Ok(Head::read(&mut Decoder::new(body, dictionary))?.is_patch)
        }
        _ => Ok(false),
    }
}

/// Reads the `tag` that starts a list or a map.
pub fn open_collection(decoder: &mut Decoder<'_>, tag: u8) -> Read<()> {
    if decoder.input.eat(tag) { Ok(()) } else { Err(CodecError::new("expected a collection")) }
}

/// A map's next key and value, which in a patch may be [`REMOVAL`], unless the map has ended.
pub(crate) fn next_item<'a>(decoder: &mut Decoder<'a>) -> Read<Option<(&'a [u8], &'a [u8])>> {
    if decoder.input.eat(tag::END) {
        return Ok(None);
    }
    let key = decoder.skip()?;
    Ok(Some((key, if decoder.input.eat(tag::REMOVED) { REMOVAL } else { decoder.skip()? })))
}

/// Appends the one body that does what `bodies` do in turn. All but the first of them are patches.
pub(crate) fn combine(bodies: &[&[u8]], dictionary: &Dictionary, out: &mut Vec<u8>) -> Read<()> {
    let (mut contents, mut marks, mut stays_patch) =
        (Vec::with_capacity(bodies.len()), &[][..], false);
    for (index, body) in bodies.iter().enumerate().filter(|(_, body)| **body != REMOVAL) {
        let decoder = &mut Decoder::new(body, dictionary);
        let is_patch = Head::read(decoder)?.is_patch;
        let content = decoder.input.rest();
        marks = &body[..body.len() - content.len() - usize::from(is_patch)];
        stays_patch |= index == 0 && is_patch;
        contents.push(content);
    }
    out.extend_from_slice(marks);
    out.extend(stays_patch.then_some(tag::PATCH));
    if let Some(lists) =
        contents.iter().map(|it| inside(it, tag::SEQUENCE)).collect::<Option<Vec<_>>>()
    {
        out.push(tag::SEQUENCE);
        lists.into_iter().for_each(|items| out.extend_from_slice(items));
    } else {
        out.push(tag::MAP);
        combine_maps(&contents, stays_patch, dictionary, out)?;
    }
    out.push(tag::END);
    Ok(())
}

fn inside(collection: &[u8], tag: u8) -> Option<&[u8]> {
    collection.strip_prefix(&[tag])?.strip_suffix(&[tag::END])
}

/// The items of the first map keep their places, and new ones follow them.
fn combine_maps(
    maps: &[&[u8]],
    keeps_removals: bool,
    dictionary: &Dictionary,
    out: &mut Vec<u8>,
) -> Read<()> {
    let identity = |key| -> Read<_> {
        let key = EncodedKey(key, dictionary);
        // The flag keeps the two kinds of bytes apart.
        Ok(if key.is_canonical() {
            (true, Cow::Borrowed(key.0))
        } else {
            (false, key.identity()?.into())
        })
    };
    let open = |map| {
        let mut decoder = Decoder::new(map, dictionary);
        open_collection(&mut decoder, tag::MAP).map(|()| decoder)
    };
    let mut emit = |(key, value): (&[u8], &[u8])| {
        if keeps_removals || value != REMOVAL {
            out.extend_from_slice(key);
            out.extend_from_slice(value);
        }
    };
    let (mut places, mut changes) = (BTreeMap::new(), Vec::new());
    for patch in &maps[1..] {
        let decoder = &mut open(patch)?;
        while let Some(item) = next_item(decoder)? {
            if let Some(earlier) = places.insert(identity(item.0)?, changes.len()) {
                changes[earlier] = None;
            }
            changes.push(Some(item));
        }
    }
    let decoder = &mut open(maps[0])?;
    while let Some(item) = next_item(decoder)? {
        match places.get(&identity(item.0)?) {
            Some(&place) => changes[place].take().into_iter().for_each(&mut emit),
            None => emit(item),
        }
    }
    changes.into_iter().flatten().for_each(emit);
    Ok(())
}
