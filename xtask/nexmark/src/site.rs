//! Makes the event with any index, with the sizes, mix and skew of the suite's generator.
//!
//! It must agree with the peer's `Site.java`, draw for draw.

use std::sync::LazyLock;

use holdpoint::Timestamp;

use crate::event::{Auction, Bid, Event, Person};

/// A round is one person, three auctions and 46 bids.
pub(crate) const ROUND: u64 = 50;
const START_MS: u64 = 1_700_000_000_000;
const FIRST_ID: u64 = 1000;

/// Mean sizes, counted as the suite counts them: it leaves out a bid's channel and address.
const PERSON_BYTES: usize = 200;
const AUCTION_BYTES: usize = 500;
const BID_BYTES: usize = 100;

const FIRST_NAMES: [&str; 11] =
    ["Ada", "Bruno", "Chidi", "Dana", "Emre", "Farah", "Goran", "Hana", "Ingrid", "Jonas", "Keiko"];
const LAST_NAMES: [&str; 9] =
    ["Abbott", "Berg", "Costa", "Diallo", "Eriksen", "Fischer", "Gill", "Huang", "Ivanov"];
#[rustfmt::skip]
const CITIES: [&str; 10] =
    ["Tucson", "Sacramento", "Santa Barbara", "Nampa", "Eugene", "Salem", "Spokane", "Tacoma", "Yuma", "Laramie"];
const STATES: [&str; 6] = ["AZ", "CA", "ID", "OR", "WA", "WY"];
const HOT_CHANNELS: [&str; 4] = ["Apple", "Google", "Facebook", "Baidu"];

/// Each text of an event is a copy of a piece of this.
static LETTERS: LazyLock<String> = LazyLock::new(|| {
    (0..1 << 20).map(|i| char::from(b'a' + Dice::new((1 << 50) + i).below(26) as u8)).collect()
});

/// Equal ratios from 100 to 100 million. Unlike a power, a product is the same in every language.
static PRICES: LazyLock<Vec<u64>> = LazyLock::new(|| {
    let steps = std::iter::successors(Some(100.0_f64), |price| Some(price * 1.003_378_622_1));
    steps.take(4097).map(|price| price as u64).collect()
});

/// The names and addresses of the four hot channels, and of ten thousand others.
static CHANNELS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let channel = |number: usize| {
        let mut dice = Dice::new((1 << 51) + number as u64);
        let folders = [dice.word(5), dice.word(5), dice.word(5)].join("/");
        let mut url = format!("https://www.example.com/{folders}/item.htm?query=1");
        if let Some(name) = HOT_CHANNELS.get(number) {
            return (name.to_string(), url);
        }
        if dice.below(10) > 0 {
            url += &format!("&channel_id={}", dice.below(1 << 31));
        }
        (format!("channel-{}", number - 4), url)
    };
    (0..10_004).map(channel).collect()
});

#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub(crate) micros_between_events: u64,
}

impl Site {
    /// Ten thousand events a second.
    pub(crate) const STANDARD: Self = Self { micros_between_events: 100 };

    #[inline]
    pub(crate) fn event(self, index: u64) -> Event {
        let (mut dice, round) = (Dice::new(index), index / ROUND);
        let millis = START_MS + index * self.micros_between_events / 1000;
        let time = Timestamp::from_millis(millis as i64);
        match index % ROUND {
            0 => Event::Person(person(&mut dice, round, time)),
            place @ 1..=3 => Event::Auction(self.auction(&mut dice, 3 * round + place - 1, time)),
            _ => Event::Bid(bid(&mut dice, round, time)),
        }
    }

