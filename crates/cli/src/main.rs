//! The `holdpoint` command. It is written against the `holdpoint` crate alone, so whatever it does,
//! a user's program can do too.

mod aggregate;
mod allocator;
mod duration;
mod failure;
mod flink;
mod job;
mod log;
mod progress;
mod signals;
mod status;
mod text;
mod tools;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  holdpoint aggregate --input flights.csv --key carrier --sum dep_delay --output delays
  holdpoint list delays/.checkpoints
  holdpoint state delays/.checkpoints --key UA";

/// Exact aggregates over files that survive any crash.
#[derive(Debug, Parser)]
#[command(name = "holdpoint", version, propagate_version = true, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: log::LogOptions,
}

#[derive(Debug, Subcommand)]
enum Command {
    Aggregate(Box<aggregate::Options>),
    #[command(flatten)]
    Tool(tools::Tool),
    /// Read a checkpoint or a savepoint of Apache Flink
    #[command(subcommand)]
    Flink(flink::Command),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    arguments.log.install();
    let outcome = match arguments.command {
        Command::Aggregate(mut options) => aggregate::run(&mut options),
        Command::Flink(command) => flink::run(command),
        Command::Tool(tool) => tools::run(tool, Arguments::command()),
    };
    outcome.map_or_else(|error| failure::report(&error, aggregate::advice), |()| ExitCode::SUCCESS)
}
