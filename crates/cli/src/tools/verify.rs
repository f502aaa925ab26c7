//! `holdpoint verify`, and the advice that a failed restore takes from it.

use anyhow::{anyhow, bail};
use holdpoint::ErrorKind;
use holdpoint::inspect::{Checkpoints, Verification};

use super::Place;
use super::out::{Out, joined, size};
use crate::progress::counted;

pub(super) fn run(place: &Place) -> anyhow::Result<()> {
    let found = place.ask(Checkpoints::verify)?;
    place.show(&found, table)?;
    if !found.problems.is_empty() {
        let files = counted(found.problems.len() as u64, "file");
        bail!("{files} missing or damaged");
    }
    Ok(())
}

fn table(out: &mut Out, found: &Verification) -> anyhow::Result<()> {
    for problem in &found.problems {
        out.line(&problem.message)?;
        out.line(match problem.spoils.as_slice() {
            [] => "  it spoils no checkpoint".to_owned(),
            [id] => format!("  it spoils checkpoint {id}"),
            ids => format!("  it spoils checkpoints {}", joined(ids)),
        })?;
    }
    let (files, bytes) = (counted(found.whole_files, "file"), size(found.whole_bytes));
    let checkpoints = counted(found.checkpoints.len() as u64, "checkpoint");
    out.line(format_args!("read {checkpoints}: {files} whole, {bytes}"))?;
    let Some(id) = found.step_back_to else { return Ok(()) };
    out.line(format_args!(
        "To resume, put the files back, or run the job with --step-back-to {id} (in Rust, \
         JobBuilder::step_back_to). Output that was published after checkpoint {id} then appears \
         again."
    ))
}

/// Adds to the error of a failed restore the checkpoint, if any, from which the job can resume.
pub(crate) fn with_way_back(error: anyhow::Error, checkpoints: &str) -> anyhow::Error {
    if error.downcast_ref().map(holdpoint::Error::kind) != Some(ErrorKind::Damaged) {
        return error;
    }
    let found = Checkpoints::open(checkpoints).and_then(|checkpoints| checkpoints.verify());
    match found.as_ref().map(|found| (found.step_back_to, found.problems.is_empty())) {
        Ok((Some(id), _)) => anyhow!("{error}; checkpoint {id} is whole: add --step-back-to {id}"),
        Ok((None, false)) => anyhow!(
            "{error}; but no older checkpoint is whole: see `holdpoint verify`, or start again \
             --from a savepoint"
        ),
        _ => error,
    }
}
