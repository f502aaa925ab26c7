//! Lays sorted records out as one run for each tree.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_codec::Dictionary;
use holdpoint_state_files::{
    FileWriter, GroupBuilder, IndexBudget, Record, Role, Run, Sizes, StateFile, Written,
};

use super::Destination;
use crate::error::Result;

const FILE_BYTES: u64 = if cfg!(test) { 2 << 10 } else { 8 << 20 };
const SIZES: Sizes = if cfg!(test) { Sizes::TINY } else { Sizes::REAL };

/// A state, the index of a part of its step, and which of their trees it is.
pub(crate) type Tree = (usize, usize, Role);

pub(crate) struct Trees<'a> {
    destination: &'a mut Destination,
    dictionary: Arc<Dictionary>,
    /// The step whose file is open. Steps share no file, so one can be dropped with all its bytes.
    step: usize,
    file: Option<FileWriter>,
    open: Option<(Tree, GroupBuilder)>,
    /// The segments of the open file.
    segments: Vec<(Tree, Written)>,
    runs: BTreeMap<Tree, Run>,
}

impl<'a> Trees<'a> {
    pub(crate) fn new(destination: &'a mut Destination, dictionary: Arc<Dictionary>) -> Self {
        let (step, file, open, segments, runs) = Default::default();
        Self { destination, dictionary, step, file, open, segments, runs }
    }

    /// The records of one tree come together, in the order of their ranks.
    pub(super) fn push(&mut self, step: usize, tree: Tree, record: Record<'_>) -> Result<()> {
        match &self.open {
            Some((open, group)) if *open == tree && !group.is_full(record.rank) => {}
            Some((open, _)) if *open == tree => {
                self.end_group();
                if self.is_file_full() {
                    self.end_file()?;
                }
            }
            _ if step == self.step && !self.is_file_full() => self.end_segment(),
            _ => self.end_file()?,
        }
        self.step = step;
        let begin = || (tree, GroupBuilder::new(SIZES, tree.2 != Role::Queue));
        self.open.get_or_insert_with(begin).1.push(record);
        Ok(())
    }

    fn is_file_full(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.size_bytes() >= FILE_BYTES)
    }

    fn end_group(&mut self) {
        if let Some(group) = self.open.as_mut().and_then(|(_, it)| it.finish(&self.dictionary)) {
            self.file.get_or_insert_with(|| FileWriter::new(FILE_BYTES, true)).push(&group);
        }
    }

    fn end_segment(&mut self) {
        self.end_group();
        let tree = self.open.take().map(|(tree, _)| tree);
        self.segments.extend(tree.zip(self.file.as_mut().and_then(FileWriter::end_segment)));
    }

    fn end_file(&mut self) -> Result<()> {
        self.end_segment();
        let Some(file) = self.file.take() else { return Ok(()) };
        let handle = self.destination.put(file.finish())?;
        let file = StateFile::saved(self.destination.storage.clone(), handle);
        for (tree, segment) in self.segments.drain(..) {
            self.runs
                .entry(tree)
                .or_default()
                .insert(segment.into_piece(&file, &IndexBudget::new(0)));
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<BTreeMap<Tree, Run>> {
        self.end_file().map(|()| self.runs)
    }
}
