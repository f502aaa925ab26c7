//! Writes the new savepoint. The files of a step that has not changed are copied as they are.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::sync::Arc;

use holdpoint_codec::{Decoder, Value, saved_key_hash};
use holdpoint_core::{Checkpoint, CheckpointId, CheckpointKind, FileHandle, Section, StatePart};
use holdpoint_state_files::{Role, SavedTree, StateKind, TreeSummary, Turn, describe, record};
use holdpoint_storage::{Format, Storage};
use serde::Serialize;

use crate::changes::{Action, Cause, Change, Changes};
use crate::editor::{Editor, KeyedState};
use crate::error::{Error, Result};
use crate::origin::{KEYED, Part, damaged, open_location};
use crate::write::{Destination, Layout, Trees, write_records};

/// A larger section goes into a file of its own.
const INLINE_BYTES: usize = 64 << 10;

/// What an [`Editor`] has saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Saved {
    /// The id of the checkpoint that was edited, which the savepoint keeps.
    pub id: CheckpointId,
    /// How many changes set an entry or added to one.
    pub set: u64,
    /// How many saved entries were removed. Those of dropped steps and states do not count.
    pub removed: u64,
    /// How many entries all its steps have.
    pub entries: u64,
    /// Its size.
    pub total_bytes: u64,
}

impl Editor {
    /// Writes the savepoint to `destination`, a folder's path or a URL. It needs nothing else, and
    /// can be moved.
    ///
    /// # Errors
    /// [`Error::Refused`] if the destination holds anything or lies in the location that is edited;
    /// [`Error::Storage`] if a file is missing or damaged, or cannot be written. The files so far
    /// are then deleted.
    pub fn save(self, destination: impl AsRef<OsStr>) -> Result<Saved> {
        self.save_to(open_location(destination.as_ref())?)
    }

    /// Like [`save`](Self::save), with storage of your own.
    ///
    /// # Errors
    /// As for `save`.
    pub fn save_to(mut self, storage: Arc<dyn Storage>) -> Result<Saved> {
        let mut destination = Destination::open(storage, &*self.origin.home)?;
        let (checkpoint, removed) = match self.write(&mut destination) {
            Ok(written) => written,
            Err(error) => {
                destination.abandon();
                return Err(error);
            }
        };
        let entries = checkpoint.parts.iter().map(|part| part.entries).fold(0, u64::saturating_add);
        let (id, total_bytes) = (checkpoint.id, checkpoint.total_bytes());
        destination.seal(checkpoint, self.origin.is_published)?;
        Ok(Saved { id, set: self.set, removed, entries, total_bytes })
    }

    /// Returns the description, and how many entries were removed.
    fn write(&mut self, destination: &mut Destination) -> Result<(Checkpoint, u64)> {
        let mut changes = std::mem::replace(&mut self.changes, Changes::new(0));
        let mut layouts = Vec::from_iter((0..self.states.len()).map(|state| self.layout(state)));
        for state in (0..layouts.len()).filter(|state| layouts[*state].is_some()) {
            self.add_saved(state, &mut changes)?;
        }
        let mut trees = Trees::new(destination, changes.dictionary.clone());
        write_records(changes, &mut layouts, &mut trees, self.sort_bytes)?;
        let mut runs = trees.finish()?;

        let (mut checkpoint, mut copies) = (self.origin.checkpoint.clone(), BTreeMap::new());
        checkpoint.kind = CheckpointKind::Savepoint;
        let totals = std::mem::take(&mut checkpoint.totals);
        for (index, step) in self.steps.iter().enumerate().filter(|(_, step)| !step.is_dropped) {
            for (number, saved) in step.parts.iter().enumerate() {
                let mut part = match step.is_changed {
                    true => self.store_sections(saved, destination)?,
                    false => self.copy_files(saved, destination, &mut copies)?,
                };
                if step.is_changed && step.kind == KEYED {
                    let roles = [Role::Keys, Role::Chunks, Role::Queue];
                    let trees =
                        self.states_of(index).flat_map(|state| roles.map(|role| (state, role)));
                    let trees = trees.map(|(state, role)| {
                        let layout = layouts[state].as_ref().expect("its step has changed");
                        let summary = summary(&self.states[state], layout, number, role);
                        let runs = Vec::from_iter(runs.remove(&(state, number, role)));
                        SavedTree { summary, runs, turn: Turn::default() }
                    });
                    describe(&mut part, saved.span(), trees.collect());
                }
                // The saved part still has the name from before a rename.
                let own = totals.get(&saved.part.step);
                checkpoint.totals.extend(own.map(|own| (step.name.clone(), *own)));
                part.step.clone_from(&step.name);
                checkpoint.parts.push(part);
            }
        }
        Ok((checkpoint, layouts.iter().flatten().map(|layout| layout.removed).sum()))
    }

