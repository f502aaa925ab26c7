//! Checks payments against fraud rules that change while the job runs. Each payment is judged by the
//! rules of its own time, and by the category that its merchant had then.
//!
//!     cargo run -p holdpoint --example rules out/rules
//!
//! Kill it and run it again as often as you like: the lines in `alerts` are the same.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

use holdpoint::file::{FileSink, FileSource};
use holdpoint::operators::KeyedStreamExt;
use holdpoint::{EventTime, Flow, Job, SourceOptions, Stream, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) const PAYMENTS: u64 = 4000;
/// Slow enough to be killed halfway.
const ROWS_PER_SECOND: NonZeroU64 = NonZeroU64::new(2000).unwrap();

#[derive(Serialize, Deserialize)]
struct Payment {
    card: u64,
    merchant: u64,
    cents: u64,
    time: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Merchant {
    id: u64,
    category: String,
    since: Timestamp,
}

/// Sets the most that a payment in a category may be, or with no limit lifts it.
#[derive(Clone, Serialize, Deserialize)]
struct Rule {
    category: String,
    limit: Option<u64>,
    since: Timestamp,
}

#[derive(Serialize)]
struct Alert {
    card: u64,
    time: Timestamp,
    category: String,
    /// How many alerts the card has had, with this one.
    strike: u64,
}

fn read<T: DeserializeOwned + 'static>(
    flow: &Flow,
    folder: &Path,
    name: &str,
    time: fn(&T) -> Timestamp,
) -> Stream<T> {
    let options = SourceOptions::from(EventTime::new(time).lateness(Duration::ZERO));
    let file = FileSource::csv(folder.join(name).with_extension("csv"));
    flow.source_with(name, file, options.rate(ROWS_PER_SECOND))
}

pub(crate) fn run(folder: &Path, workers: usize) -> anyhow::Result<()> {
    let job = Job::builder("rules").checkpoints(folder.join("checkpoints")).workers(workers);
    let summary = job.interval(Duration::from_millis(50)).build()?.run(|flow| {
        let payments = read(flow, folder, "payments", |payment: &Payment| payment.time);
        let merchants = read(flow, folder, "merchants", |merchant: &Merchant| merchant.since);
        let rules = read(flow, folder, "rules", |rule: &Rule| rule.since);

        let (payments, late) = payments
            .key_by(|payment| payment.merchant)
            .as_of_join(merchants.key_by(|merchant| merchant.id))
            .inner("category", |_, payment, merchant| (payment, merchant.category.clone()));

        let by_card = payments.key_by(|(payment, _)| payment.card);
        let alerts = by_card.with_broadcast(rules).in_event_time().process(
            "check",
            |limits: &mut BTreeMap<String, u64>, rule| match rule.limit {
                Some(limit) => _ = limits.insert(rule.category, limit),
                None => _ = limits.remove(&rule.category),
            },
            |(Payment { card, cents, time, .. }, category), limits, strikes: &mut u64, out| {
                if limits.get(&category).is_some_and(|limit| cents > *limit) {
                    *strikes += 1;
                    out.emit(Alert { card, time, category, strike: *strikes });
                }
                Ok(())
            },
        );
        alerts.sink("alerts", FileSink::json_lines(folder.join("alerts")));
        late.sink("late", FileSink::json_lines(folder.join("late")));
    })?;
    println!("read {} rows", summary.records_read);
    Ok(())
}

/// A payment a second. Now and then a merchant changes its category, or a category its limit.
pub(crate) fn write_input(folder: &Path) -> anyhow::Result<()> {
    let [mut payments, mut merchants, mut rules] =
        ["card,merchant,cents,time\n", "id,category,since\n", "category,limit,since\n"]
            .map(String::from);
    for second in 0..PAYMENTS {
        let (time, category) = (second * 1000, ["fuel", "games", "travel"][second as usize % 3]);
        writeln!(payments, "{},{},{},{time}", second % 37, second % 10, second * 7919 % 1000)?;
        if second < 10 || second % 47 == 0 {
            writeln!(merchants, "{},{category},{time}", second % 10)?;
        }
        if second % 100 == 0 {
            let limit =
                if second % 700 == 600 { String::new() } else { (second % 700).to_string() };
            writeln!(rules, "{category},{limit},{time}")?;
        }
    }
    std::fs::create_dir_all(folder)?;
    for (name, text) in [("payments", payments), ("merchants", merchants), ("rules", rules)] {
        std::fs::write(folder.join(name).with_extension("csv"), text)?;
    }
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let folder = std::env::args_os().nth(1).ok_or(anyhow::anyhow!("usage: rules FOLDER"))?;
    let folder = Path::new(&folder);
    if !folder.join("checkpoints").exists() {
        write_input(folder)?;
    }
    run(folder, 2)
}
