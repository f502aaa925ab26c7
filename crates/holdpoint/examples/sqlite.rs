//! A source and an exactly-once sink of your own, both on SQLite.
//!
//!     cargo run -p holdpoint --example sqlite -- /tmp/sqlite
//!
//! Kill it at any moment and run it again: `totals.db` gets one row for each order in `orders.db`.
//! SQLite cannot resume a transaction after a crash, so the rows wait in the checkpoint. Once that
//! has committed, one transaction writes them and notes that it has.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use holdpoint::{
    BoxError, CheckpointId, HookContext, HookError, Job, Publisher, ReadStatus, Sink, SinkWriter,
    Source, SourceContext, SourceOptions, SourceOutput, SourceReader, StepContext,
};
use rusqlite::{Connection, TransactionBehavior};
use serde::{Deserialize, Serialize};

pub(crate) const ORDERS: i64 = 10_000;
pub(crate) const CUSTOMERS: i64 = 100;
const ORDERS_PER_SECOND: NonZeroU64 = NonZeroU64::new(10_000).unwrap();

/// Rows travel in the checkpoint, so a writer that has this many asks for one.
const MAX_WAITING_ROWS: usize = 10_000;

pub(crate) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let database = Connection::open(path)?;
    database.busy_timeout(Duration::from_secs(60))?;
    Ok(database)
}

/// The table `orders`, in the order of its ids.
struct Orders(PathBuf);

struct OrderReader {
    database: Connection,
    /// `None` on every worker but the one that reads.
    last_id: Option<i64>,
}

impl Source for Orders {
    /// A customer and cents.
    type Record = (i64, i64);
    type Position = i64;
    type Reader = OrderReader;

    fn open(
        self,
        context: &mut SourceContext<'_>,
        saved: Vec<i64>,
    ) -> Result<OrderReader, BoxError> {
        let last_id = context.owns(0).then(|| saved.first().copied().unwrap_or(0));
        Ok(OrderReader { database: connect(&self.0)?, last_id })
    }
}

impl SourceReader for OrderReader {
    type Record = (i64, i64);
    type Position = i64;

    fn read(&mut self, out: &mut SourceOutput<(i64, i64)>) -> Result<ReadStatus, BoxError> {
        let Some(last_id) = &mut self.last_id else { return Ok(ReadStatus::End) };
        let next = "SELECT id, customer, cents FROM orders WHERE id > ? ORDER BY id LIMIT ?";
        let mut query = self.database.prepare_cached(next)?;
        let mut rows = query.query((*last_id, out.wanted() as i64))?;
        while let Some(row) = rows.next()? {
            *last_id = row.get(0)?;
            out.push((row.get(1)?, row.get(2)?));
        }
        Ok(if out.wanted() == 0 { ReadStatus::More } else { ReadStatus::End })
    }

    fn positions(&mut self) -> Vec<i64> {
        self.last_id.into_iter().collect()
    }
}

/// The table `totals`.
struct Totals(PathBuf);

/// What one writer had at one barrier.
#[derive(Clone, Serialize, Deserialize)]
struct Rows {
    writer: String,
    checkpoint: CheckpointId,
    rows: Vec<(i64, i64)>,
}

struct TotalWriter {
    name: String,
    rows: Vec<(i64, i64)>,
}

struct TotalPublisher(Connection);

impl Sink<(i64, i64)> for Totals {
    type Writer = TotalWriter;
    type Publisher = TotalPublisher;

    fn open(self, context: &mut StepContext) -> Result<(TotalWriter, TotalPublisher), BoxError> {
        let (history, epoch) = (context.history(), context.epoch());
        let name = format!("{history}-{epoch}-{}-{}", context.worker(), context.step());
        Ok((TotalWriter { name, rows: Vec::new() }, TotalPublisher(connect(&self.0)?)))
    }
}

impl SinkWriter<(i64, i64)> for TotalWriter {
    type Sealed = Rows;

    fn write(&mut self, records: Vec<(i64, i64)>) -> Result<(), BoxError> {
        self.rows.extend(records);
        Ok(())
    }

    fn seal(&mut self, checkpoint: CheckpointId) -> Result<Option<Rows>, BoxError> {
        let rows = std::mem::take(&mut self.rows);
        Ok((!rows.is_empty()).then(|| Rows { writer: self.name.clone(), checkpoint, rows }))
    }

    fn is_full(&self) -> bool {
        self.rows.len() >= MAX_WAITING_ROWS
    }
}

impl Publisher for TotalPublisher {
    type Sealed = Rows;
    type Commit = Rows;

    fn prepare(&mut self, sealed: &mut Rows, _: &HookContext) -> Result<Rows, HookError> {
        Ok(sealed.clone())
    }

    fn publish(&mut self, commit: &Rows) -> Result<(), BoxError> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // A writer's commits come in order, so its highest checkpoint tells which are done.
        let note = "INSERT INTO published VALUES (?1, ?2)
                    ON CONFLICT DO UPDATE SET checkpoint = ?2 WHERE checkpoint < ?2";
        if transaction.execute(note, (&commit.writer, commit.checkpoint.get() as i64))? == 1 {
            let mut insert = transaction.prepare_cached("INSERT INTO totals VALUES (?, ?)")?;
            commit.rows.iter().try_for_each(|row| insert.execute(*row).map(drop))?;
        }
        Ok(transaction.commit()?)
    }
}

/// Makes the two databases, unless they are there. Every order is of one cent.
pub(crate) fn set_up(folder: &Path) -> anyhow::Result<(PathBuf, PathBuf)> {
    std::fs::create_dir_all(folder)?;
    let (orders, totals) = (folder.join("orders.db"), folder.join("totals.db"));
    connect(&orders)?.execute_batch(&format!(
        "CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customer, cents);
         WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < {ORDERS})
         INSERT OR IGNORE INTO orders SELECT id, id % {CUSTOMERS}, 1 FROM ids;"
    ))?;
    connect(&totals)?.execute_batch(
        "CREATE TABLE IF NOT EXISTS totals (customer, total);
         CREATE TABLE IF NOT EXISTS published (writer TEXT PRIMARY KEY, checkpoint);",
    )?;
    Ok((orders, totals))
}

pub(crate) fn run(folder: &Path, workers: usize) -> anyhow::Result<()> {
    let (orders, totals) = set_up(folder)?;
    let job = Job::builder("totals").checkpoints(folder.join("checkpoints")).workers(workers);
    let summary = job.interval(Duration::from_millis(20)).build()?.run(|flow| {
        let paced = SourceOptions::new().rate(ORDERS_PER_SECOND);
        flow.source_with("orders", Orders(orders.clone()), paced)
            .keyed()
            .process("totals", |cents, total: &mut i64, out| {
                *total += cents;
                out.emit((*out.key(), *total));
            })
            .sink("out", Totals(totals.clone()));
    })?;
    println!("read {} of {ORDERS} orders", summary.records_read);
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let folder =
        std::env::args_os().nth(1).ok_or_else(|| anyhow::anyhow!("usage: sqlite FOLDER"))?;
    run(Path::new(&folder), 2)
}
