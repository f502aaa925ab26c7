//! The joins without a window. One side has unique keys, so the other waits only until that comes.

use std::time::Duration;

use holdpoint::operators::KeyedStreamExt;
use holdpoint::{Either, Stream};

use crate::event::Event;
use crate::row::Row;

/// Query 3: the auctions of category 10 whose sellers live in California, Idaho or Oregon.
pub(super) fn local_items(events: Stream<Event>) -> Stream<Row> {
    let wanted = events.filter_map(|event| match event {
        Event::Auction(it) if it.category == 10 => Some(Either::Left((it.seller, it.id))),
        Event::Person(it) if matches!(&*it.state, "CA" | "ID" | "OR") => {
            Some(Either::Right((it.id, (it.name, it.city, it.state))))
        }
        _ => None,
    });
    let (auctions, sellers) = wanted.split(|side| side);
    let join = auctions.keyed().latest_join(sellers.keyed()).wait(Duration::MAX);
    join.inner("sellers", |_, auction, (name, city, state)| {
        Row::new().text(name).text(city).text(state).number(auction)
    })
}

/// Query 20: each bid in category 10, with its auction.
pub(super) fn bids_with_auctions(events: Stream<Event>) -> Stream<Row> {
    // An auction of another category is a `None`, so that its bids do not wait.
    let wanted = events.filter_map(|event| match event {
        Event::Bid(bid) => Some(Either::Left((bid.auction, bid))),
        Event::Auction(it) => Some(Either::Right((it.id, (it.category == 10).then_some(it)))),
        Event::Person(_) => None,
    });
    let (bids, auctions) = wanted.split(|side| side);
    let join = bids.keyed().latest_join(auctions.keyed()).wait(Duration::MAX);
    let rows = join.inner("auctions", |&id, bid, auction| {
        let auction = auction.as_deref()?;
        Some(Row::new().numbers([id, bid.bidder, bid.price]).details(&bid).auction(auction))
    });
    rows.filter_map(|row| row)
}
