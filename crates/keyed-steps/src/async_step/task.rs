use std::cell::{Cell, RefCell};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use holdpoint_async_state::{Answer, Task};
use holdpoint_core::Timestamp;
use holdpoint_keyed_state::{Key, StateError};
use holdpoint_worker::Stamp;
use holdpoint_worker::api::BoxError;

use super::marks::Group;
use crate::keyed::{KeyScope, Keys, Timer, timer_parts};

/// A key with its stable hash, which spares keys a `Hash` bound.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Hashed<K> {
    pub(super) hash: u64,
    pub(super) key: K,
}

impl<K> Hash for Hashed<K> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.hash);
    }
}

/// The only request is to load a key into the cache, after which its state is used in place.
pub(super) type LoadTask<K> = Task<Hashed<K>, Hashed<K>, ()>;

/// What a step shares with its tasks. Nothing here stays borrowed across an `await`.
pub(super) struct Shared<K: 'static, O> {
    pub(super) keys: RefCell<Keys<K>>,
    pub(super) emitted: RefCell<Vec<(O, Stamp)>>,
    pub(super) now: Cell<Timestamp>,
}

/// One record's or timer's hold on its key: the way to its state, its timers and the output.
pub struct KeyTask<'a, K: 'static, O> {
    pub(super) task: &'a LoadTask<K>,
    pub(super) shared: Rc<Shared<K, O>>,
    pub(super) stamp: Stamp,
    pub(super) group: Group,
}

impl<K: Key, O: 'static> KeyTask<'_, K, O> {
    /// The key.
    pub fn key(&self) -> &K {
        &self.task.key().key
    }

    /// The event time of the record or timer at hand, if it has one.
    pub fn time(&self) -> Option<Timestamp> {
        self.stamp.time()
    }

    /// Sends `record` on. One key's output keeps its order; that of different keys does not.
    pub fn emit(&self, record: O) {
        self.shared.emitted.borrow_mut().push((record, self.stamp));
    }

    /// Sends `record` on with another event time, as
    /// [`Output::emit_at`](holdpoint_worker::api::Output::emit_at) does.
    pub fn emit_at(&self, time: Timestamp, record: O) {
        self.shared.emitted.borrow_mut().push((record, Stamp::at(time)));
    }

    /// Waits until this key's state is in memory, and then calls `access` with it and its timers.
    ///
    /// No other record or timer of this key runs until this task ends, so what was read stays true
    /// across later awaits.
    pub async fn scope<R>(&self, access: impl FnOnce(&mut KeyScope<'_, K>) -> R) -> R {
        if let Some(loaded) = self.load() {
            loaded.await;
        }
        self.scope_now(access)
    }

    /// Queues more work on this key. It starts when this task has ended, ahead of the key's queued
    /// records and before any barrier or watermark, and never waits for room.
    pub fn follow_up(
        &self,
        work: impl AsyncFnOnce(&KeyTask<'_, K, O>) -> Result<(), BoxError> + 'static,
    ) {
        let (shared, stamp, group) = (Rc::clone(&self.shared), self.stamp, self.group.clone());
        self.task.follow_up(async move |task| work(&KeyTask { task, shared, stamp, group }).await);
    }

    /// Unsets `timer`, and returns whether it was still set.
    pub(super) fn take_timer(&self, timer: Timer) -> Result<bool, StateError> {
        let (Hashed { hash, key }, (domain, at)) = (self.task.key(), timer_parts(timer));
        self.shared.keys.borrow_mut().state.cancel_timer(domain, *hash, key, at)
    }

    pub(super) fn load(&self) -> Option<Answer<()>> {
        let (hashed, keys) = (self.task.key(), self.shared.keys.borrow());
        let is_resident = keys.state.is_resident(hashed.hash, &hashed.key);
        keys.reader.hit(is_resident.into());
        drop(keys);
        (!is_resident).then(|| self.task.request(hashed.clone()))
    }

    /// Blocks on the disk if the key has left the cache again.
    pub(super) fn scope_now<R>(&self, access: impl FnOnce(&mut KeyScope<'_, K>) -> R) -> R {
        let (Hashed { hash, key }, keys) = (self.task.key(), &mut *self.shared.keys.borrow_mut());
        let (watermark, now) = (keys.watermark.max(self.stamp.watermark()), self.shared.now.get());
        access(&mut KeyScope { state: &mut keys.state, hash: *hash, key, watermark, now })
    }
}

impl<K, O> fmt::Debug for KeyTask<'_, K, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyTask").field("time", &self.stamp.time()).finish_non_exhaustive()
    }
}
