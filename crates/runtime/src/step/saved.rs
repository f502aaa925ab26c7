//! Reads a step's sections out of the restored checkpoint.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdpoint_core::{Section, StatePart};
use holdpoint_keyed_state::decode;
use holdpoint_storage::{Format, Storage};
use pollster::block_on;
use serde::de::DeserializeOwned;

use crate::{Error, ErrorKind};

/// What the names of users' sections start with, which keeps them apart from ours.
pub(super) const STATE_PREFIX: &str = "state.";

/// One step's parts, from all the workers that took the checkpoint.
pub(crate) struct Saved<'a> {
    pub(crate) parts: Vec<&'a StatePart>,
    pub(crate) storage: &'a Arc<dyn Storage>,
}

impl Saved<'_> {
    /// The section `name` of each part whose worker is `wanted`, in the order of the workers.
    pub(crate) fn each<T: DeserializeOwned>(
        &self,
        name: &str,
        wanted: impl Fn(u32) -> bool,
    ) -> Result<Vec<T>, Error> {
        let parts = self.parts.iter().filter(|part| wanted(part.worker));
        parts.filter_map(|part| Some(self.read(part, name, part.sections.get(name)?))).collect()
    }

    /// The items of the list `name`, from all parts.
    pub(crate) fn items<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>, Error> {
        Ok(self.each::<Vec<T>>(name, |_| true)?.into_iter().flatten().collect())
    }

    pub(super) fn state_names(&self) -> BTreeSet<&str> {
        let names = self.parts.iter().flat_map(|part| part.sections.keys());
        names.filter_map(|name| name.strip_prefix(STATE_PREFIX)).collect()
    }

    fn read<T: DeserializeOwned>(
        &self,
        part: &StatePart,
        name: &str,
        section: &Section,
    ) -> Result<T, Error> {
        let name = name.strip_prefix(STATE_PREFIX).unwrap_or(name);
        let file = match section {
            Section::Private(index) => part.private.get(*index as usize),
            _ => None,
        };
        let decoded = match (section, file) {
            (Section::Inline(bytes), _) => decode(bytes),
            (_, Some(file)) => {
                let read = block_on(Format::SECTION.read(&**self.storage, file.path()));
                decode(&read.map_err(|error| Error::storage(&error))?.payload)
            }
            _ => return Err(Error::new(ErrorKind::Damaged, format!("`{name}` names no file"))),
        };
        decoded.map_err(|cause| {
            let message = format!("the saved `{name}` does not fit its type in this job: {cause}");
            Error::new(ErrorKind::Incompatible, message)
        })
    }
}
