//! Shows the library's `tracing` events on standard error.

use std::io;

use clap::{ArgAction, Args};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::failure::say;

#[derive(Debug, Args)]
pub(crate) struct LogOptions {
    /// Log more: -v for starts, -vv for each checkpoint; or set HOLDPOINT_LOG to a level
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Watching")]
    verbose: u8,
}

impl LogOptions {
    pub(crate) fn install(&self) {
        let named = std::env::var("HOLDPOINT_LOG").ok().filter(|level| !level.is_empty());
        let level = match self.verbose {
            0 => named.and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::WARN),
            1 => LevelFilter::INFO,
            2 => LevelFilter::DEBUG,
            _ => LevelFilter::TRACE,
        };
        // An HTTP client's own tracing would bury the job's.
        let others = level.min(LevelFilter::WARN);
        let filter = Targets::new().with_target("holdpoint", level).with_default(others);
        let lines = tracing_subscriber::fmt::layer()
            .with_ansi(false)
            .with_target(false)
            .with_writer(|| Event);
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}

/// Gets each event in one write, and keeps it to one harmless line.
struct Event;

impl io::Write for Event {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        say(String::from_utf8_lossy(bytes).trim_end());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
