//! The names in a checkpoint location, and which of them are orphans.

use std::fmt;

use futures::future::try_join_all;
use holdpoint_core::{CheckpointId, Epoch, FileHandle};
use holdpoint_storage::{FileName, Mounted, Storage, StorageError, check_path, unfinished_target};
use serde::{Deserialize, Serialize};

pub(crate) const EPOCHS: &str = "epochs";
pub(crate) const MANIFESTS: &str = "manifests";
pub(crate) const METADATA: &str = "metadata";
/// The folder of a savepoint's state files.
pub(crate) const DATA: &str = "data";
/// A savepoint's description. It is written last, so a folder that has it is complete.
pub(crate) const SAVEPOINT: &str = "savepoint";
/// Says that a job has claimed this location, and which.
pub(crate) const CLAIM: &str = "claim";

/// The folders in which a job writes.
pub(crate) const JOB_FOLDERS: [&str; 4] = [EPOCHS, MANIFESTS, METADATA, FileName::FOLDER];

fn number(digits: &str) -> Option<u64> {
    digits.parse().ok().filter(|number: &u64| number.to_string() == digits)
}

fn pair(path: &str, folder: &str) -> Option<(Epoch, u64)> {
    let (epoch, second) = path.strip_prefix(folder)?.strip_prefix('/')?.split_once('-')?;
    Some((Epoch::new(number(epoch)?), number(second)?))
}

pub(crate) fn epoch_path(epoch: Epoch) -> String {
    format!("{EPOCHS}/{epoch}")
}

pub(crate) fn parse_epoch(path: &str) -> Option<Epoch> {
    number(path.strip_prefix(EPOCHS)?.strip_prefix('/')?).map(Epoch::new)
}

/// A manifest's name. The highest is the newest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ManifestName {
    pub(crate) epoch: Epoch,
    pub(crate) sequence: u64,
}

impl ManifestName {
    pub(crate) fn parse(path: &str) -> Option<Self> {
        pair(path, MANIFESTS).map(|(epoch, sequence)| Self { epoch, sequence })
    }
}

impl fmt::Display for ManifestName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MANIFESTS}/{}-{}", self.epoch, self.sequence)
    }
}

/// When a state or metadata file was written, as its name tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Written {
    pub(crate) epoch: Epoch,
    pub(crate) checkpoint: CheckpointId,
}

impl Written {
    pub(crate) fn parse(path: &str) -> Option<Self> {
        let state = FileName::parse(FileName::split(path).0)
            .map(|name| (name.epoch, name.checkpoint.get()));
        let (epoch, id) = state.or_else(|| pair(path, METADATA))?;
        Some(Self { epoch, checkpoint: CheckpointId::new(id) })
    }

    pub(crate) fn metadata_path(self) -> String {
        format!("{METADATA}/{}-{}", self.epoch, self.checkpoint)
    }
}

/// Whether `path` leads into a restored snapshot.
pub(crate) fn is_inherited(path: &str) -> bool {
    path.starts_with(Mounted::PREFIX)
}

pub(crate) fn inherited_path(path: &str) -> String {
    format!("{}{path}", Mounted::PREFIX)
}

pub(crate) fn inherited(file: &FileHandle) -> FileHandle {
    FileHandle::new(inherited_path(file.path()), file.size_bytes())
}

/// Whether a checkpoint may name `path`: it stays in the root, and is none of the store's own.
pub(crate) fn may_hold_state(path: &str) -> bool {
    let inside = path.strip_prefix(Mounted::PREFIX).unwrap_or(path);
    let first = inside.split('/').next().unwrap_or(inside);
    check_path(path).is_ok() && ![EPOCHS, MANIFESTS, METADATA, SAVEPOINT, CLAIM].contains(&first)
}

pub(crate) async fn list(
    storage: &dyn Storage,
    folders: &[&str],
) -> Result<Vec<FileHandle>, StorageError> {
    Ok(try_join_all(folders.iter().map(|folder| storage.list(folder))).await?.concat())
}

/// What a confirmed manifest proves about the files beside it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Horizon {
    pub(crate) manifest: ManifestName,
    /// No checkpoint can come to need a file from before this that is not needed now.
    pub(crate) settled_below: Written,
}

impl Horizon {
    /// Before the first epoch, so that nothing is an orphan.
    pub(crate) const NOTHING_KNOWN: Self = Self {
        manifest: ManifestName { epoch: Epoch::new(0), sequence: 0 },
        settled_below: Written { epoch: Epoch::new(0), checkpoint: CheckpointId::new(0) },
    };

    /// `None` for a name that holdpoint does not give. Such a file is someone else's.
    pub(crate) fn is_orphan(self, path: &str, is_needed: impl Fn(&str) -> bool) -> Option<bool> {
        let (target, unfinished) = unfinished_target(path).map_or((path, false), |to| (to, true));
        if let Some(written) = Written::parse(target) {
            Some(written < self.settled_below && !is_needed(path))
        } else if let Some(name) = ManifestName::parse(target) {
            Some(name < self.manifest || (unfinished && name == self.manifest))
        } else {
            parse_epoch(target).map(|epoch| unfinished && epoch <= self.manifest.epoch)
        }
    }
}
