//! The checkpoint that is edited. It is only ever read.

use std::ffi::OsStr;
use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_checkpoint_store::Catalog;
use holdpoint_codec::Span;
use holdpoint_core::{Checkpoint, CheckpointId, Clock, Section, StatePart, SystemClock};
use holdpoint_state_files::record::Change;
use holdpoint_state_files::{
    self as files, EntryReader, IndexBudget, Opener, SavedEntry, SavedPart, Sizes, read_section,
};
use holdpoint_storage::{Bytes, FileStorage, MemoryStorage, Storage, StorageError};
use tempfile::TempDir;

use crate::error::{Error, Result};

/// The kind of a step that has keys, and the section that leads to them.
pub(crate) const KEYED: &str = "keyed";

const INDEX_BYTES: usize = 16 << 20;

pub(crate) fn open_location(location: &OsStr) -> Result<Arc<dyn Storage>> {
    let not_text = || Error::refused(format_args!("{} is not UTF-8", location.display()));
    Ok(holdpoint_storage::open(location.to_str().ok_or_else(not_text)?)?)
}

#[derive(Debug)]
pub(crate) struct Origin {
    /// Where the user has it.
    pub(crate) home: Arc<dyn Storage>,
    /// Where its paths resolve.
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) checkpoint: Checkpoint,
    pub(crate) is_published: bool,
    opener: Opener,
    _copy: Option<TempDir>,
}

impl Origin {
    pub(crate) fn empty() -> Self {
        let storage: Arc<dyn Storage> = Arc::new(MemoryStorage::default());
        let checkpoint = Checkpoint::new(CheckpointId::new(1), SystemClock.now());
        let opener = Opener::new(storage.clone(), IndexBudget::new(0));
        Self { home: storage.clone(), storage, checkpoint, is_published: true, opener, _copy: None }
    }

    /// A job may delete its checkpoint at any moment, and a bucket is too slow for the lookups that an
    /// edit needs. So only a savepoint in a folder is read in place, and all else is copied first.
    pub(crate) fn open(home: Arc<dyn Storage>) -> Result<Self> {
        let read = |storage: &Arc<dyn Storage>| {
            let catalog = block_on(Catalog::read(storage.clone())).map_err(Error::store)?;
            catalog.filter(|catalog| !catalog.entries().is_empty()).ok_or_else(|| {
                let location = storage.location();
                Error::refused(format_args!(
                    "{location} holds no savepoint and no completed checkpoint"
                ))
            })
        };
        let (catalog, mut copy) = (read(&home)?, None);
        let mut snapshot = catalog.snapshot().map_err(Error::store)?;
        if catalog.progress().is_some() || home.local_path("savepoint").is_none() {
            let folder = TempDir::with_prefix("holdpoint-edit-").map_err(Error::temporary)?;
            let storage: Arc<dyn Storage> = Arc::new(FileStorage::new(folder.path())?);
            block_on(snapshot.export(&*storage)).map_err(Error::store)?;
            (snapshot, copy) = (read(&storage)?.snapshot().map_err(Error::store)?, Some(folder));
        }
        Ok(Self {
            home,
            storage: snapshot.storage().clone(),
            checkpoint: Checkpoint::clone(snapshot.checkpoint()),
            is_published: snapshot.is_published(),
            opener: Opener::new(snapshot.storage().clone(), IndexBudget::new(INDEX_BYTES)),
            _copy: copy,
        })
    }

    pub(crate) fn open_keyed(&mut self, part: &StatePart) -> Result<SavedPart> {
        Ok(block_on(SavedPart::open(&mut self.opener, part, Span::ALL, Sizes::REAL))?)
    }

    pub(crate) fn section(&self, part: &StatePart, section: &Section) -> Result<Bytes> {
        let bytes = block_on(read_section(&*self.storage, part, section))?;
        bytes.ok_or_else(|| damaged(&part.step, "a section names no file"))
    }

    pub(crate) fn entries(&self, part: &StatePart) -> EntryReader {
        EntryReader::new(self.storage.clone(), part, Sizes::REAL)
    }

    /// What all the states of a step have for the keys at the position of `hash`.
    pub(crate) fn near(&self, parts: &[Part], hash: u64) -> Result<Vec<SavedEntry>> {
        let mut found = Vec::new();
        for part in parts.iter().filter(|it| it.keyed.is_some() && it.span().contains(hash)) {
            let mut entries = self.entries(&part.part).near(&[hash]);
            while let Some(entry) = block_on(entries.next())? {
                found.push(entry);
            }
        }
        Ok(found)
    }
}

pub(crate) fn damaged(step: &str, cause: impl std::fmt::Display) -> Error {
    StorageError::damaged(format!("the state of step `{step}`"), cause).into()
}

/// What one worker saved of a step.
#[derive(Debug)]
pub(crate) struct Part {
    /// Its files are the origin's. A section that was changed is inline, whatever its size.
    pub(crate) part: StatePart,
    pub(crate) keyed: Option<SavedPart>,
}

/// An error of a replay.
struct Failure(Error);

impl From<files::Error> for Failure {
    fn from(error: files::Error) -> Self {
        Self(Error::files(error))
    }
}

impl Part {
    pub(crate) fn span(&self) -> Span {
        self.keyed.as_ref().map_or(Span::ALL, |keyed| keyed.span)
    }

    /// Gives `apply` the changes that make the state that was saved as `name` from nothing.
    pub(crate) fn replay(
        &self,
        name: &str,
        apply: &mut (dyn FnMut(Change<'_>) -> Result<()> + Send),
    ) -> Result<()> {
        let Some(keyed) = &self.keyed else { return Ok(()) };
        let Some(state) = keyed.states().into_iter().find(|state| state.name == name) else {
            return Ok(());
        };
        block_on(keyed.replay(state, &mut |change| apply(change).map_err(Failure)))
            .map_err(|Failure(error)| error)
    }
}
