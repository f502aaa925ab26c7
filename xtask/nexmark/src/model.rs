//! Each query's final result, worked out from all the events at once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use holdpoint::Timestamp;

use crate::event::{Auction, Bid, Event, Person};
use crate::row::Row;

const DAY_MS: u64 = 86_400_000;
const BANDS: [std::ops::Range<u64>; 4] =
    [0..u64::MAX, 0..10_000, 10_000..1_000_000, 1_000_000..u64::MAX];

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) people: Vec<Person>,
    pub(crate) auctions: Vec<Auction>,
    /// In time order.
    pub(crate) bids: Vec<Bid>,
}

fn ms(time: Timestamp) -> u64 {
    time.as_millis() as u64
}

fn row<const N: usize>(numbers: [u64; N]) -> Row {
    Row::new().numbers(numbers)
}

fn groups<K: Ord, T>(items: impl IntoIterator<Item = (K, T)>) -> BTreeMap<K, Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    items.into_iter().for_each(|(key, item)| groups.entry(key).or_default().push(item));
    groups
}

/// The highest first, and of those the earliest.
fn ranked(mut bids: Vec<&Bid>) -> Vec<&Bid> {
    bids.sort_by_key(|bid| Reverse(bid.price));
    bids
}

/// How many different values the bids of each band have.
fn distinct<V: Ord>(bids: &[&Bid], value: impl Fn(&Bid) -> V) -> [u64; 4] {
    BANDS.map(|band| {
        let within = bids.iter().filter(|bid| band.contains(&bid.price));
        within.map(|bid| value(bid)).collect::<BTreeSet<_>>().len() as u64
    })
}

fn counts(bids: &[&Bid]) -> [u64; 4] {
    BANDS.map(|band| bids.iter().filter(|bid| band.contains(&bid.price)).count() as u64)
}

fn bidding(row: Row, bids: &[&Bid]) -> Row {
    let row = row.numbers(counts(bids)).numbers(distinct(bids, |bid| bid.bidder));
    row.numbers(distinct(bids, |bid| bid.auction))
}

impl Model {
    pub(crate) fn new(events: impl Iterator<Item = Event>) -> Self {
        let mut model = Self::default();
        events.for_each(|event| match event {
            Event::Person(person) => model.people.push(*person),
            Event::Auction(auction) => model.auctions.push(*auction),
            Event::Bid(bid) => model.bids.push(bid),
        });
        model
    }

    pub(crate) fn rows(&self, query: u64) -> Vec<Row> {
        let day = |bid: &Bid| ms(bid.time) / DAY_MS;
        match query {
            3 => self.local_items(),
            4 => {
                let prices =
                    groups(self.sales().map(|(auction, bid)| (auction.category, bid.price)));
                let mean = |prices: &[u64]| prices.iter().sum::<u64>() / prices.len() as u64;
                prices.iter().map(|(category, prices)| row([*category, mean(prices)])).collect()
            }
            5 => self.hot_items(),
            7 => self.each(
                |bid| ms(bid.time) / 10_000,
                |_, bids| {
                    let bid = ranked(bids)[0];
                    [row([bid.auction, bid.bidder, bid.price, ms(bid.time)]).text(&bid.extra)]
                },
            ),
            8 => self.new_sellers(),
            9 => self.winning_bids(),
            11 => self.each(
                |bid| bid.bidder,
                |bidder, bids| {
                    let sessions = bids.chunk_by(|a, b| ms(b.time) - ms(a.time) < 10_000);
                    let session = |bids: &[&Bid]| {
                        let (first, last) = (ms(bids[0].time), ms(bids[bids.len() - 1].time));
                        row([bidder, bids.len() as u64, first, last + 10_000])
                    };
                    sessions.map(session).collect::<Vec<_>>()
                },
            ),
            15 => self.each(day, |day, bids| [bidding(row([day]), &bids)]),
            16 => self.each(
                |bid| (bid.channel.clone(), day(bid)),
                |(channel, day), bids| {
                    let minute = ms(bids[bids.len() - 1].time) % DAY_MS / 60_000;
                    [bidding(Row::new().text(&channel).numbers([day, minute]), &bids)]
                },
            ),
            17 => self.each(
                |bid| (bid.auction, day(bid)),
                |(auction, day), bids| {
                    let prices: Vec<_> = ranked(bids.clone()).iter().map(|bid| bid.price).collect();
                    let (sum, count) = (prices.iter().sum::<u64>(), prices.len());
                    let row = row([auction, day]).numbers(counts(&bids));
                    [row.numbers([prices[count - 1], prices[0], sum / count as u64, sum])]
                },
            ),
            18 => self.each(
                |bid| (bid.auction, bid.bidder),
                |(auction, bidder), bids| {
                    bids.last().map(|bid| row([auction, bidder, bid.price]).details(bid))
                },
            ),
            19 => self.each(
                |bid| bid.auction,
                |auction, bids| {
                    let top = (1..=10).zip(ranked(bids));
                    top.map(move |(rank, bid)| {
                        row([auction, rank, bid.bidder, bid.price]).details(bid)
                    })
                },
            ),
            _ => self.bids.iter().filter_map(|bid| self.of_one_bid(query, bid)).collect(),
        }
    }

