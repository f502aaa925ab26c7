//! What is to become of each state of one of Flink's operators.

use std::time::Duration;

use holdpoint_core::Timestamp;
use holdpoint_edit::Editor;
use holdpoint_flink::{Entry, Operator, Savepoint};

use crate::error::{BoxError, ImportError, Result};

/// Carries the entries of some states over.
pub(crate) trait Taker {
    /// An entry's `is_first` counts only the entries that have not expired.
    fn take(
        &mut self,
        entry: &mut Entry,
        expiry: Option<Timestamp>,
        editor: &mut Editor,
    ) -> Result<(), BoxError>;

    /// Is called after the operator's last entry.
    fn finish(&mut self, _: &mut Editor) -> Result<(), BoxError> {
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    /// The import fails unless it is empty.
    Unnamed,
    Left,
    /// It holds the offsets that were given to a source.
    Offsets,
    /// By the taker with this index, with this time to live.
    Taken(usize, Option<Duration>),
}

pub(crate) struct Plan {
    pub(crate) operator: Operator,
    /// The uid as the user gave it, since an older savepoint has only its hash.
    pub(crate) label: String,
    /// In the order of the operator's states.
    pub(crate) fates: Vec<Fate>,
    pub(crate) takers: Vec<Box<dyn Taker>>,
    pub(crate) leaves_rest: bool,
    pub(crate) has_source: bool,
}

/// What a pass has carried over, and what it has left out.
#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) items: u64,
    pub(crate) expired: u64,
}

impl Plan {
    pub(crate) fn new(operator: &Operator) -> Self {
        let (label, fates) =
            (operator.label().to_owned(), vec![Fate::Unnamed; operator.states.len()]);
        Self {
            operator: operator.clone(),
            label,
            fates,
            takers: Vec::new(),
            leaves_rest: false,
            has_source: false,
        }
    }

    pub(crate) fn refused(&self, reason: impl std::fmt::Display) -> ImportError {
        ImportError::refused(&self.label, reason)
    }

    /// The index of a state whose fate is still open.
    pub(crate) fn find(&self, name: &str) -> Result<usize> {
        let states = &self.operator.states;
        match states.iter().position(|state| state.name == name) {
            Some(state) if self.fates[state] == Fate::Unnamed => Ok(state),
            Some(_) => Err(self.refused(format_args!("state `{name}` is named twice"))),
            None => {
                let names = Vec::from_iter(states.iter().map(|state| format!("`{}`", state.name)));
                Err(self
                    .refused(format_args!("it has no state `{name}`, only: {}", names.join(", "))))
            }
        }
    }

    fn is_unnamed(&self, state: usize) -> bool {
        self.fates[state] == Fate::Unnamed && !self.leaves_rest
    }

    /// Describes what would be lost. Counting takes a pass, so unless it is to be `thorough` it passes over
    /// the states in which [`run`](Self::run) would meet an entry anyway.
    pub(crate) fn left_behind(
        &self,
        savepoint: &Savepoint,
        is_thorough: bool,
    ) -> Result<Vec<String>> {
        let Self { operator, label, .. } = self;
        if self.leaves_rest {
            return Ok(Vec::new());
        } else if !operator.refusals.is_empty() {
            return Ok(operator
                .refusals
                .iter()
                .map(|it| format!("Operator {label}: {it}"))
                .collect());
        } else if operator.is_kafka_source && !self.has_source {
            return Ok(vec![format!("Operator {label} has the offsets of a KafkaSource")]);
        }
        let unnamed = || operator.states.iter().enumerate().filter(|it| self.is_unnamed(it.0));
        let is_unmet = is_thorough || self.takers.is_empty();
        if !unnamed().any(|(_, state)| is_unmet || state.refusal.is_some()) {
            return Ok(Vec::new());
        }
        let counts = savepoint.count(operator)?;
        let held = unnamed().filter(|(index, _)| counts[*index] > 0);
        let parts = held.map(|(index, state)| match &state.refusal {
            Some(refusal) => format!("Operator {label}: {refusal}"),
            None => format!(
                "Operator {label} has {} in `{}` ({})",
                counts[index], state.name, state.kind
            ),
        });
        Ok(parts.collect())
    }

    /// Gives the takers their entries. It stops and returns false at one that nothing takes.
    pub(crate) fn run(
        &mut self,
        savepoint: &Savepoint,
        editor: &mut Editor,
        now: Timestamp,
        counts: &mut Counts,
    ) -> Result<bool> {
        let is_read = |index: usize| {
            matches!(self.fates[index], Fate::Taken(..))
                || self.is_unnamed(index) && self.operator.states[index].refusal.is_none()
        };
        if self.takers.is_empty() {
            return Ok(true);
        }
        let read = self.operator.states.iter().enumerate().filter(|it| is_read(it.0));
        let names = Vec::from_iter(read.map(|(_, state)| &*state.name));
        let mut is_first = true;
        for entry in savepoint.entries(&self.operator, &names)? {
            let mut entry = entry?;
            let Fate::Taken(taker, time_to_live) = self.fates[entry.state] else {
                return Ok(false);
            };
            let expiry = entry.last_access.map(Timestamp::from_millis).zip(time_to_live);
            let expiry = expiry.map(|(last_access, time_to_live)| last_access + time_to_live);
            is_first |= entry.is_first;
            if expiry.is_some_and(|expiry| expiry <= now) {
                counts.expired += 1;
                continue;
            }
            (entry.is_first, counts.items) = (std::mem::take(&mut is_first), counts.items + 1);
            let taken = self.takers[taker].take(&mut entry, expiry, editor);
            taken.map_err(|cause| {
                self.unfit(entry.state, entry.key.map(|key| key.to_string()), cause)
            })?;
        }
        for taker in 0..self.takers.len() {
            let is_taken = |fate: &Fate| matches!(fate, Fate::Taken(by, _) if *by == taker);
            let state = self.fates.iter().rposition(is_taken).expect("a taker has a state");
            self.takers[taker].finish(editor).map_err(|cause| self.unfit(state, None, cause))?;
        }
        Ok(true)
    }

    fn unfit(&self, state: usize, key: Option<String>, cause: BoxError) -> ImportError {
        if let Some(error @ holdpoint_edit::Error::Storage(_)) = cause.downcast_ref() {
            return ImportError::Write(error.clone());
        }
        let (operator, state) = (self.label.clone(), self.operator.states[state].name.clone());
        ImportError::Unfit { operator, state, key, cause: cause.to_string() }
    }
}
