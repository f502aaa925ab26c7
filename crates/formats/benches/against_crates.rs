//! Nanoseconds a row or value for each parser that is written here, beside the crate that would
//! do its job. Both sides must give the same checksum.

use std::borrow::Cow;
use std::hint::black_box;
use std::time::Instant;

use bigdecimal::{BigDecimal, ToPrimitive};
use holdpoint_formats::{Decimal, Found, Origin, Parser, ReadOptions, Row, Wanted};
use serde::Deserialize;

const ROWS: i64 = 500_000;

fn text(header: &str, row: impl Fn(i64, i64, i64) -> String) -> String {
    let rows = (0..ROWS).map(|n| row(1_700_000_000_000 + n, n * 7919 % 100_000, n * 31 % 1000));
    header.to_owned() + &rows.collect::<String>()
}

fn compare(name: &str, ours: impl Fn() -> i64, library: &str, theirs: impl Fn() -> i64) {
    assert_eq!(ours(), theirs(), "{name}");
    let mut best = [f64::MAX; 2];
    for _ in 0..15 {
        for (best, side) in best.iter_mut().zip([&ours as &dyn Fn() -> i64, &theirs]) {
            let start = Instant::now();
            black_box(side());
            *best = best.min(start.elapsed().as_secs_f64() * 1e9 / ROWS as f64);
        }
    }
    let [ours, theirs] = best;
    println!("{name}: {ours:.1} ns, {library} {theirs:.1} ns, {:.2} times", theirs / ours);
}

fn rows(text: &str, fields: &[&str], mut look: impl FnMut(Row<'_>) -> i64) -> i64 {
    let wanted = Wanted::Fields(fields.iter().map(|&name| name.to_owned()).collect());
    let origin = Origin { name: "rows".as_ref(), may_grow: false };
    let parser = Parser::for_file(text.as_bytes(), true, origin, &wanted, &ReadOptions::new());
    let mut parser = parser.unwrap().unwrap();
    let (mut rest, mut sum) = (&text.as_bytes()[parser.first_row..], 0);
    while let Found::Row(length) | Found::Last(length) = parser.next(rest, true) {
        sum += look(parser.row(rest));
        rest = &rest[length..];
    }
    sum
}

fn user_and_amount(text: &str) -> i64 {
    rows(text, &["user", "amount"], |row| {
        row.text(0).unwrap().unwrap().len() as i64
            + row.decimal(1).unwrap().unwrap().to_i64().unwrap()
    })
}

fn main() {
    #[derive(Deserialize)]
    struct Event<'a> {
        #[serde(borrow)]
        user: Cow<'a, str>,
        amount: i64,
    }
    let json = text("", |ts, user, amount| {
        format!("{{\"ts\":{ts},\"user\":\"u{user}\",\"amount\":{amount}}}\n")
    });
    compare(
        "JSON",
        || user_and_amount(&json),
        "serde_json",
        || {
            let events = json.lines().map(|line| serde_json::from_str::<Event<'_>>(line).unwrap());
            events.map(|event| event.user.len() as i64 + event.amount).sum()
        },
    );

    let csv = text("ts,user,amount\n", |ts, user, amount| format!("{ts},u{user},{amount}\n"));
    compare(
        "CSV",
        || user_and_amount(&csv),
        "csv",
        || {
            let (mut reader, mut row) =
                (csv::Reader::from_reader(csv.as_bytes()), csv::StringRecord::new());
            let mut sum = 0;
            while reader.read_record(&mut row).unwrap() {
                sum += row[1].len() as i64 + row[2].parse::<i64>().unwrap();
            }
            sum
        },
    );

    let prices: Vec<_> =
        text("", |_, _, n| format!("{n}.25\n")).lines().map(str::to_owned).collect();
    compare(
        "decimal sum",
        || {
            prices
                .iter()
                .map(|it| it.parse::<Decimal>().unwrap())
                .sum::<Decimal>()
                .to_i64()
                .unwrap()
        },
        "bigdecimal",
        || {
            prices
                .iter()
                .map(|it| it.parse::<BigDecimal>().unwrap())
                .sum::<BigDecimal>()
                .to_i64()
                .unwrap()
        },
    );

    let time = |ts| jiff::Timestamp::from_millisecond(ts).unwrap();
    let times = text("t,x\n", |ts, _, _| format!("{},x\n", time(ts)));
    compare(
        "RFC 3339 row",
        || rows(&times, &["t"], |row| row.time(0).unwrap().as_millis()),
        "jiff",
        || {
            rows(&times, &["t"], |row| {
                row.text(0).unwrap().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond()
            })
        },
    );
}