    /// The rows of each group of bids.
    fn each<'a, K: Ord, R: IntoIterator<Item = Row>>(
        &'a self,
        key: impl Fn(&Bid) -> K,
        rows: impl Fn(K, Vec<&'a Bid>) -> R,
    ) -> Vec<Row> {
        let groups = groups(self.bids.iter().map(|bid| (key(bid), bid)));
        groups.into_iter().flat_map(|(key, bids)| rows(key, bids)).collect()
    }

    fn of_one_bid(&self, query: u64, bid: &Bid) -> Option<Row> {
        let Bid { auction, bidder, price, ref channel, ref url, time, ref extra } = *bid;
        let (dollars, euros) = (row([auction, bidder, price]), row([auction, bidder, price * 908]));
        let utc = jiff::Timestamp::from_millisecond(time.as_millis()).unwrap().to_string();
        Some(match query {
            0 => dollars.time(time).text(extra),
            1 => euros.time(time).text(extra),
            2 if auction % 123 == 0 => row([auction, price]),
            10 => {
                let (time, day, minute) = (ms(time), &utc[..10], &utc[11..16]);
                Row::new()
                    .text(&format!("{auction},{bidder},{price},{time},{extra},{day},{minute}"))
            }
            12 => row([bidder]),
            13 => dollars.time(time).text(&(auction % 10_000).to_string()),
            14 if price as f64 * 0.908 > 1e6 && price as f64 * 0.908 < 5e7 => {
                let period = match &utc[11..13] {
                    hour if ("08"..="18").contains(&hour) => "dayTime",
                    hour if ("07"..="19").contains(&hour) => "otherTime",
                    _ => "nightTime",
                };
                euros.text(period).time(time).text(extra).number(extra.matches('c').count() as u64)
            }
            20 => {
                let it = self.auctions.iter().find(|it| it.id == auction && it.category == 10)?;
                dollars.details(bid).auction(it)
            }
            21 => dollars.text(channel).text(match &*channel.to_lowercase() {
                "apple" => "0",
                "google" => "1",
                "facebook" => "2",
                "baidu" => "3",
                _ => url.split_once("&channel_id=")?.1,
            }),
            22 => {
                let parts: Vec<_> = url.split('/').collect();
                dollars.text(channel).text(parts[3]).text(parts[4]).text(parts[5])
            }
            _ => return None,
        })
    }

    fn local_items(&self) -> Vec<Row> {
        let items = self.auctions.iter().filter(|it| it.category == 10).filter_map(|auction| {
            let seller = self.people.iter().find(|person| person.id == auction.seller)?;
            let row = Row::new().text(&seller.name).text(&seller.city).text(&seller.state);
            ["CA", "ID", "OR"].contains(&&*seller.state).then_some(row.number(auction.id))
        });
        items.collect()
    }

    fn sales(&self) -> impl Iterator<Item = (&Auction, &Bid)> {
        self.auctions.iter().filter_map(|it| {
            let counts =
                |bid: &&Bid| bid.auction == it.id && (it.time..=it.expires).contains(&bid.time);
            Some((it, *ranked(self.bids.iter().filter(counts).collect()).first()?))
        })
    }

    fn winning_bids(&self) -> Vec<Row> {
        let sale = |(auction, bid): (&Auction, &Bid)| {
            let row = row([auction.id]).auction(auction);
            row.numbers([bid.bidder, bid.price, ms(bid.time)]).text(&bid.extra)
        };
        self.sales().map(sale).collect()
    }

    fn hot_items(&self) -> Vec<Row> {
        let windows = groups(self.bids.iter().flat_map(|bid| {
            (1..=5).map(move |ahead| ((ms(bid.time) / 2000 + ahead) * 2000, (bid.auction, ())))
        }));
        let mut rows = Vec::new();
        for (end, bids) in windows {
            let auctions = groups(bids);
            let most = auctions.values().map(Vec::len).max().unwrap();
            let hottest = auctions.iter().filter(|(_, bids)| bids.len() == most);
            rows.extend(hottest.map(|(auction, _)| row([end, *auction, most as u64])));
        }
        rows
    }

    fn new_sellers(&self) -> Vec<Row> {
        let window = |time| ms(time) / 10_000 * 10_000;
        let sellers = self.people.iter().filter(|person| {
            let sells =
                |it: &Auction| it.seller == person.id && window(it.time) == window(person.time);
            self.auctions.iter().any(sells)
        });
        sellers.map(|it| row([it.id]).text(&it.name).number(window(it.time))).collect()
    }
}
