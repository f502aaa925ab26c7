//! What is wrong with a job, in the words of the page, the JSON and `/healthz`.

use std::time::Duration;

use holdpoint_runtime::{
    CheckpointStatus, ErrorKind, InputState, Phase, Status, StepKind, WatermarkStatus,
};

/// Event times are often whole seconds, so a watermark that stands still for less says nothing.
const STALL: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) kind: &'static str,
    /// Whether `/healthz` fails for it.
    pub(crate) is_unhealthy: bool,
    /// It quotes no name, path or data.
    pub(crate) summary: &'static str,
    pub(crate) detail: String,
}

/// The worst comes first.
pub(crate) fn of(status: &Status) -> Vec<Problem> {
    let stalls = status.watermarks.iter().filter(|_| status.phase == Phase::Running);
    // Whatever ends a run fails its checkpoint too.
    let first =
        phase(status).or_else(|| failed_checkpoint(status)).into_iter().chain(overdue(status));
    first.chain(stalls.filter_map(stall)).collect()
}

fn unhealthy(kind: &'static str, summary: &'static str, detail: String) -> Option<Problem> {
    Some(Problem { kind, is_unhealthy: true, summary, detail })
}

fn phase(status: &Status) -> Option<Problem> {
    let cause = status.incidents.last().map(|it| it.cause.clone()).unwrap_or_default();
    match &status.phase {
        Phase::Failed if status.failure == Some(ErrorKind::Replaced) => {
            unhealthy("replaced", "the job has failed", cause)
        }
        Phase::Failed => unhealthy("failed", "the job has failed", cause),
        Phase::Restarting => {
            unhealthy("restarting", "the job is restarting after a failure", cause)
        }
        Phase::WaitingForPeers(missing) => {
            let name = |&index: &usize| {
                let address = status.processes.get(index).and_then(|it| it.address.as_deref());
                format!("process {index} at {}", address.unwrap_or("an unknown address"))
            };
            let detail =
                format!("no connection to {}", Vec::from_iter(missing.iter().map(name)).join(", "));
            unhealthy("process_missing", "the job is waiting for its other processes", detail)
        }
        _ => None,
    }
}

fn failed_checkpoint(Status { checkpoints, .. }: &Status) -> Option<Problem> {
    let last = checkpoints.failures.back().filter(|_| checkpoints.failed_in_a_row > 0)?;
    let CheckpointStatus::Aborted(cause) = &last.status else { return None };
    unhealthy("checkpoint_failed", "the last checkpoint failed", cause.to_string())
}

fn overdue(status: &Status) -> Option<Problem> {
    let (waited, interval) = (status.checkpoint_overdue?, status.checkpoint_interval?);
    let mut detail =
        format!("none was committed for {}, and the interval is {}", span(waited), span(interval));
    let history = &status.checkpoints.history;
    if let Some(open) = history.iter().find(|it| it.status == CheckpointStatus::Triggered) {
        detail += &format!("; checkpoint {} is still under way", open.id);
    }
    if status.job_steps.iter().any(|step| step.kind == StepKind::Sink) {
        detail += ". No output appears until one is committed";
    }
    unhealthy("checkpoint_overdue", "a checkpoint is overdue", detail)
}

/// Inputs that all stand at one time are only quiet.
fn stall(all: &WatermarkStatus) -> Option<Problem> {
    let straggler = all.held_back_by.as_ref().filter(|_| all.stalled_for >= STALL)?;
    let why = match all.inputs.iter().find(|it| it.name == straggler.input)? {
        input if input.state == InputState::Missing => "has not been read since the start",
        input if input.watermark.is_none() => "has given no record yet",
        _ => "has given no later record",
    };
    let (input, step, held) = (&straggler.input, &all.step, span(straggler.held_for));
    let detail =
        format!("`{input}` of step `{step}` {why}, and has held the other inputs back for {held}");
    let summary = "event time has stalled, so no window closes";
    Some(Problem { kind: "watermark_stalled", is_unhealthy: false, summary, detail })
}

fn span(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}
