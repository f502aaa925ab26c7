//! The `holdpoint` command. It is written against the `holdpoint` crate alone, so whatever it does,
//! a user's program can do too.

mod aggregate;
mod duration;
mod failure;
mod job;
mod progress;
mod signals;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;

/// Exact aggregates over files that survive any crash.
#[derive(Debug, Parser)]
#[command(name = "holdpoint", version, propagate_version = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Aggregate(Box<aggregate::Options>),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    log_to_standard_error();
    let outcome = match arguments.command {
        Command::Aggregate(options) => aggregate::run(&options),
    };
    outcome.map_or_else(|error| failure::report(&error), |()| ExitCode::SUCCESS)
}

fn log_to_standard_error() {
    let level = std::env::var("HOLDPOINT_LOG").ok().and_then(|level| level.parse().ok());
    tracing_subscriber::fmt()
        .with_max_level(level.unwrap_or(LevelFilter::WARN))
        .with_target(false)
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .init();
}
