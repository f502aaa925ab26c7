//! A group: the pages that share an index and a filter, while they are in memory.

use std::mem::take;
use std::sync::Arc;

use holdpoint_codec::{Dictionary, mix};
use holdpoint_storage::Bytes;
use sbbf_rs_safe::Filter;

use crate::page::{PLAIN, Record, Records};
use crate::rank::{Rank, Ranks};
use crate::sizes::Sizes;

/// This lets about one absent key in a hundred through.
const FILTER_BITS: usize = 10;

/// What a filter holds for a record.
#[inline]
pub(crate) fn filter_hash(rank: Rank) -> u64 {
    mix(rank as u64 ^ (rank >> 64) as u64)
}

/// Some records in the order of their ranks. It has at least one.
#[derive(Debug)]
pub struct Group {
    /// The plain payloads of its pages, one after the other.
    bytes: Bytes,
    /// Each page's first rank, and where it starts.
    pages: Vec<(Rank, usize)>,
    last: Rank,
    pub(crate) records: u64,
    pub(crate) filter: Option<Filter>,
    /// The names in its records.
    pub dictionary: Arc<Dictionary>,
}

impl Group {
    /// From the rank of its first record to that of its last.
    pub fn ranks(&self) -> Ranks {
        Ranks { start: self.pages[0].0, end: self.last + 1 }
    }

    /// The size of its pages.
    pub fn bytes(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Its records.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let records = self.payloads().flat_map(|(_, payload)| Records::new(&payload[1..]));
        records.map(|record| record.expect("its builder wrote whole records"))
    }

    fn place(&self, page: usize) -> std::ops::Range<usize> {
        self.pages[page].1..self.pages.get(page + 1).map_or(self.bytes.len(), |next| next.1)
    }

    /// Each page's first rank and payload.
    pub(crate) fn payloads(&self) -> impl Iterator<Item = (Rank, &[u8])> {
        (0..self.pages.len()).map(|page| (self.pages[page].0, &self.bytes[self.place(page)]))
    }

    /// The payloads from the page that would have `rank` on.
    pub(crate) fn payloads_from(&self, rank: Rank) -> impl Iterator<Item = Bytes> {
        let first = self.pages.partition_point(|page| page.0 <= rank).saturating_sub(1);
        (first..self.pages.len()).map(|page| self.bytes.slice(self.place(page)))
    }

    /// Whether it may have a record of this rank.
    pub(crate) fn may_have(&self, rank: Rank) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.contains_hash(filter_hash(rank)))
    }
}

/// Makes groups of records that come in the order of their ranks.
///
/// Invariant: the records of one rank lie in one page.
#[derive(Debug)]
pub struct GroupBuilder {
    sizes: Sizes,
    bytes: Vec<u8>,
    pages: Vec<(Rank, usize)>,
    last: Rank,
    records: usize,
    /// The last page is full at this many bytes in all, or at this many records in all.
    page_end: (usize, usize),
    /// What the filter is to hold, if there is to be one.
    hashes: Option<Vec<u64>>,
    /// How large the last group was.
    usual_bytes: usize,
}

impl GroupBuilder {
    /// A tree needs filters only if single keys are looked up in it.
    pub fn new(sizes: Sizes, has_filters: bool) -> Self {
        let (bytes, pages, hashes) = (Vec::new(), Vec::new(), has_filters.then(Vec::new));
        Self { sizes, bytes, pages, last: 0, records: 0, page_end: (0, 0), hashes, usual_bytes: 0 }
    }

    /// How many records it has.
    #[inline]
    pub fn records(&self) -> usize {
        self.records
    }

    #[inline(always)]
    fn begins_page(&self, rank: Rank) -> bool {
        (self.bytes.len() >= self.page_end.0 || self.records >= self.page_end.1)
            && (rank != self.last || self.records == 0)
    }

    /// Whether the group should be [finished](Self::finish) before a record of this rank.
    #[inline(always)]
    pub fn is_full(&self, rank: Rank) -> bool {
        let Sizes { group_pages, page_bytes, .. } = self.sizes;
        self.begins_page(rank)
            && (self.pages.len() >= group_pages || self.bytes.len() >= 2 * group_pages * page_bytes)
    }

    /// Appends a record.
    #[inline(always)]
    pub fn push(&mut self, record: Record<'_>) {
        let before =
            if self.begins_page(record.rank) { self.begin_page(record.rank) } else { self.last };
        record.write(before, &mut self.bytes);
        (self.last, self.records) = (record.rank, self.records + 1);
        if let Some(hashes) = &mut self.hashes {
            hashes.push(filter_hash(record.rank));
        }
    }

    fn begin_page(&mut self, rank: Rank) -> Rank {
        assert!(self.records == 0 || rank > self.last, "records come in the order of their ranks");
        self.bytes.reserve(take(&mut self.usual_bytes));
        self.pages.push((rank, self.bytes.len()));
        self.page_end =
            (self.bytes.len() + self.sizes.page_bytes, self.records + self.sizes.page_records);
        self.bytes.push(PLAIN);
        0
    }

    /// Takes out the records so far, if there are any. They were written with `dictionary`.
    pub fn finish(&mut self, dictionary: &Arc<Dictionary>) -> Option<Group> {
        let records = Some(take(&mut self.records)).filter(|records| *records > 0)?;
        let filter = self.hashes.as_mut().map(|hashes| {
            let mut filter = Filter::new(FILTER_BITS, hashes.len());
            hashes.drain(..).for_each(|hash| _ = filter.insert_hash(hash));
            filter
        });
        let mut bytes = take(&mut self.bytes);
        let most_bytes = 2 * self.sizes.group_pages * self.sizes.page_bytes;
        (self.page_end, self.usual_bytes) =
            ((0, 0), (bytes.len() + bytes.len() / 16).min(most_bytes));
        // Whoever holds a group counts it by its length.
        if bytes.capacity() > bytes.len() + bytes.len() / 4 {
            bytes = bytes.clone();
        }
        let (pages, dictionary) = (take(&mut self.pages), dictionary.clone());
        Some(Group {
            bytes: bytes.into(),
            pages,
            last: self.last,
            records: records as u64,
            filter,
            dictionary,
        })
    }
}
