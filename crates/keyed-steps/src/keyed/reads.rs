//! Reads state that is not in memory, off the worker.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use holdpoint_keyed_state::{Key, Load, Loaded};
use holdpoint_mailbox_batching::{Mailbox, MailboxBuilder};
use holdpoint_worker::{Counts, Executor, NodeResult};

/// Starts loads, and counts them.
pub(crate) struct Reader {
    executor: Arc<dyn Executor>,
    counts: Cell<Counts>,
}

impl Reader {
    pub(super) fn new(executor: Arc<dyn Executor>) -> Self {
        Self { executor, counts: Cell::default() }
    }

    pub(crate) fn counts(&self) -> Counts {
        self.counts.get()
    }

    /// Takes note of records or timers whose state was in memory.
    pub(crate) fn hit(&self, keys: usize) {
        self.counts.update(|it| Counts { cache_hits: it.cache_hits + keys as u64, ..it });
    }

    /// Gives `done` the result on some other thread. [`end`](Self::end) must follow.
    pub(crate) fn start<K: Key>(
        &self,
        load: Load<K>,
        done: impl FnOnce(Loaded<K>) + Send + 'static,
    ) {
        let keys = load.keys() as u64;
        self.counts.update(|it| Counts {
            cache_misses: it.cache_misses + keys,
            reads_in_flight: it.reads_in_flight + keys,
            ..it
        });
        if load.is_remote() {
            self.executor.spawn(Box::pin(async move { done(load.read().await) }));
        } else {
            self.executor.spawn_blocking(Box::new(move || done(load.run())));
        }
    }

    /// Takes note that a load of so many keys has ended.
    pub(crate) fn end(&self, keys: usize) {
        self.counts.update(|it| Counts { reads_in_flight: it.reads_in_flight - keys as u64, ..it });
    }
}

/// Names a load that is under way.
pub(super) struct Ticket {
    number: u64,
    keys: usize,
}

/// Where the loads of a plain step come back, as callbacks that are batched into mails.
pub(super) struct Inbox<K> {
    mailbox: Mailbox<BTreeMap<u64, Loaded<K>>>,
    arrived: BTreeMap<u64, Loaded<K>>,
    tickets: u64,
}

impl<K: Key> Inbox<K> {
    pub(super) fn new(waker: Waker) -> Self {
        Self {
            mailbox: MailboxBuilder::default().waker(waker).build(),
            arrived: BTreeMap::new(),
            tickets: 0,
        }
    }

    /// Starts `load`, which was made for so many `keys`, unless all of them are in memory.
    pub(super) fn start(&mut self, reader: &Reader, load: Load<K>, keys: usize) -> Option<Ticket> {
        reader.hit(keys - load.keys());
        let ticket =
            Some(Ticket { number: self.tickets, keys: load.keys() }).filter(|it| it.keys > 0)?;
        let (runner, number) = (self.mailbox.runner(), ticket.number);
        self.tickets += 1;
        // A closed mailbox means that the worker has stopped.
        reader.start(load, move |loaded| {
            _ = runner
                .submit(move |arrived: &mut BTreeMap<_, _>| drop(arrived.insert(number, loaded)));
        });
        Some(ticket)
    }

    /// The result of a load, if it has come.
    pub(super) fn take(&mut self, reader: &Reader, of: &Ticket) -> NodeResult<Option<Loaded<K>>> {
        self.mailbox.drain(&mut self.arrived).map_err(|error| error.to_string())?;
        Ok(self.arrived.remove(&of.number).inspect(|_| reader.end(of.keys)))
    }

    /// Adds its mails to `counts`.
    pub(super) fn count(&self, counts: Counts) -> Counts {
        let stats = self.mailbox.stats();
        Counts { mails: stats.batches, callbacks: stats.callbacks, ..counts }
    }
}
