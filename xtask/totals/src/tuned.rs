//! Each user's count and sum, as "Making a job fast" in `docs/guide.md` advises.

use anyhow::bail;
use compact_str::CompactString;
use holdpoint::Job;
use holdpoint::file::{FileSink, FileSource};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Deserialize)]
struct Event {
    user: CompactString,
    amount: u64,
}

#[derive(Serialize)]
struct Totals {
    user: CompactString,
    count: u64,
    sum: u64,
}

fn add(totals: &mut (u64, u64), (count, sum): (u64, u64)) {
    totals.0 += count;
    totals.1 += sum;
}

fn main() -> anyhow::Result<()> {
    let [_, input, output, checkpoints] = &Vec::from_iter(std::env::args())[..] else {
        bail!("usage: totals-tuned INPUT OUTPUT CHECKPOINTS");
    };
    Job::builder("totals").checkpoints(checkpoints).workers(2).build()?.run(|flow| {
        flow.source("events", FileSource::<Event>::json_lines(input))
            .map(|event| (event.user, event.amount))
            .fold_merging(
                "totals",
                |sums, amount| add(sums, (1, amount)),
                |sums, more| add(sums, *more),
            )
            .map(|(user, (count, sum))| Totals { user, count, sum })
            .sink("out", FileSink::json_lines(output));
    })?;
    Ok(())
}
