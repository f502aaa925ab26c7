//! Nexmark's queries 3, 5, 8 and 11, written as a user would write them.
//!
//! Each input is in time order, so no record is late and the streams of late ones go unused.

use std::cmp::Ordering;
use std::time::Duration;

use holdpoint::{Stream, Timestamp, Windowed};
use serde::{Deserialize, Serialize};

use super::events::{Action, Bid, Event, Person};

pub(super) const WINDOW: Duration = Duration::from_secs(10);
pub(super) const SLIDE: Duration = Duration::from_secs(2);
/// Odd while all times are even, so no result depends on whether sessions that just touch merge.
pub(super) const GAP: Duration = Duration::from_millis(10_001);

pub(super) struct LocalItem {
    pub(super) seller: Person,
    pub(super) auction: u64,
}

/// Query 3, a join without a window: the auctions of category 10 whose sellers live in California,
/// Idaho or Oregon. An auction can come before its seller.
pub(super) fn local_items(events: Stream<Event>) -> Stream<LocalItem> {
    #[derive(Default, Serialize, Deserialize)]
    struct Seller {
        person: Option<Person>,
        waiting: Vec<u64>,
    }

    let by_seller = events.filter_map(|event| match &event.action {
        Action::Join(person) if matches!(&*person.state, "CA" | "ID" | "OR") => {
            Some((person.id, event.action))
        }
        Action::Open(auction) if auction.category == 10 => Some((auction.seller, event.action)),
        _ => None,
    });
    by_seller.keyed().process("sellers", |action, seller: &mut Seller, out| {
        match action {
            Action::Join(person) => seller.person = Some(*person),
            Action::Open(auction) => seller.waiting.push(auction.id),
            Action::Bid(_) => {}
        }
        if let Some(person) = &seller.person {
            for auction in seller.waiting.drain(..) {
                out.emit(LocalItem { seller: person.clone(), auction });
            }
        }
    })
}

fn bids(events: Stream<Event>, key: impl Fn(&Bid) -> u64 + 'static) -> Stream<(u64, ())> {
    events.filter_map(move |event| match event.action {
        Action::Bid(bid) => Some((key(&bid), ())),
        _ => None,
    })
}

pub(super) struct HotItem {
    pub(super) until: Timestamp,
    pub(super) auction: u64,
    pub(super) bids: u64,
}

/// Query 5, sliding windows: the auctions with the most bids in the last ten seconds, every two.
pub(super) fn hot_items(events: Stream<Event>) -> Stream<HotItem> {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Hottest {
        bids: u64,
        auctions: Vec<u64>,
    }

    // Counting in panes first lets each bid touch one window instead of five.
    let by_auction = bids(events, |bid| bid.auction).keyed();
    let (panes, _late) = by_auction.tumbling(SLIDE).fold("panes", |bids: &mut u64, ()| *bids += 1);
    let panes = panes.map(|pane| (pane.key, pane.value)).keyed();
    let (counts, _late) =
        panes.sliding(WINDOW, SLIDE).fold("counts", |bids: &mut u64, pane| *bids += pane);

    let by_end = counts.map(|count| (count.end, (count.key, count.value))).keyed();
    let (hottest, _late) = by_end.tumbling(SLIDE).fold(
        "hottest",
        |hottest: &mut Hottest, &(auction, bids)| match bids.cmp(&hottest.bids) {
            Ordering::Greater => *hottest = Hottest { bids, auctions: vec![auction] },
            Ordering::Equal => hottest.auctions.push(auction),
            Ordering::Less => {}
        },
    );
    hottest.flat_map(|Windowed { end: until, value: Hottest { bids, auctions }, .. }| {
        auctions.into_iter().map(move |auction| HotItem { until, auction, bids })
    })
}

pub(super) struct NewSeller {
    pub(super) id: u64,
    pub(super) name: String,
    pub(super) window: Timestamp,
}

/// Query 8, a join in windows: the people who opened an auction in the window in which they joined.
pub(super) fn new_sellers(events: Stream<Event>) -> Stream<NewSeller> {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Seen {
        name: Option<String>,
        has_sold: bool,
    }

    let by_person = events.filter_map(|event| match event.action {
        Action::Join(person) => Some((person.id, Some(person.name))),
        Action::Open(auction) => Some((auction.seller, None)),
        Action::Bid(_) => None,
    });
    let (seen, _late) =
        by_person.keyed().tumbling(WINDOW).fold("seen", |seen: &mut Seen, name| match name {
            Some(name) => seen.name = Some(name.clone()),
            None => seen.has_sold = true,
        });
    seen.filter_map(|Windowed { key: id, start: window, value: seen, .. }| {
        Some(NewSeller { id, name: seen.name.filter(|_| seen.has_sold)?, window })
    })
}

/// Query 11, sessions: how many bids each bidder made in each session.
pub(super) fn sessions(events: Stream<Event>) -> Stream<Windowed<u64, u64>> {
    let by_bidder = bids(events, |bid| bid.bidder).keyed();
    let (sessions, _late) = by_bidder.sessions(GAP).fold(
        "sessions",
        |bids: &mut u64, ()| *bids += 1,
        |bids, more| *bids += more,
    );
    sessions
}
