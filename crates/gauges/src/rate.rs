use std::time::Duration;

/// A token bucket that one process's readers of a source share. It starts empty.
#[derive(Debug)]
pub struct RateLimit {
    per_second: f64,
    tokens: f64,
    filled_at: Duration,
}

impl RateLimit {
    /// Readers wake about this often, and may make up for ten such spans that they missed.
    const GRAIN_SECONDS: f64 = 0.002;

    /// An empty bucket.
    pub fn new(per_second: f64, now: Duration) -> Self {
        Self { per_second, tokens: 0.0, filled_at: now }
    }

    /// Takes up to `wanted` tokens.
    ///
    /// # Errors
    /// How long to wait, if there are too few.
    pub fn take(&mut self, wanted: usize, now: Duration) -> Result<usize, Duration> {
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
    pub fn settle(&mut self, taken: usize, used: usize) {
        self.tokens += taken as f64 - used as f64;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
