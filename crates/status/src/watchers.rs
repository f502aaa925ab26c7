//! Remembers who keeps asking, so that a process can tell them how its job ended before it exits.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Whoever has not asked for this long has gone.
const GONE_AFTER: Duration = Duration::from_secs(3);
const MAX_WATCHERS: usize = 64;
const MAX_NAME_BYTES: usize = 64;

/// The clients that were last told that the job goes on, by the path and query that they ask for.
#[derive(Debug, Default)]
pub(crate) struct Watchers(Mutex<BTreeMap<String, Watcher>>);

#[derive(Debug)]
struct Watcher {
    seen_at: Instant,
    /// A page, or a client that has asked more than once.
    will_return: bool,
}

impl Watchers {
    /// Notes a request that is not answered with the job's end.
    pub(crate) fn seen(&self, name: &str, is_page: bool) {
        let mut all = self.present();
        let is_known = all.contains_key(name);
        if is_known || all.len() < MAX_WATCHERS && name.len() <= MAX_NAME_BYTES {
            let watcher = Watcher { seen_at: Instant::now(), will_return: is_page || is_known };
            all.insert(name.to_owned(), watcher);
        }
    }

    pub(crate) fn told_of_the_end(&self, name: &str) {
        self.present().remove(name);
    }

    pub(crate) fn any_will_return(&self) -> bool {
        self.present().values().any(|watcher| watcher.will_return)
    }

    fn present(&self) -> MutexGuard<'_, BTreeMap<String, Watcher>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, watcher| watcher.seen_at.elapsed() < GONE_AFTER);
        all
    }
}
