//! A row of a result, of which only a digest is kept. It must agree with the peer's `Row.java`.

use holdpoint::Timestamp;

use crate::event::{Auction, Bid};
use crate::site::mix;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    columns: u64,
    pub(crate) effect: Effect,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Effect {
    /// It counts this many times.
    Add(u64),
    /// It takes the place of the row with this key.
    Replace(u64),
}

impl Row {
    pub(crate) fn new() -> Self {
        Self { columns: 1, effect: Effect::Add(1) }
    }

    #[inline]
    pub(crate) fn number(self, number: u64) -> Self {
        let columns = (self.columns ^ number).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29);
        Self { columns, ..self }
    }

    #[inline]
    pub(crate) fn numbers(self, numbers: impl IntoIterator<Item = u64>) -> Self {
        numbers.into_iter().fold(self, Self::number)
    }

    #[inline]
    pub(crate) fn time(self, time: Timestamp) -> Self {
        self.number(time.as_millis() as u64)
    }

    /// Takes eight bytes at a time. The last eight may overlap those before.
    #[inline]
    pub(crate) fn text(self, text: &str) -> Self {
        let (bytes, row) = (text.as_bytes(), self.number(text.len() as u64));
        let Some(last) = bytes.last_chunk() else {
            return row.number(bytes.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)));
        };
        let (words, _) = bytes[..bytes.len() - 1].as_chunks();
        row.numbers(words.iter().copied().map(u64::from_le_bytes)).number(u64::from_le_bytes(*last))
    }

    /// The columns of an auction that follow its id.
    pub(crate) fn auction(self, it: &Auction) -> Self {
        let row = self.text(&it.item).text(&it.description).numbers([it.initial_bid, it.reserve]);
        row.time(it.time).time(it.expires).numbers([it.seller, it.category]).text(&it.extra)
    }

    /// The columns of a bid that follow its price.
    #[inline]
    pub(crate) fn details(self, bid: &Bid) -> Self {
        self.text(&bid.channel).text(&bid.url).time(bid.time).text(&bid.extra)
    }

    /// Makes the columns so far the row's key.
    #[inline]
    pub(crate) fn keyed(self) -> Self {
        Self { effect: Effect::Replace(self.digest()), ..self }
    }

    pub(crate) fn times(self, times: u64) -> Self {
        Self { effect: Effect::Add(times), ..self }
    }

    #[inline]
    pub(crate) fn digest(self) -> u64 {
        mix(self.columns)
    }
}
