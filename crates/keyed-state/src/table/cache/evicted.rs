//! The entries of one table that are on the disk.
//!
//! A *row* is the generation in which it was written, then the entry's whole record. A row stays
//! when its entry is loaded, so of a key that is in memory the row may be out of date.

use std::sync::Arc;

use holdpoint_codec::{CodecError, Decoder, Span, key_hash};
use holdpoint_slots::{Entry, Extra, flag};
use holdpoint_state_files::record::read_expiry;

use crate::cells::{Cell, ItemReader};
use crate::disk::{Disk, Row, row_key, row_position};
use crate::error::Result;
use crate::spec::Key;
use crate::table::records::Records;

/// A row's hash, key and time of expiry.
type Head<K> = (u64, K, i64);

#[derive(Debug)]
pub(in crate::table) struct Evicted {
    disk: Arc<Disk>,
    table: u16,
    /// How many keys are not in memory.
    pub(in crate::table) keys: u64,
}

/// A row that is to be read off the worker's thread.
#[derive(Debug)]
pub(crate) struct RowRequest {
    pub(crate) key: Vec<u8>,
    hash: u64,
    writes: u32,
}

fn split_row(row: &[u8]) -> (u64, &[u8]) {
    row.split_first_chunk().map_or((0, row), |(head, record)| (u64::from_le_bytes(*head), record))
}

/// The generation in which a row was written, and its entry.
pub(in crate::table) fn read_row<K: Key, C: Cell>(
    row: &[u8],
    records: &Records,
) -> Result<(u64, Entry<K, C>, Extra)> {
    let (generation, record) = split_row(row);
    let decoder = &mut Decoder::new(record, records.shapes.dictionary());
    let items = &mut ItemReader::default();
    let mut read = || Ok((decoder.take::<K>()?, read_expiry(decoder)?, C::read(decoder, items)?));
    let (key, expires_ms, cell) =
        read().map_err(|error: CodecError| records.name.unsavable(error))?;
    let entry = Entry::new(key_hash(&key), flag::CAPTURED | flag::ON_DISK | flag::USED, key, cell);
    Ok((generation, entry, Extra { expires_ms: expires_ms.unwrap_or(i64::MAX), heap_bytes: 0 }))
}

fn read_head<K: Key>(record: &[u8], records: &Records) -> Result<Head<K>> {
    let decoder = &mut Decoder::new(record, records.shapes.dictionary());
    let head = decoder.take::<K>().and_then(|key| Ok((key, read_expiry(decoder)?)));
    let (key, expires_ms) = head.map_err(|error| records.name.unsavable(error))?;
    Ok((key_hash(&key), key, expires_ms.unwrap_or(i64::MAX)))
}

impl Evicted {
    pub(super) fn new(disk: Arc<Disk>, table: u16) -> Self {
        Self { disk, table, keys: 0 }
    }

    fn row_key<K: Key>(&self, hash: u64, key: &K, records: &mut Records) -> Result<Vec<u8>> {
        let mut encoded = Vec::with_capacity(32);
        records.write_key(&mut encoded, key)?;
        Ok(row_key(self.table, &[hash & !flag::MASK], &encoded))
    }

    /// The row of a key that is not in memory.
    pub(in crate::table) fn get<K: Key>(
        &self,
        hash: u64,
        key: &K,
        records: &mut Records,
    ) -> Result<Option<Vec<u8>>> {
        if self.keys == 0 { Ok(None) } else { self.disk.get(&self.row_key(hash, key, records)?) }
    }

    /// What another thread needs to [get](Self::get) that row.
    pub(in crate::table) fn request<K: Key>(
        &self,
        hash: u64,
        key: &K,
        records: &mut Records,
    ) -> Result<RowRequest> {
        let key = self.row_key(hash, key, records)?;
        Ok(RowRequest { key, hash, writes: self.disk.writes(hash) })
    }

    /// Whether the row is still as it was when it was requested.
    pub(in crate::table) fn is_unchanged(&self, request: &RowRequest) -> bool {
        self.disk.writes(request.hash) == request.writes
    }

    /// Takes over an entry that leaves memory in `generation`.
    pub(in crate::table) fn put<K: Key, C: Cell>(
        &mut self,
        entry: &Entry<K, C>,
        extra: Extra,
        generation: u64,
        records: &mut Records,
    ) -> Result<()> {
        if entry.has(flag::WRITTEN) {
            let mut row = Vec::with_capacity(128);
            row.extend_from_slice(&generation.to_le_bytes());
            records.write(&mut row, entry, extra, true)?;
            self.disk.put(entry.hash(), &self.row_key(entry.hash(), &entry.key, records)?, &row)?;
        }
        self.keys += 1;
        Ok(())
    }

    /// Deletes any row of an entry that is in memory.
    #[inline]
    pub(in crate::table) fn erase<K: Key, C>(
        &self,
        entry: &Entry<K, C>,
        records: &mut Records,
    ) -> Result<()> {
        if entry.has(flag::ON_DISK) {
            self.disk.delete(entry.hash(), &self.row_key(entry.hash(), &entry.key, records)?)?;
        }
        Ok(())
    }

    /// The next rows in `span` that come after the key `cursor`, which moves on to the last.
    fn rows(&self, span: Span, cursor: &mut Vec<u8>, bytes: usize) -> Result<Vec<Row>> {
        if self.keys == 0 || span.is_empty() {
            return Ok(Vec::new());
        }
        // No row's key is a bare prefix, so one serves as a bound that leaves nothing out.
        let first = row_key(self.table, &[span.start << 32], &[]);
        let last = row_key(self.table, &[(span.end << 32).wrapping_sub(1)], &[]);
        let rows = self.disk.scan(first.as_slice().max(cursor), &last, bytes)?;
        if let Some((key, _)) = rows.last() {
            cursor.clone_from(key);
        }
        Ok(rows)
    }

    /// The heads of the next [rows](Self::rows).
    pub(in crate::table) fn heads<K: Key>(
        &self,
        span: Span,
        cursor: &mut Vec<u8>,
        bytes: usize,
        records: &Records,
    ) -> Result<Vec<Head<K>>> {
        let rows = self.rows(span, cursor, bytes)?;
        rows.iter().map(|(_, row)| read_head(split_row(row).1, records)).collect()
    }

    /// Calls `visit` with the generation, hash, key and record of each of the next
    /// [rows](Self::rows), and returns how many bytes it read.
    pub(in crate::table) fn visit<K: Key>(
        &self,
        span: Span,
        cursor: &mut Vec<u8>,
        bytes: usize,
        records: &Records,
        mut visit: impl FnMut(u64, u64, &K, &[u8]),
    ) -> Result<usize> {
        let mut read_bytes = 0;
        for (row_key, row) in self.rows(span, cursor, bytes)? {
            let (generation, record) = split_row(&row);
            let (hash, key, _) = read_head(record, records)?;
            visit(generation, hash, &key, record);
            read_bytes += row_key.len() + row.len();
        }
        Ok(read_bytes)
    }

    /// Where a slice of `span` must end, for its rows to be of bounded size.
    pub(in crate::table) fn end_of_slice(&self, span: Span) -> Result<u64> {
        let mut cursor = Vec::new();
        let rows = self.rows(span, &mut cursor, 256 << 10)?;
        let has_more = !rows.is_empty() && !self.rows(span, &mut cursor.clone(), 1)?.is_empty();
        Ok(if has_more { row_position(&cursor) + 1 } else { span.end })
    }
}
