//! How a worker divides its time between records and a step's capture or expiry.

use std::time::Duration;

const LONGEST_TURN: Duration = Duration::from_millis(20);

/// Gives a step's upkeep up to as much time as a busy worker spends on records.
///
/// One slice between batches is about that much when records are quick. When they are slow, as on
/// disk, it would be a hundredth, and a checkpoint would take minutes. A smaller share would cost more
/// in all, since writes are slower for as long as a capture lasts.
#[derive(Debug, Default)]
pub(super) struct Upkeep {
    /// When the last turn ended, if it left work.
    unfinished_at: Option<Duration>,
    /// How long the worker was away before the last turn.
    last_gap: Duration,
}

impl Upkeep {
    /// How long a turn that begins `now` may go on after its first slice.
    pub(super) fn begin(&mut self, now: Duration) -> Duration {
        let gap = self.unfinished_at.map_or(Duration::ZERO, |then| now - then);
        // One long gap is more likely the scheduler's doing than the records'.
        gap.min(std::mem::replace(&mut self.last_gap, gap)).min(LONGEST_TURN)
    }

    pub(super) fn end(&mut self, now: Duration, has_more: bool) {
        self.unfinished_at = has_more.then_some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_grows_with_slow_records_but_not_with_idleness_or_one_stall() {
        let (mut upkeep, mut now) = (Upkeep::default(), Duration::ZERO);
        let gaps = [(9, true), (2, true), (2, true), (90, true), (2, true), (15, true), (15, true)];
        let later = [(90, true), (90, false), (900, true)];
        let turns = gaps.into_iter().chain(later).map(|(gap_ms, has_more)| {
            now += Duration::from_millis(gap_ms);
            let turn = upkeep.begin(now);
            upkeep.end(now, has_more);
            turn.as_millis()
        });
        assert_eq!(Vec::from_iter(turns), [0, 0, 2, 2, 2, 2, 15, 15, 20, 0]);
    }
}
