//! Runs a real job, in several processes, under seeded faults and in virtual time.
//! `docs/simulation.md` says what runs and what is checked.
//!
//! Invariant: the seed decides everything. Nothing here reads a real clock, disk or thread order.

mod checks;
mod dice;
mod executor;
mod fleet;
mod job;
mod machine;
mod network;
mod process;
mod safeguards;
mod saved;
mod seeds;
mod simulation;
mod workers;
mod workload;
mod world;

use std::time::Instant;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Runs holdpoint's checkpointing under seeded faults, in virtual time.
#[derive(Debug, Parser)]
#[command(name = "cargo xtask sim", args_conflicts_with_subcommands = true)]
struct Arguments {
    /// How many seeds to run.
    #[arg(long, default_value_t = 10_000)]
    seeds: u64,
    /// The first of them.
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// Replay this one seed, and print its history.
    #[arg(long, conflicts_with_all = ["seeds", "first"])]
    seed: Option<u64>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Remove each safeguard from a copy of the tree, and show that the simulation catches it.
    Safeguards {
        /// Only those whose name contains this.
        filter: Option<String>,
    },
}

fn main() -> Result<()> {
    let Arguments { seeds, first, seed, command } = Arguments::parse();
    if let Some(Command::Safeguards { filter }) = command {
        return safeguards::remove_each(&filter.unwrap_or_default());
    }
    let started = Instant::now();
    let (seeds, counts) = match seed {
        Some(seed) => (1, simulation::simulate(seed, true)?.1),
        None => (seeds, seeds::run(first..first.saturating_add(seeds))?),
    };
    for (what, count) in counts {
        println!("{count:>10}  {what}");
    }
    println!("{seeds} seeds passed in {:.1?}", started.elapsed());
    Ok(())
}
