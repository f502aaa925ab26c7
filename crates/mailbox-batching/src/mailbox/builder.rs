use std::fmt;
use std::num::NonZeroUsize;
use std::task::Waker;

use super::queue::{Queue, WakeHook};
use crate::Mailbox;

/// The limits and the wake-up hook of a [`Mailbox`].
pub struct MailboxBuilder {
    batch_size: usize,
    capacity: usize,
    max_depth: usize,
    wake: Option<WakeHook>,
}

impl Default for MailboxBuilder {
    fn default() -> Self {
        Self { batch_size: 3000, capacity: 1 << 22, max_depth: 128, wake: None }
    }
}

impl MailboxBuilder {
    /// The most callbacks that one mail runs. The default is 3,000.
    #[must_use]
    pub fn batch_size(self, callbacks: NonZeroUsize) -> Self {
        Self { batch_size: callbacks.get(), ..self }
    }

    /// How many mails may wait, and how many callbacks beyond the batch that is running. The
    /// default is 4,194,304 of each. Memory is taken only as they come.
    #[must_use]
    pub fn capacity(self, capacity: NonZeroUsize) -> Self {
        Self { capacity: capacity.get(), ..self }
    }

    /// How many mails may run inside one another through yields. The default is 128.
    #[must_use]
    pub fn max_depth(self, depth: NonZeroUsize) -> Self {
        Self { max_depth: depth.get(), ..self }
    }

    /// Sets the hook that wakes a foreign event loop, which should then call [`Mailbox::drain`].
    ///
    /// It is called, on any thread and under no lock, when mail reaches an empty mailbox, when a
    /// drain leaves mail behind, and on closing. So a loop that drains once after each call misses
    /// nothing.
    #[must_use]
    pub fn on_wake(self, wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { wake: Some(Box::new(wake)), ..self }
    }

    /// As [`on_wake`](Self::on_wake), with a waker for the hook.
    #[must_use]
    pub fn waker(self, waker: Waker) -> Self {
        self.on_wake(move || waker.wake_by_ref())
    }

    /// An empty, open mailbox.
    pub fn build<C>(self) -> Mailbox<C> {
        Mailbox::with_queue(Queue::new(self.capacity, self.wake), self.batch_size, self.max_depth)
    }
}

impl fmt::Debug for MailboxBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MailboxBuilder")
            .field("batch_size", &self.batch_size)
            .field("capacity", &self.capacity)
            .field("max_depth", &self.max_depth)
            .finish_non_exhaustive()
    }
}
