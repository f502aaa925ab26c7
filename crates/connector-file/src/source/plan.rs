use std::cell::Cell;

use holdpoint_formats::Wanted;

use crate::input::Inputs;
use crate::{BadRow, ReadOptions, Row};

pub(super) type Convert<T> = Box<dyn Fn(&Row<'_>) -> Result<T, BadRow>>;

/// Everything that a source was told.
pub(super) struct Plan<T> {
    pub(super) inputs: Inputs,
    pub(super) wanted: Wanted,
    pub(super) options: ReadOptions,
    pub(super) convert: Convert<T>,
    pub(super) on_bad_row: Option<Box<dyn Fn(BadRow) -> T>>,
    /// How many rows have gone to `on_bad_row` in the read under way.
    pub(super) rejected: Cell<u64>,
    pub(super) allow_changed_input: bool,
    pub(super) block_bytes: u64,
}

impl<T> Plan<T> {
    /// The record of `row`, whose file and line `place` gives.
    #[inline(always)]
    pub(super) fn record(
        &self,
        row: &Row<'_>,
        place: impl FnOnce() -> (String, u64),
    ) -> Result<T, BadRow> {
        (self.convert)(row).or_else(|bad| self.reject(bad.with_bytes(row.as_bytes()), place()))
    }

    #[cold]
    pub(super) fn reject(&self, bad: BadRow, (file, line): (String, u64)) -> Result<T, BadRow> {
        let bad = bad.at(file, Some(line));
        match &self.on_bad_row {
            Some(convert) => {
                self.rejected.set(self.rejected.get() + 1);
                Ok(convert(bad))
            }
            None => Err(bad),
        }
    }
}

/// The job's [`SourceOutput`](holdpoint_runtime::SourceOutput), as a trait so that a test can read
/// without a job.
pub(super) trait Output<T> {
    type Input: Copy;

    fn wanted(&self) -> usize;
    fn push(&mut self, record: T);
    fn add_input(&mut self, name: &str) -> Self::Input;
    fn select(&mut self, input: Self::Input);
    fn caught_up(&mut self, input: Self::Input);
    fn is_ahead(&self, input: Self::Input) -> bool;
    fn end_input(&mut self, input: Self::Input);
    fn remove_input(&mut self, input: Self::Input);
}
