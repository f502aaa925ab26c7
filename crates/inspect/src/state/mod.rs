//! The entries of a checkpoint, one at a time.

mod copy;
mod hashes;

use std::collections::VecDeque;
use std::iter::FusedIterator;
use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_codec::Value;
use holdpoint_core::{CheckpointId, StatePart, Timestamp};
use holdpoint_state_files::{EntryReader, SavedEntry, Sizes};
use holdpoint_storage::Storage;
use serde::Serialize;

use self::copy::LocalCopy;
use crate::checkpoints::Chosen;
use crate::detail::by_step;
use crate::{Checkpoints, Error, section};

/// What the names of the sections that hold an operator's lists start with.
const OPERATOR_STATE: &str = "state.";
/// What the names of those start with in which a connector only notes its own options.
const OPTIONS: &str = "holdpoint.";

/// Which entries to read. By default, all of the newest checkpoint.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct StateQuery {
    checkpoint: Option<CheckpointId>,
    step: Option<String>,
    /// The key as text, and as JSON if it parses.
    key: Option<(String, Option<serde_json::Value>)>,
}

impl StateQuery {
    /// All entries of the newest checkpoint.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads this retained checkpoint.
    pub fn checkpoint(self, id: CheckpointId) -> Self {
        Self { checkpoint: Some(id), ..self }
    }

    /// Keeps to the step with this name.
    pub fn step(self, name: impl Into<String>) -> Self {
        Self { step: Some(name.into()), ..self }
    }

    /// Keeps to the keys that are this text, or that this JSON describes: `UA`, `7`, `["UA",7]`.
    ///
    /// It takes a few pages of each state, unless the key has a float, an object or many parts.
    pub fn key(self, key: impl Into<String>) -> Self {
        let key = key.into();
        let json = serde_json::from_str(&key).ok();
        Self { key: Some((key, json)), ..self }
    }

    fn wants(&self, key: &Value) -> bool {
        let Some((text, json)) = &self.key else { return true };
        match serde_json::to_value(key) {
            Ok(key) => key.as_str() == Some(text) || Some(&key) == json.as_ref(),
            // Integers of more than 64 bits can be written as JSON, but not held as it.
            Err(_) => serde_json::to_string(key).is_ok_and(|key| key == *text),
        }
    }

    /// The entries that it wants among the keys with these hashes.
    async fn look_up(
        &self,
        hashes: &[u64],
        storage: &Arc<dyn Storage>,
        parts: &VecDeque<StatePart>,
    ) -> Result<VecDeque<StateEntry>, Error> {
        let mut found = VecDeque::new();
        for part in parts.iter().filter(|part| part.sections.contains_key(section::KEYED)) {
            let mut entries = EntryReader::new(storage.clone(), part, Sizes::REAL).near(hashes);
            while let Some(entry) = entries.next().await? {
                found.extend(self.wants(&entry.key).then(|| StateEntry::keyed(&part.step, entry)));
            }
        }
        Ok(found)
    }

    fn parts(&self, all: &[StatePart]) -> Result<VecDeque<StatePart>, Error> {
        let mut steps = by_step(all);
        if let Some(step) = &self.step {
            let names: Vec<_> = steps.iter().map(|parts| parts[0].step.clone()).collect();
            if !names.contains(step) {
                return Err(Error::NoSuchStep { step: step.clone(), steps: names });
            }
            steps.retain(|parts| parts[0].step == *step);
        }
        Ok(steps.into_iter().flatten().cloned().collect())
    }
}

/// One key's state, or one item of an operator's list.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StateEntry {
    /// The step's name.
    pub step: String,
    /// The state's name.
    pub state: String,
    /// `value`, `list`, `map` or `timers` for keyed state, and otherwise `operator`.
    pub kind: String,
    /// The key, if the state is keyed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Value>,
    /// The value.
    pub value: Value,
    /// When it expires, if the state has a time to live.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

impl StateEntry {
    fn keyed(
        step: &str,
        SavedEntry { state, kind, key, value, expires_at, .. }: SavedEntry,
    ) -> Self {
        Self {
            step: step.to_owned(),
            state,
            kind: kind.to_string(),
            key: Some(key),
            value,
            expires_at,
        }
    }
}

