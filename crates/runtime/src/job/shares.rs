//! Puts the figures of all processes together, so that each can show the whole job.

use std::collections::BTreeMap;
use std::time::Duration;

use holdpoint_gauges::{InputReport, Share, StepStatus, Watch};
use holdpoint_supervisor::Phase;

use super::{Incident, ProcessStatus, Status};

/// The last that was heard of each other process.
#[derive(Debug, Default)]
pub(super) struct Shares {
    /// Of every process. A job in one process has none.
    addresses: Vec<String>,
    /// By process, with the time at which it came.
    heard: BTreeMap<usize, (Share, Duration)>,
    watch: Watch,
}

impl Shares {
    pub(super) fn new(addresses: Vec<String>) -> Self {
        Self { addresses, ..Self::default() }
    }

    pub(super) fn has_peers(&self) -> bool {
        self.addresses.len() > 1
    }

    pub(super) fn watch(&mut self, steps: &[StepStatus]) {
        self.watch = Watch::new(steps);
    }

    pub(super) fn hear(&mut self, process: usize, share: Share, now: Duration) {
        self.heard.insert(process, (share, now));
    }

    /// Fills in what `status` says of all processes. `own` is the share of this one.
    pub(super) fn add_up(&mut self, own: Share, now: Duration, status: &mut Status) {
        let (mut steps, mut inputs) = (own.steps.clone(), own.inputs.clone());
        for (share, heard_at) in self.heard.values() {
            steps.iter_mut().zip(&share.steps).for_each(|(all, theirs)| all.merge(theirs));
            for (all, theirs) in inputs.iter_mut().zip(&share.inputs) {
                let theirs = theirs.clone().map(|it| it.aged(now.saturating_sub(*heard_at)));
                *all = all.take().into_iter().chain(theirs).reduce(InputReport::merge);
            }
        }
        let share_of = |index| match index == status.process {
            true => Some(&own),
            false => self.heard.get(&index).map(|(share, _)| share),
        };
        let indexes = 0..self.addresses.len().max(1);
        // A part of the job may have read all of its part of the input.
        if self.has_peers() && !indexes.clone().all(|it| share_of(it).is_some_and(|it| it.has_read))
        {
            steps.iter_mut().for_each(|step| step.progress = None);
        }
        let process = |index| {
            let share = share_of(index);
            let is_linked = match &status.phase {
                Phase::WaitingForPeers(missing) => !missing.contains(&index),
                Phase::Restarting => false,
                Phase::Running => true,
                _ => share.is_some(),
            };
            let incident = share.and_then(|share| share.incident.clone());
            ProcessStatus {
                address: self.addresses.get(index).cloned(),
                is_connected: index == status.process || is_linked,
                started_at: share.map(|share| share.started_at),
                taken_at: share.map(|share| share.taken_at),
                steps: share.map(|share| share.steps.clone()).unwrap_or_default(),
                last_incident: incident.map(|(time, cause)| Incident { time, cause }),
            }
        };
        status.processes = indexes.map(process).collect();
        status.watermarks = self.watch.look(now, &inputs);
        (status.steps, status.job_steps) = (own.steps, steps);
    }
}
