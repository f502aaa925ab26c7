//! A sink that batches rows into a slow and unreliable outside store, through the async hook.
//!
//!     cargo run -p holdpoint --example slow_store -- /tmp/slow-store
//!
//! Kill it at any moment and run it again: no row is lost. A checkpoint completes only once the
//! store has all rows before it. Rows after it are sent again, and the store takes them by id.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use holdpoint::file::FileSource;
use holdpoint::{BoxError, Hook, HookError, Job, Operator, Output, SourceOptions, StepContext};
use serde::{Deserialize, Serialize};

pub(crate) const ROWS: u64 = 20_000;
const ROWS_PER_SECOND: NonZeroU64 = NonZeroU64::new(10_000).unwrap();
const ROWS_PER_REQUEST: usize = 500;

#[derive(Serialize, Deserialize)]
struct Row {
    id: u64,
    cents: u64,
}

/// Stands in for a database's client. A request takes 10 ms, and one in five times out, before or
/// after it has taken effect.
pub(crate) struct Store(pub(crate) PathBuf);

impl Store {
    async fn upsert(&self, rows: &[Row]) -> io::Result<()> {
        tokio::time::sleep(Duration::from_millis(10)).await;
        let time_out =
            || if fastrand::u8(..10) == 0 { Err(io::ErrorKind::TimedOut) } else { Ok(()) };
        time_out()?;
        let path = self.0.join(fastrand::u64(..).to_string());
        let lines: String = rows.iter().map(|row| format!("{} {}\n", row.id, row.cents)).collect();
        write_whole(&path, &lines)?;
        Ok(time_out()?)
    }

    /// The cents of each id.
    pub(crate) fn rows(&self) -> anyhow::Result<BTreeMap<u64, u64>> {
        let mut rows = BTreeMap::new();
        for entry in fs::read_dir(&self.0)? {
            let path = entry?.path();
            if path.extension().is_none() {
                for (id, cents) in
                    fs::read_to_string(path)?.lines().filter_map(|l| l.split_once(' '))
                {
                    rows.insert(id.parse()?, cents.parse()?);
                }
            }
        }
        Ok(rows)
    }
}

struct StoreSink(Hook<Row>);

impl StoreSink {
    fn open(store: Store, context: &mut StepContext) -> Self {
        Self(context.hook(async move |rows: &mut Vec<Row>, _| {
            while !rows.is_empty() {
                let rest = rows.len().saturating_sub(ROWS_PER_REQUEST);
                store.upsert(&rows[rest..]).await.map_err(|error| match error.kind() {
                    io::ErrorKind::TimedOut => HookError::retriable(error),
                    _ => HookError::fatal(error),
                })?;
                // Only now: whatever is still in `rows` is offered again after a failure.
                rows.truncate(rest);
            }
            Ok(())
        }))
    }
}

impl Operator<Row> for StoreSink {
    type Output = ();

    fn process(&mut self, row: Row, _: &mut Output<()>) -> Result<(), BoxError> {
        self.0.hand_over(row)
    }
}

fn write_whole(path: &Path, text: &str) -> io::Result<()> {
    let partial = path.with_extension("partial");
    let mut file = File::create(&partial)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(partial, path)
}

pub(crate) fn run(folder: &Path) -> anyhow::Result<()> {
    let (input, store) = (folder.join("payments.csv"), folder.join("store"));
    fs::create_dir_all(&store)?;
    if !input.exists() {
        let rows: String = (0..ROWS).map(|id| format!("{id},{}\n", id * 7)).collect();
        write_whole(&input, &format!("id,cents\n{rows}"))?;
    }

    let job = Job::builder("payments")
        .checkpoints(folder.join("checkpoints"))
        .interval(Duration::from_millis(50))
        .tolerated_failures(100)
        .build()?;
    let handle = job.handle();
    let summary = job.run(|flow| {
        let (paced, store) = (SourceOptions::new().rate(ROWS_PER_SECOND), Store(store.clone()));
        flow.source_with("payments", FileSource::<Row>::csv(&input), paced)
            .operator("store", |context| Ok(StoreSink::open(store, context)))
            .for_each(drop);
    })?;

    let (read, stored) = (summary.records_read, Store(store).rows()?.len());
    let failed = handle.status().checkpoints.failed;
    println!("read {read} rows, {failed} checkpoints failed, and the store has {stored} of {ROWS}");
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let folder =
        std::env::args_os().nth(1).ok_or_else(|| anyhow::anyhow!("usage: slow_store FOLDER"))?;
    run(Path::new(&folder))
}
