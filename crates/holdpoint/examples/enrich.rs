//! Adds each customer's region to their orders, from a service that takes 50 ms to answer.
//!
//!     cargo run -p holdpoint --example enrich
//!
//! The answer is kept in keyed state until an hour after the customer's last order. Their later
//! orders wait for the first one's call, in order, while other customers' calls overlap.

use std::fs;
use std::time::Duration;

use holdpoint::file::{FileSink, FileSource};
use holdpoint::{AsyncOptions, AsyncValue, Job};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

const ORDERS: u64 = 50_000;
const CUSTOMERS: u64 = 5000;

#[derive(Serialize, Deserialize)]
struct Order {
    id: u64,
    customer: u64,
}

#[derive(Serialize)]
struct Enriched {
    order: Order,
    region: String,
}

/// Stands in for a call with any tokio-based client.
async fn look_up_region(customer: u64) -> String {
    sleep(Duration::from_millis(50)).await;
    ["north", "south", "east", "west"][customer as usize % 4].to_owned()
}

fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let (input, output) = (folder.path().join("orders.csv"), folder.path().join("enriched"));
    let orders: String = (0..ORDERS).map(|id| format!("{id},{}\n", id % CUSTOMERS)).collect();
    fs::write(&input, format!("id,customer\n{orders}"))?;

    let checkpoints = folder.path().join("checkpoints");
    let summary = Job::builder("enrich").checkpoints(checkpoints).build()?.run(|flow| {
        flow.source("orders", FileSource::<Order>::csv(&input))
            .key_by(|order| order.customer)
            .process_async_with(
                "region",
                AsyncOptions::new(),
                |state| state.time_to_live(Duration::from_secs(3600)),
                async |order, known: &mut AsyncValue<String>, task| {
                    let region = known.get_or_default().await?;
                    if region.is_empty() {
                        // Checkpoints wait for every call, so none may take for ever.
                        *region = timeout(Duration::from_secs(10), look_up_region(order.customer))
                            .await?;
                    }
                    task.emit(Enriched { order, region: region.clone() });
                    Ok(())
                },
            )
            .sink("out", FileSink::json_lines(&output));
    })?;

    let mut lines = String::new();
    for part in fs::read_dir(&output)? {
        lines += &fs::read_to_string(part?.path())?;
    }
    lines.lines().take(3).for_each(|line| println!("{line}"));
    println!(
        "{} orders of {CUSTOMERS} customers in {:.1?}",
        lines.lines().count(),
        summary.elapsed
    );
    Ok(())
}
