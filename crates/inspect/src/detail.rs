use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::executor::block_on;
use holdpoint_codec::Value;
use holdpoint_core::{CheckpointId, FileHandle, StatePart};
use serde::Serialize;

use crate::checkpoints::Chosen;
use crate::summary::total;
use crate::{CheckpointSummary, Checkpoints, Error, section};

/// One checkpoint, step by step.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CheckpointDetail {
    /// Its figures.
    #[serde(flatten)]
    pub summary: CheckpointSummary,
    /// The options that a job must have to resume from it.
    pub settings: BTreeMap<String, String>,
    /// Whether its output is confirmed to be published. If not, a restore publishes it.
    pub published: bool,
    /// Its steps.
    pub steps: Vec<StepDetail>,
}

/// What one step has in a checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StepDetail {
    /// Its name.
    pub name: String,
    /// `source`, `keyed`, `operator` or `sink`.
    pub kind: String,
    /// How many entries its state has.
    pub entries: u64,
    /// Bytes written for this checkpoint.
    pub new_bytes: u64,
    /// Bytes of its state, each file counted once.
    pub total_bytes: u64,
    /// What each worker saved.
    pub workers: Vec<WorkerDetail>,
    /// Its files.
    pub files: Vec<FileDetail>,
}

/// What one worker saved for one step.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WorkerDetail {
    /// The worker's index.
    pub worker: u32,
    /// How many entries it has.
    pub entries: u64,
    /// All but keyed state, by name: a source's `positions`, a sink's `commits`, an operator's
    /// `state.NAME`.
    pub sections: BTreeMap<String, Value>,
}

/// One file of a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FileDetail {
    /// Its path in the location.
    pub path: String,
    /// Its size.
    pub size_bytes: u64,
    /// Whether other checkpoints may use it too.
    pub shared: bool,
    /// The retained checkpoints that do use it, this one included.
    pub used_by: Vec<CheckpointId>,
}

impl Checkpoints {
    /// Describes checkpoint `id`, or else the newest. It reads no keyed state.
    ///
    /// # Errors
    /// [`Error::Empty`], [`Error::NotRetained`], or [`Error::Storage`] if a file that it needs is
    /// missing or damaged.
    pub fn inspect(&self, id: Option<CheckpointId>) -> Result<CheckpointDetail, Error> {
        block_on(self.read(id, describe))
    }
}

async fn describe(Chosen { catalog, checkpoint, .. }: Chosen) -> Result<CheckpointDetail, Error> {
    let mut users = HashMap::<&FileHandle, BTreeSet<CheckpointId>>::new();
    for retained in catalog.entries().iter().flat_map(|entry| &entry.checkpoint) {
        retained.files().for_each(|file| _ = users.entry(file).or_default().insert(retained.id));
    }
    let mut steps = Vec::new();
    for parts in by_step(&checkpoint.parts) {
        let mut workers = Vec::new();
        for part in &parts {
            let mut sections = BTreeMap::new();
            for (name, place) in part.sections.iter().filter(|(name, _)| *name != section::KEYED) {
                let value = section::read(&**catalog.storage(), part, name, place).await?;
                sections.insert(name.clone(), value);
            }
            workers.push(WorkerDetail { worker: part.worker, entries: part.entries, sections });
        }
        let shared: BTreeSet<_> = parts.iter().flat_map(|part| &part.shared).collect();
        let files: BTreeSet<_> = parts.iter().flat_map(|part| part.files()).collect();
        let inline = parts.iter().map(|part| part.inline_bytes());
        let detail = |file: &&FileHandle| FileDetail {
            path: file.path().to_owned(),
            size_bytes: file.size_bytes(),
            shared: shared.contains(file),
            used_by: users[file].iter().copied().collect(),
        };
        steps.push(StepDetail {
            name: parts[0].step.clone(),
            kind: parts[0].kind.clone(),
            entries: total(parts.iter().map(|part| part.entries)),
            new_bytes: total(parts.iter().map(|part| part.new_bytes)),
            total_bytes: total(files.iter().map(|file| file.size_bytes()).chain(inline)),
            workers,
            files: files.iter().map(detail).collect(),
        });
    }
    let published = match catalog.progress() {
        Some(progress) => progress.published >= Some(checkpoint.id),
        None => catalog.snapshot().map_err(Error::store)?.is_published(),
    };
    let (summary, settings) = (CheckpointSummary::new(&checkpoint), checkpoint.settings.clone());
    Ok(CheckpointDetail { summary, settings, published, steps })
}

/// Groups parts by step, in the order in which steps first appear, and then by worker.
pub(crate) fn by_step(parts: &[StatePart]) -> Vec<Vec<&StatePart>> {
    let (mut places, mut steps) = (HashMap::new(), Vec::<Vec<_>>::new());
    for part in parts {
        let place = *places.entry(&part.step).or_insert_with(|| {
            steps.push(Vec::new());
            steps.len() - 1
        });
        steps[place].push(part);
    }
    steps.iter_mut().for_each(|parts| parts.sort_by_key(|part| part.worker));
    steps
}
