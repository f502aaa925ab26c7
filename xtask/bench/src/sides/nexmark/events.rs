//! The events of an auction site, the same as those of the peer's `Auctions.java`.
//!
//! They have Nexmark's proportions and hot keys, and only the fields that the queries use.

use holdpoint::{
    BoxError, InputId, ReadStatus, Source, SourceContext, SourceOutput, SourceReader, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::generator::mix;

/// A round is one person, three auctions and 46 bids.
pub(super) const ROUND: u64 = 50;
/// Rounds are dealt out to this many lanes, like the partitions of a topic.
const LANES: u64 = 8;
const START_MS: i64 = 1_700_000_000_000;

const FIRST_NAMES: [&str; 8] = ["Ada", "Bo", "Chidi", "Dana", "Emre", "Farah", "Goran", "Hana"];
const LAST_NAMES: [&str; 8] = ["Abe", "Berg", "Costa", "Diallo", "Eze", "Fox", "Gill", "Huang"];
const PLACES: [(&str, &str); 6] = [
    ("Phoenix", "AZ"),
    ("Fresno", "CA"),
    ("Boise", "ID"),
    ("Bend", "OR"),
    ("Tacoma", "WA"),
    ("Casper", "WY"),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Person {
    pub(super) id: u64,
    pub(super) name: String,
    pub(super) city: String,
    pub(super) state: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Auction {
    pub(super) id: u64,
    pub(super) seller: u64,
    pub(super) category: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Bid {
    pub(super) auction: u64,
    pub(super) bidder: u64,
    pub(super) price: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Action {
    /// Boxed, so that the bids, which are most events, stay small.
    Join(Box<Person>),
    Open(Auction),
    Bid(Bid),
}

pub(super) struct Event {
    pub(super) time: Timestamp,
    pub(super) action: Action,
}

/// The newest multiple of 100 if `hot`; else one of the `latest` ids, or one of the next ten.
fn pick(newest: u64, hot: bool, latest: u64, noise: u64) -> u64 {
    let oldest = (newest + 1).saturating_sub(latest);
    if hot { newest / 100 * 100 } else { oldest + noise % (newest + 11 - oldest) }
}

/// Ten thousand events a second, at even milliseconds.
pub(super) fn event(index: u64) -> Event {
    let (noise, round, place) = (mix(index), index / ROUND, index % ROUND);
    let [a, b, c] = [4, 24, 44].map(|shift| (noise >> shift) & 0xF_FFFF);
    let person = || pick(round, noise & 3 != 0, 1000, a);
    let action = match place {
        0 => {
            let name = [FIRST_NAMES[a as usize % 8], LAST_NAMES[b as usize % 8]].join(" ");
            let (city, state) = PLACES[c as usize % 6];
            Action::Join(Box::new(Person {
                id: round,
                name,
                city: city.into(),
                state: state.into(),
            }))
        }
        1..=3 => Action::Open(Auction {
            id: 3 * round + place - 1,
            seller: person(),
            category: 10 + b % 5,
        }),
        _ => {
            let auction = pick(3 * round + 2, noise & 4 != 0, 100, b);
            Action::Bid(Bid { auction, bidder: person(), price: 100 + c })
        }
    };
    Event { time: Timestamp::from_millis(START_MS + index as i64 / 20 * 2), action }
}

/// The first `count` events. A position is the index of a lane's next event.
pub(super) struct Events {
    pub(super) count: u64,
}

pub(super) struct Reader {
    count: u64,
    next: Vec<u64>,
    inputs: Vec<InputId>,
}

fn lane_of(index: u64) -> u64 {
    index / ROUND % LANES
}

impl Source for Events {
    type Record = Event;
    type Position = u64;
    type Reader = Reader;

    fn open(self, context: &mut SourceContext<'_>, saved: Vec<u64>) -> Result<Reader, BoxError> {
        let mut next =
            if saved.is_empty() { (0..LANES).map(|lane| lane * ROUND).collect() } else { saved };
        next.retain(|&index| context.owns(lane_of(index)));
        Ok(Reader { count: self.count, next, inputs: Vec::new() })
    }
}

impl SourceReader for Reader {
    type Record = Event;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<Event>) -> Result<ReadStatus, BoxError> {
        if self.inputs.is_empty() {
            self.inputs
                .extend(self.next.iter().map(|&index| out.add_input(&lane_of(index).to_string())));
        }
        while out.wanted() > 0 {
            let unfinished =
                self.next.iter_mut().zip(&self.inputs).filter(|(next, _)| **next < self.count);
            let Some((next, &input)) = unfinished.min_by_key(|(next, _)| **next) else {
                return Ok(ReadStatus::End);
            };
            let round_end = (*next / ROUND + 1) * ROUND;
            let end = round_end.min(*next + out.wanted() as u64);
            out.select(input);
            (*next..end).for_each(|index| out.push(event(index)));
            *next = if end == round_end { end + (LANES - 1) * ROUND } else { end };
        }
        Ok(ReadStatus::More)
    }

    fn positions(&mut self) -> Vec<u64> {
        self.next.clone()
    }
}
