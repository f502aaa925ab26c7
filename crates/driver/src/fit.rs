//! Whether saved state belongs to the job that wants to resume from it.

use std::collections::{BTreeMap, BTreeSet};

use holdpoint_core::{Checkpoint, StatePart};

use crate::{Error, Options};

/// The kind of step whose state is output that may not be published yet.
pub(crate) const SINK: &str = "sink";

/// Whose checkpoint it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Own,
    /// A snapshot that the user handed over, which a job of any name may have taken.
    Snapshot,
}

pub(crate) fn is_taken(options: &Options, part: &StatePart) -> bool {
    options.steps.get(&part.step) == Some(&part.kind)
}

/// The kind of each saved step that holds something and that no step takes.
pub(crate) fn dropped<'a>(
    options: &Options,
    checkpoint: &'a Checkpoint,
) -> BTreeMap<&'a str, &'a str> {
    let holds_state = |part: &StatePart| !part.sections.is_empty() || part.files().next().is_some();
    let parts =
        checkpoint.parts.iter().filter(|part| holds_state(part) && !is_taken(options, part));
    parts.map(|part| (part.step.as_str(), part.kind.as_str())).collect()
}

pub(crate) fn check(
    options: &Options,
    checkpoint: &Checkpoint,
    origin: Origin,
    location: String,
) -> Result<(), Error> {
    let (settings, differences) = if origin == Origin::Own && checkpoint.job != options.job {
        let other = format!("it belongs to the job `{}`, not to `{}`", checkpoint.job, options.job);
        (Vec::new(), vec![other])
    } else {
        let (names, changes) = settings(options, checkpoint);
        (names, [changes, steps(options, checkpoint)].concat())
    };
    if differences.is_empty() {
        return Ok(());
    }
    Err(Error::Mismatch { location, id: checkpoint.id, differences, settings })
}

/// The names of the settings that differ, and how each does.
fn settings(options: &Options, checkpoint: &Checkpoint) -> (Vec<String>, Vec<String>) {
    let (saved, given) = (&checkpoint.settings, &options.settings);
    let show = |value: Option<&String>| value.map_or("not set".to_owned(), |it| format!("`{it}`"));
    let names: BTreeSet<_> = saved.keys().chain(given.keys()).collect();
    let differences = names.into_iter().filter_map(move |name| {
        let (was, is) = (saved.get(name), given.get(name));
        let change = || format!("{name} was {} and is now {}", show(was), show(is));
        (was != is).then(|| (name.clone(), change()))
    });
    differences.unzip()
}

fn steps(options: &Options, checkpoint: &Checkpoint) -> Vec<String> {
    let refused = dropped(options, checkpoint).into_iter().filter(|_| !options.allow_dropped_state);
    let differences = refused.map(|(step, saved)| {
        let now = match options.steps.get(step) {
            Some(kind) => format!("is now of kind {kind}"),
            None => "the job no longer has".to_owned(),
        };
        let way_out = match saved {
            SINK => "stop the old job cleanly, so that it publishes its output, and then allow",
            _ => "allow",
        };
        format!(
            "it holds state for the {saved} step `{step}`, which {now} \
             (bring the step back, or {way_out} dropped state)"
        )
    });
    differences.collect()
}
