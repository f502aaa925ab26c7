//! Rows of five columns into a table, beside `psql`'s own `\copy` of the same rows from a file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdpoint::postgres::{Database, PostgresSink};
use holdpoint::{
    BoxError, Job, ReadStatus, Source, SourceContext, SourceOutput, SourceReader, Timestamp,
};
use serde::{Deserialize, Serialize};
use xtask_services::Postgres;

use crate::figure::Better::Higher;
use crate::generator::mix;
use crate::harness::Harness;

const COLUMNS: &str = "id bigint, customer text, cents bigint, is_paid bool, at timestamptz";

#[derive(Serialize, Deserialize)]
struct Order {
    id: u64,
    customer: String,
    cents: u64,
    is_paid: bool,
    at: Timestamp,
}

fn order(id: u64) -> Order {
    let (dice, at) = (mix(id), Timestamp::from_millis(1_700_000_000_000 + id as i64));
    let customer = format!("customer-{}", dice % 100_000);
    Order { id, customer, cents: dice >> 48, is_paid: dice & 1 << 40 > 0, at }
}

pub(super) fn postgres(harness: &mut Harness) -> Result<()> {
    let (server, rows) = (Postgres::start()?, harness.size(5_000_000, 500_000));
    let (psql, scratch) = (server.database(), tempfile::tempdir_in(harness.scratch())?);
    let file = scratch.path().join("orders.tsv");
    let mut text = BufWriter::new(File::create(&file)?);
    for Order { id, customer, cents, is_paid, at } in (0..rows).map(order) {
        let at = jiff::Timestamp::from_millisecond(at.as_millis())?;
        writeln!(text, "{id}\t{customer}\t{cents}\t{is_paid}\t{at}")?;
    }
    text.into_inner()?.sync_all()?;

    let measure = |write: &dyn Fn() -> Result<()>| -> Result<_> {
        psql.sql(&format!("CREATE TABLE orders ({COLUMNS}); CHECKPOINT"))?;
        let began = Instant::now();
        write()?;
        let speed = rows as f64 / began.elapsed().as_secs_f64();
        let digest = "SELECT count(*), sum(hashtext(orders::text)) FROM orders; DROP TABLE orders";
        Ok((speed, psql.sql(digest)?))
    };
    let database = Database::new(&psql.url)?;
    let (ours, our_rows) = measure(&|| {
        let job = Job::builder("orders").checkpoints(scratch.path().join("checkpoints"));
        job.workers(1).interval(Duration::from_secs(1)).build()?.run(|flow| {
            let sink = PostgresSink::new(&database, "orders");
            flow.source("numbers", Numbers(0..rows)).map(order).sink("orders", sink);
        })?;
        Ok(())
    })?;
    let copy = format!("\\copy orders FROM '{}'", file.display());
    let (theirs, their_rows) = measure(&|| Ok(psql.sql(&copy).map(drop)?))?;
    ensure!(our_rows == their_rows, "the table has {our_rows}, and after psql {their_rows}");
    harness.against("rows_per_s", Higher, ours, ("psql", theirs));
    Ok(())
}

/// For one worker.
struct Numbers(std::ops::Range<u64>);

impl Source for Numbers {
    type Record = u64;
    type Position = u64;
    type Reader = Self;

    fn open(self, _: &mut SourceContext<'_>, saved: Vec<u64>) -> Result<Self, BoxError> {
        Ok(Self(saved.first().copied().unwrap_or(self.0.start)..self.0.end))
    }
}

impl SourceReader for Numbers {
    type Record = u64;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<u64>) -> Result<ReadStatus, BoxError> {
        self.0.by_ref().take(out.wanted()).for_each(|number| out.push(number));
        Ok(if self.0.is_empty() { ReadStatus::End } else { ReadStatus::More })
    }

    fn positions(&mut self) -> Vec<u64> {
        vec![self.0.start]
    }
}
