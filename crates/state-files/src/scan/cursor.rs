//! Goes through one run, record by record.

use std::collections::VecDeque;
use std::sync::Arc;

use holdpoint_codec::{CodecError, Dictionary, Renumbering};
use holdpoint_storage::Bytes;

use crate::error::Result;
use crate::page::{Record, Records, unpack};
use crate::rank::{Rank, Ranks, is_owned};
use crate::run::{Piece, Source};

/// A local read costs little beyond its bytes, so it takes this share of a bucket's.
const LOCAL_SHARE: u64 = 16;

/// Only [`fetch`](Self::fetch) waits, so the steps from record to record are plain calls.
#[derive(Debug, Default)]
pub(super) struct Cursor {
    /// The first is being read.
    pieces: VecDeque<Piece>,
    /// That piece's next group to be fetched, once it is open.
    next_group: Option<usize>,
    has_fetched_all: bool,
    /// That piece's dictionary, until the scan has taken it in.
    new_dictionary: Option<Arc<Dictionary>>,
    renumbering: Option<Renumbering>,
    payloads: VecDeque<Bytes>,
    page: Bytes,
    /// The rank of the record at hand; [`Ranks::END`] if there is none.
    pub(super) rank: Rank,
    /// Where in the page that record starts, its key ends, and it ends.
    place: [usize; 3],
    /// The rank of the last record that was passed in this page, and in this piece.
    before: Rank,
    highest: Rank,
}

impl Cursor {
    pub(super) fn new(pieces: VecDeque<Piece>) -> Self {
        Self { pieces, rank: Ranks::END, ..Self::default() }
    }

    /// Whether it has no record at hand, but may have more.
    #[inline]
    pub(super) fn is_starved(&self) -> bool {
        self.rank == Ranks::END && !self.pieces.is_empty()
    }

    pub(super) fn source(&self) -> &Source {
        &self.pieces[0].source
    }

    /// Reads the next pages, for a cursor that is starved. [`advance`](Self::advance) comes next.
    pub(super) async fn fetch(&mut self, read_bytes: u64) -> Result<()> {
        let Piece { source, ranks, .. } = &self.pieces[0];
        let segment = match source {
            Source::Stored(segment) => segment,
            Source::Held(group) => {
                self.payloads.extend(group.payloads_from(ranks.start));
                (self.new_dictionary, self.has_fetched_all) =
                    (Some(group.dictionary.clone()), true);
                return Ok(());
            }
        };
        let root = segment.root().await?;
        let first = self.next_group.unwrap_or_else(|| root.group_at(ranks.start));
        let (groups, mut start) = (&root.groups[first..], root.groups[first].offset);
        if self.next_group.is_none() {
            self.new_dictionary = Some(root.dictionary.clone());
            if ranks.end == ranks.start + 1 {
                // The records of one rank lie in one page, if the filter lets them be anywhere.
                let index = segment.index(&groups[0], true).await?;
                if index.may_have(ranks.start) {
                    let page = index.page_at(&groups[0], ranks.start);
                    self.payloads.push_back(segment.file.payload(page).await?);
                }
                self.has_fetched_all = true;
                return Ok(());
            }
            if groups[0].first < ranks.start && !segment.file.is_remote() {
                let page = segment.index(&groups[0], false).await?.page_at(&groups[0], ranks.start);
                start = page.offset().min(groups[0].index.offset());
            }
        }
        let read_bytes =
            if segment.file.is_remote() { read_bytes } else { read_bytes / LOCAL_SHARE };
        let wanted = groups.partition_point(|group| group.first < ranks.end).max(1);
        let count =
            groups[..wanted].partition_point(|it| it.index.offset() - start <= read_bytes).max(1);
        let bytes = segment.file.read(start..groups[count - 1].index.offset()).await?;
        for group in &groups[..count] {
            let keep = |payload| self.payloads.push_back(payload);
            segment.pages(group, group.offset.max(start), (start, &bytes), keep)?;
        }
        (self.next_group, self.has_fetched_all) = (Some(first + count), count == wanted);
        Ok(())
    }

