//! One round of each workload: which sides run, and which of their figures are paired.
//!
//! A workload records its headline first.

mod aggregate;
mod kafka;
mod latency;
mod nexmark;
mod parts;
mod postgres;
mod restore;
mod state;

use anyhow::Result;

use crate::harness::Harness;

type Workload = fn(&mut Harness) -> Result<()>;

/// The name that stands for all of [`IN_README`].
pub(crate) const HEADLINE: &str = "headline";
/// The workloads that the README quotes.
pub(crate) const IN_README: &[&str] = &[
    "keyed",
    "keyed-memory",
    "keyed-disk",
    "restore",
    "aggregate",
    "library",
    "nexmark",
    "record-delay",
];

pub(crate) const ALL: &[(&str, Workload)] = &[
    ("keyed", state::keyed),
    ("keyed-overhead", state::keyed_overhead),
    ("keyed-memory", state::keyed_memory),
    ("keyed-disk", state::keyed_disk),
    ("beyond-memory", state::beyond_memory),
    ("collections", state::collections),
    ("restore", restore::restore),
    ("aggregate", aggregate::aggregate),
    ("library", aggregate::library),
    ("kafka", kafka::kafka),
    ("parquet", aggregate::parquet),
    ("postgres", postgres::postgres),
    ("nexmark", nexmark::nexmark),
    ("delta", state::delta),
    ("pause", state::pause),
    ("record-delay", state::record_delay),
    ("slow-sink", state::slow_sink),
    ("mailbox", parts::mailbox),
    ("registry", parts::registry),
    ("async-state", parts::async_state),
    ("hook", parts::hook),
    ("start", latency::start),
    ("delay", latency::delay),
    ("follow", latency::follow),
    ("scale", aggregate::scale),
    ("workers", workers),
];

/// Two workers against one.
fn workers(harness: &mut Harness) -> Result<()> {
    state::workers(harness)?;
    aggregate::workers(harness)
}
