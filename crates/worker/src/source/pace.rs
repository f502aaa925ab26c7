//! How many records a source reads at a time.

use std::time::Duration;

/// Some costs, such as a network's round trip, do not shrink with the batch, so it has a floor.
const MIN_BATCH_RECORDS: usize = 16;
const MAX_BATCH_RECORDS: usize = 4096;

/// How long the job should take over one batch. A barrier waits behind the batches in flight, and
/// their number is fixed, so this is what bounds a checkpoint's alignment behind a slow step.
const BATCH_TIME: Duration = Duration::from_millis(20);

/// Room comes in bursts, so speed is judged over this many batches.
const SAMPLE_BATCHES: u32 = 12;

/// Shrinks batches when the job is slow to take them, and grows them when it is quick.
#[derive(Debug)]
pub(super) struct BatchSize {
    records: usize,
    /// When the last read began, if it filled its batch.
    filled_at: Option<Duration>,
    /// How many full batches the job has taken at this size, and in what time.
    sample: (u32, Duration),
}

impl BatchSize {
    pub(super) fn new() -> Self {
        Self { records: MIN_BATCH_RECORDS, filled_at: None, sample: Default::default() }
    }

    pub(super) fn next(&mut self, now: Duration) -> usize {
        if let Some(then) = self.filled_at.take() {
            let (batches, took) = (self.sample.0 + 1, self.sample.1 + (now - then));
            self.sample = (batches, took);
            if batches == SAMPLE_BATCHES || took > 2 * SAMPLE_BATCHES * BATCH_TIME {
                let factor = (batches * BATCH_TIME).div_duration_f64(took).clamp(0.25, 4.0);
                let records = (self.records as f64 * factor) as usize;
                self.records = records.clamp(MIN_BATCH_RECORDS, MAX_BATCH_RECORDS);
                self.sample = Default::default();
            }
        }
        self.records
    }

    /// The time until the next read says nothing of the job's speed.
    pub(super) fn pause(&mut self) {
        self.filled_at = None;
    }

    pub(super) fn read(&mut self, records: usize, began: Duration) {
        self.filled_at = (records >= self.records).then_some(began);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_settle_near_the_time_that_a_slow_step_allows() {
        let (mut size, mut now) = (BatchSize::new(), Duration::ZERO);
        let mut settle = |per_record: Duration| {
            for _ in 0..100 {
                let records = size.next(now);
                size.read(records, now);
                now += per_record * records as u32;
            }
            size.records
        };
        assert_eq!(settle(Duration::from_nanos(50)), MAX_BATCH_RECORDS);
        assert_eq!(settle(Duration::from_micros(125)), 160);
        assert_eq!(settle(Duration::from_secs(1)), MIN_BATCH_RECORDS);
    }
}
