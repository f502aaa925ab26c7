//! What happens on the auction site. Prices are in dollars.

use std::borrow::Cow;

use holdpoint::Timestamp;
use serde::{Deserialize, Serialize};

/// Text from a fixed list, which events share, as they do in the suite's generator.
pub(crate) type Label = Cow<'static, str>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Person {
    pub(crate) id: u64,
    pub(crate) name: String,
    pub(crate) email: String,
    pub(crate) card: String,
    pub(crate) city: Label,
    pub(crate) state: Label,
    pub(crate) time: Timestamp,
    pub(crate) extra: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Auction {
    pub(crate) id: u64,
    pub(crate) item: String,
    pub(crate) description: String,
    pub(crate) initial_bid: u64,
    pub(crate) reserve: u64,
    pub(crate) time: Timestamp,
    pub(crate) expires: Timestamp,
    pub(crate) seller: u64,
    pub(crate) category: u64,
    pub(crate) extra: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Bid {
    pub(crate) auction: u64,
    pub(crate) bidder: u64,
    pub(crate) price: u64,
    pub(crate) channel: Label,
    pub(crate) url: Label,
    pub(crate) time: Timestamp,
    pub(crate) extra: String,
}

/// The two rare kinds are boxed, so that a bid takes no more room than its own.
#[derive(Debug)]
pub(crate) enum Event {
    Person(Box<Person>),
    Auction(Box<Auction>),
    Bid(Bid),
}

impl Event {
    pub(crate) fn time(&self) -> Timestamp {
        match self {
            Self::Person(person) => person.time,
            Self::Auction(auction) => auction.time,
            Self::Bid(bid) => bid.time,
        }
    }
}
