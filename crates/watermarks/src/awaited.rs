//! The inputs that were open at the restored checkpoint, until their readers are back.
//!
//! A reader may declare an input only at its first record, or never. Until then nobody knows whose
//! input it is, and the other inputs would carry the watermark past it. So *every* worker holds its
//! watermark for it, until it declares the input itself or hears that another worker has. The
//! worker that gets the input has held it all along, so its watermark never has to go back.

use std::collections::{BTreeMap, BTreeSet};

use holdpoint_core::Timestamp;
use serde::{Deserialize, Serialize};

use crate::quiet::Quiet;

/// The section `open_inputs`. The list in `inputs` has the awaited inputs first, then the open ones,
/// then those that have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpenInputs {
    pub(crate) awaited: usize,
    pub(crate) open: usize,
    pub(crate) unnamed: Option<Unnamed>,
}

/// The one input of a reader that declares none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unnamed {
    pub(crate) highest: Timestamp,
    /// `None` if it is this worker's own. After a rescale nobody knows who has one, so all wait
    /// until this many workers have read a record.
    pub(crate) readers: Option<usize>,
}

/// What one worker saved of its inputs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SavedInputs {
    /// Each named input with its highest time.
    pub highest: Vec<(String, Timestamp)>,
    /// Which of them had not ended.
    pub open: OpenInputs,
}

/// The restored inputs that one worker waits for.
#[derive(Debug, Default)]
pub struct Awaited {
    named: BTreeMap<String, Timestamp>,
    /// The same, in the order of time.
    by_time: BTreeSet<(Timestamp, String)>,
    unnamed: Option<Unnamed>,
    /// How many workers have said that they read an unnamed input.
    unnamed_heard: usize,
    pub(crate) quiet: Quiet,
}

impl Awaited {
    /// `saved` is by old worker. `own` is this worker's index if the number of `workers` is the same.
    pub fn new(saved: &BTreeMap<u32, SavedInputs>, own: Option<u32>, workers: usize) -> Self {
        // One worker may have saved as awaited what another had declared, and that one knows better.
        let (mut awaited, mut open, mut ended) =
            (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        for SavedInputs { highest, open: counts } in saved.values() {
            let mut inputs = highest.iter().map(|(name, time)| (name, *time));
            awaited.extend(inputs.by_ref().take(counts.awaited));
            open.extend(inputs.by_ref().take(counts.open));
            ended.extend(inputs.map(|(name, _)| name));
        }
        awaited.retain(|name, _| !ended.contains(name));
        awaited.append(&mut open);
        let by_time = awaited.iter().map(|(&name, &time)| (time, name.clone())).collect();
        let named = awaited.into_iter().map(|(name, time)| (name.clone(), time)).collect();

        let all = || saved.values().filter_map(|inputs| inputs.open.unnamed);
        let unnamed = match (own, all().filter_map(|it| it.readers).max()) {
            (Some(own), None) => saved.get(&own).and_then(|inputs| inputs.open.unnamed),
            (_, expected) => all().map(|it| it.highest).min().map(|highest| {
                let known = all().filter(|it| it.readers.is_none()).count();
                Unnamed { highest, readers: Some(known.max(expected.unwrap_or(0)).min(workers)) }
            }),
        };
        Self { named, by_time, unnamed, ..Self::default() }
    }

    /// The highest time of the input that is furthest behind, and its name if it has one.
    pub(crate) fn slowest(&self) -> Option<(Timestamp, Option<&str>)> {
        let named = self.by_time.first().map(|(time, name)| (*time, Some(name.as_str())));
        named.into_iter().chain(self.unnamed.map(|it| (it.highest, None))).min()
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.named.contains_key(name)
    }

    /// The highest time of the unnamed input, if that is known to be this worker's own.
    pub(crate) fn own_unnamed(&self) -> Option<Timestamp> {
        self.unnamed.filter(|it| it.readers.is_none()).map(|it| it.highest)
    }

    /// Stops waiting for an input that some worker has declared. Returns whether it was awaited.
    pub(crate) fn remove(&mut self, name: &str) -> bool {
        let removed = self.named.remove_entry(name);
        removed.is_some_and(|(name, time)| self.by_time.remove(&(time, name)))
    }

    /// Stops waiting for an unnamed input, since this worker's reader has shown what it reads.
    pub(crate) fn take_unnamed(&mut self) -> Option<Unnamed> {
        self.unnamed.take()
    }

    /// Some worker has read its first record of an unnamed input.
    pub(crate) fn heard_of_unnamed(&mut self) {
        self.unnamed_heard += 1;
        self.unnamed.take_if(|it| it.readers.is_some_and(|readers| self.unnamed_heard >= readers));
    }

    /// What a checkpoint must hand on.
    pub(crate) fn saved(&self) -> SavedInputs {
        let highest = self.named.iter().map(|(name, time)| (name.clone(), *time)).collect();
        let open = OpenInputs { awaited: self.named.len(), open: 0, unnamed: self.unnamed };
        SavedInputs { highest, open }
    }
}
