use std::ops::Bound::{Excluded, Included};
use std::time::Duration;

use holdpoint_codec::WorkerRange;
use holdpoint_core::Timestamp;
use serde::{Deserialize, Serialize};

use super::Access;
use super::plain::{Plain, TIME_TO_LIVE_MS};
use crate::error::Result;
use crate::{
    Backend, Host, KeyedState, ListState, MapState, StateSpec, TimeDomain, ValueState, key_hash,
};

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

/// Its shapes come in any order, so two runs' dictionaries disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Item {
    Even(u32),
    Odd { value: u32 },
}

impl Item {
    pub(super) fn new(value: u32) -> Self {
        if value.is_multiple_of(2) { Self::Even(value) } else { Self::Odd { value } }
    }
}

pub(super) fn domain(event: bool) -> TimeDomain {
    if event { TimeDomain::Event } else { TimeDomain::Processing }
}

pub(super) struct Worker {
    pub(super) state: KeyedState<Twin>,
    totals: ValueState<u64>,
    lists: ListState<Item>,
    maps: MapState<u8, Item>,
    visits: ValueState<u64>,
}

impl Worker {
    /// The states `maps` and `lists` have this `version`, and can be migrated from any other.
    pub(super) fn new(
        range: WorkerRange,
        backend: &Backend,
        host: Host,
        version: u32,
    ) -> Result<Self> {
        let mut state = KeyedState::hosted("step", range, backend, host)?;
        let versioned =
            |name| StateSpec::new(name).version(version).migrate(3 - version, |item: Item| item);
        let time_to_live = Duration::from_millis(TIME_TO_LIVE_MS.unsigned_abs());
        Ok(Self {
            totals: state.declare_value("totals")?,
            lists: state.declare_list(versioned("lists"))?,
            maps: state.declare_map(versioned("maps"))?,
            visits: state.declare_value(StateSpec::new("visits").time_to_live(time_to_live))?,
            state,
        })
    }

    /// Returns whether a timer was set or cancelled. A read is checked against `plain`.
    pub(super) fn access(&mut self, number: u16, access: Access, plain: &Plain) -> Result<bool> {
        let (state, (hash, key)) = (&mut self.state, &Twin::new(number));
        let (hash, time) = (*hash, |at: i8| Timestamp::from_millis(at.into()));
        let map = &plain.maps.get(&number).cloned().unwrap_or_default();
        match access {
            Access::Add(amount) => {
                *self.totals.get_or_default(state, hash, key)? += u64::from(amount)
            }
            Access::Remove => assert_eq!(
                self.totals.remove(state, hash, key)?.as_ref(),
                plain.totals.get(&number)
            ),
            Access::Push(item) => self.lists.push(state, hash, key, Item::new(item))?,
            Access::Replace(length) => {
                self.lists.replace(state, hash, key, (0..length.into()).map(Item::new).collect())?
            }
            Access::Insert(first, count, value) => {
                for item in first..first + count {
                    let before = self.maps.insert(state, hash, key, item, Item::new(value))?;
                    assert_eq!(before.as_ref(), map.get(&item));
                }
            }
            Access::Delete(first, count) => {
                for item in first..first + count {
                    assert_eq!(self.maps.remove(state, hash, key, &item)?.as_ref(), map.get(&item));
                }
            }
            Access::Range(low, high) => {
                let found = self.maps.range(state, hash, key, (Excluded(&low), Included(&high)))?;
                assert!(found.rev().eq(map.iter().rev().filter(|it| low < *it.0 && *it.0 <= high)));
                let inside = || map.iter().filter(|it| low < *it.0 && *it.0 <= high);
                let bounds = (Excluded(&low), Included(&high));
                assert_eq!(self.maps.first_in(state, hash, key, bounds)?, inside().next());
                assert_eq!(self.maps.last_in(state, hash, key, bounds)?, inside().next_back());
                assert_eq!(self.maps.get(state, hash, key, &low)?, map.get(&low));
                assert_eq!(self.maps.first(state, hash, key)?, map.first_key_value());
                assert_eq!(self.maps.last(state, hash, key)?, map.last_key_value());
                assert_eq!(self.maps.len(state, hash, key)?, map.len());
            }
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
                assert!(self.maps.iter(state, hash, key)?.eq(map));
                assert_eq!(
                    self.visits.get(state, hash, key)?,
                    plain.visits.get(&number).map(|(count, _)| count)
                );
            }
        }
        Ok(false)
    }
}
