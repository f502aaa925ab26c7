//! Every metric: its name, its meaning and where its value comes from.

use std::time::Duration;

use holdpoint_coordinator::{CheckpointStats, StepStats};
use holdpoint_core::Timestamp;

use crate::{
    Ending, InputState, InputStatus, Phase, Status, StepKind, StepStatus, WatermarkStatus,
};

pub(super) type Labels = Vec<(&'static str, String)>;

/// Prometheus keeps the label `job` for the scrape target.
const JOB: &str = "job_name";

const DURATION: &str = "holdpoint_checkpoint_duration_seconds";
const PHASE: &str = "holdpoint_checkpoint_phase_seconds";

pub(super) const HISTOGRAMS: [(&str, &str); 2] = [
    (DURATION, "Time from a checkpoint's trigger to the end of its commit."),
    (PHASE, "Time of each phase of a checkpoint, in the step where it took longest."),
];

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Counter,
    Gauge,
}

#[derive(Debug)]
pub(super) struct Family {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) kind: Kind,
    pub(super) series: Vec<(Labels, f64)>,
}

/// A name, its help, and how to read the value, if there is one.
type Row<T> = (&'static str, &'static str, fn(&Status, &T) -> Option<f64>);

#[rustfmt::skip]
const OF_JOB: &[Row<()>] = &[
    ("holdpoint_running", "1 while the job processes records, else 0.",
        |job, ()| count(u64::from(job.phase == Phase::Running))),
    ("holdpoint_workers", "Workers in this process.",
        |job, ()| count(job.workers as u64)),
    ("holdpoint_job_processes", "Processes of the whole job.",
        |job, ()| count(job.processes.len() as u64)),
    ("holdpoint_job_processes_missing", "Processes to which this one has no connection.",
        |job, ()| count(job.processes.iter().filter(|it| !it.is_connected).count() as u64)),
    ("holdpoint_job_input_progress_ratio", "How much of the whole job's input is read.",
        |job, ()| job.progress().map(|(done, total)| done as f64 / total as f64)),
    ("holdpoint_job_records_read_total", "Records read by the whole job, from its first start to its last checkpoint.",
        |job, ()| count(job.totals()?.read)),
    ("holdpoint_job_records_rejected_total", "Those of them that became dead letters.",
        |job, ()| count(job.totals()?.rejected)),
    ("holdpoint_job_records_late_total", "Those of them that came too late for their windows.",
        |job, ()| count(job.totals()?.late)),
    ("holdpoint_job_records_written_total", "Records that all sinks took in that time.",
        |job, ()| count(job.totals()?.written)),
    ("holdpoint_restarts_total", "Times that the job started again by itself.",
        |job, ()| count(job.restarts)),
    ("holdpoint_checkpoints_triggered_total", "Checkpoints triggered.",
        |job, ()| count(job.checkpoints.triggered)),
    ("holdpoint_checkpoints_committed_total", "Checkpoints committed.",
        |job, ()| count(job.checkpoints.committed)),
    ("holdpoint_checkpoints_failed_total", "Checkpoints that failed.",
        |job, ()| count(job.checkpoints.failed)),
    ("holdpoint_checkpoints_failed_in_a_row", "Checkpoints that failed since the last commit.",
        |job, ()| count(job.checkpoints.failed_in_a_row)),
    ("holdpoint_checkpoint_overdue", "1 while the job has run for too long without a commit, else 0.",
        |job, ()| count(job.checkpoint_overdue.is_some().into())),
    ("holdpoint_last_checkpoint_age_seconds", "Time since the last commit, in any run, or else since the job was built.",
        |job, ()| seconds(job.taken_at.since(committed_at(job).unwrap_or(job.started_at)))),
    ("holdpoint_last_checkpoint_timestamp_seconds", "When the last checkpoint was committed.",
        |job, ()| moment(committed_at(job)?)),
    ("holdpoint_last_checkpoint_id", "The id of the last committed checkpoint.",
        |job, ()| count(last(job)?.id.get())),
    ("holdpoint_last_checkpoint_new_bytes", "Bytes written for the last committed checkpoint.",
        |job, ()| count(last(job)?.new_bytes)),
    ("holdpoint_last_checkpoint_total_bytes", "Bytes of all files of the last committed checkpoint.",
        |job, ()| count(last(job)?.total_bytes)),
    ("holdpoint_cleaner_backlog_files", "Files that wait to be deleted.",
        |job, ()| count(job.cleaner_backlog_files as u64)),
    ("holdpoint_cleaner_failures_total", "Deletes that failed.",
        |job, ()| count(job.cleaner_failures)),
    ("holdpoint_mailbox_mails_total", "Mails of callbacks that workers have run.",
        |job, ()| count(job.mailbox_mails)),
    ("holdpoint_mailbox_callbacks_total", "Callbacks in those mails.",
        |job, ()| count(job.mailbox_callbacks)),
];

