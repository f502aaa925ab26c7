//! The queries about the bid that wins each auction.

use std::cmp::Reverse;
use std::time::Duration;

use holdpoint::{
    BoxError, Data, KeyScope, KeyedOperator, ListState, Output, Stream, Timer, Timestamp,
    ValueState,
};
use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::row::Row;

/// Query 4: the mean winning price in each category, as it changes.
pub(super) fn category_prices(events: Stream<Event>) -> Stream<Row> {
    let actions = events.filter_map(|event| match event {
        Event::Bid(bid) => {
            Some((bid.auction, Action::Bid(Offer { price: bid.price, time: bid.time, rest: () })))
        }
        Event::Auction(it) => {
            Some((it.id, Action::Open(Lot { from: it.time, to: it.expires, rest: it.category })))
        }
        Event::Person(_) => None,
    });
    let prices = sales(actions).map(|(category, offer)| (category, offer.price));
    prices.keyed().process("means", |price, (count, sum): &mut (u64, u64), out| {
        (*count, *sum) = (*count + 1, *sum + price);
        out.emit(Row::new().number(*out.key()).keyed().number(*sum / *count));
    })
}

/// Query 9: each auction with its winning bid.
pub(super) fn winning_bids(events: Stream<Event>) -> Stream<Row> {
    let actions = events.filter_map(|event| match event {
        Event::Bid(bid) => {
            let offer = Offer { price: bid.price, time: bid.time, rest: (bid.bidder, bid.extra) };
            Some((bid.auction, Action::Bid(offer)))
        }
        Event::Auction(it) => {
            Some((it.id, Action::Open(Lot { from: it.time, to: it.expires, rest: it })))
        }
        Event::Person(_) => None,
    });
    sales(actions).map(|(auction, Offer { price, time, rest: (bidder, extra) })| {
        let row = Row::new().number(auction.id).auction(&auction);
        row.numbers([bidder, price]).time(time).text(&extra)
    })
}

/// An auction, which takes bids from one time to another, both included.
#[derive(Serialize, Deserialize)]
struct Lot<A> {
    from: Timestamp,
    to: Timestamp,
    rest: A,
}

#[derive(Serialize, Deserialize)]
struct Offer<B> {
    price: u64,
    time: Timestamp,
    rest: B,
}

#[derive(Serialize, Deserialize)]
enum Action<A, B> {
    Open(Lot<A>),
    Bid(Offer<B>),
}

/// Each auction with its best bid, when it expires. An interval join would hold every bid until then.
fn sales<A: Data, B: Data>(actions: Stream<(u64, Action<A, B>)>) -> Stream<(A, Offer<B>)> {
    actions.keyed().operator("sales", |context| {
        context.skip_finish();
        Ok(Sales { open: context.value("open")?, early: context.list("early")? })
    })
}

#[derive(Serialize, Deserialize)]
struct Open<A, B> {
    lot: Lot<A>,
    best: Option<Offer<B>>,
}

impl<A, B> Open<A, B> {
    fn take(&mut self, offer: Offer<B>) {
        let merit = |offer: &Offer<B>| (offer.price, Reverse(offer.time));
        if (self.lot.from..=self.lot.to).contains(&offer.time)
            && self.best.as_ref().is_none_or(|best| merit(&offer) > merit(best))
        {
            self.best = Some(offer);
        }
    }
}

struct Sales<A, B> {
    open: ValueState<Open<A, B>>,
    /// The bids that arrived before their auction.
    early: ListState<Offer<B>>,
}

impl<A: Data, B: Data> KeyedOperator<u64, Action<A, B>> for Sales<A, B> {
    type Output = (A, Offer<B>);

    fn process(
        &mut self,
        action: Action<A, B>,
        scope: &mut KeyScope<'_, u64>,
        _: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        match action {
            Action::Bid(offer) => match self.open.get_mut(scope)? {
                Some(open) => open.take(offer),
                None => self.early.push(scope, offer)?,
            },
            Action::Open(lot) => {
                scope.set_timer(Timer::EventTime(lot.to + Duration::from_millis(1)))?;
                let mut open = Open { lot, best: None };
                self.early.take(scope)?.into_iter().for_each(|offer| open.take(offer));
                self.open.set(scope, open)?;
            }
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        scope: &mut KeyScope<'_, u64>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        if let Some(Open { lot, best: Some(best) }) = self.open.remove(scope)? {
            out.emit((lot.rest, best));
        }
        Ok(())
    }
}
