//! How many records a source reads at a time.
//!
//! A barrier waits behind the batches in flight, and their number is fixed. So the size of a batch
//! is what bounds a checkpoint's wait behind a slow step, and there are two rules for it:
//!
//! - The job should take at most [`BATCH_TIME`] over a batch, whatever it spends that on.
//! - This worker's steps should take at most [`WORK_TIME`], but only where a smaller batch is that
//!   much quicker. A sink that makes one round trip for each batch would only get slower.
//!
//! Records that own memory have a third rule, for speed. Their bytes should still be in the processor's
//! cache when they are freed, so a batch of them should take no more than [`CACHE_TIME`].

use std::time::Duration;

/// Some costs, such as a network's round trip, do not shrink with the batch, so it has a floor.
const MIN_BATCH_RECORDS: usize = 16;
/// The second rule applies only where that is not so, and may go lower.
const MIN_SLOW_RECORDS: usize = 2;
const MAX_BATCH_RECORDS: usize = 4096;

const BATCH_TIME: Duration = Duration::from_millis(20);
const WORK_TIME: Duration = Duration::from_millis(1);
const CACHE_TIME: Duration = Duration::from_micros(400);
/// The third rule leaves this many records for each worker that a batch may be split among.
const PARCEL_RECORDS: usize = 256;

/// Room comes in bursts, so speed is judged over this many batches.
const SAMPLE_BATCHES: u32 = 12;
/// After this many samples of one size, another is tried, since the steps may have changed.
const STEADY_SAMPLES: u32 = 256;

/// What the steps of one worker have done with batches so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    batches: u64,
    records: u64,
    time: Duration,
}

impl Work {
    /// Counts one step's turn with one batch.
    pub fn add(&mut self, records: usize, time: Duration) {
        self.batches += 1;
        self.records += records as u64;
        self.time += time;
    }

    /// The mean batch since `earlier`.
    fn mean_since(self, earlier: Self) -> MeanBatch {
        let batches = (self.batches - earlier.batches) as f64;
        let (records, time) = (self.records - earlier.records, self.time - earlier.time);
        MeanBatch { records: records as f64 / batches, seconds: time.as_secs_f64() / batches }
    }
}

/// What a step's turn comes to, on average. It is not a number if no step had one.
#[derive(Clone, Copy, Debug)]
struct MeanBatch {
    records: f64,
    seconds: f64,
}

/// Some full batches of one size, in a row.
#[derive(Clone, Copy, Debug, Default)]
struct Sample {
    batches: u32,
    /// How long the job took over them.
    time: Duration,
    work_before: Work,
}

/// Learns whether the steps' time goes to records, or to batches as such.
#[derive(Debug, Default)]
struct Cost {
    is_by_record: bool,
    /// What the next sample of another size is compared with.
    earlier: Option<MeanBatch>,
    samples_since: u32,
}

impl Cost {
    fn learn(&mut self, mean: MeanBatch) {
        if let Some(earlier) = self.earlier.filter(|earlier| !earlier.records.is_nan()) {
            let growth = (mean.records / earlier.records).ln();
            if growth.abs() > 0.3 {
                self.is_by_record = (mean.seconds / earlier.seconds).ln() / growth > 0.85;
            } else if self.samples_since == STEADY_SAMPLES {
                // The other answer changes the size, which gives something to compare with.
                self.is_by_record = !self.is_by_record;
            } else {
                self.samples_since += 1;
                return;
            }
        }
        (self.earlier, self.samples_since) = (Some(mean), 0);
    }
}

/// Shrinks batches when the job is slow to take them, and grows them when it is quick.
#[derive(Debug)]
pub struct BatchSize {
    records: usize,
    workers_per_core: u32,
    /// How far the third rule may shrink a batch.
    cached_records: usize,
    /// When the last read began, if it filled its batch.
    filled_at: Option<Duration>,
    sample: Sample,
    cost: Cost,
}

impl BatchSize {
    /// Workers that share a core are allowed that much longer. Otherwise hundreds of them would
    /// shrink their batches until all time went to passing those around.
    pub fn new(workers_per_core: u32) -> Self {
        Self {
            records: MIN_BATCH_RECORDS,
            workers_per_core: workers_per_core.max(1),
            cached_records: MAX_BATCH_RECORDS,
            filled_at: None,
            sample: Sample::default(),
            cost: Cost::default(),
        }
    }

    /// Turns on the third rule, for records that stay among so many `workers` of one process.
    pub fn keep_in_cache(&mut self, workers: usize) {
        self.cached_records = (workers * PARCEL_RECORDS).min(MAX_BATCH_RECORDS);
    }