    /// Moves to the next record that counts, if it has been fetched. Records come with the numbers that
    /// their shapes have in `dictionary`, which grows as needed.
    #[inline(always)]
    pub(super) fn advance(&mut self, dictionary: &mut Arc<Dictionary>) -> Result<()> {
        loop {
            let rest = &self.page[self.place[2]..];
            if rest.is_empty() {
                if self.turn_page(dictionary)? {
                    continue;
                }
                return Ok(());
            }
            let piece = &self.pieces[0];
            let (record, after) = piece.source.blame(Record::read(rest, self.before))?;
            let end = self.page.len() - after.len();
            let start = end - record.bytes.len();
            (self.place, self.before) = ([start, start + record.key_bytes, end], record.rank);
            if record.rank >= piece.ranks.end {
                self.end_piece();
                return Ok(());
            }
            if record.rank >= piece.ranks.start && is_owned(record.rank, piece.owned) {
                self.rank = record.rank;
                return Ok(());
            }
        }
    }

    /// Returns whether there was another page.
    #[inline(never)]
    fn turn_page(&mut self, dictionary: &mut Arc<Dictionary>) -> Result<bool> {
        if let Some(own) = self.new_dictionary.take() {
            self.renumbering = Renumbering::between(&own, dictionary);
        }
        if !self.page.is_empty() {
            self.highest = self.before + 1;
        }
        let Some(payload) = self.payloads.pop_front() else {
            (self.page, self.place, self.rank) = (Bytes::new(), [0; 3], Ranks::END);
            if self.has_fetched_all {
                self.end_piece();
            }
            return Ok(false);
        };
        let page = self.source().blame(self.open(payload))?;
        (self.page, self.place, self.before) = (page, [0; 3], 0);
        Ok(true)
    }

    fn open(&self, payload: Bytes) -> Result<Bytes, CodecError> {
        let page = unpack(payload)?;
        if Records::new(&page).next().transpose()?.is_some_and(|first| first.rank < self.highest) {
            return Err(CodecError::new("its pages are out of order"));
        }
        let Some(numbers) = &self.renumbering else { return Ok(page) };
        let (mut copy, mut bytes, mut before) = (Vec::new(), Vec::new(), 0);
        for record in Records::new(&page) {
            let record = record?;
            bytes.clear();
            numbers.copy(record.key(), &mut bytes)?;
            let key_bytes = bytes.len();
            numbers.copy(record.body(), &mut bytes)?;
            Record { rank: record.rank, bytes: &bytes, key_bytes }.write(before, &mut copy);
            before = record.rank;
        }
        Ok(copy.into())
    }

    #[cold]
    fn end_piece(&mut self) {
        self.pieces.pop_front();
        *self = Self::new(std::mem::take(&mut self.pieces));
    }

    /// The record at hand.
    #[inline(always)]
    pub(super) fn record(&self) -> Record<'_> {
        let [start, key_end, end] = self.place;
        Record { rank: self.rank, bytes: &self.page[start..end], key_bytes: key_end - start }
    }

    /// Whether the next record has the same rank: its step, which comes first, is zero.
    #[inline(always)]
    pub(super) fn is_tied(&self) -> bool {
        self.page.get(self.place[2]).is_some_and(|first| first & 0x7F == 0)
            && self.tied().nth(1).is_some()
    }

    /// The records of the rank at hand. One that cannot be read is reported when it is reached.
    #[inline]
    pub(super) fn tied(&self) -> impl Iterator<Item = Record<'_>> {
        let later = Records { rest: &self.page[self.place[2]..], rank: self.rank }.flatten();
        std::iter::once(self.record()).chain(later.take_while(|record| record.rank == self.rank))
    }
}
