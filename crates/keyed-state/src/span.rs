use holdpoint_codec::position;
use serde::{Deserialize, Serialize};

/// How many positions there are.
const POSITIONS: u64 = 1 << 32;

/// The positions from `start` up to but without `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Span {
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl Span {
    pub(crate) const ALL: Self = Self { start: 0, end: POSITIONS };

    #[inline]
    pub(crate) fn contains(self, hash: u64) -> bool {
        (self.start..self.end).contains(&position(hash))
    }

    pub(crate) fn len(self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    pub(crate) fn is_empty(self) -> bool {
        self.start >= self.end
    }

    pub(crate) fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub(crate) fn intersection(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        !self.intersection(other).is_empty()
    }

    /// The least span that covers both.
    pub(crate) fn hull(self, other: Self) -> Self {
        if self.is_empty() {
            return other;
        }
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

/// One worker's share of the positions, stretched to offsets from 0 to 2³².
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub(crate) worker: u32,
    pub(crate) workers: u32,
}

impl Share {
    #[inline]
    pub(crate) fn offset(self, hash: u64) -> u64 {
        (position(hash) * u64::from(self.workers)) % POSITIONS
    }

    /// The positions whose offsets lie from `start` up to `end`.
    pub(crate) fn between(self, start: u64, end: u64) -> Span {
        let at =
            |offset: u64| ((u64::from(self.worker) << 32) + offset).div_ceil(self.workers.into());
        Span { start: at(start), end: at(end) }
    }

    pub(crate) fn span(self) -> Span {
        self.between(0, POSITIONS)
    }
}
