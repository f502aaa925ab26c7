//! A block of records.

use holdpoint_codec::{
    CodecError, Decoder, Dictionary, EncodedKey, Span, Value, saved_key_hash, tag,
};
use holdpoint_storage::{Bytes, StorageError};

use crate::kind::StateKind;
use crate::page::decompress;
use crate::record::{Change, Head, next_item, open_collection};

const PLAIN: u8 = 0;
const LZ4: u8 = 1;
const HEAD_BYTES: usize = 9;

/// A block, ready to be decoded.
#[derive(Debug)]
pub(crate) struct OpenBlock<'a> {
    /// Names its file in errors.
    pub(crate) file: &'a str,
    /// The positions at which its records count, in order.
    live: Vec<Span>,
    dictionary: Dictionary,
    records: Bytes,
}

impl<'a> OpenBlock<'a> {
    pub(super) fn new(
        file: &'a str,
        payload: &Bytes,
        live: Vec<Span>,
    ) -> Result<Self, StorageError> {
        let unpacked = unpack(payload)
            .map_err(|cause| StorageError::damaged(file, format_args!("a block: {cause}")));
        unpacked.map(|(dictionary, records)| Self { file, live, dictionary, records })
    }

    /// The records that count, in the order in which they apply. Stop at the first error.
    pub(crate) fn changes(
        &self,
        kind: StateKind,
    ) -> impl Iterator<Item = Result<Change<'_>, StorageError>> {
        let mut decoder = Decoder::new(&self.records, &self.dictionary);
        let all = std::iter::from_fn(move || {
            (!decoder.input.is_empty()).then(|| self.change(&mut decoder, kind))
        });
        let counts =
            |change: &Change<'_>| self.live.iter().any(|span| span.contains(change.position << 32));
        all.filter(move |change| change.as_ref().map_or(true, counts))
            .map(|change| change.map_err(|error| StorageError::damaged(self.file, error)))
    }

    fn change<'b>(
        &'b self,
        decoder: &mut Decoder<'b>,
        kind: StateKind,
    ) -> Result<Change<'b>, CodecError> {
        let since = |start: &'b [u8], decoder: &Decoder<'b>| {
            &start[..start.len() - decoder.input.rest().len()]
        };
        let (start, dictionary) = (decoder.input.rest(), &self.dictionary);
        let position = saved_key_hash(&Value::read(decoder)?) >> 32;
        let key = EncodedKey(since(start, decoder), dictionary);
        if decoder.input.eat(tag::REMOVED) {
            return Ok(Change { position, key, head: None, content: &[], dictionary });
        }
        let (head, start) = (Head::read(decoder)?, decoder.input.rest());
        match kind {
            StateKind::Value => drop(decoder.skip()?),
            StateKind::List => {
                open_collection(decoder, tag::SEQUENCE)?;
                decoder.until_end(|decoder| decoder.skip().map(drop))?;
            }
            StateKind::Map | StateKind::Timers => {
                open_collection(decoder, tag::MAP)?;
                while next_item(decoder)?.is_some() {}
            }
        }
        Ok(Change { position, key, head: Some(head), content: since(start, decoder), dictionary })
    }
}

/// The dictionary and the records in a block's payload.
fn unpack(payload: &Bytes) -> Result<(Dictionary, Bytes), CodecError> {
    let cut = || CodecError::new("it is cut short");
    let (&[method, a, b, c, d, e, f, g, h], rest) = payload.split_first_chunk().ok_or_else(cut)?;
    let [dictionary_bytes, records_bytes] =
        [[a, b, c, d], [e, f, g, h]].map(|length| u32::from_le_bytes(length) as usize);
    let (dictionary, body) = rest.split_at_checked(dictionary_bytes).ok_or_else(cut)?;
    let records = match method {
        PLAIN => payload.slice(HEAD_BYTES + dictionary_bytes..),
        LZ4 => decompress(body, records_bytes)?,
        _ => return Err(CodecError::new("its compression or its size is impossible")),
    };
    if records.len() != records_bytes || records.is_empty() {
        return Err(CodecError::new("it is not of the size that it states"));
    }
    Ok((Dictionary::decode(dictionary)?, records))
}
