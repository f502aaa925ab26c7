//! Measures holdpoint beside Apache Flink: `cargo xtask bench`.
//!
//! A *side* does one piece of work on holdpoint, in a process of its own, checks its result and
//! prints its figures; `xtask/peers/flink` does the same for Flink. A *workload* runs sides in
//! turn and pairs their figures. The harness repeats that and reports medians.

mod distance;
mod events;
mod figure;
mod generator;
mod harness;
mod report;
mod run;
mod sides;
mod watch;
mod workloads;

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use clap::{Parser, Subcommand};

use crate::figure::Figure;
use crate::harness::{Extent, Harness};

/// As the guide advises.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs holdpoint and Flink in turn, and prints a line a figure, each workload's headline first.
/// A ratio above 1 means that holdpoint is better.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench", args_conflicts_with_subcommands = true)]
struct Arguments {
    /// The workloads to run, or `headline` for one round of the README's [default: all]
    #[arg(value_parser = PossibleValuesParser::new(
        workloads::ALL.iter().map(|(name, _)| *name).chain([workloads::HEADLINE])
    ))]
    workloads: Vec<String>,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
    /// One short round, under a minute for most workloads
    #[arg(long)]
    quick: bool,
    /// Rounds to take the median of [default: 3, or 1 with --quick or headline]
    #[arg(long)]
    rounds: Option<NonZeroUsize>,
    /// Only these of Nexmark's queries, as in 5,19 [default: all]
    #[arg(long, value_delimiter = ',', value_parser = nexmark_query)]
    queries: Vec<u64>,
    #[command(subcommand)]
    task: Option<Task>,
}

#[derive(Subcommand)]
enum Task {
    /// Run one of holdpoint's sides alone, as for a profile
    Side {
        #[arg(value_parser = PossibleValuesParser::new(sides::ALL.iter().map(|(name, _)| name)))]
        name: String,
        /// Pairs of --OPTION VALUE
        #[arg(allow_hyphen_values = true)]
        options: Vec<String>,
    },
    /// Make the table and the chart from the output of --json
    Report {
        /// Later files replace figures of earlier ones
        #[arg(required = true)]
        runs: Vec<PathBuf>,
        /// A Markdown page in which to replace these workloads' rows [default: print the table]
        #[arg(long)]
        page: Option<PathBuf>,
        /// Where to write the SVG chart of all rows, those that the page keeps too
        #[arg(long)]
        chart: Option<PathBuf>,
    },
    /// Print the JSON Lines events that `aggregate` reads
    Events {
        count: u64,
        /// Distinct users
        #[arg(long, default_value = "100000")]
        keys: NonZeroUsize,
    },
}

fn nexmark_query(text: &str) -> Result<u64> {
    let found = xtask_nexmark::queries().find(|query| query.to_string() == text);
    found.context("the queries are 0 to 22, without 6")
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    match &arguments.task {
        Some(Task::Side { name, options }) => sides::run(name, options),
        Some(Task::Events { count, keys }) => {
            Ok(events::write(0..*count, keys.get(), std::io::stdout().lock())?)
        }
        Some(Task::Report { runs, page, chart }) => {
            publish(&report::read(runs)?, page.as_deref(), chart.as_deref())
        }
        None => compare(&arguments),
    }
}

fn publish(figures: &[Figure], page: Option<&Path>, chart: Option<&Path>) -> Result<()> {
    let update = |page| -> Result<String> {
        let text = report::with_table(&fs::read_to_string(page)?, figures)?;
        fs::write(page, &text)?;
        Ok(text)
    };
    let tables = match page {
        Some(page) => update(page).with_context(|| format!("cannot update {}", page.display()))?,
        None => report::table(figures),
    };
    if page.is_none() {
        print!("{tables}");
    }
    let Some(chart) = chart else { return Ok(()) };
    fs::write(chart, report::chart(&tables))
        .with_context(|| format!("cannot write {}", chart.display()))
}

fn compare(arguments: &Arguments) -> Result<()> {
    let is_named = |name: &str| arguments.workloads.iter().any(|chosen| chosen == name);
    for (name, workload) in workloads::ALL {
        let is_full = arguments.workloads.is_empty() || is_named(name);
        let is_headline = is_named(workloads::HEADLINE) && workloads::IN_README.contains(name);
        let (extent, rounds) = match (is_full, is_headline) {
            (false, false) => continue,
            _ if arguments.quick => (Extent::Quick, 1),
            (true, _) => (Extent::Full, 3),
            (false, true) => (Extent::Headline, 1),
        };
        let rounds = arguments.rounds.map_or(rounds, NonZeroUsize::get);
        let mut harness = Harness::new(extent, arguments.queries.clone())?;
        for round in 1..=rounds {
            eprintln!("{name}: round {round} of {rounds}");
            workload(&mut harness)?;
        }
        for figure in figure::summarise(name, harness.samples()) {
            if arguments.json {
                println!("{}", serde_json::to_string(&figure)?);
            } else {
                println!("{figure}");
            }
        }
    }
    Ok(())
}
