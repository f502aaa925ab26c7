//! What `list`, `inspect` and `gc` show to people.

use holdpoint::inspect::{
    CheckpointDetail, CheckpointSummary, FileHandle, ListedCheckpoint, Orphans, StepDetail, Value,
};
use holdpoint::{CheckpointKind, Timestamp};
use indicatif::HumanCount;

use super::out::{Out, joined, size};
use crate::progress::counted;
use crate::text;

/// How much of a section is shown. `--json` has all of it.
const MAX_ITEMS: usize = 10;
const MAX_CHARACTERS: usize = 240;

pub(super) fn list(out: &mut Out, all: &[ListedCheckpoint]) -> anyhow::Result<()> {
    if all.is_empty() {
        return out.line("the job has completed no checkpoint yet");
    }
    let headings =
        [">ID", "TRIGGERED", ">AGE", ">DURATION", ">ENTRIES", ">NEW", ">TOTAL", ">WORKERS", ""];
    let row = |listed: &ListedCheckpoint| match &listed.summary {
        Ok(one) => [
            one.id.to_string(),
            moment(one.triggered_at),
            age(one.triggered_at),
            span(one.duration_ms),
            HumanCount(one.entries).to_string(),
            size(one.new_bytes),
            size(one.total_bytes),
            one.workers.to_string(),
            joined(marks(one)),
        ],
        Err(error) => {
            let mut row = headings.map(|_| "-".to_owned());
            (row[0], row[headings.len() - 1]) = (listed.id.to_string(), error.to_string());
            row
        }
    };
    out.table(headings, all.iter().map(row))
}

fn marks(summary: &CheckpointSummary) -> impl Iterator<Item = &'static str> {
    let savepoint = (summary.kind == CheckpointKind::Savepoint).then_some("savepoint");
    savepoint.into_iter().chain(summary.finished.then_some("finished"))
}

pub(super) fn inspect(out: &mut Out, detail: &CheckpointDetail) -> anyhow::Result<()> {
    let CheckpointSummary { id, job, triggered_at, workers, .. } = &detail.summary;
    let output = if detail.published { "output published" } else { "output not yet confirmed" };
    let marks = joined(marks(&detail.summary).chain([output]));
    out.line(format_args!("checkpoint {id} of job {job}: {marks}"))?;
    let (moment, age, took) =
        (moment(*triggered_at), age(*triggered_at), span(detail.summary.duration_ms));
    let workers = counted((*workers).into(), "worker");
    out.line(format_args!("triggered {moment} ({age} ago), took {took} on {workers}"))?;
    if !detail.settings.is_empty() {
        let settings = detail.settings.iter().map(|(name, value)| format!("{name}={value}"));
        out.line(format_args!("settings: {}", joined(settings)))?;
    }

    out.line("")?;
    let row = |step: &StepDetail| {
        let (entries, files) = (HumanCount(step.entries).to_string(), step.files.len().to_string());
        let (new, total) = (size(step.new_bytes), size(step.total_bytes));
        [step.name.clone(), step.kind.clone(), entries, new, total, files]
    };
    let headings = ["STEP", "KIND", ">ENTRIES", ">NEW", ">TOTAL", ">FILES"];
    out.table(headings, detail.steps.iter().map(row))?;

    let mut sections = Vec::new();
    let mut files = Vec::new();
    for step in &detail.steps {
        for worker in &step.workers {
            for (name, value) in &worker.sections {
                let row = |item| [step.name.clone(), worker.worker.to_string(), name.clone(), item];
                sections.extend(items(value)?.into_iter().map(row));
            }
        }
        files.extend(step.files.iter().map(|file| {
            let kind = if file.shared { "shared" } else { "private" }.to_owned();
            let (bytes, users) = (size(file.size_bytes), joined(&file.used_by));
            [step.name.clone(), file.path.clone(), bytes, kind, users]
        }));
    }
    if !sections.is_empty() {
        out.line("")?;
        out.table(["STEP", ">WORKER", "SAVED", "VALUE"], sections)?;
    }
    if !files.is_empty() {
        out.line("")?;
        out.table(["STEP", "FILE", ">SIZE", "KIND", "USED BY"], files)?;
    }
    Ok(())
}

/// A section as lines of JSON, one for each item of a list.
fn items(section: &Value) -> anyhow::Result<Vec<String>> {
    let items = match section {
        Value::Sequence(items) => items,
        // The lowest time is the watermark of a step that has none.
        Value::Negative(time) if *time == i64::MIN.into() => &[][..],
        Value::Unit => &[][..],
        one => std::slice::from_ref(one),
    };
    let mut lines = Vec::new();
    for item in items.iter().take(MAX_ITEMS) {
        let line = text::json(item)?;
        lines.push(match line.char_indices().nth(MAX_CHARACTERS) {
            Some((end, _)) => format!("{} ...", &line[..end]),
            None => line,
        });
    }
    if items.len() > MAX_ITEMS {
        lines.push(format!("and {} more, which --json shows", items.len() - MAX_ITEMS));
    }
    Ok(lines)
}

pub(super) fn orphans(out: &mut Out, found: &Orphans) -> anyhow::Result<()> {
    let kinds = [
        (&found.orphans, if found.deleted { "deleted" } else { "orphan" }),
        (&found.undecided, "kept: a running job may need it, and else its next start sweeps it"),
        (&found.foreign, "kept: holdpoint did not write it"),
    ];
    let row = |file: &FileHandle, fate: &str| {
        [file.path().to_owned(), size(file.size_bytes()), fate.to_owned()]
    };
    let rows = kinds.iter().flat_map(|(files, fate)| files.iter().map(|file| row(file, fate)));
    if kinds.iter().any(|(files, _)| !files.is_empty()) {
        out.table(["FILE", ">SIZE", "STATUS"], rows)?;
    }
    let (count, bytes) = (counted(found.orphans.len() as u64, "orphan"), size(found.orphan_bytes));
    out.line(match (found.orphans.is_empty(), found.deleted) {
        (true, _) => "no orphans".to_owned(),
        (false, true) => format!("deleted {count}, {bytes}"),
        (false, false) => format!("{count}, {bytes}; pass --delete to delete"),
    })
}

fn moment(time: Timestamp) -> String {
    let second = jiff::Timestamp::from_second(time.as_millis().div_euclid(1000));
    second.map_or_else(|_| time.as_millis().to_string(), |second| second.to_string())
}

fn age(time: Timestamp) -> String {
    let now = Timestamp::from_millis(jiff::Timestamp::now().as_millisecond());
    span(now.since(time).as_millis() as u64)
}

fn span(millis: u64) -> String {
    match (millis / 1000, millis / 60_000, millis / 3_600_000) {
        (0, ..) => format!("{millis}ms"),
        (seconds, 0, _) => format!("{seconds}.{}s", millis / 100 % 10),
        (seconds, minutes, 0) => format!("{minutes}m{:02}s", seconds % 60),
        (_, minutes, hours @ ..24) => format!("{hours}h{:02}m", minutes % 60),
        (.., hours) => format!("{}d{:02}h", hours / 24, hours % 24),
    }
}
