use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Bound::Excluded;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_codec::WorkerRange;
use holdpoint_core::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Access;
use super::plain::{Plain, TIME_TO_LIVE_MS};
use crate::disk::{Disk, Row, Rows};
use crate::error::Result;
use crate::table::TableContext;
use crate::{KeyedState, ListState, MapState, StateSpec, TimeDomain, ValueState, key_hash};

/// Keys `2n` and `2n + 1` have the same hash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Twin {
    even: Vec<u16>,
    odd: Vec<u16>,
}

impl Twin {
    pub(super) fn new(number: u16) -> (u64, Self) {
        let (half, none) = (vec![number / 2], Vec::new());
        let key = if number.is_multiple_of(2) {
            Self { even: half, odd: none }
        } else {
            Self { even: none, odd: half }
        };
        (key_hash(&key), key)
    }

    pub(super) fn number(&self) -> u16 {
        self.even.first().map_or_else(|| self.odd[0] * 2 + 1, |half| half * 2)
    }
}

#[derive(Default)]
struct MemoryRows(Mutex<BTreeMap<Vec<u8>, Vec<u8>>>);

impl Rows for MemoryRows {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        Ok(self.0.lock().get(key).cloned())
    }

    fn put(&self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.0.lock().insert(key.to_vec(), value.to_vec());
        Ok(())
    }

    fn delete(&self, key: &[u8]) -> io::Result<()> {
        self.0.lock().remove(key).map(drop).ok_or_else(|| io::Error::other("no such row"))
    }

    fn scan(&self, after: &[u8], before: &[u8], bytes: usize) -> io::Result<Vec<Row>> {
        let rows = self.0.lock();
        let found = rows.range::<[u8], _>((Excluded(after), Excluded(before)));
        Ok(found.take(1 + bytes / 4096).map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    fn scratch_file(&self) -> io::Result<File> {
        tempfile::tempfile()
    }
}

pub(super) fn domain(event: bool) -> TimeDomain {
    if event { TimeDomain::Event } else { TimeDomain::Processing }
}

pub(super) struct Worker {
    pub(super) state: KeyedState<Twin>,
    totals: ValueState<u64>,
    lists: ListState<u32>,
    maps: MapState<u8, u32>,
    visits: ValueState<u64>,
}

impl Worker {
    pub(super) fn new(worker: u32, workers: u32, cache_bytes: Option<usize>) -> Result<Self> {
        let disk = cache_bytes
            .map(|bytes| Arc::new(Disk::new(Box::<MemoryRows>::default(), "rows".into(), bytes)));
        let mut state = KeyedState::with_context(TableContext {
            step: "step".into(),
            range: WorkerRange { worker, workers },
            disk,
        })?;
        let time_to_live = Duration::from_millis(TIME_TO_LIVE_MS.unsigned_abs());
        Ok(Self {
            totals: state.declare_value("totals")?,
            lists: state.declare_list("lists")?,
            maps: state.declare_map("maps")?,
            visits: state.declare_value(StateSpec::new("visits").time_to_live(time_to_live))?,
            state,
        })
    }

    /// Returns whether a timer was set or cancelled. A read is checked against `plain`.
    pub(super) fn access(&mut self, number: u16, access: Access, plain: &Plain) -> Result<bool> {
        let (state, (hash, key)) = (&mut self.state, &Twin::new(number));
        let (hash, time) = (*hash, |at: i8| Timestamp::from_millis(at.into()));
        match access {
            Access::Add(amount) => {
                *self.totals.get_or_default(state, hash, key)? += u64::from(amount)
            }
            Access::Remove => assert_eq!(
                self.totals.remove(state, hash, key)?.as_ref(),
                plain.totals.get(&number)
            ),
            Access::Push(item) => self.lists.push(state, hash, key, item)?,
            Access::Replace(length) => {
                self.lists.replace(state, hash, key, (0..length.into()).collect())?
            }
            Access::Insert(item, value) => drop(self.maps.insert(state, hash, key, item, value)?),
            Access::Delete(item) => drop(self.maps.remove(state, hash, key, &item)?),
            Access::ClearMap => self.maps.clear(state, hash, key)?,
            Access::Visit => *self.visits.get_or_default(state, hash, key)? += 1,
            Access::SetTimer(event, at) => {
                return state.set_timer(domain(event), hash, key, time(at));
            }
            Access::CancelTimer(event, at) => {
                return state.cancel_timer(domain(event), hash, key, time(at));
            }
            Access::Read => {
                assert_eq!(self.totals.get(state, hash, key)?, plain.totals.get(&number));
                assert_eq!(
                    self.lists.get(state, hash, key)?,
                    plain.lists.get(&number).map_or(&[][..], Vec::as_slice)
                );
                assert!(
                    self.maps.iter(state, hash, key)?.eq(plain
                        .maps
                        .get(&number)
                        .into_iter()
                        .flatten())
                );
                assert_eq!(
                    self.visits.get(state, hash, key)?,
                    plain.visits.get(&number).map(|(count, _)| count)
                );
            }
        }
        Ok(false)
    }
}
