//! The source: what a job is given, and how it meets the runtime.

mod catalog;
mod content;
mod cursor;
mod files;
mod objects;
#[cfg(feature = "parquet")]
mod parquet;
mod plan;
mod position;
mod presence;
mod ranges;
#[cfg(test)]
mod tests;
mod tracked;
mod unseen;

use std::fmt;
use std::path::PathBuf;

use files::{Files, Next, Seat};
use holdpoint_formats::{Typed, Wanted};
use holdpoint_runtime::{
    BoxError, DeadLetterSource, InputId, Permanent, ReadStatus, Source, SourceContext,
    SourceOutput, SourceReader, StepSnapshot,
};
use holdpoint_storage::is_bucket;
use objects::Objects;
use plan::{Convert, Output, Plan};
use position::FilePosition;
use serde::de::DeserializeOwned;

use crate::input::Inputs;
use crate::{BadRow, Format, InputError, ReadOptions, Row};

/// The name under which a checkpoint keeps the positions in buckets.
const OBJECTS: &str = "objects";
/// The name under which it keeps [what the rows were read with](ReadOptions::meaning).
const MEANING: &str = "holdpoint.meaning";

/// Reads CSV, JSON Lines or Parquet from files, folders and globs, and resumes at the very row where a
/// checkpoint left off. An input may also be an `s3://`, `az://` or `gs://` URL.
///
/// All workers share a large file, unless it is compressed or the job's watermarks need its order.
/// A source fails with an [`InputError`].
pub struct FileSource<T> {
    plan: Plan<T>,
    /// What converts rows once `T` is known to be a wrapper with room for bad ones.
    convert_unwrapped: Option<Convert<T>>,
}

