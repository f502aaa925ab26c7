//! Merges runs, on their bytes, into one record for each key.

mod cursor;

use std::sync::Arc;

use futures::future::try_join_all;
use holdpoint_codec::{CodecError, Dictionary, EncodedKey};
use holdpoint_storage::Block;

use self::cursor::Cursor;
use crate::error::Result;
use crate::group::{Group, GroupBuilder};
use crate::page::Record;
use crate::rank::{Rank, Ranks};
use crate::record::{REMOVAL, combine, is_patch};
use crate::run::Run;
use crate::sizes::Sizes;

/// A merge of many runs shares this many requests' worth of memory among them.
const MOST_READS: u64 = 8;

/// What a scan's groups are for.
#[derive(Clone, Copy, Debug)]
pub struct Purpose {
    /// Whether nothing older lies below its runs, so that removals can be left out.
    pub is_bottom: bool,
    /// Whether the groups need filters.
    pub has_filters: bool,
}

impl Purpose {
    /// To learn what the keys of a whole tree have.
    pub const READING: Self = Self { is_bottom: true, has_filters: false };
}

/// The records of some runs within some ranks, a group at a time.
#[derive(Debug)]
pub struct Scan {
    /// Oldest first.
    cursors: Vec<Cursor>,
    /// It has the shapes of all pieces so far.
    dictionary: Arc<Dictionary>,
    out: Merged,
    read_bytes: u64,
    left: Ranks,
}

#[derive(Debug)]
struct Merged {
    builder: GroupBuilder,
    is_bottom: bool,
}

impl Scan {
    /// `runs` are oldest first. Nothing is read yet.
    pub fn new(runs: &[Run], ranks: Ranks, purpose: Purpose, sizes: Sizes) -> Self {
        let cursors = runs.iter().map(|run| Cursor::new(run.within(ranks).collect()));
        let cursors: Vec<_> = cursors.filter(Cursor::is_starved).collect();
        let builder = GroupBuilder::new(sizes, purpose.has_filters);
        let read_bytes = sizes.read_bytes * MOST_READS / MOST_READS.max(cursors.len() as u64);
        let out = Merged { builder, is_bottom: purpose.is_bottom };
        Self { cursors, dictionary: Arc::default(), out, read_bytes, left: ranks }
    }

    /// Asks a bucket for no more than a group at a time, for a scan that will not go far.
    #[must_use]
    pub fn briefly(self) -> Self {
        Self { read_bytes: 0, ..self }
    }

    /// All records below this rank have been given.
    pub fn position(&self) -> Rank {
        self.left.start
    }

    /// Whether all records have been given.
    pub fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    /// The next records, if there are any: a whole group, or about `most_records` if that is less.
    pub async fn next(&mut self, most_records: usize) -> Result<Option<Group>> {
        loop {
            while self.cursors.iter().any(Cursor::is_starved) {
                let mut starved: Vec<_> =
                    self.cursors.iter_mut().filter(|it| it.is_starved()).collect();
                let reads: Vec<_> =
                    starved.iter_mut().map(|cursor| cursor.fetch(self.read_bytes)).collect();
                try_join_all(reads).await?;
                starved.into_iter().try_for_each(|cursor| cursor.advance(&mut self.dictionary))?;
            }
            if self.merge(most_records)? {
                return Ok(self.out.builder.finish(&self.dictionary));
            }
        }
    }

    /// Merges what has been fetched, and returns whether the group is ready.
    fn merge(&mut self, most_records: usize) -> Result<bool> {
        let Self { cursors, dictionary, out, left, .. } = self;
        loop {
            let (mut first, mut rank, mut second_rank) = (0, Ranks::END, Ranks::END);
            for (index, cursor) in cursors.iter().enumerate() {
                second_rank = second_rank.min(rank.max(cursor.rank));
                (first, rank) =
                    if cursor.rank < rank { (index, cursor.rank) } else { (first, rank) };
            }
            if rank == Ranks::END || out.is_full(rank, most_records) {
                left.start = rank.min(left.end);
                return Ok(true);
            }
            let cursor = &mut cursors[first];
            if rank == second_rank || cursor.is_tied() {
                let tied = &mut cursors[first..];
                let merged = out.push_tied(tied, rank, dictionary);
                tied[0].source().blame(merged)?;
                let mut is_starved = false;
                for cursor in tied.iter_mut().filter(|cursor| cursor.rank == rank) {
                    while cursor.rank == rank {
                        cursor.advance(dictionary)?;
                    }
                    is_starved |= cursor.is_starved();
                }
                if is_starved {
                    return Ok(false);
                }
                continue;
            }
            // One run, mostly the oldest, often has many records before another has one.
            loop {
                out.push(cursor.record());
                cursor.advance(dictionary)?;
                if cursor.rank >= second_rank
                    || cursor.is_tied()
                    || out.is_full(cursor.rank, most_records)
                {
                    break;
                }
            }
            if cursor.is_starved() {
                return Ok(false);
            }
        }
    }
}

impl Merged {
    #[inline(always)]
    fn is_full(&self, rank: Rank, most_records: usize) -> bool {
        self.builder.records() >= most_records || self.builder.is_full(rank)
    }

    #[inline(always)]
    fn push(&mut self, record: Record<'_>) {
        if !self.is_bottom || record.body() != REMOVAL {
            self.builder.push(record);
        }
    }

    /// Adds what each key has among the records of one rank.
    fn push_tied(
        &mut self,
        cursors: &[Cursor],
        rank: Rank,
        dictionary: &Dictionary,
    ) -> Result<(), CodecError> {
        let tied = || cursors.iter().filter(|cursor| cursor.rank == rank);
        // Mostly they are one key's, from different runs, and the last replaces the others.
        let last = tied().next_back().expect("some cursor is at this rank").record();
        let is_replaced =
            |cursor: &Cursor| cursor.record().key() == last.key() && !cursor.is_tied();
        if tied().all(is_replaced) && !is_patch(last.body(), dictionary)? {
            self.push(last);
            return Ok(());
        }
        let mut records: Vec<_> = tied().flat_map(Cursor::tied).collect();
        while let Some(key) = records.first().map(|first| EncodedKey(first.key(), dictionary)) {
            let (mut bodies, mut others) = (Vec::new(), Vec::new());
            for record in records {
                if !key.equals(EncodedKey(record.key(), dictionary))? {
                    others.push(record);
                } else if is_patch(record.body(), dictionary)? {
                    bodies.push(record.body());
                } else {
                    bodies = vec![record.body()];
                }
            }
            let mut bytes = key.0.to_vec();
            match bodies[..] {
                [only] => bytes.extend_from_slice(only),
                _ => combine(&bodies, dictionary, &mut bytes)?,
            }
            if bytes.len() > Block::MAX_PAYLOAD_BYTES / 2 {
                return Err(CodecError::new("one key's state is over the limit of 512 MiB"));
            }
            self.push(Record { rank, bytes: &bytes, key_bytes: key.0.len() });
            records = others;
        }
        Ok(())
    }
}
