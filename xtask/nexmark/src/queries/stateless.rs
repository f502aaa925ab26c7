//! The queries that look at one bid at a time.

use std::collections::HashMap;

use holdpoint::Stream;

use super::{bids, minutes};
use crate::event::{Bid, Event};
use crate::row::Row;

const MILLI_EUROS_A_DOLLAR: u64 = 908;
const SIDE_ROWS: u64 = 10_000;

fn start(bid: &Bid, rate: u64) -> Row {
    Row::new().numbers([bid.auction, bid.bidder, bid.price * rate])
}

/// Query 0: every bid.
pub(super) fn pass_through(events: Stream<Event>) -> Stream<Row> {
    bids(events, |bid| Some(start(&bid, 1).time(bid.time).text(&bid.extra)))
}

/// Query 1: every bid, in euros.
pub(super) fn in_euros(events: Stream<Event>) -> Stream<Row> {
    bids(events, |bid| Some(start(&bid, MILLI_EUROS_A_DOLLAR).time(bid.time).text(&bid.extra)))
}

/// Query 2: the prices bid in one auction of every 123.
pub(super) fn selection(events: Stream<Event>) -> Stream<Row> {
    bids(events, |bid| {
        bid.auction.is_multiple_of(123).then(|| Row::new().numbers([bid.auction, bid.price]))
    })
}

/// Query 13: each bid with its row of a small table that never changes.
pub(super) fn side_input(events: Stream<Event>) -> Stream<Row> {
    let side: HashMap<_, _> = (0..SIDE_ROWS).map(|key| (key, key.to_string())).collect();
    bids(events, move |bid| {
        Some(start(&bid, 1).time(bid.time).text(side.get(&(bid.auction % SIDE_ROWS))?))
    })
}

/// Query 14: the bids of 1 to 50 million euros, with their time of day and a count of one letter.
pub(super) fn calculation(events: Stream<Event>) -> Stream<Row> {
    bids(events, |bid| {
        (1_000_000_001..50_000_000_000).contains(&(bid.price * MILLI_EUROS_A_DOLLAR)).then(|| {
            let period = match minutes(bid.time) / 60 % 24 {
                7 | 19 => "otherTime",
                8..=18 => "dayTime",
                _ => "nightTime",
            };
            let letters = bid.extra.bytes().filter(|letter| *letter == b'c').count();
            let row = start(&bid, MILLI_EUROS_A_DOLLAR).text(period).time(bid.time);
            row.text(&bid.extra).number(letters as u64)
        })
    })
}

/// Query 21: the bids whose channel has an id, by its name or in its address.
pub(super) fn channel_ids(events: Stream<Event>) -> Stream<Row> {
    const KNOWN: [(&str, &str); 4] =
        [("apple", "0"), ("google", "1"), ("facebook", "2"), ("baidu", "3")];
    bids(events, |bid| {
        let id = match KNOWN.iter().find(|(name, _)| bid.channel.eq_ignore_ascii_case(name)) {
            Some((_, id)) => id,
            None => bid.url.split('&').find_map(|part| part.strip_prefix("channel_id="))?,
        };
        Some(start(&bid, 1).text(&bid.channel).text(id))
    })
}

/// Query 22: each bid with the first three folders of its address.
pub(super) fn directories(events: Stream<Event>) -> Stream<Row> {
    bids(events, |bid| {
        let folders = bid.url.split(['/']).skip(3).take(3);
        Some(folders.fold(start(&bid, 1).text(&bid.channel), Row::text))
    })
}