impl<T: 'static> FileSource<T> {
    /// Deserializes each line of `input` as JSON.
    pub fn json_lines(input: impl Into<PathBuf>) -> Self
    where
        T: DeserializeOwned,
    {
        let mut source = Self::new(input.into(), Wanted::Lines, Typed::json);
        let typed = Typed::<T>::default();
        source.convert_unwrapped = Some(Box::new(move |row| typed.json_unwrapped(row)));
        source.plan.options.format = Some(Format::JsonLines);
        source
    }

    /// Deserializes each CSV row of `input`: by the header's names into a struct or a map, or by
    /// place into a tuple. A file needs a header in either case. An empty, `NA` or `null` value is
    /// `None`. A `Timestamp` takes a written time, or a number of milliseconds.
    pub fn csv(input: impl Into<PathBuf>) -> Self
    where
        T: DeserializeOwned,
    {
        let typed = Typed::<T>::default();
        let wanted = Wanted::Columns(typed.fields());
        let mut source = Self::new(input.into(), wanted, move |row| typed.csv(row));
        source.plan.options.format = Some(Format::Csv);
        source
    }

    /// Deserializes each Parquet row of `input`, as [`csv`](Self::csv) does. Only the columns that a
    /// struct names are read. A time fills an integer or a `Timestamp` with milliseconds.
    #[cfg(feature = "parquet")]
    pub fn parquet(input: impl Into<PathBuf>) -> Self
    where
        T: DeserializeOwned,
    {
        // Parquet is known by its content, whatever the format.
        Self::csv(input)
    }

    /// Makes each record from the named `fields` of a row, in any format. This is the fastest
    /// way to read: other fields are only checked, and nothing is allocated for a row.
    ///
    /// A field of a JSON or Parquet row may be a dotted path.
    pub fn rows(
        input: impl Into<PathBuf>,
        fields: impl IntoIterator<Item: Into<String>>,
        convert: impl Fn(&Row<'_>) -> Result<T, BadRow> + 'static,
    ) -> Self {
        Self::new(
            input.into(),
            Wanted::Fields(fields.into_iter().map(Into::into).collect()),
            convert,
        )
    }

    fn new(
        input: PathBuf,
        wanted: Wanted,
        convert: impl Fn(&Row<'_>) -> Result<T, BadRow> + 'static,
    ) -> Self {
        let plan = Plan {
            inputs: Inputs { patterns: vec![input], ..Inputs::default() },
            wanted,
            options: ReadOptions::default(),
            convert: Box::new(convert),
            on_bad_row: None,
            rejected: 0.into(),
            allow_changed_input: false,
            block_bytes: 1 << 20,
        };
        Self { plan, convert_unwrapped: None }
    }

    /// Also reads this file, folder or glob. A file that several inputs name is read once.
    #[must_use]
    pub fn and(mut self, input: impl Into<PathBuf>) -> Self {
        self.plan.inputs.patterns.push(input.into());
        self
    }

    /// Leaves out this folder where it lies inside an input, as a job's own output may.
    #[must_use]
    pub fn except(mut self, folder: impl Into<PathBuf>) -> Self {
        self.plan.inputs.excluded.push(folder.into());
        self
    }

    /// Settles what the files leave open. A typed source keeps its format. Once it has read a row,
    /// a source refuses to resume with options of another [meaning](ReadOptions::meaning).
    #[must_use]
    pub fn options(mut self, mut options: ReadOptions) -> Self {
        if !matches!(self.plan.wanted, Wanted::Fields(_)) {
            options.format = self.plan.options.format;
        }
        options.keeps_bad_rows = self.plan.on_bad_row.is_some();
        self.plan.options = options;
        self
    }

    /// Never ends, but reads on as files grow and appear, and as logs are renamed, moved,
    /// truncated and compressed by rotation. A row is read once it has its line end, or its file has
    /// been deleted. One worker reads all followed files.
    #[must_use]
    pub fn follow(mut self, follow: bool) -> Self {
        self.plan.inputs.follow = follow;
        self
    }

    /// Turns each bad row into a record. By default the first one fails the job. To get two streams,
    /// use [`Flow::source_and_dead_letters`](holdpoint_runtime::Flow::source_and_dead_letters).
    ///
    /// The records of a typed source may be an `Option`, a `Result`, an `Either`, or an enum of a
    /// record and a [`BadRow`]. Good rows are then read as `Some`, `Ok`, or the other variant.
    #[must_use]
    pub fn on_bad_row(mut self, convert: impl Fn(BadRow) -> T + 'static) -> Self {
        self.plan.on_bad_row = Some(Box::new(convert));
        self.plan.options.keeps_bad_rows = true;
        self.plan.convert = self.convert_unwrapped.take().unwrap_or(self.plan.convert);
        self
    }

    /// Reads a file that was truncated or replaced as a new one, and forgets one that is gone
    /// though partly read. Rows may then be missed or repeated, so by default either is an error.
    /// It also accepts options of another [meaning](ReadOptions::meaning), for the rows still to come.
    #[must_use]
    pub fn allow_changed_input(mut self, allow: bool) -> Self {
        self.plan.allow_changed_input = allow;
        self
    }

    /// The local inputs that are new or have grown since a checkpoint saved these `positions`. A job
    /// that has finished leaves them unread.
    ///
    /// # Errors
    /// If the inputs cannot be listed.
    pub fn unread_files(
        mut self,
        positions: Vec<FilePosition>,
    ) -> Result<Vec<PathBuf>, InputError> {
        self.plan.inputs.patterns.retain(|input| !input.to_str().is_some_and(is_bucket));
        (self.plan.inputs.follow, self.plan.allow_changed_input) = (false, true);
        files::unread(&self.plan, positions)
    }
}

impl<T> fmt::Debug for FileSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSource").field("inputs", &self.plan.inputs).finish_non_exhaustive()
    }
}

impl<T: 'static> Source for FileSource<T> {
    type Record = T;
    type Position = FilePosition;
    type Reader = FileReader<T>;

    fn open(
        self,
        context: &mut SourceContext<'_>,
        saved: Vec<FilePosition>,
    ) -> Result<FileReader<T>, BoxError> {
        let (worker, workers) = (context.worker(), context.workers());
        let seat = Seat { worker, workers, in_order: context.in_order() };
        let mut plan = self.plan;
        let has_read = check_meaning(&plan, context.restored_all(MEANING)?)?;
        let urls =
            plan.inputs.patterns.extract_if(.., |input| input.to_str().is_some_and(is_bucket));
        let urls = urls.map(|url| url.to_string_lossy().into_owned()).collect();
        let objects =
            Objects::open(urls, &plan, seat, context.restored_all(OBJECTS)?, context.waker());
        let (objects, files) =
            (objects.map_err(failure)?, Files::open(plan, seat, saved).map_err(failure)?);
        Ok(FileReader { files, objects, files_go_first: true, has_read })
    }
}