    /// How many records to read `now`.
    pub fn next(&mut self, now: Duration, work: Work) -> usize {
        if let Some(then) = self.filled_at.take() {
            self.sample.batches += 1;
            self.sample.time += now - then;
            let longest = 2 * SAMPLE_BATCHES * self.workers_per_core * BATCH_TIME;
            if self.sample.batches < SAMPLE_BATCHES && self.sample.time <= longest {
                return self.records;
            }
            self.cost.learn(work.mean_since(self.sample.work_before));
            self.records = self.by_rules(work.time - self.sample.work_before.time);
        }
        // After a batch that was not full, its work would make the sample's others look slow.
        self.sample = Sample { work_before: work, ..Sample::default() };
        self.records
    }

    /// The size after a sample on which this worker's steps have `worked` so long.
    fn by_rules(&self, worked: Duration) -> usize {
        let (Sample { batches, time, .. }, now) = (self.sample, self.records);
        // The size at which what took so long for the sample would meet its target.
        let size_for = |target: Duration, took| {
            (now as f64 * (batches * self.workers_per_core * target).div_duration_f64(took))
                as usize
        };
        let by_job = size_for(BATCH_TIME, time).clamp(now / 4, now * 4);
        let mut records = by_job.clamp(MIN_BATCH_RECORDS, MAX_BATCH_RECORDS);
        let by_work = size_for(WORK_TIME, worked);
        if self.cost.is_by_record {
            records = records.min(by_work.max(now / 2).max(MIN_SLOW_RECORDS));
        }
        if self.cost.is_by_record || by_work > now {
            records = records.min(size_for(CACHE_TIME, time).max(self.cached_records));
        }
        records
    }

    /// The time until the next read says nothing of the job's speed.
    pub fn pause(&mut self) {
        self.filled_at = None;
    }

    /// Takes note of a read.
    pub fn read(&mut self, records: usize, began: Duration) {
        self.filled_at = (records >= self.records).then_some(began);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A job with one step.
    struct Job(BatchSize, Duration, Work);

    impl Job {
        fn new(workers_per_core: u32) -> Self {
            Self(BatchSize::new(workers_per_core), Duration::ZERO, Work::default())
        }

        /// The usual size, when the step takes so many microseconds for a batch and for a record,
        /// and so many more go by for a record on something else.
        fn settle(&mut self, [batch, record, other]: [f64; 3]) -> usize {
            let Self(size, now, work) = self;
            let mut sizes = Vec::from_iter((0..4 * SAMPLE_BATCHES * STEADY_SAMPLES).map(|_| {
                let records = size.next(*now, *work);
                size.read(records, *now);
                let time = Duration::from_secs_f64((batch + record * records as f64) / 1e6);
                work.add(records, time);
                *now += time + Duration::from_secs_f64(other * records as f64 / 1e6);
                records
            }));
            sizes.sort_unstable();
            sizes[sizes.len() / 2]
        }
    }

    #[test]
    fn batches_settle_near_the_time_that_a_slow_job_allows() {
        let mut job = Job::new(1);
        assert_eq!(job.settle([0.0, 0.05, 0.0]), MAX_BATCH_RECORDS);
        assert!((155..=160).contains(&job.settle([0.0, 0.05, 125.0])));
        assert_eq!(job.settle([0.0, 0.05, 1e6]), MIN_BATCH_RECORDS);
        assert_eq!(Job::new(96).settle([0.0, 5.0, 125.0]), MAX_BATCH_RECORDS);
    }

    #[test]
    fn a_step_that_is_slow_for_each_record_gets_small_batches_and_one_with_a_round_trip_large_ones()
    {
        let mut job = Job::new(1);
        for _ in 0..2 {
            assert!((95..=100).contains(&job.settle([0.0, 10.0, 0.0])));
            assert_eq!(job.settle([5000.0, 0.5, 0.0]), MAX_BATCH_RECORDS);
        }
        assert!((9..=10).contains(&Job::new(1).settle([0.0, 100.0, 0.0])));
        assert_eq!(Job::new(1).settle([0.0, 1e4, 0.0]), MIN_SLOW_RECORDS);
        assert!(Job::new(1).settle([5e4, 0.5, 0.0]) >= MIN_BATCH_RECORDS);
    }

    #[test]
    fn records_that_own_memory_get_short_batches_unless_each_batch_costs_much() {
        let mut job = Job::new(1);
        job.0.keep_in_cache(2);
        assert_eq!(job.settle([0.0, 0.5, 0.5]), 2 * PARCEL_RECORDS);
        assert!((1990..=2000).contains(&job.settle([0.0, 0.1, 0.1])));
        assert_eq!(job.settle([5000.0, 0.5, 0.5]), MAX_BATCH_RECORDS);
    }
}
