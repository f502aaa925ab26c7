//! The queries with windows.

use std::time::Duration;

use holdpoint::operators::{Top, WindowedStreamExt, WindowsExt};
use holdpoint::{Stream, Windowed};

use super::{bids, merit};
use crate::event::Event;
use crate::row::Row;

const SIZE: Duration = Duration::from_secs(10);
const SLIDE: Duration = Duration::from_secs(2);

fn count(bids: &mut u64, (): &()) {
    *bids += 1;
}

/// Query 5: the auctions with the most bids in the last ten seconds, every two.
pub(super) fn hot_items(events: Stream<Event>) -> Stream<Row> {
    let windows = bids(events, |bid| Some((bid.auction, ()))).keyed().sliding(SIZE, SLIDE);
    let (counts, _late) = windows.fold_merging("counts", count, |bids, more| *bids += more);
    let hottest = counts.top_keys("hottest", Top::new(1).with_ties(), |bids| *bids);
    hottest.flat_map(|Windowed { end, value, .. }| {
        value.into_iter().map(move |(auction, bids)| Row::new().time(end).numbers([auction, bids]))
    })
}

/// Query 7: the highest bid of every ten seconds.
pub(super) fn highest_bids(events: Stream<Event>) -> Stream<Row> {
    // A worker drops a bid if it has just seen a higher one in the same window.
    let mut last = (0, 0);
    let contenders = bids(events, move |bid| {
        let window = bid.time.as_millis() / SIZE.as_millis() as i64;
        (window != last.0 || bid.price >= last.1).then(|| {
            last = (window, bid.price);
            ((), bid)
        })
    });
    let (highest, _late) = contenders.keyed().tumbling(SIZE).last_by("highest", merit);
    highest.map(|Windowed { value: bid, .. }| {
        Row::new().numbers([bid.auction, bid.bidder, bid.price]).time(bid.time).text(&bid.extra)
    })
}

/// Query 8: the people who opened an auction in the ten seconds in which they joined.
pub(super) fn new_sellers(events: Stream<Event>) -> Stream<Row> {
    let by_person = events.filter_map(|event| match event {
        Event::Person(person) => Some((person.id, Some(person.name))),
        Event::Auction(auction) => Some((auction.seller, None)),
        Event::Bid(_) => None,
    });
    let note = |(name, has_sold): &mut (Option<String>, bool), seen: &Option<String>| match seen {
        Some(_) => name.clone_from(seen),
        None => *has_sold = true,
    };
    let (seen, _late) = by_person.keyed().tumbling(SIZE).fold("seen", note);
    seen.filter_map(|Windowed { key: id, start, value: (name, has_sold), .. }| {
        Some(Row::new().number(id).text(&name.filter(|_| has_sold)?).time(start))
    })
}

/// Query 11: how many bids each bidder made in each session.
pub(super) fn sessions(events: Stream<Event>) -> Stream<Row> {
    let sessions = bids(events, |bid| Some((bid.bidder, ()))).keyed().sessions(SIZE);
    let (counts, _late) = sessions.fold("sessions", count, |bids, more| *bids += more);
    counts.map(|it| Row::new().numbers([it.key, it.value]).time(it.start).time(it.end))
}

/// Query 12: how many bids each bidder made in each ten seconds of the clock. Where the windows fall
/// differs from run to run, so only each bidder's total is compared.
pub(super) fn bids_by_the_clock(events: Stream<Event>) -> Stream<Row> {
    let windows = bids(events, |bid| Some((bid.bidder, ()))).keyed().tumbling(SIZE);
    let (counts, _late) = windows.by_processing_time().fold("counts", count);
    counts.map(|it| Row::new().number(it.key).times(it.value))
}
