use serde::{Deserialize, Serialize};

use crate::hash::position;

/// How many positions there are.
const POSITIONS: u64 = 1 << 32;

/// The positions from `start` up to but without `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The first position.
    pub start: u64,
    /// The position after the last.
    pub end: u64,
}

impl Span {
    /// Every position.
    pub const ALL: Self = Self { start: 0, end: POSITIONS };

    /// Whether the position of `hash` is in it.
    #[inline]
    pub fn contains(self, hash: u64) -> bool {
        (self.start..self.end).contains(&position(hash))
    }

    /// How many positions it has.
    pub fn len(self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    /// Whether all of `other` is in it.
    pub fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The positions that are in both.
    pub fn intersection(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// Whether some position is in both.
    pub fn overlaps(self, other: Self) -> bool {
        !self.intersection(other).is_empty()
    }

    /// The least span that covers both.
    pub fn hull(self, other: Self) -> Self {
        if self.is_empty() {
            return other;
        }
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

/// One worker's share of the positions, stretched to offsets from 0 to 2³².
#[derive(Clone, Copy, Debug)]
pub struct WorkerRange {
    /// The worker's index.
    pub worker: u32,
    /// How many workers there are.
    pub workers: u32,
}

impl WorkerRange {
    /// The offset of a hash that this worker owns.
    #[inline]
    pub fn offset(self, hash: u64) -> u64 {
        (position(hash) * u64::from(self.workers)) % POSITIONS
    }

    /// The positions whose offsets lie from `start` up to `end`.
    pub fn between(self, start: u64, end: u64) -> Span {
        let at =
            |offset: u64| ((u64::from(self.worker) << 32) + offset).div_ceil(self.workers.into());
        Span { start: at(start), end: at(end) }
    }

    /// All of this worker's positions.
    pub fn span(self) -> Span {
        self.between(0, POSITIONS)
    }
}
