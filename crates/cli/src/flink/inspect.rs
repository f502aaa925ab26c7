//! What `flink inspect` shows to people.

use anyhow::bail;
use holdpoint::flink::{self, FileStatus, Operator, SnapshotKind, State, Summary};

use super::Place;
use crate::failure::say;
use crate::progress::counted;
use crate::tools::out::{Out, joined, print, size};

pub(super) fn run(place: &Place) -> anyhow::Result<()> {
    let mut summary = flink::inspect(&place.savepoint)?;
    summary.operators = place.select(&summary)?;
    print(|out| if place.json { out.json(&summary) } else { tables(out, &summary) })?;
    let Some((last, others)) = summary.problems.split_last() else { return Ok(()) };
    others.iter().for_each(|problem| say(format_args!("error: {problem}")));
    bail!("{last}")
}

fn tables(out: &mut Out, summary: &Summary) -> anyhow::Result<()> {
    let Summary { checkpoint_id: id, operators, files, .. } = summary;
    let kind = match summary.kind {
        SnapshotKind::Checkpoint => format!("checkpoint {id}"),
        SnapshotKind::Savepoint => format!("savepoint {id}, after which the job went on"),
        SnapshotKind::Stop => format!("savepoint {id}, with which the job stopped"),
        SnapshotKind::Drain => format!("savepoint {id}, with which the job was drained"),
        _ => format!("snapshot {id}"),
    };
    out.line(format_args!(
        "Flink {kind}: {} in {}",
        size(summary.size_bytes),
        counted(files.len() as u64 + 1, "file")
    ))?;

    out.line("")?;
    let row = |operator: &Operator| {
        let marks =
            [(operator.is_kafka_source, "Kafka source"), (operator.is_finished, "finished")];
        [
            operator.label().to_owned(),
            operator.name.clone().unwrap_or_else(|| "-".into()),
            operator.parallelism.to_string(),
            operator.max_parallelism.to_string(),
            size(operator.size_bytes),
            operator.key_type.clone().unwrap_or_else(|| "-".into()),
            joined(marks.iter().filter(|it| it.0).map(|it| it.1)),
        ]
    };
    out.table(
        ["OPERATOR", "NAME", ">PARALLELISM", ">KEY GROUPS", ">SIZE", "KEY", ""],
        operators.iter().map(row),
    )?;

    let mut states = Vec::new();
    let mut refusals = Vec::new();
    for operator in operators {
        states.extend(operator.states.iter().map(|state| state_row(operator, state)));
        // A refusal of the whole operator says enough, if it has the same cause.
        let of_states = operator.states.iter().filter_map(|state| state.refusal.as_ref());
        let of_states =
            of_states.filter(|it| operator.refusals.iter().all(|whole| whole.cause != it.cause));
        refusals.extend(
            operator
                .refusals
                .iter()
                .chain(of_states)
                .map(|it| format!("  {}: {it}", operator.label())),
        );
    }
    if !states.is_empty() {
        out.line("")?;
        out.table(["OPERATOR", "STATE", "KIND", "TYPE"], states)?;
    }
    let absent = Vec::from_iter(files.iter().filter_map(|file| {
        let status = match file.status {
            FileStatus::Present => return None,
            FileStatus::Missing => "missing",
            FileStatus::WrongSize => "has another size",
            _ => "outside the folder, so not looked for",
        };
        Some([file.path.clone(), size(file.size_bytes), status.to_owned()])
    }));
    if !absent.is_empty() {
        out.line("")?;
        out.table(["FILE", ">SIZE", "STATUS"], absent)?;
    }
    if !refusals.is_empty() {
        out.line("")?;
        out.line("Cannot be carried over:")?;
        refusals.iter().try_for_each(|line| out.line(line))?;
    }
    if operators.iter().all(|operator| operator.uid.is_none()) {
        out.line("")?;
        out.line("Before Flink 2.0, a snapshot has only the hash of each uid. --step UID finds an operator by its uid.")?;
    }
    Ok(())
}

fn state_row(operator: &Operator, state: &State) -> [String; 4] {
    let marks = [(state.is_windowed, ", by window"), (state.has_time_to_live, ", expires")];
    let marks: String = marks.iter().filter(|it| it.0).map(|it| it.1).collect();
    let value_type = if state.refusal.is_some() { "cannot be read" } else { &state.value_type };
    [
        operator.label().to_owned(),
        state.name.clone(),
        format!("{}{marks}", state.kind),
        value_type.to_owned(),
    ]
}
