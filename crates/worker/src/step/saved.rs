//! Reads a step's sections out of the restored checkpoint.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdpoint_codec::{CodecError, UnreadFields, decode};
use holdpoint_core::{Section, StatePart, Timestamp};
use holdpoint_state_files::read_section;
use holdpoint_storage::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::StepContext;
use crate::error::{Classify, Error, ErrorKind};
use crate::run::Run;

/// What the names of users' sections start with, which keeps them apart from ours.
pub(super) const STATE_PREFIX: &str = "state.";

/// The section in which each source notes the time that watermarks were asked to be reset to.
pub(crate) const WATERMARKS_RESET: &str = "watermarks_reset";

type Decode<T> = fn(&mut UnreadFields, &[u8]) -> Result<T, CodecError>;

/// One step's parts, from all the workers that took the checkpoint.
pub struct Saved<'a> {
    /// The run that restores them.
    pub run: &'a Arc<Run>,
    /// In the order of the workers.
    pub parts: Vec<&'a StatePart>,
    step: &'a str,
    worker: usize,
}

impl<'a> Saved<'a> {
    /// What the step that is opening with `context` saved.
    pub fn of(context: &'a StepContext) -> Self {
        let (run, step) = (&context.run, context.step());
        let parts = run.plan.restored.iter().flat_map(|checkpoint| &checkpoint.parts);
        let mut parts: Vec<_> = parts.filter(|part| part.step == step).collect();
        parts.sort_by_key(|part| part.worker);
        Self { run, parts, step, worker: context.worker() }
    }

    /// The section `name` of each part whose worker is `wanted`, with that worker.
    pub fn each<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        wanted: impl Fn(u32) -> bool,
    ) -> Result<Vec<(u32, T)>, Error> {
        self.decode_each(name, wanted, UnreadFields::decode_data)
    }

    /// The section `name` of this worker, or after a rescale those of all workers.
    pub fn own_or_all<T: Serialize + DeserializeOwned>(&self, name: &str) -> Result<Vec<T>, Error> {
        let each =
            self.each(name, |worker| worker as usize == self.worker || !self.has_same_workers())?;
        Ok(each.into_iter().map(|(_, section)| section).collect())
    }

    /// The items of the list `name`, from each part whose worker is `wanted`.
    pub(super) fn items<T: DeserializeOwned>(
        &self,
        name: &str,
        wanted: impl Fn(u32) -> bool,
    ) -> Result<Vec<T>, Error> {
        let lists = self.decode_each::<Vec<T>>(name, wanted, UnreadFields::decode)?;
        Ok(lists.into_iter().flat_map(|(_, items)| items).collect())
    }

    /// Whether the checkpoint was taken by as many workers as the run has.
    pub(crate) fn has_same_workers(&self) -> bool {
        self.run.plan.restored.as_ref().is_some_and(|it| it.workers == self.run.job.workers.get())
    }

    /// The time to which this start lowers the saved watermarks. An option that stays in a service's
    /// command line must not lower them again at every restart, so checkpoints remember it.
    pub fn reset_watermarks_to(&self) -> Option<Timestamp> {
        let (to, parts) =
            (self.run.job.options.reset_watermarks?, &self.run.plan.restored.as_ref()?.parts);
        let mut earlier = parts.iter().filter_map(|part| part.sections.get(WATERMARKS_RESET));
        let is_done = earlier.any(|section| {
            matches!(section, Section::Inline(bytes) if decode::<Timestamp>(bytes).ok() == Some(to))
        });
        (!is_done).then_some(to)
    }

    pub(super) fn state_names(&self) -> BTreeSet<&str> {
        let names = self.parts.iter().flat_map(|part| part.sections.keys());
        names.filter_map(|name| name.strip_prefix(STATE_PREFIX)).collect()
    }

    fn decode_each<T>(
        &self,
        section: &str,
        wanted: impl Fn(u32) -> bool,
        decode: Decode<T>,
    ) -> Result<Vec<(u32, T)>, Error> {
        let name = section.strip_prefix(STATE_PREFIX).unwrap_or(section);
        let misfit = |cause: String| {
            let message = format!("the saved `{name}` does not fit its type in this job: {cause}");
            Error::new(ErrorKind::Incompatible, message)
        };
        let (mut values, mut unread) = (Vec::new(), UnreadFields::default());
        for part in self.parts.iter().filter(|part| wanted(part.worker)) {
            if let Some(section) = part.sections.get(section) {
                let value = decode(&mut unread, &self.read(part, name, section)?);
                values.push((part.worker, value.map_err(|cause| misfit(cause.to_string()))?));
            }
        }
        if !unread.is_empty() {
            if self.run.job.options.strict_state {
                return Err(misfit(unread.refusal()));
            }
            self.run.warn(self.step, section, || format!("`{name}`: {}", unread.warning()));
        }
        Ok(values)
    }

    fn read(&self, part: &StatePart, name: &str, section: &Section) -> Result<Bytes, Error> {
        let read = match section {
            Section::Inline(bytes) => return Ok(Bytes::copy_from_slice(bytes)),
            _ => self.run.wait(read_section(&*self.run.storage, part, section))?,
        };
        let bytes = read.map_err(|error| Error::storage(&error))?;
        bytes.ok_or_else(|| Error::new(ErrorKind::Damaged, format!("`{name}` names no file")))
    }
}
