use std::time::Duration;

const SHORTEST_WAIT: Duration = Duration::from_millis(50);

/// Spaces out the listings of followed inputs, so that they take about 1% of the time at most.
///
/// It goes by the quickest of the last few, since one that a busy machine held up for a second
/// must not blind the source for minutes.
#[derive(Debug, Default)]
pub(super) struct Pace {
    latest: [Duration; 4],
}

impl Pace {
    /// The wait after a listing that `took` this long.
    pub(super) fn after(&mut self, took: Duration) -> Duration {
        self.latest.rotate_left(1);
        self.latest[0] = took;
        SHORTEST_WAIT.max(self.latest.into_iter().fold(took, Duration::min) * 100)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listings_that_stay_slow_are_spaced_out() {
        let mut pace = Pace::default();
        let took = [0, 5000, 0, 20, 20, 30, 30, 0].map(Duration::from_millis);
        let waits = took.map(|took| pace.after(took).as_millis());
        assert_eq!(waits, [50, 50, 50, 50, 50, 50, 2000, 50]);
    }
}
