//! Finishes the publishing that a restored checkpoint left undone.

use std::path::Path;

use holdpoint_codec::Value;
use holdpoint_storage::{FileStorage, Storage};
use serde::Serialize;

use super::Publisher;
use crate::error::{BoxError, Unpublished, describe};
use crate::step::{StepContext, encode_section};

/// The section that holds what is prepared and not yet published.
pub(super) const COMMITS: &str = "commits";

/// Publishes the commits of the old workers that this one owns, in order.
pub(super) fn publish<P: Publisher>(
    publisher: &mut P,
    context: &StepContext,
) -> Result<(), BoxError> {
    let run = &context.run;
    let Some(restored) = run.plan.restored.as_ref().filter(|_| !run.plan.published) else {
        return Ok(());
    };
    let checkpoint = restored.id;
    let leave = run.job.options.set_aside.as_ref().filter(|it| it.checkpoint == checkpoint);
    let saved = context.saved().each::<Vec<P::Commit>>(COMMITS, |old| context.owns(old.into()))?;
    for (worker, commits) in saved {
        for (number, commit) in commits.iter().enumerate() {
            let Err(cause) = publisher.publish(commit) else { continue };
            let Some(leave) = leave else { return Err(Unpublished { checkpoint, cause }.into()) };
            // A step's name is any text, so only its hash is part of the file's.
            let step = holdpoint_codec::key_hash(context.step()) as u32;
            let name =
                format!("{}-{checkpoint}-{step:08x}-{worker}-{number}.json", context.history());
            let cause = describe(&*cause);
            keep(context, commit, &cause, &leave.folder, &name)?;
            publisher.set_aside(commit, &leave.folder)?;
            run.warn(context.step(), &name, || {
                format!("set output aside in {}: {cause}", leave.folder.join(&name).display())
            });
        }
    }
    Ok(())
}

/// Writes `commit` durably, in a form that needs none of the job's code to read.
fn keep(
    context: &StepContext,
    commit: &impl Serialize,
    cause: &str,
    folder: &Path,
    name: &str,
) -> Result<(), BoxError> {
    #[derive(Serialize)]
    struct Kept<'a> {
        job: &'a str,
        step: &'a str,
        cause: &'a str,
        commit: Value,
    }

    // Through the checkpoint's own encoding, since JSON alone refuses maps whose keys are not text.
    let commit = Value::decode(&encode_section(commit)?)?;
    let mut json =
        serde_json::to_vec(&Kept { job: context.job(), step: context.step(), cause, commit })?;
    json.push(b'\n');
    Ok(context.run.wait(FileStorage::new(folder)?.put(name, json.into()))??)
}
