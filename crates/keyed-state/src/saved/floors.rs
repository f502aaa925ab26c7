use serde::{Deserialize, Serialize};

use crate::span::Span;

/// For each position of one state, the sequence number of its last rewrite. Older records are void.
///
/// Each pair is a position and the floor from there to the next pair. Before the first, and at a
/// floor of `u64::MAX`, no record counts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Floors(Vec<(u64, u64)>);

impl Floors {
    pub(super) fn is_ordered(&self) -> bool {
        self.0.is_sorted_by(|a, b| a.0 < b.0)
    }

    fn after(&self, position: u64) -> usize {
        self.0.partition_point(|&(start, _)| start <= position)
    }

    pub(super) fn at(&self, position: u64) -> u64 {
        self.after(position).checked_sub(1).map_or(u64::MAX, |index| self.0[index].1)
    }

    pub(super) fn set(&mut self, span: Span, floor: u64) {
        if !span.is_empty() {
            let beyond = self.at(span.end);
            let replaced =
                self.0.partition_point(|&(start, _)| start < span.start)..self.after(span.end);
            self.0.splice(replaced, [(span.start, floor), (span.end, beyond)]);
            self.0.dedup_by_key(|&mut (_, floor)| floor);
        }
    }

    /// The pieces of `span`, each with its floor.
    pub(super) fn within(&self, span: Span) -> impl Iterator<Item = (Span, u64)> {
        let pieces = (self.after(span.start).saturating_sub(1)..self.0.len()).map(move |index| {
            let (start, floor) = self.0[index];
            let end = self.0.get(index + 1).map_or(u64::MAX, |next| next.0);
            (Span { start, end }.intersection(span), floor)
        });
        pieces.take_while(|(piece, _)| !piece.is_empty())
    }

    /// The parts of `span` in which records of `sequence` count.
    pub(super) fn live(&self, span: Span, sequence: u64) -> impl Iterator<Item = Span> {
        self.within(span).filter(move |&(_, floor)| floor <= sequence).map(|(piece, _)| piece)
    }
}
