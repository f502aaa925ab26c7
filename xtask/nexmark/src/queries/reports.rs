//! The queries that keep a table up to date. Each emits a row as soon as a bid changes it.

use holdpoint::operators::KeyedStreamExt;
use holdpoint::{
    BoxError, Key, KeyScope, KeyedOperator, MapState, Output, StateError, Stream, ValueState,
};
use serde::{Deserialize, Serialize};

use super::{bids, merit, minutes};
use crate::event::{Bid, Event, Label};
use crate::row::Row;

const DAY_MINUTES: u64 = 24 * 60;

/// A count in all, and then one for each [`band`].
type Counts = [u64; 4];

fn band(price: u64) -> usize {
    1 + usize::from(price >= 10_000) + usize::from(price >= 1_000_000)
}

fn day(bid: &Bid) -> u64 {
    minutes(bid.time) / DAY_MINUTES
}

/// Query 15: each day's bids, bidders and auctions, by band of price.
///
/// A day is one key, and so one worker's work. Steps before it therefore find the new ids on all workers.
pub(super) fn days(events: Stream<Event>) -> Stream<Row> {
    let note = |seen: &mut u8, band| {
        let known = std::mem::replace(seen, *seen | bits(band));
        bits(band) & !known
    };
    let by_bidder =
        bids(events, |bid| Some(((day(&bid), bid.bidder), (bid.auction, band(bid.price) as u8))));
    let by_auction = by_bidder.keyed().process("bidders", move |(auction, band), seen, out| {
        out.emit(((out.key().0, auction), (band, note(seen, band))));
    });
    let by_day = by_auction.keyed().process("auctions", move |(band, bidder), seen, out| {
        out.emit((out.key().0, (band, [bidder, note(seen, band)])));
    });
    by_day.keyed().process("days", |(band, new), report: &mut Report, out| {
        let row = Row::new().number(*out.key()).keyed();
        out.emit(row.numbers(report.add(band, new)));
    })
}

/// Query 16: the same for each channel, with the minute of its last bid.
pub(super) fn channels(events: Stream<Event>) -> Stream<Row> {
    let by_channel = bids(events, |bid| {
        let (day, sighting) = (day(&bid), Sighting::of(&bid));
        Some(((bid.channel, day), sighting))
    });
    by_channel.keyed().operator("bidding", |context| {
        context.skip_finish();
        let (bidders, auctions) = (context.map("bidders")?, context.map("auctions")?);
        Ok(Bidding { report: context.value("report")?, bidders, auctions })
    })
}

/// Query 17: each auction's bids and prices on each day.
pub(super) fn auctions(events: Stream<Event>) -> Stream<Row> {
    #[derive(Default, Serialize, Deserialize)]
    struct Prices {
        bids: Counts,
        lowest: u64,
        highest: u64,
        sum: u64,
    }

    let prices = bids(events, |bid| Some(((bid.auction, day(&bid)), bid.price)));
    prices.keyed().process("prices", |price, it: &mut Prices, out| {
        it.lowest = if it.bids[0] == 0 { price } else { it.lowest.min(price) };
        it.highest = it.highest.max(price);
        it.sum += price;
        it.bids[0] += 1;
        it.bids[band(price)] += 1;
        let &(auction, day) = out.key();
        let row = Row::new().numbers([auction, day]).keyed().numbers(it.bids);
        out.emit(row.numbers([it.lowest, it.highest, it.sum / it.bids[0], it.sum]));
    })
}

/// Query 18: each bidder's last bid in each auction.
pub(super) fn last_bids(events: Stream<Event>) -> Stream<Row> {
    let by_both = bids(events, Some).key_by(|bid| (bid.auction, bid.bidder));
    by_both.keep_latest("latest", |bid| bid.time).map(|bid| {
        Row::new().numbers([bid.auction, bid.bidder]).keyed().number(bid.price).details(&bid)
    })
}

/// Query 19: the ten highest bids in each auction.
pub(super) fn top_bids(events: Stream<Event>) -> Stream<Row> {
    bids(events, Some).key_by(|bid| bid.auction).top_with("top", 10, merit, |&key, rank, bid| {
        let row = Row::new().numbers([key, rank as u64]).keyed();
        row.numbers([bid.bidder, bid.price]).details(bid)
    })
}

#[derive(Serialize, Deserialize)]
struct Sighting {
    auction: u64,
    bidder: u64,
    band: u8,
    minute: u16,
}

impl Sighting {
    fn of(bid: &Bid) -> Self {
        let (band, minute) = (band(bid.price) as u8, (minutes(bid.time) % DAY_MINUTES) as u16);
        Self { auction: bid.auction, bidder: bid.bidder, band, minute }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Report {
    minute: u16,
    /// Of bids, bidders and auctions.
    counts: [Counts; 3],
}

impl Report {
    /// Counts a bid, given the [`bits`] that are new for its bidder and its auction.
    fn add(&mut self, band: u8, [bidder, auction]: [u8; 2]) -> impl Iterator<Item = u64> {
        for (counts, new) in self.counts.iter_mut().zip([bits(band), bidder, auction]) {
            counts[0] += u64::from(new & 1);
            counts[usize::from(band)] += u64::from(new >> band);
        }
        self.counts.as_flattened().iter().copied()
    }
}

/// A bit for each of the [`Counts`] that a bid in this band belongs to.
fn bits(band: u8) -> u8 {
    1 | 1 << band
}

/// For each id, the [`bits`] of its bids.
type Seen = MapState<u64, u8>;

/// Eight distinct counts in one step.
struct Bidding {
    report: ValueState<Report>,
    bidders: Seen,
    auctions: Seen,
}

/// Sets an id's `bits`, and returns those that are new.
fn note<K: Key>(
    seen: Seen,
    scope: &mut KeyScope<'_, K>,
    id: u64,
    bits: u8,
) -> Result<u8, StateError> {
    let known = seen.get(scope, &id)?.copied().unwrap_or(0);
    if bits & !known != 0 {
        seen.insert(scope, id, known | bits)?;
    }
    Ok(bits & !known)
}

impl KeyedOperator<(Label, u64), Sighting> for Bidding {
    type Output = Row;

    fn process(
        &mut self,
        Sighting { auction, bidder, band, minute }: Sighting,
        scope: &mut KeyScope<'_, (Label, u64)>,
        out: &mut Output<Row>,
    ) -> Result<(), BoxError> {
        let (channel, day) = scope.key();
        let bidder = note(self.bidders, scope, bidder, bits(band))?;
        let auction = note(self.auctions, scope, auction, bits(band))?;
        let report = self.report.get_or_default(scope)?;
        report.minute = report.minute.max(minute);
        let row = Row::new().text(channel).number(*day).keyed().number(report.minute.into());
        out.emit(row.numbers(report.add(band, [bidder, auction])));
        Ok(())
    }
}
