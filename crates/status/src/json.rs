//! What `/status.json` says. Scripts rely on it, so it is spelled out and not derived.

use std::time::Duration;

use holdpoint_runtime::{
    CheckpointStats, CheckpointStatus, Incident, InputStatus, Phase, ProcessStatus, Statistics,
    Status, StepStats, StepStatus, Totals, WatermarkStatus,
};
use serde_json::{Value, json};

use crate::problems::{self, Problem};

fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}

/// Its name, and how the job ended or null.
pub(crate) fn phase(phase: &Phase) -> (&'static str, Value) {
    let name = match phase {
        Phase::Starting => "starting",
        Phase::WaitingForPeers(_) => "waiting_for_peers",
        Phase::Running => "running",
        Phase::Restarting => "restarting",
        Phase::Ended(ending) => return ("ended", json!(ending)),
        Phase::Failed => "failed",
        _ => "unknown",
    };
    (name, Value::Null)
}

pub(crate) fn status(status: &Status) -> Value {
    let (phase, ending) = phase(&status.phase);
    let missing_processes = match &status.phase {
        Phase::WaitingForPeers(missing) => &missing[..],
        _ => &[],
    };
    json!({
        "job": status.job,
        "location": status.location,
        "phase": phase,
        "ending": ending,
        "missing_processes": missing_processes,
        "started_at": status.started_at,
        "taken_at": status.taken_at,
        "workers": status.workers,
        "resumed_from": status.resumed_from,
        "notes": status.notes,
        "restarts": status.restarts,
        "incidents": Value::from_iter(status.incidents.iter().map(incident)),
        "steps": Value::from_iter(status.steps.iter().map(step)),
        "problems": Value::from_iter(problems::of(status).iter().map(problem)),
        "totals": status.totals().map(totals),
        "progress": status.progress().map(progress),
        "process": status.process,
        "processes": Value::from_iter(status.processes.iter().map(process)),
        "job_steps": Value::from_iter(status.job_steps.iter().map(step)),
        "watermarks": Value::from_iter(status.watermarks.iter().map(watermarks)),
        "checkpoints": checkpoints(&status.checkpoints),
        "checkpoint_interval_ms": status.checkpoint_interval.map(millis),
        "checkpoint_overdue_ms": status.checkpoint_overdue.map(millis),
        "cleaner_backlog_files": status.cleaner_backlog_files,
        "cleaner_failures": status.cleaner_failures,
        "mailbox_mails": status.mailbox_mails,
        "mailbox_callbacks": status.mailbox_callbacks,
    })
}

fn incident(incident: &Incident) -> Value {
    json!({"time": incident.time, "cause": incident.cause})
}

fn problem(Problem { kind, is_unhealthy, summary, detail }: &Problem) -> Value {
    json!({"kind": kind, "is_unhealthy": is_unhealthy, "summary": summary, "detail": detail})
}

fn totals(Totals { read, rejected, late, written, since, .. }: Totals) -> Value {
    json!({"read": read, "rejected": rejected, "late": late, "written": written, "since": since})
}

fn progress((done, total): (u64, u64)) -> Value {
    json!({"done": done, "total": total})
}

fn process(process: &ProcessStatus) -> Value {
    json!({
        "address": process.address,
        "is_connected": process.is_connected,
        "started_at": process.started_at,
        "taken_at": process.taken_at,
        "steps": Value::from_iter(process.steps.iter().map(step)),
        "last_incident": process.last_incident.as_ref().map(incident),
    })
}

fn watermarks(all: &WatermarkStatus) -> Value {
    let held_back_by = all.held_back_by.as_ref().map(|it| {
        json!({"input": it.input, "held_for_ms": millis(it.held_for), "furthest": it.furthest})
    });
    json!({
        "step": all.step,
        "lateness_ms": all.lateness.map(millis),
        "idle_after_ms": all.idle_after.map(millis),
        "watermark": all.watermark,
        "has_ended": all.has_ended,
        "stalled_for_ms": millis(all.stalled_for),
        "held_back_by": held_back_by,
        "open_inputs": all.open_inputs,
        "idle_inputs": all.idle_inputs,
        "inputs": Value::from_iter(all.inputs.iter().map(input)),
    })
}

fn input(input: &InputStatus) -> Value {
    json!({
        "name": input.name,
        "state": input.state,
        "watermark": input.watermark,
        "stalled_for_ms": millis(input.stalled_for),
    })
}

fn step(step: &StepStatus) -> Value {
    json!({
        "name": step.name,
        "kind": step.kind,
        "fed_by": step.fed_by,
        "records_in": step.records_in,
        "records_out": step.records_out,
        "late_records": step.late_records,
        "busy_ms": millis(step.busy),
        "backpressured_ms": millis(step.backpressured),
        "watermark": step.watermark,
        "progress": step.progress.map(progress),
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
        "failures": Value::from_iter(all.failures.iter().map(checkpoint)),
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
        "acknowledged_at": stats.acknowledged_at,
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
        "totals": stats.totals.map(totals),
        "entries": stats.entries,
        "new_bytes": stats.new_bytes,
        "total_bytes": stats.total_bytes,
    })
}