    /// `None` if the state is not to be written anew.
    fn layout(&self, state: usize) -> Option<Layout> {
        let KeyedState { step, kind, is_dropped, .. } = self.states[state];
        (!is_dropped && self.steps[step].is_changed).then(|| Layout {
            label: self.label(state),
            step,
            kind,
            refuses_repeats: self.refuses_repeats && kind != StateKind::Timers,
            parts: self.steps[step].parts.iter().map(|part| (part.span(), [0; 2])).collect(),
            first_expiry: None,
            next_chunk: 0,
            removed: 0,
        })
    }

    /// Puts what a state has in the origin before all edits.
    fn add_saved(&self, state: usize, changes: &mut Changes) -> Result<()> {
        let KeyedState { step, kind, saved_as: Some(name), .. } = &self.states[state] else {
            return Ok(());
        };
        let (step, mut key, mut content) = (&self.steps[*step], Vec::new(), Vec::new());
        let mut add = |saved: record::Change<'_>| {
            let value = Value::read(&mut Decoder::new(saved.key.0, saved.key.1));
            let hash = saved_key_hash(&value.map_err(Error::codec)?);
            key.clear();
            content.clear();
            changes.adopt(saved.key.0, saved.key.1, &mut key)?;
            let action = match saved.head {
                None => Action::Remove,
                Some(head) => {
                    changes.adopt(saved.content, saved.dictionary, &mut content)?;
                    if head.is_patch { Action::Patch } else { Action::Set }
                }
            };
            let expires_ms = saved.head.and_then(|head| head.expires_ms);
            let change = Change { state, hash, key: &key, action, expires_ms, content: &content };
            changes.push(change, *kind, Cause::Saved)
        };
        step.parts.iter().try_for_each(|part| part.replay(name, &mut add)).map_err(|error| {
            match error {
                Error::Refused { reason } => damaged(&step.name, reason),
                other => other,
            }
        })
    }

    /// The part with all but its keyed state.
    fn store_sections(&self, saved: &Part, destination: &mut Destination) -> Result<StatePart> {
        let mut part = saved.part.clone();
        (part.sections, part.private, part.shared) = Default::default();
        for (name, section) in saved.part.sections.iter().filter(|(name, _)| *name != KEYED) {
            let bytes = self.origin.section(&saved.part, section)?;
            let section = if bytes.len() > INLINE_BYTES {
                part.private.push(destination.put(Format::SECTION.encode(&bytes))?);
                Section::Private(part.private.len() as u32 - 1)
            } else {
                Section::Inline(bytes.into())
            };
            part.sections.insert(name.clone(), section);
        }
        Ok(part)
    }

    fn copy_files(
        &self,
        saved: &Part,
        destination: &mut Destination,
        copies: &mut BTreeMap<FileHandle, FileHandle>,
    ) -> Result<StatePart> {
        let mut part = saved.part.clone();
        for file in part.private.iter_mut().chain(&mut part.shared) {
            if !copies.contains_key(file) {
                copies.insert(file.clone(), destination.copy(&*self.origin.storage, file)?);
            }
            *file = copies[file].clone();
        }
        Ok(part)
    }
}

fn summary(state: &KeyedState, layout: &Layout, part: usize, role: Role) -> TreeSummary {
    let next_expiry = layout.first_expiry.filter(|_| role == Role::Keys);
    TreeSummary {
        state: state.name.as_str().into(),
        role,
        kind: state.kind,
        version: state.version,
        keys: layout.parts[part].1.get(role as usize).copied().unwrap_or(0),
        expires: next_expiry.is_some() || role == Role::Keys && state.expires == Some(true),
        next_expiry,
        // No program vouches for these records, so a job reads every one with its own types before it
        // starts. That is the last defence against a key that hashes otherwise there.
        program: None,
        next_chunk: (role == Role::Chunks).then_some(layout.next_chunk),
    }
}
