//! The join of `orders.rs`, into a table in which an unpaid order has no `paid_at`.
//!
//!     psql "$URL" -c 'CREATE TABLE outcomes ("order" bigint, cents bigint, paid_at timestamptz)'
//!     cargo run -p holdpoint --features postgres --example orders_to_postgres out/orders "$URL"

#[allow(dead_code, reason = "only its join and its input are used")]
#[path = "orders.rs"]
mod orders;

use std::path::Path;

use holdpoint::Job;
use holdpoint::postgres::{Database, PostgresSink};

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, url] = &arguments[..] else {
        anyhow::bail!("usage: orders_to_postgres FOLDER URL")
    };
    let (folder, database) = (Path::new(folder), Database::new(url)?);
    if !folder.join("checkpoints").exists() {
        orders::write_input(folder)?;
    }
    Job::builder("orders").checkpoints(folder.join("checkpoints")).build()?.run(|flow| {
        let (outcomes, late) = orders::join(flow, folder);
        outcomes.sink("outcomes", PostgresSink::new(&database, "outcomes"));
        late.sink("late", PostgresSink::json(&database, "late"));
    })?;
    Ok(())
}
