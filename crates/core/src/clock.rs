use std::fmt::Debug;
use std::pin::Pin;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

/// A point in time, in milliseconds since the start of 1970 in UTC.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Timestamp(i64);

impl Timestamp {
    /// Before every other time.
    pub const MIN: Self = Self(i64::MIN);
    /// After every other time.
    pub const MAX: Self = Self(i64::MAX);

    /// The time `millis` after the start of 1970.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the start of 1970.
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// The time from `earlier` to this, or zero if this is not later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }
}

#[inline]
fn whole_millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

/// Saturates at [`Timestamp::MAX`].
impl std::ops::Add<Duration> for Timestamp {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(whole_millis(duration)))
    }
}

/// Saturates at [`Timestamp::MIN`].
impl std::ops::Sub<Duration> for Timestamp {
    type Output = Self;

    #[inline]
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(whole_millis(duration)))
    }
}

/// A future that ends when its time is up.
pub type Sleep = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The source of time. It is passed in everywhere, so that a simulation can supply its own.
pub trait Clock: Debug + Send + Sync + 'static {
    /// The time of day, for labels and processing time. It can jump.
    fn now(&self) -> Timestamp;

    /// Time since some fixed moment, for intervals and deadlines. It never goes back.
    fn elapsed(&self) -> Duration;

    /// Waits for `duration`, on any executor.
    fn sleep(&self, duration: Duration) -> Sleep;
}

/// The operating system's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        match SystemTime::UNIX_EPOCH.elapsed() {
            Ok(after) => Timestamp(0) + after,
            Err(before) => Timestamp(0) - before.duration(),
        }
    }

    fn elapsed(&self) -> Duration {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        ORIGIN.elapsed()
    }

    fn sleep(&self, duration: Duration) -> Sleep {
        // A longer delay would overflow the timer's `Instant`.
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
        Box::pin(futures_timer::Delay::new(duration.min(CENTURY)))
    }
}
