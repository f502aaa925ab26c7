//! Time to live. A key that has expired is removed when it is met, or by a pass over the table.

use std::time::Duration;

use holdpoint_codec::Span;
use holdpoint_core::Timestamp;
use holdpoint_slots::Extra;

/// Passes start at most this many times in one time to live. Every key was written within that
/// time, so the passes cost a constant for each write.
const PASSES: u32 = 4;

#[derive(Debug)]
pub struct Expiry {
    time_to_live: Duration,
    /// No key expires before this, except those that the current pass has yet to see.
    earliest: Timestamp,
    next_pass: Timestamp,
    pass: Option<Pass>,
}

/// How far a search for expired keys has come.
#[derive(Debug)]
pub struct Pass {
    pub position: u64,
    /// How far it has read the store, which it does before it looks at a shard's entries.
    pub stored: u64,
}

#[inline]
pub fn is_over(expires_ms: i64, now: Timestamp) -> bool {
    expires_ms <= now.as_millis() && expires_ms < i64::MAX
}

impl Expiry {
    pub fn new(time_to_live: Duration) -> Self {
        Self { time_to_live, earliest: Timestamp::MAX, next_pass: Timestamp::MIN, pass: None }
    }

    /// Takes note of a key that is written `now`, and gives the time at which it expires.
    #[inline]
    pub fn renew(&mut self, now: Timestamp) -> i64 {
        let expires_ms = (now + self.time_to_live).as_millis();
        self.note(expires_ms);
        expires_ms
    }

    /// Takes note of a key that expires at this time.
    #[inline]
    pub fn note(&mut self, expires_ms: i64) {
        self.earliest = self.earliest.min(Timestamp::from_millis(expires_ms));
    }

    /// When there is next something to do.
    pub fn due(&self) -> Option<Timestamp> {
        match self.pass {
            Some(_) => Some(self.next_pass - self.time_to_live),
            None => (self.earliest < Timestamp::MAX).then(|| self.earliest.max(self.next_pass)),
        }
    }

    /// The pass that is under way, or a new one over `span` if one is due.
    pub fn take_pass(&mut self, span: Span, now: Timestamp) -> Option<Pass> {
        self.pass.take().or_else(|| {
            self.due().filter(|&due| due <= now)?;
            (self.earliest, self.next_pass) = (Timestamp::MAX, now + self.time_to_live / PASSES);
            Some(Pass { position: span.start, stored: span.start })
        })
    }

    /// Takes back a pass that has not reached its end.
    pub fn keep_pass(&mut self, pass: Pass) {
        self.pass = Some(pass);
    }

    /// The first slot, from `from` on, that has expired. It takes note of those that it passes.
    pub fn next_expired(&mut self, extras: &[Extra], from: usize, now: Timestamp) -> Option<usize> {
        (from..extras.len()).find(|&slot| {
            let has_expired = is_over(extras[slot].expires_ms, now);
            if !has_expired {
                self.note(extras[slot].expires_ms);
            }
            has_expired
        })
    }
}