impl<T: 'static> DeadLetterSource for FileSource<T> {
    type DeadLetter = BadRow;
    type WithDeadLetters = FileSource<Result<T, BadRow>>;

    fn with_dead_letters(mut self) -> Self::WithDeadLetters {
        self.plan.options.keeps_bad_rows = true;
        let Plan { inputs, wanted, options, convert, allow_changed_input, block_bytes, .. } =
            self.plan;
        let plan = Plan {
            inputs,
            wanted,
            options,
            convert: Box::new(move |row| convert(row).map(Ok)),
            on_bad_row: Some(Box::new(Err)),
            rejected: 0.into(),
            allow_changed_input,
            block_bytes,
        };
        FileSource { plan, convert_unwrapped: None }
    }
}

/// One worker's share of a [`FileSource`].
pub struct FileReader<T> {
    files: Files<T, InputId>,
    objects: Objects<InputId>,
    files_go_first: bool,
    /// Until it has, the options may change, as when the first row asks for one.
    has_read: bool,
}

impl<T> fmt::Debug for FileReader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileReader").finish_non_exhaustive()
    }
}

impl<T: 'static> SourceReader for FileReader<T> {
    type Record = T;
    type Position = FilePosition;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus, BoxError> {
        // They take turns, so that neither starves the other.
        self.files_go_first = !self.files_go_first;
        let wanted = out.wanted();
        let early =
            self.files_go_first.then(|| self.files.read(out)).transpose().map_err(failure)?;
        let next = self.objects.read(&self.files.plan, out).map_err(failure)?;
        let next = next.min(early.map_or_else(|| self.files.read(out), Ok).map_err(failure)?);
        self.has_read |= out.wanted() < wanted;
        out.inputs_declared();
        out.count_rejected(self.files.plan.rejected.take());
        let (files, objects) = (self.files.progress(), self.objects.progress());
        out.set_progress(files.0 + objects.0, files.1 + objects.1);
        Ok(match next {
            Next::Now => ReadStatus::More,
            Next::After(wait) => ReadStatus::Wait(wait),
            Next::Held(wait) => ReadStatus::Blocked(wait),
            Next::Never => ReadStatus::End,
        })
    }

    fn positions(&mut self) -> Vec<FilePosition> {
        self.files.positions()
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        if self.has_read {
            snapshot.save(MEANING, [self.files.plan.options.meaning()])?;
        }
        let positions = self.objects.positions();
        if positions.is_empty() { Ok(()) } else { snapshot.save(OBJECTS, positions) }
    }
}

/// Says whether any rows were read before, if so with options that mean the same.
fn check_meaning<T>(plan: &Plan<T>, saved: Vec<String>) -> Result<bool, BoxError> {
    let now = plan.options.meaning();
    if let Some(before) = saved.iter().find(|before| **before != now) {
        let change = format!("earlier rows were read with {before}, and now it has {now}");
        if !plan.allow_changed_input {
            let advice = "use the earlier options, or start the job afresh; if the earlier rows \
                          mean the same either way, pass --allow-changed-input once";
            return Err(Permanent::new(format!("{change} ({advice})")).into());
        }
        tracing::warn!("{change}");
    }
    Ok(!saved.is_empty())
}

/// A restart may mend a failing disk, but not what a file holds or that it is missing.
fn failure(error: InputError) -> BoxError {
    use std::io::ErrorKind::{NotFound, PermissionDenied};
    match &error {
        InputError::Io { source, .. } if !matches!(source.kind(), NotFound | PermissionDenied) => {
            error.into()
        }
        _ => Permanent::new(error).into(),
    }
}

impl<T> Output<T> for SourceOutput<T> {
    type Input = InputId;

    fn wanted(&self) -> usize {
        Self::wanted(self)
    }

    #[inline]
    fn push(&mut self, record: T) {
        Self::push(self, record);
    }

    fn add_input(&mut self, name: &str) -> InputId {
        Self::add_input(self, name)
    }

    fn select(&mut self, input: InputId) {
        Self::select(self, input);
    }

    fn caught_up(&mut self, input: InputId) {
        Self::caught_up(self, input);
    }

    fn is_ahead(&self, input: InputId) -> bool {
        Self::is_ahead(self, input)
    }

    fn end_input(&mut self, input: InputId) {
        Self::end_input(self, input);
    }

    fn remove_input(&mut self, input: InputId) {
        Self::remove_input(self, input);
    }
}

#[cfg(not(feature = "parquet"))]
fn no_parquet() -> crate::input::Problem {
    holdpoint_formats::Refusal::new(
        "it is Parquet, and this program was built without holdpoint's feature `parquet`",
    )
    .into()
}
