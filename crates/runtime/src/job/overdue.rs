//! When a running job has gone too long without a checkpoint.

use std::time::Duration;

use holdpoint_coordinator::{CheckpointStatus, Statistics};

/// A busy machine alone can hold a checkpoint up for a second or two.
const LEAST: Duration = Duration::from_secs(3);
const INTERVALS: u32 = 3;

/// How many of the latest commits say what is usual.
const SAMPLES: usize = 9;

/// The longest time without a commit that is no cause for a warning: three intervals, and twice what a
/// checkpoint usually takes. One that sat out an outage does not change what is usual.
pub(super) fn patience(interval: Duration, checkpoints: &Statistics) -> Duration {
    let latest = checkpoints.history.iter().rev();
    let committed = latest.filter(|it| it.status == CheckpointStatus::Committed);
    limit(interval, committed.take(SAMPLES).map(|it| it.duration).collect())
}

fn limit(interval: Duration, mut durations: Vec<Duration>) -> Duration {
    durations.sort();
    let usual = durations.get(durations.len().saturating_sub(1) / 2).copied().unwrap_or_default();
    interval.saturating_mul(INTERVALS).max(LEAST).saturating_add(usual.saturating_mul(2))
}

#[test]
fn patience_follows_the_interval_and_the_usual_checkpoint() {
    let seconds = |interval, durations: &[u64]| {
        let durations = durations.iter().copied().map(Duration::from_secs).collect();
        limit(Duration::from_millis(interval), durations).as_secs()
    };
    assert_eq!([seconds(10, &[]), seconds(1000, &[0, 40]), seconds(60_000, &[1])], [3, 3, 182]);
    assert_eq!(seconds(1000, &[20, 30, 25]), 53);
}
