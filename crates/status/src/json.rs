//! What `/status.json` says. Scripts rely on it, so it is spelled out and not derived.

use std::time::Duration;

use holdpoint_runtime::{
    CheckpointStats, CheckpointStatus, Phase, Statistics, Status, StepStats, StepStatus,
};
use serde_json::{Value, json};

fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}

pub(crate) fn status(status: &Status) -> Value {
    let (phase, ending, missing_processes) = match &status.phase {
        Phase::Starting => ("starting", None, &[][..]),
        Phase::WaitingForPeers(missing) => ("waiting_for_peers", None, &missing[..]),
        Phase::Running => ("running", None, &[][..]),
        Phase::Restarting => ("restarting", None, &[][..]),
        Phase::Ended(ending) => ("ended", Some(ending), &[][..]),
        Phase::Failed => ("failed", None, &[][..]),
        _ => ("unknown", None, &[][..]),
    };
    let incidents = status.incidents.iter().map(|it| json!({"time": it.time, "cause": it.cause}));
    json!({
        "job": status.job,
        "phase": phase,
        "ending": ending,
        "missing_processes": missing_processes,
        "started_at": status.started_at,
        "taken_at": status.taken_at,
        "workers": status.workers,
        "resumed_from": status.resumed_from,
        "notes": status.notes,
        "restarts": status.restarts,
        "incidents": Value::from_iter(incidents),
        "steps": Value::from_iter(status.steps.iter().map(step)),
        "checkpoints": checkpoints(&status.checkpoints),
        "cleaner_backlog_files": status.cleaner_backlog_files,
        "cleaner_failures": status.cleaner_failures,
        "mailbox_mails": status.mailbox_mails,
        "mailbox_callbacks": status.mailbox_callbacks,
    })
}

fn step(step: &StepStatus) -> Value {
    json!({
        "name": step.name,
        "kind": step.kind,
        "records_in": step.records_in,
        "records_out": step.records_out,
        "late_records": step.late_records,
        "busy_ms": millis(step.busy),
        "backpressured_ms": millis(step.backpressured),
        "watermark": step.watermark,
        "progress": step.progress.map(|(done, total)| json!({"done": done, "total": total})),
        "longest_pause_ms": millis(step.longest_pause),
    })
}

fn checkpoints(all: &Statistics) -> Value {
    json!({
        "triggered": all.triggered,
        "committed": all.committed,
        "failed": all.failed,
        "failed_in_a_row": all.failed_in_a_row,
        "last_committed": all.last_committed.as_ref().map(checkpoint),
        "history": Value::from_iter(all.history.iter().map(checkpoint)),
    })
}

fn checkpoint(stats: &CheckpointStats) -> Value {
    let (status, cause) = match &stats.status {
        CheckpointStatus::Triggered => ("triggered", None),
        CheckpointStatus::Committed => ("committed", None),
        CheckpointStatus::Aborted(cause) => ("aborted", Some(cause)),
        _ => ("unknown", None),
    };
    json!({
        "id": stats.id,
        "kind": stats.kind,
        "triggered_at": stats.triggered_at,
        "status": status,
        "cause": cause.map(ToString::to_string),
        "failed": cause.is_some_and(|cause| cause.is_failure()),
        "acknowledged_workers": stats.acknowledged_workers,
        "duration_ms": millis(stats.duration),
        "commit_ms": millis(stats.commit),
        "new_bytes": stats.new_bytes,
        "total_bytes": stats.total_bytes,
        "steps": Value::from_iter(stats.steps.iter().map(checkpoint_step)),
    })
}

fn checkpoint_step(stats: &StepStats) -> Value {
    json!({
        "step": stats.step,
        "alignment_ms": millis(stats.alignment),
        "sync_phase_ms": millis(stats.sync_phase),
        "async_phase_ms": millis(stats.async_phase),
        "slowest_worker": stats.slowest_worker,
        "entries": stats.entries,
        "new_bytes": stats.new_bytes,
        "total_bytes": stats.total_bytes,
    })
}
