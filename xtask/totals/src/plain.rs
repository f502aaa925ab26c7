//! Each user's count and sum, as a newcomer writes it: `String` keys, `fold`, the system's allocator.

use anyhow::bail;
use holdpoint::Job;
use holdpoint::file::{FileSink, FileSource};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Event {
    ts: u64,
    user: String,
    amount: u64,
}

#[derive(Serialize)]
struct Totals {
    user: String,
    count: u64,
    sum: u64,
}

fn main() -> anyhow::Result<()> {
    let [_, input, output, checkpoints] = &Vec::from_iter(std::env::args())[..] else {
        bail!("usage: totals-plain INPUT OUTPUT CHECKPOINTS");
    };
    Job::builder("totals").checkpoints(checkpoints).workers(2).build()?.run(|flow| {
        flow.source("events", FileSource::<Event>::json_lines(input))
            .key_by(|event| event.user.clone())
            .fold("totals", |(count, sum): &mut (u64, u64), event| {
                *count += 1;
                *sum += event.amount;
            })
            .map(|(user, (count, sum))| Totals { user, count, sum })
            .sink("out", FileSink::json_lines(output));
    })?;
    Ok(())
}
