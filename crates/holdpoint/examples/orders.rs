//! Joins each order to its payments of the next 15 minutes, and reports the orders that had none.
//!
//!     cargo run -p holdpoint --example orders out/orders
//!
//! Kill it and run it again as often as you like: each line of `paid` and `unpaid` appears once.

use std::fmt::Write;
use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

use holdpoint::file::{FileSink, FileSource};
use holdpoint::operators::KeyedStreamExt;
use holdpoint::{Either, EventTime, Flow, Job, Late, SourceOptions, Stream, Timestamp};
use serde::{Deserialize, Serialize};

const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const ORDERS: u64 = 4000;
/// Slow enough to be killed halfway.
const ROWS_PER_SECOND: NonZeroU64 = NonZeroU64::new(2000).unwrap();

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    id: u64,
    cents: u64,
    time: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Payment {
    order: u64,
    time: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    order: u64,
    cents: u64,
    paid_at: Option<Timestamp>,
}

/// Alignment keeps either input from running ahead and piling up in the join.
fn timed<T>(time: impl Fn(&T) -> Timestamp + 'static) -> SourceOptions<T> {
    let time = EventTime::new(time).lateness(30 * MINUTE).align(60 * MINUTE);
    SourceOptions::from(time).rate(ROWS_PER_SECOND)
}

pub(crate) fn join(
    flow: &Flow,
    folder: &Path,
) -> (Stream<Outcome>, Late<u64, Either<Order, Payment>>) {
    let orders = FileSource::csv(folder.join("orders.csv"));
    let orders = flow.source_with("orders", orders, timed(|order: &Order| order.time));
    let payments = FileSource::csv(folder.join("payments.csv"));
    let payments = flow.source_with("payments", payments, timed(|paid: &Payment| paid.time));

    orders
        .key_by(|order| order.id)
        .interval_join(payments.key_by(|paid| paid.order), Duration::ZERO, 15 * MINUTE)
        .left("join", |&order, Order { cents, .. }, paid| Outcome {
            order,
            cents: *cents,
            paid_at: paid.map(|paid| paid.time),
        })
}

pub(crate) fn run(folder: &Path, workers: usize) -> anyhow::Result<()> {
    let job = Job::builder("orders").checkpoints(folder.join("checkpoints")).workers(workers);
    let summary = job.interval(Duration::from_millis(50)).build()?.run(|flow| {
        let (outcomes, late) = join(flow, folder);
        let (paid, unpaid) = outcomes
            .split(|it| if it.paid_at.is_some() { Either::Left(it) } else { Either::Right(it) });
        paid.sink("paid", FileSink::json_lines(folder.join("paid")));
        unpaid.sink("unpaid", FileSink::json_lines(folder.join("unpaid")));
        late.sink("late", FileSink::json_lines(folder.join("late")));
    })?;
    println!("read {} rows", summary.records_read);
    Ok(())
}

/// An order a minute. One in seven is never paid, and the rest after 0 to 19 minutes.
pub(crate) fn write_input(folder: &Path) -> anyhow::Result<()> {
    let (mut orders, mut payments) = ("id,cents,time\n".to_owned(), "order,time\n".to_owned());
    for id in 0..ORDERS {
        writeln!(orders, "{id},{},{}", 100 + id % 900, id * 60_000)?;
        if id % 7 != 0 {
            writeln!(payments, "{id},{}", (id + id * 11 % 20) * 60_000)?;
        }
    }
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join("orders.csv"), orders)?;
    Ok(std::fs::write(folder.join("payments.csv"), payments)?)
}

fn main() -> anyhow::Result<()> {
    let folder = std::env::args_os().nth(1).ok_or(anyhow::anyhow!("usage: orders FOLDER"))?;
    let folder = Path::new(&folder);
    if !folder.join("checkpoints").exists() {
        write_input(folder)?;
    }
    run(folder, 2)
}