#[rustfmt::skip]
const OF_STEP: &[Row<StepStatus>] = &[
    ("holdpoint_step_records_in_total", "Records that the step took.",
        |_, step| count(step.records_in)),
    ("holdpoint_step_records_out_total", "Records that the step emitted.",
        |_, step| count(step.records_out)),
    ("holdpoint_step_late_records_total", "Records that came too late for their windows.",
        |_, step| count(step.late_records)),
    ("holdpoint_step_busy_seconds_total", "Time that workers spent in the step.",
        |_, step| seconds(step.busy)),
    ("holdpoint_step_backpressured_seconds_total", "Time that the step waited for a later one.",
        |_, step| seconds(step.backpressured)),
    ("holdpoint_step_longest_pause_seconds", "Longest pause for checkpoint or expiry work between the last two barriers.",
        |_, step| seconds(step.longest_pause)),
    ("holdpoint_step_watermark_lag_seconds", "How far the step's watermark is behind the clock.",
        |job, step| seconds(job.taken_at.since(step.watermark?))),
    ("holdpoint_step_cache_hits_total", "Records whose key's state was in memory.",
        |_, step| count(keyed(step)?.cache_hits)),
    ("holdpoint_step_cache_misses_total", "Records whose key's state was read from files.",
        |_, step| count(keyed(step)?.cache_misses)),
    ("holdpoint_step_reads_in_flight", "Keys whose state is being read.",
        |_, step| count(keyed(step)?.reads_in_flight)),
    ("holdpoint_step_state_entries", "Entries of the step in the last committed checkpoint.",
        |job, step| count(saved(job, step)?.entries)),
    ("holdpoint_step_state_bytes", "Bytes of the step in the last committed checkpoint.",
        |job, step| count(saved(job, step)?.total_bytes)),
];

#[rustfmt::skip]
const OF_PHASE: Row<&str> = ("holdpoint_phase", "1 for the phase that the job is in, else 0.",
    |job, phase| count((*phase == phase_of(job)).into()));

/// A series that is always there can be alerted on, so zero stands for "nothing to report".
#[rustfmt::skip]
const OF_WATERMARKS: &[Row<WatermarkStatus>] = &[
    ("holdpoint_watermark_stalled_seconds", "Time for which the whole job's watermark of a source has not moved.",
        |_, it| seconds(it.stalled_for)),
    ("holdpoint_watermark_held_back_seconds", "Time for which one of its inputs has held the others back.",
        |_, it| seconds(it.held_back_by.as_ref().map_or(Duration::ZERO, |it| it.held_for))),
    ("holdpoint_watermark_timestamp_seconds", "That watermark.",
        |_, it| moment(it.watermark?)),
    ("holdpoint_inputs_open", "Inputs of a source that have not ended, in the whole job.",
        |_, it| count(it.open_inputs as u64)),
    ("holdpoint_inputs_idle", "Those of them that are idle.",
        |_, it| count(it.idle_inputs as u64)),
];

/// Each input comes with the time for which it has held the others back, if it does.
#[rustfmt::skip]
const OF_INPUT: &[Row<(InputStatus, Option<Duration>)>] = &[
    ("holdpoint_input_watermark_timestamp_seconds", "The watermark of one of the slowest or idle inputs.",
        |_, (input, _)| moment(input.watermark?)),
    ("holdpoint_input_still_seconds", "Time for which it has not moved.",
        |_, (input, _)| seconds(input.stalled_for)),
    ("holdpoint_input_idle", "1 if the input is idle, else 0.",
        |_, (input, _)| count((input.state == InputState::Idle).into())),
    ("holdpoint_input_holding_back_seconds", "Time for which the input has held the others back, if it does.",
        |_, (_, held_for)| seconds((*held_for)?)),
];

#[rustfmt::skip]
const PHASES: [&str; 8] =
    ["starting", "waiting_for_peers", "running", "restarting", "finished", "stopped", "canceled", "failed"];

