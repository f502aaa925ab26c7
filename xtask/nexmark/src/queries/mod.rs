//! The queries. Each drops the columns that it does not need before it sends a record on.
//!
//! Each input is in time order, so no record is late and the streams of late ones go unused.

mod bid_log;
mod joins;
mod reports;
mod stateless;
mod windows;
mod winners;

use std::cmp::Reverse;
use std::path::Path;

use holdpoint::{Stream, Timestamp};

use self::Query::{Files, Rows};
use crate::event::{Bid, Event};
use crate::row::Row;

pub(crate) enum Query {
    Rows(fn(Stream<Event>) -> Stream<Row>),
    Files(fn(Stream<Event>, &Path)),
}

pub(crate) const ALL: &[(u64, Query)] = &[
    (0, Rows(stateless::pass_through)),
    (1, Rows(stateless::in_euros)),
    (2, Rows(stateless::selection)),
    (3, Rows(joins::local_items)),
    (4, Rows(winners::category_prices)),
    (5, Rows(windows::hot_items)),
    (7, Rows(windows::highest_bids)),
    (8, Rows(windows::new_sellers)),
    (9, Rows(winners::winning_bids)),
    (10, Files(bid_log::write)),
    (11, Rows(windows::sessions)),
    (12, Rows(windows::bids_by_the_clock)),
    (13, Rows(stateless::side_input)),
    (14, Rows(stateless::calculation)),
    (15, Rows(reports::days)),
    (16, Rows(reports::channels)),
    (17, Rows(reports::auctions)),
    (18, Rows(reports::last_bids)),
    (19, Rows(reports::top_bids)),
    (20, Rows(joins::bids_with_auctions)),
    (21, Rows(stateless::channel_ids)),
    (22, Rows(stateless::directories)),
];

/// What `change` makes of each bid, if anything.
fn bids<T: 'static>(
    events: Stream<Event>,
    mut change: impl FnMut(Bid) -> Option<T> + 'static,
) -> Stream<T> {
    events.filter_map(move |event| match event {
        Event::Bid(bid) => change(bid),
        _ => None,
    })
}

/// Of two bids at one price, the earlier wins.
fn merit(bid: &Bid) -> (u64, Reverse<Timestamp>) {
    (bid.price, Reverse(bid.time))
}

/// Whole minutes since 1970.
fn minutes(time: Timestamp) -> u64 {
    time.as_millis() as u64 / 60_000
}
