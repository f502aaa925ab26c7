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

    pub(super) fn read(&mut self, records: usize, began: Duration) {
        self.filled_at = (records >= self.records).then_some(began);
    }
}

/// A token bucket that one process's readers of a source share. It starts empty.
#[derive(Debug)]
pub(crate) struct RateLimit {
    per_second: f64,
    tokens: f64,
    filled_at: Duration,
}

impl RateLimit {
    /// Readers wake about this often, and may make up for ten such spans that they missed.
    const GRAIN_SECONDS: f64 = 0.002;

    pub(super) fn new(per_second: f64, now: Duration) -> Self {
        Self { per_second, tokens: 0.0, filled_at: now }
    }

    /// Takes up to `wanted` tokens, or says how long to wait.
    pub(super) fn take(&mut self, wanted: usize, now: Duration) -> Result<usize, Duration> {
        let grain = (self.per_second * Self::GRAIN_SECONDS).max(1.0);
        let gained = now.saturating_sub(self.filled_at).as_secs_f64() * self.per_second;
        let most = 1.0 + 10.0 * self.per_second * Self::GRAIN_SECONDS;
        (self.tokens, self.filled_at) = ((self.tokens + gained).min(most), now.max(self.filled_at));
        let least = grain.min(wanted as f64);
        if self.tokens < least {
            return Err(Duration::from_secs_f64((least - self.tokens) / self.per_second));
        }
        let taken = wanted.min(self.tokens as usize);
        self.tokens -= taken as f64;
        Ok(taken)
    }

    /// Gives back what a read did not use, or charges what it took beyond its share.
    pub(super) fn settle(&mut self, taken: usize, used: usize) {
        self.tokens += taken as f64 - used as f64;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn reads_never_run_ahead_of_the_rate(
            rate in 1..100_000u32,
            reads in prop::collection::vec((0..50_000u64, 1..5000usize, 0..5000usize), 0..200),
        ) {
            let (mut limit, mut now, mut read) = (RateLimit::new(rate.into(), Duration::ZERO), 0, 0);
            for (micros, wanted, available) in reads {
                now += micros;
                if let Ok(taken) = limit.take(wanted, Duration::from_micros(now)) {
                    prop_assert!((1..=wanted).contains(&taken));
                    limit.settle(taken, taken.min(available));
                    read += taken.min(available) as u64;
                }
                prop_assert!(read * 1_000_000 <= u64::from(rate) * now);
            }
        }
    }
}
