//! holdpoint's side of each workload. A side fails if its result is wrong.

mod aggregate;
mod aggregate_floor;
mod async_state;
mod follow;
mod hook;
mod keyed;
mod latency;
mod mailbox;
mod nexmark;
mod registry;

use anyhow::{Context, Result};

use crate::run::Run;

type Side = fn(&mut Run) -> Result<()>;

#[rustfmt::skip] // A table: one line a side.
pub(crate) const ALL: &[(&str, Side)] = &[
    ("aggregate", aggregate::run),
    ("aggregate-floor", aggregate_floor::run),
    ("async-state", async_state::run),
    ("delay", latency::delay),
    ("follow", follow::run),
    ("hook", hook::run),
    ("beyond-memory", keyed::beyond_memory::run),
    ("beyond-memory-job", keyed::beyond_memory::job),
    ("delta", keyed::delta::run),
    ("keyed", keyed::steady::run),
    ("keyed-floor", keyed::floor::run),
    ("large-map", keyed::collections::large_map),
    ("library", aggregate::library),
    ("restore", keyed::restore::run),
    ("restore-save", keyed::restore::save),
    ("slow-sink", keyed::slow_sink::run),
    ("windows", keyed::collections::windows),
    ("pause", keyed::pause::run),
    ("mailbox", mailbox::run),
    ("nexmark", nexmark::run),
    ("registry", registry::run),
    ("start", latency::start),
];

pub(crate) fn run(name: &str, options: &[String]) -> Result<()> {
    let (_, side) = ALL.iter().find(|(known, _)| *known == name).context("no such side")?;
    let mut run = Run::new(options)?;
    side(&mut run)?;
    println!("{}", run.finish()?);
    Ok(())
}
