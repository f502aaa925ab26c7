//! What a reader does about the other readers of the job: it waits for those that are behind, and
//! follows the clock when all are idle.
//!
//! Readers tell each other of their marks beside the stream, so what one knows may be out of date.
//! Watermarks only rise, so it can only wait too long, and the slowest reader never waits at all.

use std::collections::BTreeMap;
use std::time::Duration;

use holdpoint_core::Timestamp;

use crate::inputs::TimeRules;
use holdpoint_records::Mark;
use serde::{Deserialize, Serialize};

/// How often an idle reader that follows the clock moves its watermark.
pub const TICK: Duration = Duration::from_millis(100);

/// How far one worker's reader of one source has come.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reached {
    /// The source's place in the outline, and the worker.
    reader: (usize, usize),
    mark: Mark,
    /// Whether other aligned readers wait for it.
    is_aligned: bool,
}

/// What one reader knows of all.
#[derive(Debug)]
pub struct Peers {
    rules: TimeRules,
    own: (usize, usize),
    /// By source and worker, this reader included.
    readers: BTreeMap<(usize, usize), Reached>,
    /// Since when all have been idle, and this source's highest watermark at that moment.
    all_idle: Option<(Duration, Timestamp)>,
}

impl Peers {
    /// `None` if the reader with this source and worker has nothing to do with others.
    pub fn new(rules: TimeRules, own: (usize, usize)) -> Option<Self> {
        let peers = Self { rules, own, readers: BTreeMap::new(), all_idle: None };
        (rules.max_drift.is_some() || rules.follows_clock).then_some(peers)
    }

    /// Notes this reader's mark, and returns what to tell the others.
    pub fn reached(&mut self, mark: Mark) -> Reached {
        let reached =
            Reached { reader: self.own, mark, is_aligned: self.rules.max_drift.is_some() };
        self.note(reached);
        reached
    }

    /// Notes what some reader has told.
    pub fn heard_of(&mut self, reached: Reached) {
        if reached.reader != self.own {
            self.note(reached);
        }
    }

    fn note(&mut self, reached: Reached) {
        self.all_idle.take_if(|_| is_live(reached.mark));
        self.readers.insert(reached.reader, reached);
    }

    /// The watermark beyond which an input should wait.
    pub fn furthest(&self) -> Timestamp {
        let awaited = self.readers.values().filter(|it| it.is_aligned && !it.mark.idle);
        let slowest = awaited.map(|it| it.mark.watermark).min().zip(self.rules.max_drift);
        slowest.map_or(Timestamp::MAX, |(slowest, max_drift)| slowest + max_drift)
    }

    /// Whether this reader follows the clock.
    pub fn follows_clock(&self) -> bool {
        self.rules.follows_clock
    }

    /// Where the clock has carried the watermark by `now`. Only a reader that `is_idle` just now,
    /// and not cut off from its input, lets it move.
    pub fn follow_clock(&mut self, now: Duration, is_idle: bool) -> Timestamp {
        if !self.rules.follows_clock || !is_idle || self.readers.values().any(|it| is_live(it.mark))
        {
            self.all_idle = None;
            return Timestamp::MIN;
        }
        let ours = self.readers.values().filter(|it| it.reader.0 == self.own.0 && it.mark.idle);
        match ours.map(|it| it.mark.watermark).max() {
            None | Some(Timestamp::MIN) => Timestamp::MIN,
            Some(highest) => {
                let (since, from) = *self.all_idle.get_or_insert((now, highest));
                // Only the end of input may bring the watermark to its last value.
                (from + (now - since)).min(Timestamp::MAX - Duration::from_millis(1))
            }
        }
    }
}

fn is_live(mark: Mark) -> bool {
    !mark.idle && mark != Mark::END
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn mark(millis: i64, idle: bool) -> Mark {
        Mark { watermark: Timestamp::from_millis(millis), idle }
    }

    #[test]
    fn a_reader_waits_only_for_live_aligned_readers() {
        let rules = TimeRules { max_drift: Some(SECOND), ..TimeRules::default() };
        let (mut ours, mut other) =
            (Peers::new(rules, (0, 0)).unwrap(), Peers::new(rules, (1, 0)).unwrap());
        let unaligned = TimeRules { follows_clock: true, ..TimeRules::default() };
        ours.heard_of(Peers::new(unaligned, (2, 0)).unwrap().reached(mark(0, false)));
        let stale = ours.reached(mark(1, false));
        ours.reached(mark(9000, false));
        ours.heard_of(stale);
        for (theirs, furthest) in
            [(mark(50, false), 1050), (mark(50, true), 10_000), (Mark::END, 10_000)]
        {
            ours.heard_of(other.reached(theirs));
            assert_eq!(ours.furthest().as_millis(), furthest);
        }
    }

    #[test]
    fn time_follows_the_clock_only_while_all_readers_are_idle() {
        let rules = TimeRules { follows_clock: true, ..TimeRules::default() };
        let (mut ours, mut other) =
            (Peers::new(rules, (0, 0)).unwrap(), Peers::new(rules, (0, 1)).unwrap());
        ours.reached(mark(100, true));
        ours.heard_of(other.reached(mark(500, false)));
        assert_eq!(ours.follow_clock(SECOND, true), Timestamp::MIN);
        ours.heard_of(other.reached(mark(700, true)));
        assert_eq!(ours.follow_clock(5 * SECOND, true).as_millis(), 700);
        assert_eq!(ours.follow_clock(7 * SECOND, true).as_millis(), 2700);
        ours.reached(mark(2700, true));

        // An outage does not count.
        assert_eq!(ours.follow_clock(8 * SECOND, false), Timestamp::MIN);
        assert_eq!(ours.follow_clock(60 * SECOND, true).as_millis(), 2700);
    }
}
