//! A job's figures as metrics: sent to the `metrics` facade, and written in Prometheus's text form.
//!
//! Both come from one table, which reads a [`Status`]. Workers know nothing of either.

mod table;
mod text;

use std::time::{Duration, Instant};

use holdpoint_coordinator::{CheckpointStats, CheckpointStatus};
use metrics::Label;
use parking_lot::Mutex;

use self::table::{HISTOGRAMS, Kind, Labels};
use self::text::Histograms;
use crate::Status;

/// A little under the supervisor's tick, so that each tick publishes.
const PUBLISH_EVERY: Duration = Duration::from_millis(900);

/// What a status does not keep.
#[derive(Debug, Default)]
pub(super) struct Metrics {
    histograms: Mutex<Histograms>,
    published_at: Mutex<Option<Instant>>,
}

impl Metrics {
    pub(super) fn checkpoint(&self, job: &str, stats: &CheckpointStats) {
        if stats.status != CheckpointStatus::Committed {
            return;
        }
        for (name, labels, time) in table::observations(job, stats) {
            metrics::histogram!(name, for_facade(&labels)).record(time);
            self.histograms.lock().add(name, &labels, time);
        }
    }

    /// Whether it is time to publish. If so, it will not be again for a while.
    pub(super) fn take_turn(&self) -> bool {
        let published_at = &mut *self.published_at.lock();
        let is_due = published_at.is_none_or(|at| at.elapsed() >= PUBLISH_EVERY);
        if is_due {
            *published_at = Some(Instant::now());
        }
        is_due
    }

    pub(super) fn text(&self, status: &Status) -> String {
        let histograms = self.histograms.lock().clone();
        let mut families = table::families(status);
        families.append(&mut table::of_inputs(status));
        text::write(&families, histograms)
    }
}

/// Descriptions go each time, since a recorder may be installed after the job has started.
pub(super) fn publish(status: &Status) {
    for (name, help) in HISTOGRAMS {
        metrics::describe_histogram!(name, help);
    }
    for family in table::families(status) {
        let name = family.name;
        match family.kind {
            Kind::Counter => metrics::describe_counter!(name, family.help),
            Kind::Gauge => metrics::describe_gauge!(name, family.help),
        }
        for (labels, value) in family.series {
            match family.kind {
                // The facade's counters are integers, so seconds are whole there.
                Kind::Counter => {
                    metrics::counter!(name, for_facade(&labels)).absolute(value as u64)
                }
                Kind::Gauge => metrics::gauge!(name, for_facade(&labels)).set(value),
            }
        }
    }
}

fn for_facade(labels: &Labels) -> Vec<Label> {
    labels.iter().map(|(name, value)| Label::new(*name, value.clone())).collect()
}
