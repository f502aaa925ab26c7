//! Goes through all parts of one operator.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;
use std::sync::Arc;

use crate::entry::Entry;
use crate::error::Error;
use crate::folder::Folder;
use crate::header::{Declared, Header, Layout};
use crate::keyed::KeyedReader;
use crate::metadata::{KeyedPart, StoredOperator, UnkeyedPart, UnkeyedState};
use crate::summary::{Operator, State, StateKind};
use crate::unkeyed::UnkeyedReader;

/// The entries of one operator, in bounded memory. It ends after the first error.
///
/// Operator state comes first, by subtask, and then keyed state, by key group and state. The items
/// of one list or map follow each other. Of broadcast state, only one subtask's copy is given.
pub struct Entries {
    folder: Arc<Folder>,
    /// Each state's place in the operator's list, by name and kind.
    wanted: HashMap<(String, StateKind), usize>,
    broadcast_seen: HashSet<usize>,
    key_groups: u32,
    unkeyed: VecDeque<UnkeyedPart>,
    keyed: VecDeque<KeyedPart>,
    /// What is left of the current part of operator state.
    lists: VecDeque<WantedList>,
    current: Option<Current>,
}

struct WantedList {
    stored: UnkeyedState,
    declared: Declared,
    number: usize,
    subtask: u32,
    is_compressed: bool,
}

/// For each state in a header, its place in the operator's list if it is wanted.
type Numbers = Vec<Option<usize>>;

enum Current {
    Unkeyed { reader: UnkeyedReader, layout: Layout, number: usize, subtask: u32 },
    Keyed { reader: KeyedReader, wanted: Numbers },
}

impl Entries {
    pub(crate) fn new(
        folder: &Arc<Folder>,
        stored: &StoredOperator,
        operator: &Operator,
        is_wanted: impl Fn(&State) -> bool,
    ) -> Self {
        let states = (0..).zip(&operator.states).filter(|(_, state)| is_wanted(state));
        let wanted: HashMap<_, _> =
            states.map(|(at, state)| ((state.name.clone(), state.kind), at)).collect();
        let wants = |is_keyed| wanted.keys().any(|(_, kind)| kind.is_keyed() == is_keyed);
        Self {
            folder: Arc::clone(folder),
            broadcast_seen: HashSet::new(),
            key_groups: stored.max_parallelism,
            unkeyed: if wants(false) { stored.unkeyed.clone().into() } else { VecDeque::new() },
            keyed: if wants(true) { stored.keyed.clone().into() } else { VecDeque::new() },
            lists: VecDeque::new(),
            current: None,
            wanted,
        }
    }

    fn number(&self, declared: &Declared) -> Option<usize> {
        self.wanted.get(&(declared.name.clone(), declared.kind)).copied()
    }

    fn next_list(&mut self) -> Result<Option<(UnkeyedReader, WantedList)>, Error> {
        while self.lists.is_empty() {
            let Some(part) = self.unkeyed.pop_front() else { return Ok(None) };
            let Header { is_compressed, states, .. } =
                pollster::block_on(Header::of_unkeyed(&self.folder, &part))?;
            let mut stored: HashMap<_, _> =
                part.states.into_iter().map(|it| (it.name.clone(), it)).collect();
            for declared in states {
                if let (Some(number), Some(stored)) =
                    (self.number(&declared), stored.remove(&declared.name))
                    && (declared.kind != StateKind::Broadcast || self.broadcast_seen.insert(number))
                {
                    self.lists.push_back(WantedList {
                        stored,
                        declared,
                        number,
                        subtask: part.subtask,
                        is_compressed,
                    });
                }
            }
        }
        let list = self.lists.pop_front().expect("the loop ends with a list");
        let is_broadcast = list.declared.kind == StateKind::Broadcast;
        Ok(Some((
            UnkeyedReader::open(&self.folder, &list.stored, list.is_compressed, is_broadcast)?,
            list,
        )))
    }

    fn next_keyed(&mut self) -> Result<Option<(KeyedReader, Numbers)>, Error> {
        let Some(part) = self.keyed.pop_front() else { return Ok(None) };
        let reader = KeyedReader::open(&self.folder, part, self.key_groups)?;
        let wanted = reader.header().states.iter().map(|declared| self.number(declared)).collect();
        Ok(Some((reader, wanted)))
    }

    /// The number of records in each of the operator's `states`. It decodes none.
    pub(crate) fn count(mut self, states: usize) -> Result<Vec<u64>, Error> {
        let mut counts = vec![0; states];
        while let Some((reader, list)) = self.next_list()? {
            counts[list.number] += reader.items() as u64;
        }
        while let Some((mut reader, wanted)) = self.next_keyed()? {
            for (count, number) in reader.count()?.into_iter().zip(wanted) {
                number.into_iter().for_each(|number| counts[number] += count);
            }
        }
        Ok(counts)
    }

    #[inline]
    fn read(&mut self) -> Result<Option<Entry>, Error> {
        loop {
            let entry = match &mut self.current {
                Some(Current::Keyed { reader, wanted }) => reader.next(wanted)?,
                Some(Current::Unkeyed { reader, layout, number, subtask }) => {
                    reader.next(layout, *number, *subtask)?
                }
                None => None,
            };
            if entry.is_some() {
                return Ok(entry);
            }
            self.current = None;
            self.current = Some(if let Some((reader, list)) = self.next_list()? {
                let changed = |_| {
                    self.folder.damaged(
                        &list.stored.extent,
                        0,
                        "the file has changed since it was opened".into(),
                    )
                };
                let layout = list.declared.layout.map_err(changed)?;
                Current::Unkeyed { reader, layout, number: list.number, subtask: list.subtask }
            } else if let Some((reader, wanted)) = self.next_keyed()? {
                Current::Keyed { reader, wanted }
            } else {
                return Ok(None);
            });
        }
    }
}

impl Iterator for Entries {
    type Item = Result<Entry, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let entry = self.read();
        if entry.is_err() {
            (self.current, self.lists, self.unkeyed, self.keyed) = Default::default();
        }
        entry.transpose()
    }
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entries").field("wanted", &self.wanted).finish_non_exhaustive()
    }
}
