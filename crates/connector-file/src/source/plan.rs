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
    pub(super) allow_changed_input: bool,
    pub(super) block_bytes: u64,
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
}
