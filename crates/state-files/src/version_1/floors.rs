use holdpoint_codec::Span;
use serde::Deserialize;

/// For each position of one state, the sequence number of its last rewrite. Older records are void.
///
/// Each pair is a position and the floor from there to the next pair. Before the first, and at a
/// floor of `u64::MAX`, no record counts.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct Floors(Vec<(u64, u64)>);

impl Floors {
    pub(crate) fn is_ordered(&self) -> bool {
        self.0.is_sorted_by(|a, b| a.0 < b.0)
    }

    fn after(&self, position: u64) -> usize {
        self.0.partition_point(|&(start, _)| start <= position)
    }

    /// The pieces of `span`, each with its floor.
    fn within(&self, span: Span) -> impl Iterator<Item = (Span, u64)> {
        let pieces = (self.after(span.start).saturating_sub(1)..self.0.len()).map(move |index| {
            let (start, floor) = self.0[index];
            let end = self.0.get(index + 1).map_or(u64::MAX, |next| next.0);
            (Span { start, end }.intersection(span), floor)
        });
        pieces.take_while(|(piece, _)| !piece.is_empty())
    }

    /// The parts of `span` in which records of `sequence` count.
    pub(crate) fn live(&self, span: Span, sequence: u64) -> impl Iterator<Item = Span> {
        self.within(span).filter(move |&(_, floor)| floor <= sequence).map(|(piece, _)| piece)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn floors_agree_with_one_number_for_each_position() {
        let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
        let config = ProptestConfig { rng_seed, failure_persistence: None, ..Default::default() };
        let any_span = || (0..24_u64, 0..=24_u64).prop_map(|(start, end)| Span { start, end });
        let floors = proptest::collection::btree_map(0..24_u64, 0..4_u64, 0..12);
        proptest!(config, |(mut starts in floors, first in 0..4_u64, asked in any_span())| {
            starts.insert(0, first);
            let floors = Floors(starts.clone().into_iter().collect());
            let counts = |at: &u64| starts.range(..=at).next_back().is_some_and(|(_, floor)| *floor <= 1);
            let live = floors.live(asked, 1).flat_map(|span| span.start..span.end);
            prop_assert!(live.eq((asked.start..asked.end).filter(counts)));
        });
    }
}
