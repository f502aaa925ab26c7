//! The rankings of `carriers.rs`, as a Parquet table with a folder for each day.
//!
//!     cargo run -p holdpoint --features parquet --example carriers_to_parquet crates/cli/samples/flights.csv out/lake
//!     duckdb -c "FROM 'out/lake/top/*/*.parquet' WHERE firing = 'on_time'"

#[allow(dead_code, reason = "only its steps are used")]
#[path = "carriers.rs"]
mod carriers;

use std::path::Path;
use std::time::Duration;

use holdpoint::file::{FileSink, TimeFolders};
use holdpoint::{Firing, Job, Timestamp, Windowed};
use serde::{Deserialize, Serialize};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Place {
    hour: Timestamp,
    firing: Option<Firing>,
    rank: u8,
    carrier: String,
    flights: u64,
}

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [flights, folder] = &arguments[..] else {
        anyhow::bail!("usage: carriers_to_parquet FLIGHTS FOLDER")
    };
    let folder = Path::new(folder);
    Job::builder("carriers").checkpoints(folder.join("checkpoints")).build()?.run(|flow| {
        let (top, too_late) = carriers::rank(flow, flights.as_ref());
        let places = top.flat_map(|Windowed { start: hour, firing, value, .. }| {
            (1..).zip(value).map(move |(rank, (carrier, flights))| Place {
                hour,
                firing,
                rank,
                carrier,
                flights,
            })
        });
        let table = FileSink::parquet(folder.join("top")).partition_by_time(TimeFolders::Date);
        places.sink("top", table.roll_time(MINUTE));
        too_late.sink("late", FileSink::parquet(folder.join("late")));
    })?;
    Ok(())
}
