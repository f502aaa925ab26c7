//! Query 10: every bid as a line of CSV, in files that each checkpoint publishes.

use std::path::Path;

use holdpoint::Stream;
use holdpoint::file::FileSink;

use super::{bids, minutes};
use crate::event::{Bid, Event};

pub(super) fn write(events: Stream<Event>, folder: &Path) {
    let (mut minute, mut ending) = (None, String::new());
    let lines = FileSink::new(folder, "csv", move |bid: &Bid, line| {
        if minute.replace(minutes(bid.time)) != minute {
            let time = jiff::Timestamp::from_millisecond(bid.time.as_millis())?;
            ending = time.strftime(",%Y-%m-%d,%H:%M\n").to_string();
        }
        for number in [bid.auction, bid.bidder, bid.price, bid.time.as_millis() as u64] {
            line.extend(itoa::Buffer::new().format(number).as_bytes());
            line.push(b',');
        }
        line.extend(bid.extra.as_bytes());
        line.extend(ending.as_bytes());
        Ok(())
    });
    bids(events, Some).sink("log", lines);
}
