//! Turns entries into records, and records into entries.

use holdpoint_codec::{CodecError, Decoder, Dictionary, Encoder, Shapes, Span, tag};
use holdpoint_slots::{Entry, Extra, Log, Logged};
use holdpoint_state_files::record::Head;
use holdpoint_state_files::{Rank, Ranks, Role};

use crate::cells::{Cell, ItemReader};
use crate::error::{Result, StateName};
use crate::spec::Key;

/// Half of what a page can hold.
const MAX_RECORD_BYTES: usize = 512 << 20;

/// How a table's positions become ranks. A table of chunks leaves room below for the position of the
/// key that owns each chunk.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    shift: u32,
}

impl Order {
    pub fn role(self) -> Role {
        if self.shift == 0 { Role::Keys } else { Role::Chunks }
    }

    #[inline]
    pub fn rank(self, record: &Logged) -> Rank {
        (u64::from(record.position) << self.shift | u64::from(record.within)).into()
    }

    pub fn ranks(self, span: Span) -> Ranks {
        Ranks {
            start: Rank::from(span.start) << self.shift,
            end: Rank::from(span.end) << self.shift,
        }
    }

    /// The position that `rank` is in, or the one after the last.
    #[inline]
    pub fn position(self, rank: Rank) -> u64 {
        (rank >> self.shift).min(Span::ALL.end.into()) as u64
    }
}

/// Writes the records of one table. After an error, nothing of that record is left in the log.
#[derive(Debug)]
pub struct Records<K> {
    pub name: StateName,
    /// One dictionary serves all the records that the table writes.
    pub shapes: Shapes,
    /// Whether records have a time of expiry.
    pub expires: bool,
    pub order: Order,
    /// In a table of chunks, gives the position of the key that owns one.
    owner: Option<fn(&K) -> u32>,
}

impl<K: Key> Records<K> {
    pub fn new(name: StateName, expires: bool, owner: Option<fn(&K) -> u32>) -> Self {
        let order = Order { shift: if owner.is_some() { 32 } else { 0 } };
        Self { name, shapes: Shapes::default(), expires, order, owner }
    }

    /// Appends a key, and whatever `body` writes.
    #[inline(always)]
    pub fn write_with(
        &mut self,
        log: &mut Log,
        (hash, key): (u64, &K),
        body: impl FnOnce(&mut Encoder<'_>) -> Result<(), CodecError>,
    ) -> Result<Logged> {
        let start = log.bytes.len();
        let mut written = Encoder::new(&mut log.bytes, &mut self.shapes).put(key);
        let key_bytes = (log.bytes.len() - start) as u32;
        written = written.and_then(|()| body(&mut Encoder::new(&mut log.bytes, &mut self.shapes)));
        let bytes = log.bytes.len() - start;
        if written.is_err() || bytes > MAX_RECORD_BYTES {
            log.bytes.truncate(start);
            let too_large = || CodecError::new("one key's state is over the limit of 512 MiB");
            return Err(self.name.unsavable(written.err().unwrap_or_else(too_large)));
        }
        let (position, within) = ((hash >> 32) as u32, self.owner.map_or(0, |owner| owner(key)));
        let record = Logged { position, within, start, key_bytes, bytes: bytes as u32 };
        log.note(record);
        Ok(record)
    }

    /// Appends an entry: `whole`, or else as a patch where its cell allows that.
    #[inline(always)]
    pub fn write<C: Cell>(
        &mut self,
        log: &mut Log,
        entry: &Entry<K, C>,
        extra: Extra,
        whole: bool,
    ) -> Result<()> {
        let (cell, expires_ms) = (&entry.cell, self.expires.then_some(extra.expires_ms));
        let head = Head { expires_ms, length: cell.length(), is_patch: !whole && cell.has_patch() };
        let body = |encoder: &mut Encoder<'_>| {
            head.write(encoder).and_then(|()| cell.write(encoder, head.is_patch))
        };
        self.write_with(log, (entry.hash(), &entry.key), body).map(drop)
    }

    pub fn write_removal(&mut self, log: &mut Log, hash: u64, key: &K) -> Result<()> {
        let body = |encoder: &mut Encoder<'_>| {
            encoder.tag(tag::REMOVED);
            Ok(())
        };
        self.write_with(log, (hash, key), body).map(drop)
    }
}

/// Reads the body of a record that is not a patch.
#[inline]
pub fn read_body<C: Cell>(
    body: &[u8],
    dictionary: &Dictionary,
    items: &mut ItemReader<'_, C::Item>,
) -> Result<(C, Extra), CodecError> {
    let decoder = &mut Decoder::new(body, dictionary);
    let head = Head::read(decoder)?;
    if head.is_patch {
        return Err(CodecError::new("a patch has nothing to apply to"));
    }
    Ok((C::read(head, decoder, items)?, extra_of(head)))
}

#[inline]
pub fn extra_of(head: Head) -> Extra {
    Extra { expires_ms: head.expires_ms.unwrap_or(i64::MAX), heap_bytes: 0 }
}
