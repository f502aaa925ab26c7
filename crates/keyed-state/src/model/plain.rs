use std::collections::{BTreeMap, BTreeSet};

use super::Access;
use super::worker::Item;

pub(super) const TIME_TO_LIVE_MS: i64 = 100;

/// All state of all workers.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Plain {
    pub(super) totals: BTreeMap<u16, u64>,
    pub(super) lists: BTreeMap<u16, Vec<Item>>,
    pub(super) maps: BTreeMap<u16, BTreeMap<u8, Item>>,
    /// A count, and when it expires.
    pub(super) visits: BTreeMap<u16, (u64, i64)>,
    /// Whether in event time, the time and the key.
    pub(super) timers: BTreeSet<(bool, i64, u16)>,
}

impl Plain {
    pub(super) fn expire(&mut self, now_ms: i64) {
        self.visits.retain(|_, &mut (_, expires_ms)| expires_ms > now_ms);
    }

    /// Returns whether a timer was set or cancelled.
    pub(super) fn access(&mut self, key: u16, access: Access, now_ms: i64) -> bool {
        match access {
            Access::Add(amount) => *self.totals.entry(key).or_default() += u64::from(amount),
            Access::Remove => drop(self.totals.remove(&key)),
            Access::Push(item) => self.lists.entry(key).or_default().push(Item::new(item)),
            Access::Replace(0) => drop(self.lists.remove(&key)),
            Access::Replace(length) => {
                drop(self.lists.insert(key, (0..length.into()).map(Item::new).collect()))
            }
            Access::Insert(first, count, value) => {
                let items = (first..first + count).map(|item| (item, Item::new(value)));
                self.maps.entry(key).or_default().extend(items);
            }
            Access::Delete(first, count) => {
                let mut map = self.maps.remove(&key).unwrap_or_default();
                map.retain(|item, _| !(first..first + count).contains(item));
                self.maps.extend((!map.is_empty()).then_some((key, map)));
            }
            Access::ClearMap => drop(self.maps.remove(&key)),
            Access::Visit => {
                let visits = self.visits.entry(key).or_default();
                *visits = (visits.0 + 1, now_ms + TIME_TO_LIVE_MS);
            }
            Access::SetTimer(event, at) => return self.timers.insert((event, at.into(), key)),
            Access::CancelTimer(event, at) => return self.timers.remove(&(event, at.into(), key)),
            Access::Read | Access::Range(..) => {}
        }
        false
    }

    pub(super) fn keys(&self) -> BTreeSet<u16> {
        let keys = self.totals.keys().chain(self.lists.keys()).chain(self.maps.keys());
        keys.chain(self.visits.keys()).copied().collect()
    }
}
