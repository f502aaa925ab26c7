//! A run: records in the order of their ranks, in pieces that lie in files or in memory.

use std::fmt::Display;
use std::sync::Arc;

use holdpoint_codec::{CodecError, Span};

use crate::error::Error;
use crate::file::StateFile;
use crate::group::Group;
use crate::rank::{Rank, Ranks};
use crate::segment::Segment;
use holdpoint_storage::StorageError;

/// Where a piece's records are.
#[derive(Clone, Debug)]
pub enum Source {
    /// In memory.
    Held(Arc<Group>),
    /// In a file.
    Stored(Arc<Segment>),
}

impl Source {
    #[cold]
    pub(crate) fn damaged(&self, cause: impl Display) -> Error {
        match self {
            Self::Held(_) => StorageError::damaged("keyed state in memory", cause).into(),
            Self::Stored(segment) => segment.file.damaged(cause),
        }
    }

    #[inline]
    pub(crate) fn blame<T>(&self, read: Result<T, CodecError>) -> Result<T, Error> {
        read.map_err(|error| self.damaged(error))
    }
}

/// Those records of a source that still count.
#[derive(Clone, Debug)]
pub struct Piece {
    /// Where they are.
    pub source: Source,
    /// Their ranks.
    pub ranks: Ranks,
    /// The positions of their keys. After a rescale, a source also holds other workers' keys.
    pub owned: Span,
    /// About how many bytes they take up.
    pub bytes: u64,
    /// About how many they are.
    pub records: u64,
}

impl Piece {
    /// All of a group.
    pub fn held(group: Group) -> Self {
        let (ranks, bytes, records) = (group.ranks(), group.bytes(), group.records);
        Self { source: Source::Held(Arc::new(group)), ranks, owned: Span::ALL, bytes, records }
    }

    /// Its group, if it is in memory.
    pub fn group(&self) -> Option<&Arc<Group>> {
        if let Source::Held(group) = &self.source { Some(group) } else { None }
    }

    /// Its file, if it is in one.
    pub fn file(&self) -> Option<&Arc<StateFile>> {
        if let Source::Stored(segment) = &self.source { Some(&segment.file) } else { None }
    }

    /// The part of it in `ranks`, if there is any.
    pub fn within(&self, ranks: Ranks) -> Option<Self> {
        let ranks = Some(self.ranks.intersection(ranks)).filter(|ranks| !ranks.is_empty())?;
        let share = (ranks.end - ranks.start) as f64 / (self.ranks.end - self.ranks.start) as f64;
        Some(Self { ranks, ..self.scaled(share) })
    }

    pub(crate) fn scaled(&self, share: f64) -> Self {
        let [bytes, records] =
            [self.bytes, self.records].map(|all| (all as f64 * share).ceil() as u64);
        Self { bytes, records, ..self.clone() }
    }
}

/// Pieces whose ranks ascend and do not overlap. A clone is cheap, and does not see later changes.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pieces: Arc<Vec<Piece>>,
    /// Lower ranks are hidden.
    floor: Rank,
}

impl Run {
    /// Its pieces, hidden or not.
    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    /// Whether it has no piece.
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// From the first rank of its pieces to the last.
    pub fn ranks(&self) -> Ranks {
        let ends = self.pieces.first().zip(self.pieces.last());
        ends.map_or_else(Ranks::default, |(first, last)| Ranks {
            start: first.ranks.start,
            end: last.ranks.end,
        })
    }

    /// About how many bytes it takes up.
    pub fn bytes(&self) -> u64 {
        self.pieces.iter().fold(0, |bytes, piece| bytes.saturating_add(piece.bytes))
    }

    /// About how many records it has.
    pub fn records(&self) -> u64 {
        self.pieces.iter().fold(0, |records, piece| records.saturating_add(piece.records))
    }

    /// The same run, as if it had nothing below `floor`.
    #[must_use]
    pub fn above(&self, floor: Rank) -> Self {
        Self { pieces: self.pieces.clone(), floor: self.floor.max(floor) }
    }

    fn overlapping(&self, ranks: Ranks) -> std::ops::Range<usize> {
        let first = self.pieces.partition_point(|piece| piece.ranks.end <= ranks.start);
        first..self.pieces.partition_point(|piece| piece.ranks.start < ranks.end).max(first)
    }

    /// Whether a piece reaches into `ranks`.
    pub fn overlaps(&self, ranks: Ranks) -> bool {
        !self.overlapping(ranks).is_empty()
    }

    /// Its pieces, cut down to `ranks`.
    pub fn within(&self, ranks: Ranks) -> impl Iterator<Item = Piece> {
        let ranks = ranks.intersection(Ranks::from(self.floor));
        self.pieces[self.overlapping(ranks)].iter().filter_map(move |piece| piece.within(ranks))
    }

    /// The piece that would have a record of this rank.
    #[inline]
    pub(crate) fn piece_at(&self, rank: Rank) -> Option<&Piece> {
        let piece =
            self.pieces.get(self.pieces.partition_point(|piece| piece.ranks.end <= rank))?;
        (piece.ranks.start.max(self.floor) <= rank && crate::rank::is_owned(rank, piece.owned))
            .then_some(piece)
    }

    /// Drops what it has in `ranks`.
    pub fn cut(&mut self, ranks: Ranks) {
        let cut = self.overlapping(ranks);
        if !cut.is_empty() && !ranks.is_empty() {
            let before = self.pieces[cut.start].within(Ranks::below(ranks.start));
            let after = self.pieces[cut.end - 1].within(Ranks::from(ranks.end));
            Arc::make_mut(&mut self.pieces).splice(cut, before.into_iter().chain(after));
        }
    }

    /// Adds a piece where it has none.
    pub fn insert(&mut self, piece: Piece) {
        let place = self.overlapping(piece.ranks);
        assert!(place.is_empty(), "the pieces of a run do not overlap");
        Arc::make_mut(&mut self.pieces).insert(place.start, piece);
    }
}
