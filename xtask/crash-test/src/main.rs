//! `cargo xtask crash-test`: runs `holdpoint aggregate` on flights, kills it again and again, and
//! compares all that it ever published with a plain count of the input.

mod bucket;
mod cluster;
mod flights;
mod handover;
mod job;
mod model;
mod process;
mod published;
mod round;
mod single;
mod upgrade;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use fastrand::Rng;

use crate::bucket::Bucket;
use crate::flights::Flights;
use crate::job::Job;
use crate::round::{ROUNDS, Round, Tally};

#[derive(Debug, Parser)]
#[command(name = "cargo xtask crash-test")]
struct Options {
    /// A flights table with the columns of the sample [default: the sample]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// Kills in each round; a round of several processes has half as many faults
    #[arg(long, value_name = "N", default_value_t = 200)]
    kills: u32,

    /// Run only this round; may be repeated
    #[arg(long, value_parser = PossibleValuesParser::new(ROUNDS.iter().map(|round| round.name).chain([upgrade::NAME])))]
    round: Vec<String>,

    /// How long one job would take undisturbed, which sets its --rate
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 2000)]
    job_ms: u64,

    /// Keep checkpoints in MinIO; run it under `cargo xtask services exec`
    #[arg(long)]
    s3: bool,

    /// Decides the faults and their delays, though not what they happen to hit
    #[arg(long)]
    seed: Option<u64>,

    /// In place of the rounds, finish jobs that this binary began; `cargo xtask package upgrade` builds it
    #[arg(long, value_name = "PROGRAM", conflicts_with_all = ["round", "s3"])]
    release_1: Option<PathBuf>,
}

/// What all rounds share.
struct Setup {
    program: PathBuf,
    flights: Flights,
    job_time: Duration,
    s3: Option<Bucket>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates/cli/samples/flights.csv");
    let setup = Setup {
        program: std::env::current_exe()?.with_file_name("holdpoint"),
        flights: Flights::read(options.input.as_deref().unwrap_or(sample.as_ref()))?,
        job_time: Duration::from_millis(options.job_ms.max(1)),
        s3: options.s3.then(Bucket::shared).transpose()?,
    };
    if let Some(old) = &options.release_1 {
        return handover::run(&setup, old);
    }
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1 << 32));
    println!("{} rows, --seed {seed}", setup.flights.rows.len());
    let report = |name: &str, run: &dyn Fn(&mut Rng) -> Result<Tally>| -> Result<()> {
        if options.round.is_empty() || options.round.iter().any(|chosen| chosen == name) {
            let seed = name.bytes().fold(seed, |sum, byte| sum ^ sum << 8 ^ u64::from(byte));
            let started = Instant::now();
            let tally =
                run(&mut Rng::with_seed(seed)).with_context(|| format!("round {name} failed"))?;
            println!("{name:<8} exact: {tally}, in {:.1} s", started.elapsed().as_secs_f64());
        }
        Ok(())
    };
    for round in ROUNDS {
        report(round.name, &|random| run(&setup, round, options.kills, random))?;
    }
    report(upgrade::NAME, &|random| upgrade::run(&setup.program, options.kills, random))
}

/// Runs one job after another until the round's faults are spent.
fn run(setup: &Setup, round: &Round, kills: u32, random: &mut Rng) -> Result<Tally> {
    let mut tally = Tally::new(if round.processes > 1 { kills.div_ceil(2) } else { kills });
    loop {
        let mut job = Job::new(setup, round)?;
        let disturb = if round.processes > 1 { cluster::run } else { single::run };
        if let Err(error) = disturb(&mut job, random, &mut tally).and_then(|()| job.check_end()) {
            return Err(error.context(format!("its files are kept in {}", job.keep().display())));
        }
        tally.jobs += 1;
        if tally.is_spent() {
            return Ok(tally);
        }
    }
}
