use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{CheckpointId, FileHandle, Timestamp, Totals};

/// Why a checkpoint was taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckpointKind {
    /// For recovery. The job owns it and deletes it when it is subsumed.
    #[default]
    Checkpoint,
    /// For the user, who owns it.
    Savepoint,
}

/// Describes one checkpoint: the state of every step on every worker at one barrier.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// Its id.
    pub id: CheckpointId,
    /// Why it was taken.
    pub kind: CheckpointKind,
    /// When it was triggered.
    pub triggered_at: Timestamp,
    /// When its last acknowledgement came in.
    pub acknowledged_at: Timestamp,
    /// The name of the job that took it.
    pub job: String,
    /// The options that give the state its meaning. A job with other values must not resume from it.
    pub settings: BTreeMap<String, String>,
    /// How many workers took it.
    pub workers: u32,
    /// Whether it was taken after the end of all input, so that only publishing remains.
    pub finished: bool,
    /// The state, a part for each step and worker.
    pub parts: Vec<StatePart>,
    /// The totals of each step, for people. It is empty if the job kept none.
    #[serde(default)]
    pub totals: BTreeMap<String, Totals>,
    /// Whether its files are in a format of the engine's own, and so lack holdpoint's checksums.
    /// Whatever copies or verifies them then checks only their sizes.
    #[serde(default)]
    pub opaque_files: bool,
}

impl Checkpoint {
    /// A checkpoint of one worker, with no state yet.
    pub fn new(id: CheckpointId, triggered_at: Timestamp) -> Self {
        Self {
            id,
            kind: CheckpointKind::Checkpoint,
            triggered_at,
            acknowledged_at: triggered_at,
            job: String::new(),
            settings: BTreeMap::new(),
            workers: 1,
            finished: false,
            parts: Vec::new(),
            totals: BTreeMap::new(),
            opaque_files: false,
        }
    }

    /// The totals with which `step` resumes from this checkpoint.
    #[doc(hidden)]
    pub fn totals_of(&self, step: &str) -> Totals {
        let since = self.totals.is_empty().then_some(self.id);
        self.totals.get(step).copied().unwrap_or(Totals { since, ..Totals::default() })
    }

    /// Every file that a restore needs. A file that several parts share comes once for each.
    pub fn files(&self) -> impl Iterator<Item = &FileHandle> {
        self.parts.iter().flat_map(StatePart::files)
    }

    /// The size of all its state, each file counted once.
    pub fn total_bytes(&self) -> u64 {
        let files: BTreeSet<_> = self.files().collect();
        let inline = self.parts.iter().map(StatePart::inline_bytes);
        files.into_iter().map(FileHandle::size_bytes).chain(inline).fold(0, u64::saturating_add)
    }
}

/// The state of one step on one worker.
///
/// Invariant: sections refer to files by their index in `private` and `shared`, never by path, so
/// a copy of the checkpoint may give the files other paths.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StatePart {
    /// The step's name, by which state is matched on a restore.
    pub step: String,
    /// What sort of step it is, such as `source`, `keyed`, `operator` or `sink`.
    pub kind: String,
    /// The worker's index.
    pub worker: u32,
    /// Named values, in an encoding that the engine chooses.
    pub sections: BTreeMap<String, Section>,
    /// Files that belong to this checkpoint alone.
    pub private: Vec<FileHandle>,
    /// Files that other checkpoints may name too.
    pub shared: Vec<FileHandle>,
    /// How many entries the state has, for people.
    pub entries: u64,
    /// How many bytes were written for this checkpoint and not taken over from an earlier one.
    pub new_bytes: u64,
    /// Whether the worker was still checking the files that it had restored.
    #[doc(hidden)]
    #[serde(default)]
    pub is_unchecked: bool,
}

impl StatePart {
    /// An empty part.
    pub fn new(step: impl Into<String>, worker: u32) -> Self {
        Self {
            step: step.into(),
            kind: String::new(),
            worker,
            sections: BTreeMap::new(),
            private: Vec::new(),
            shared: Vec::new(),
            entries: 0,
            new_bytes: 0,
            is_unchecked: false,
        }
    }

    /// Its private files, then its shared ones.
    pub fn files(&self) -> impl Iterator<Item = &FileHandle> {
        self.private.iter().chain(&self.shared)
    }

    /// The size of the sections that are held in the description itself.
    pub fn inline_bytes(&self) -> u64 {
        let size = |section: &Section| match section {
            Section::Inline(bytes) => bytes.len() as u64,
            Section::Private(_) | Section::Shared(_) => 0,
        };
        self.sections.values().map(size).sum()
    }
}

/// Where a named value of a [`StatePart`] is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Section {
    /// In the description.
    Inline(#[serde(with = "serde_bytes")] Vec<u8>),
    /// In the private file with this index, because it is large.
    Private(u32),
    /// In pieces of shared files, because it is large and changes little. Each piece is a file's
    /// index, an offset in its payload and a length.
    #[doc(hidden)]
    Shared(Vec<(u32, u64, u64)>),
}
