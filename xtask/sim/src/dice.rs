//! The one source of chance, and the record of what came of it.

use std::fmt::{Arguments, Write};
use std::hash::{DefaultHasher, Hasher};
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{Clock, ManualClock};
use parking_lot::Mutex;

/// Clones share one sequence.
#[derive(Clone, Debug)]
pub(crate) struct Dice(Arc<Mutex<fastrand::Rng>>);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))))
    }

    pub(crate) fn number(&self, range: impl RangeBounds<u64>) -> u64 {
        self.0.lock().u64(range)
    }

    pub(crate) fn chance(&self, probability: f64) -> bool {
        self.0.lock().f64() < probability
    }

    pub(crate) fn millis(&self, range: impl RangeBounds<u64>) -> Duration {
        Duration::from_millis(self.number(range))
    }

    pub(crate) fn pick<'a, T>(&self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.number(..items.len().max(1) as u64) as usize)
    }
}

/// Everything that happened, as a hash, and on request as lines on standard error.
#[derive(Clone, Debug)]
pub(crate) struct Trace {
    clock: ManualClock,
    print: bool,
    hash: Arc<Mutex<Digest>>,
}

#[derive(Debug, Default)]
struct Digest(DefaultHasher);

impl Write for Digest {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.write(text.as_bytes());
        Ok(())
    }
}

impl Trace {
    pub(crate) fn new(clock: ManualClock, print: bool) -> Self {
        Self { clock, print, hash: Arc::default() }
    }

    pub(crate) fn note(&self, event: Arguments<'_>) {
        let millis = self.clock.elapsed().as_millis();
        write!(self.hash.lock(), "{millis} {event}").expect("hashing cannot fail");
        if self.print {
            eprintln!("{millis:>8} ms  {event}");
        }
    }

    pub(crate) fn digest(&self) -> u64 {
        self.hash.lock().0.finish()
    }
}