fn phase_of(job: &Status) -> &'static str {
    match job.phase {
        Phase::WaitingForPeers(_) => "waiting_for_peers",
        Phase::Running => "running",
        Phase::Restarting => "restarting",
        Phase::Ended(Ending::Stopped) => "stopped",
        Phase::Ended(Ending::Canceled) => "canceled",
        Phase::Ended(_) => "finished",
        Phase::Failed => "failed",
        _ => "starting",
    }
}

fn moment(time: Timestamp) -> Option<f64> {
    Some(time.as_millis() as f64 / 1e3)
}

fn count(value: u64) -> Option<f64> {
    Some(value as f64)
}

fn seconds(value: Duration) -> Option<f64> {
    Some(value.as_secs_f64())
}

fn keyed(step: &StepStatus) -> Option<&StepStatus> {
    (step.kind == StepKind::Keyed).then_some(step)
}

fn last(job: &Status) -> Option<&CheckpointStats> {
    job.checkpoints.last_committed.as_ref()
}

fn committed_at(job: &Status) -> Option<Timestamp> {
    last(job).map(|stats| stats.triggered_at + stats.duration)
}

fn saved<'a>(job: &'a Status, step: &StepStatus) -> Option<&'a StepStats> {
    last(job)?.steps.iter().find(|saved| saved.step == step.name)
}

fn family<T>(status: &Status, &(name, help, read): &Row<T>, of: &[(Labels, &T)]) -> Family {
    let kind = if name.ends_with("_total") { Kind::Counter } else { Kind::Gauge };
    let series = of.iter().filter_map(|(labels, one)| Some((labels.clone(), read(status, one)?)));
    Family { name, help, kind, series: series.collect() }
}

/// The counters and gauges.
pub(super) fn families(status: &Status) -> Vec<Family> {
    let job = (JOB, status.job.clone());
    let labels = |name, value: &str| vec![job.clone(), (name, value.to_owned())];
    let steps: Vec<_> = status.steps.iter().map(|it| (labels("step", &it.name), it)).collect();
    let times: Vec<_> = status.watermarks.iter().map(|it| (labels("step", &it.step), it)).collect();
    let phases: Vec<_> = PHASES.iter().map(|it| (labels("phase", it), it)).collect();
    let whole = [(vec![job], &())];
    let of_job = OF_JOB.iter().map(|row| family(status, row, &whole));
    let of_steps = OF_STEP.iter().map(|row| family(status, row, &steps));
    let of_times = OF_WATERMARKS.iter().map(|row| family(status, row, &times));
    of_job.chain([family(status, &OF_PHASE, &phases)]).chain(of_steps).chain(of_times).collect()
}

/// The gauges of single inputs. Those come and go, and a recorder never forgets a series, so it does
/// not get these.
pub(super) fn of_inputs(status: &Status) -> Vec<Family> {
    let mut inputs = Vec::new();
    for WatermarkStatus { step, held_back_by, inputs: listed, .. } in &status.watermarks {
        for input in listed {
            let labels = [(JOB, &status.job), ("step", step), ("input", &input.name)];
            let held_for = held_back_by.as_ref().filter(|it| it.input == input.name);
            inputs.push((labels, (input.clone(), held_for.map(|it| it.held_for))));
        }
    }
    let owned = |labels: &[(_, &String); 3]| labels.map(|(name, it)| (name, it.clone())).to_vec();
    let inputs: Vec<_> = inputs.iter().map(|(labels, input)| (owned(labels), input)).collect();
    OF_INPUT.iter().map(|row| family(status, row, &inputs)).collect()
}

/// What a committed checkpoint adds to the histograms.
pub(super) fn observations(
    job: &str,
    stats: &CheckpointStats,
) -> [(&'static str, Labels, Duration); 5] {
    let job = (JOB, job.to_owned());
    let phase = |name: &str, time| (PHASE, vec![job.clone(), ("phase", name.to_owned())], time);
    let longest = |time: fn(&StepStats) -> Duration| stats.steps.iter().map(time).max();
    [
        (DURATION, vec![job.clone()], stats.duration),
        phase("alignment", longest(|step| step.alignment).unwrap_or_default()),
        phase("sync", longest(|step| step.sync_phase).unwrap_or_default()),
        phase("async", longest(|step| step.async_phase).unwrap_or_default()),
        phase("commit", stats.commit),
    ]
}