/// The entries of one checkpoint, by step, in bounded memory. It ends after the first error.
#[derive(Debug)]
pub struct StateEntries {
    origin: Checkpoints,
    checkpoint: CheckpointId,
    query: StateQuery,
    storage: Arc<dyn Storage>,
    parts: VecDeque<StatePart>,
    items: VecDeque<StateEntry>,
    keyed: Option<(String, EntryReader)>,
    _copy: Option<LocalCopy>,
}

impl Checkpoints {
    /// Reads keyed state and operators' lists.
    ///
    /// If the job may be running and all keys must be read, the files are first copied to memory or,
    /// past 64 MiB, to a temporary folder. The entries are thus all of one checkpoint, however slowly they are taken.
    ///
    /// # Errors
    /// [`Error::Empty`], [`Error::NotRetained`], [`Error::NoSuchStep`], or [`Error::Storage`] if a
    /// file is missing or damaged.
    pub fn state(&self, query: &StateQuery) -> Result<StateEntries, Error> {
        let hashes =
            query.key.as_ref().and_then(|(text, json)| hashes::of_key(text, json.as_ref()));
        let mut copy = None;
        let start = async |chosen: Chosen| {
            let parts = query.parts(&chosen.checkpoint.parts)?;
            let mut storage = chosen.catalog.storage().clone();
            if let Some(hashes) = &hashes {
                let items = query.look_up(hashes, &storage, &parts).await?;
                return Ok((chosen.checkpoint.id, storage, VecDeque::new(), items));
            }
            if copy::is_needed(&chosen) {
                let copy = match &mut copy {
                    Some(copy) => copy,
                    none => none.insert(LocalCopy::for_parts(&parts)?),
                };
                storage = copy.catch_up(&*storage, &parts).await?;
            }
            Ok((chosen.checkpoint.id, storage, parts, VecDeque::new()))
        };
        let (checkpoint, storage, parts, items) = block_on(self.read(query.checkpoint, start))?;
        Ok(StateEntries {
            origin: self.clone(),
            checkpoint,
            query: query.clone(),
            storage,
            parts,
            items,
            keyed: None,
            _copy: copy,
        })
    }
}

impl StateEntries {
    /// The checkpoint that they are of.
    pub fn checkpoint(&self) -> CheckpointId {
        self.checkpoint
    }

    async fn read(&mut self) -> Result<Option<StateEntry>, Error> {
        loop {
            if let Some(item) = self.items.pop_front() {
                return Ok(Some(item));
            }
            if let Some((step, entries)) = &mut self.keyed {
                while let Some(entry) = entries.next().await? {
                    if self.query.wants(&entry.key) {
                        return Ok(Some(StateEntry::keyed(step, entry)));
                    }
                }
            }
            self.keyed = None;
            let Some(part) = self.parts.pop_front() else { return Ok(None) };
            if self.query.key.is_none() {
                self.read_lists(&part).await?;
            }
            if part.sections.contains_key(section::KEYED) {
                let entries = EntryReader::new(self.storage.clone(), &part, Sizes::REAL);
                self.keyed = Some((part.step, entries));
            }
        }
    }

    async fn read_lists(&mut self, part: &StatePart) -> Result<(), Error> {
        for (name, place) in &part.sections {
            let state = name.strip_prefix(OPERATOR_STATE).filter(|it| !it.starts_with(OPTIONS));
            let Some(state) = state else { continue };
            let values = match section::read(&*self.storage, part, name, place).await? {
                Value::Sequence(values) => values,
                value => vec![value],
            };
            self.items.extend(values.into_iter().map(|value| StateEntry {
                step: part.step.clone(),
                state: state.to_owned(),
                kind: "operator".to_owned(),
                key: None,
                value,
                expires_at: None,
            }));
        }
        Ok(())
    }

    /// Ends the entries. A file that went with its checkpoint is not damage.
    fn fail(&mut self, error: Error) -> Error {
        (self.parts, self.items, self.keyed) = Default::default();
        if error.is_missing_file()
            && let Err(gone @ Error::NotRetained { .. }) =
                block_on(self.origin.choose(Some(self.checkpoint)))
        {
            return gone;
        }
        error
    }
}

impl FusedIterator for StateEntries {}

impl Iterator for StateEntries {
    type Item = Result<StateEntry, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        block_on(self.read()).map_err(|error| self.fail(error)).transpose()
    }
}
