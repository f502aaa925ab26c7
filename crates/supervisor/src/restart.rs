use std::time::Duration;

/// Whether and when a job starts again by itself after a failure.
///
/// An error that cannot pass, such as a damaged checkpoint, being replaced or one marked
/// [`Permanent`](holdpoint_worker::api::Permanent), is never retried. Losing another process is no failure: the job
/// waits for it under any policy.
#[derive(Clone, Debug)]
pub struct RestartPolicy {
    first: Duration,
    longest: Duration,
    attempts: u32,
    reset_after: Duration,
}

impl RestartPolicy {
    /// The first failure ends the job. This is the default.
    pub fn none() -> Self {
        Self::fixed_delay(Duration::ZERO, 0)
    }

    /// Up to `attempts` restarts, each after `delay`.
    pub fn fixed_delay(delay: Duration, attempts: u32) -> Self {
        Self::exponential_backoff(delay, delay, attempts)
    }

    /// Up to `attempts` restarts: the first after `first`, and each after twice as long as the one
    /// before, up to `longest`.
    pub fn exponential_backoff(first: Duration, longest: Duration, attempts: u32) -> Self {
        Self { first, longest, attempts, reset_after: Duration::from_secs(600) }
    }

    /// Forgets earlier failures once the job has run this long without one: 10 minutes by default.
    /// A run in which every checkpoint failed does not count.
    #[must_use]
    pub fn reset_after(self, reset_after: Duration) -> Self {
        Self { reset_after, ..self }
    }

    /// Counts a failure that came after the job ran `well_for` a time, and gives the delay before a
    /// restart.
    pub(crate) fn after_failure(
        &self,
        failures: &mut u32,
        well_for: Option<Duration>,
    ) -> Option<Duration> {
        let earlier = if well_for >= Some(self.reset_after) { 0 } else { *failures };
        *failures = earlier.saturating_add(1);
        let delay = self.first.saturating_mul(2u32.saturating_pow(earlier)).min(self.longest);
        (earlier < self.attempts).then_some(delay)
    }
}

impl Default for RestartPolicy {
    fn default() -> Self {
        Self::none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_limit_and_a_long_run_resets_them() {
        let seconds = Duration::from_secs;
        let policy = RestartPolicy::exponential_backoff(seconds(1), seconds(5), 4);
        let mut failures = 0;
        let delays = [0, 0, 0, 0, 0, 600, 0].map(|ran| {
            policy.after_failure(&mut failures, Some(seconds(ran))).map(|delay| delay.as_secs())
        });
        assert_eq!(delays, [Some(1), Some(2), Some(4), Some(5), None, Some(1), Some(2)]);
        assert_eq!(RestartPolicy::none().after_failure(&mut 0, Some(seconds(3600))), None);
    }
}
