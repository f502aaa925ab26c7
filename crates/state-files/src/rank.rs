//! The order of records.

use holdpoint_codec::Span;
use holdpoint_core::Timestamp;

/// What a tree's records are sorted by. Its lowest 32 bits are the position of the record's key, and
/// the 64 above them are zero, the hash of a chunk, or a time.
pub type Rank = u128;

/// The rank of a record of the key with this hash.
#[inline]
pub fn rank(order: u64, hash: u64) -> Rank {
    Rank::from(order) << 32 | Rank::from(hash >> 32)
}

/// The rank of a timer.
#[inline]
pub fn timer_rank(at: Timestamp, hash: u64) -> Rank {
    rank(at.as_millis() as u64 ^ 1 << 63, hash)
}

/// The time of the timer with this rank.
#[inline]
pub fn timer_time(rank: Rank) -> Timestamp {
    Timestamp::from_millis(((rank >> 32) as u64 ^ 1 << 63) as i64)
}

/// Whether the key of a record with this rank lies in `span`.
#[inline]
pub(crate) fn is_owned(rank: Rank, span: Span) -> bool {
    span.contains((rank as u64) << 32)
}

/// The ranks from `start` up to but without `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ranks {
    /// The first rank.
    pub start: Rank,
    /// The rank after the last.
    pub end: Rank,
}

impl Ranks {
    /// Above every rank.
    pub const END: Rank = 1 << 96;
    /// Every rank.
    pub const ALL: Self = Self { start: 0, end: Self::END };

    /// All from `start` on.
    pub fn from(start: Rank) -> Self {
        Self { start, end: Self::END }
    }

    /// All below `end`.
    pub fn below(end: Rank) -> Self {
        Self { start: 0, end }
    }

    /// Those of the keys in `span`, in a tree that is in the order of positions.
    pub fn of(span: Span) -> Self {
        Self { start: span.start.into(), end: span.end.into() }
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    /// Those that are in both.
    pub fn intersection(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }
}
