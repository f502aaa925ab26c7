//! Files that were read and then vanished. They may come back, as when a volume is mounted late,
//! and taken for new ones they would repeat every row.

use std::collections::HashMap;

use super::identity;
use super::position::FilePosition;
use crate::InputError;
use crate::input::{FileId, Listed};

/// A file is remembered until this many others have gone after it. Those that go together are
/// remembered together, however many they are.
pub(super) const REMEMBERED: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Gone {
    /// Each position, with what `count` was once it had gone.
    positions: HashMap<FileId, (usize, FilePosition)>,
    count: usize,
}

impl Gone {
    /// Takes the positions whose files one listing did not find.
    pub(super) fn add(&mut self, mut positions: Vec<FilePosition>) {
        positions.retain(|position| position.is_complete() && !position.marks.is_empty());
        self.count += positions.len();
        self.positions.retain(|_, (at, _)| self.count - *at < REMEMBERED);
        self.positions.extend(positions.into_iter().filter_map(|position| {
            Some((position.id?, (self.count, FilePosition { gone: true, ..position })))
        }));
    }

    /// The position of `file`, if it is the very file that went.
    pub(super) fn take(&mut self, file: &Listed) -> Result<Option<FilePosition>, InputError> {
        let Some((_, position)) = file.id.and_then(|id| self.positions.remove(&id)) else {
            return Ok(None);
        };
        // If it has moved again, its content is checked when it is read.
        let is_same = identity::open(file)
            .and_then(|opened| opened.map_or(Ok(true), |opened| position.matches(&opened)))
            .map_err(InputError::io(&file.path))?;
        Ok(is_same.then_some(FilePosition { gone: false, ..position }))
    }

    pub(super) fn positions(&self) -> impl Iterator<Item = &FilePosition> {
        self.positions.values().map(|(_, position)| position)
    }
}
