//! The workloads that read events from files. Every run's totals are checked.

use std::fs::{self, File};

use anyhow::{Context, Result, ensure};

use crate::events;
use crate::figure::Better::{Higher, Lower};
use crate::harness::{Harness, Report};

const SPEED: &str = "job_records_per_s";

#[derive(Clone, Copy)]
struct Input {
    rows: u64,
    keys: usize,
    files: u64,
}

const TEN_MILLION: Input = Input { rows: 10_000_000, keys: 100_000, files: 1 };

impl Input {
    /// Writes the events on first use, and gives the name of their file or folder.
    fn prepare(self, harness: &Harness) -> Result<String> {
        let name = format!("events-{}-{}-{}", self.rows, self.keys, self.files);
        let folder = harness.scratch().join(&name);
        if !folder.exists() {
            fs::create_dir(&folder)?;
            for index in 0..self.files {
                let file = File::create(folder.join(format!("{index}.jsonl")))?;
                let lines = self.rows * index / self.files..self.rows * (index + 1) / self.files;
                events::write(lines, self.keys, &file)?;
                // Otherwise the first run's checkpoints would wait for these writes.
                file.sync_all()?;
            }
        }
        Ok(if self.files == 1 { format!("{name}/0.jsonl") } else { name })
    }

    fn run(
        self,
        harness: &Harness,
        engine: fn(&Harness, &str) -> Result<Report>,
        work: &str,
    ) -> Result<Report> {
        let input = self.prepare(harness)?;
        let report = engine(harness, &format!("{work} --input {input} --output totals"))?;
        self.checked(harness, report)
    }

    fn checked(self, harness: &Harness, report: Report) -> Result<Report> {
        let output = harness.scratch().join("totals");
        events::check_totals(self.rows, self.keys, &output).context("the totals are wrong")?;
        fs::remove_dir_all(output)?;
        Ok(report)
    }

    fn on_duckdb(self, harness: &Harness, file: &str) -> Result<f64> {
        self.speed(&self.checked(harness, harness.duckdb(&format!("aggregate {file} totals"))?)?)
    }

    fn speed(self, report: &Report) -> Result<f64> {
        Ok(self.rows as f64 / report.get("job_s")?)
    }
}

pub(super) fn aggregate(harness: &mut Harness) -> Result<()> {
    let ours = TEN_MILLION.run(harness, Harness::holdpoint, "aggregate")?;
    let flink = TEN_MILLION.run(harness, Harness::flink, "aggregate --warm-runs 1")?;
    let floor = TEN_MILLION.run(harness, Harness::holdpoint, "aggregate-floor")?;
    let speed = TEN_MILLION.speed(&ours)?;
    harness.against_flink(SPEED, Higher, speed, flink.get(SPEED)?);
    let floor = ("plain loop", floor.get(SPEED)?);
    harness.against("job_records_per_s_against_floor", Higher, speed, floor);
    harness.both("peak_rss_mib", Lower, [&ours, &flink])?;

    let json = TEN_MILLION.prepare(harness)?;
    let duckdb = ("DuckDB", TEN_MILLION.on_duckdb(harness, &json)?);
    harness.against("job_records_per_s_against_duckdb", Higher, speed, duckdb);
    against_duckdb(harness, "csv_records_per_s", "events.csv")
}

/// The same job in a program of the user's: as the guide advises, and as a newcomer writes it.
pub(super) fn library(harness: &mut Harness) -> Result<()> {
    let speed = |work| TEN_MILLION.speed(&TEN_MILLION.run(harness, Harness::holdpoint, work)?);
    let (tuned, plain) = (speed("library --form tuned")?, speed("library --form plain")?);
    let flink = TEN_MILLION.run(harness, Harness::flink, "aggregate --warm-runs 1")?;
    let duckdb = ("DuckDB", TEN_MILLION.on_duckdb(harness, &TEN_MILLION.prepare(harness)?)?);
    harness.against_flink(SPEED, Higher, tuned, flink.get(SPEED)?);
    harness.against("job_records_per_s_against_duckdb", Higher, tuned, duckdb);
    harness.against("plain_records_per_s", Higher, plain, duckdb);
    Ok(())
}

/// The same events, in a Parquet file that DuckDB wrote.
pub(super) fn parquet(harness: &mut Harness) -> Result<()> {
    against_duckdb(harness, SPEED, "events.parquet")
}

/// The command and DuckDB on the events in `file`, which DuckDB writes in the format of its name.
fn against_duckdb(harness: &mut Harness, metric: &str, file: &str) -> Result<()> {
    if !harness.scratch().join(file).exists() {
        let mut convert = xtask_services::lake_peer()?;
        convert.args(["convert", &TEN_MILLION.prepare(harness)?, file]);
        ensure!(convert.current_dir(harness.scratch()).status()?.success(), "DuckDB failed");
        File::open(harness.scratch().join(file))?.sync_all()?;
    }
    let ours = harness.holdpoint(&format!("aggregate --input {file} --output totals"))?;
    let ours = TEN_MILLION.speed(&TEN_MILLION.checked(harness, ours)?)?;
    harness.against(metric, Higher, ours, ("DuckDB", TEN_MILLION.on_duckdb(harness, file)?));
    Ok(())
}

/// Ten times the rows, keys or files. Keys and files each bring their own rows with them.
pub(super) fn scale(harness: &mut Harness) -> Result<()> {
    let base = Input { rows: harness.size(2_000_000, 500_000), keys: 100_000, files: 1 };
    let rows = base.rows * 10;
    let pairs = [
        ("rows", base, Input { rows, ..base }),
        ("keys", base, Input { rows, keys: 1_000_000, ..base }),
        ("files", Input { files: 200, ..base }, Input { rows, files: 2000, ..base }),
    ];
    for (grown, small, large) in pairs {
        let small = small.run(harness, Harness::holdpoint, "aggregate")?;
        let large = large.run(harness, Harness::holdpoint, "aggregate")?;
        for metric in ["job_s", "peak_rss_mib"] {
            let linear = ("linear growth", 10.0 * small.get(metric)?);
            harness.against(&format!("{metric}_10x_{grown}"), Lower, large.get(metric)?, linear);
        }
    }
    Ok(())
}

pub(super) fn workers(harness: &mut Harness) -> Result<()> {
    let speed = |work| TEN_MILLION.speed(&TEN_MILLION.run(harness, Harness::holdpoint, work)?);
    let (two, one) = (speed("aggregate --workers 2")?, speed("aggregate --workers 1")?);
    harness.against("aggregate_records_per_s", Higher, two, ("one worker", one));
    Ok(())
}
