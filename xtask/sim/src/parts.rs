//! How the job's source and sink keep their state in a checkpoint.

use anyhow::{Context, Result, bail};
use holdpoint_connector_file::staging::FileCommit;
use holdpoint_core::{Checkpoint, Section, StatePart};
use holdpoint_storage::{Format, Storage, StorageError};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) const SOURCE: &str = "source";
pub(crate) const ACCOUNTS: &str = "keyed";
pub(crate) const SINK: &str = "sink";
const SECTION: &str = "value";

fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("plain data encodes into memory");
    bytes
}

/// A step's name is also its kind.
fn part(step: &str, worker: u32, section: Section) -> StatePart {
    let mut part = StatePart::new(step, worker);
    part.kind = step.to_owned();
    part.sections.insert(SECTION.to_owned(), section);
    part
}

pub(crate) fn sink_part(worker: u32, commits: &[&FileCommit]) -> StatePart {
    part(SINK, worker, Section::Inline(encode(&commits)))
}

/// The position is a private file, so that every checkpoint has one.
pub(crate) async fn source_part(
    storage: &dyn Storage,
    path: String,
    position: usize,
) -> Result<StatePart, StorageError> {
    let mut part = part(SOURCE, 0, Section::Private(0));
    part.private.push(Format::SECTION.write(storage, &path, &encode(&position)).await?);
    Ok(part)
}

async fn value<T: DeserializeOwned>(storage: &dyn Storage, part: &StatePart) -> Result<T> {
    Ok(match &part.sections[SECTION] {
        Section::Inline(bytes) => ciborium::from_reader(&bytes[..])?,
        Section::Private(index) => {
            let file = Format::SECTION.read(storage, part.private[*index as usize].path()).await?;
            ciborium::from_reader(&file.payload[..])?
        }
        other => bail!("the job writes no section like {other:?}"),
    })
}

pub(crate) async fn position(storage: &dyn Storage, checkpoint: &Checkpoint) -> Result<usize> {
    let part = checkpoint.parts.iter().find(|part| part.step == SOURCE);
    value(storage, part.context("the checkpoint has no position")?).await
}

/// The unpublished output of the old workers that `is_wanted`.
pub(crate) async fn commits(
    storage: &dyn Storage,
    checkpoint: &Checkpoint,
    is_wanted: impl Fn(u32) -> bool,
) -> Result<Vec<FileCommit>> {
    let mut commits = Vec::new();
    for part in &checkpoint.parts {
        if part.step == SINK && is_wanted(part.worker) {
            commits.extend(value::<Vec<FileCommit>>(storage, part).await?);
        }
    }
    Ok(commits)
}