    fn auction(self, dice: &mut Dice, number: u64, time: Timestamp) -> Box<Auction> {
        let round = number / 3;
        let seller = if dice.below(4) > 0 { round / 100 * 100 } else { dice.recent(round, 1000) };
        let (category, initial_bid) = (10 + dice.below(5), dice.price());
        let reserve = initial_bid + dice.price();
        // On average it lasts as long as it takes for a hundred more to open.
        let lasts_ms = 1 + dice.below(self.micros_between_events * 10 / 3);
        let (item, description) = (dice.word(20), dice.word(100));
        Box::new(Auction {
            id: FIRST_ID + number,
            item: item.to_owned(),
            description: description.to_owned(),
            initial_bid,
            reserve,
            time,
            expires: Timestamp::from_millis(time.as_millis() + lasts_ms as i64),
            seller: FIRST_ID + seller,
            category,
            extra: dice.padding(AUCTION_BYTES - 48 - item.len() - description.len()),
        })
    }
}

fn person(dice: &mut Dice, round: u64, time: Timestamp) -> Box<Person> {
    let name = [dice.pick(&FIRST_NAMES), " ", dice.pick(&LAST_NAMES)].concat();
    let email = [dice.word(7), "@", dice.word(5), ".com"].concat();
    let digit = |place| if place % 5 == 4 { ' ' } else { char::from(b'0' + dice.below(10) as u8) };
    let card: String = (0..19).map(digit).collect();
    let (city, state) = (dice.pick(&CITIES), dice.pick(&STATES));
    let used = 8 + name.len() + email.len() + card.len() + city.len() + state.len();
    let (city, state, extra) = (city.into(), state.into(), dice.padding(PERSON_BYTES - used));
    Box::new(Person { id: FIRST_ID + round, name, email, card, city, state, time, extra })
}

/// Half of the bids go to one hot auction, and three in four come from one hot bidder.
#[inline]
fn bid(dice: &mut Dice, round: u64, time: Timestamp) -> Bid {
    let newest = 3 * round + 2;
    let auction = if dice.below(2) > 0 { newest / 100 * 100 } else { dice.recent(newest, 101) };
    let bidder = if dice.below(4) > 0 { round / 100 * 100 + 1 } else { dice.recent(round, 1000) };
    let price = dice.price();
    let channel = if dice.below(2) > 0 { dice.below(4) } else { 4 + dice.below(10_000) };
    let (channel, url) = &CHANNELS[channel as usize];
    Bid {
        auction: FIRST_ID + auction,
        bidder: FIRST_ID + bidder,
        price,
        channel: channel.into(),
        url: url.into(),
        time,
        extra: dice.padding(BID_BYTES - 32),
    }
}

/// SplitMix64's output number `index`.
#[inline]
pub(crate) fn mix(index: u64) -> u64 {
    let z = index.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// The number of the next draw. Each seed has 32 of its own.
struct Dice(u64);

impl Dice {
    fn new(seed: u64) -> Self {
        Self(seed << 5)
    }

    #[inline]
    fn below(&mut self, limit: u64) -> u64 {
        self.0 += 1;
        ((mix(self.0 - 1) >> 32) * limit) >> 32
    }

    fn pick(&mut self, texts: &[&'static str]) -> &'static str {
        texts[self.below(texts.len() as u64) as usize]
    }

    /// One of the `count` latest ids, or one of the next ten.
    #[inline]
    fn recent(&mut self, newest: u64, count: u64) -> u64 {
        let oldest = (newest + 1).saturating_sub(count);
        oldest + self.below(newest + 11 - oldest)
    }

    #[inline]
    fn price(&mut self) -> u64 {
        let step = &PRICES[self.below(4096) as usize..];
        step[0] + self.below(step[1] - step[0] + 1)
    }

    #[inline]
    fn letters(&mut self, length: u64) -> &'static str {
        let from = self.below((1 << 20) - 1024);
        &LETTERS[from as usize..(from + length) as usize]
    }

    /// At least three letters, and fewer than `limit`.
    fn word(&mut self, limit: u64) -> &'static str {
        let length = 3 + self.below(limit - 3);
        self.letters(length)
    }

    /// Within a fifth of `mean` letters.
    #[inline]
    fn padding(&mut self, mean: usize) -> String {
        let spread = (mean as u64 + 2) / 5;
        let length = mean as u64 - spread + self.below(2 * spread);
        self.letters(length).to_owned()
    }
}
