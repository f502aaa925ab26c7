//! Reads every stored file, and tells damage from the deletions of a running job.

mod report;
mod survey;

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::executor::block_on;
use futures::{StreamExt, stream};
use holdpoint_core::FileHandle;
use holdpoint_storage::StorageError;

pub use self::report::{Fault, Problem, Verification};
use self::survey::{Needs, Survey};
use crate::checkpoints::{ATTEMPTS, PARALLEL_READS};
use crate::{Checkpoints, Error};

impl Checkpoints {
    /// Checks every byte of every file that holdpoint has stored here: state, descriptions,
    /// manifests and markers. Damage is in the result, and is not an error.
    ///
    /// A checkpoint that a running job subsumes meanwhile is left out. If all are, it goes on to
    /// later ones, and reads only what is new in them.
    ///
    /// # Errors
    /// [`Error::Empty`] if no job has started here; [`Error::Storage`] if storage cannot be reached;
    /// [`Error::Overtaken`].
    pub fn verify(&self) -> Result<Verification, Error> {
        block_on(async {
            let (mut survey, mut readings) = (Survey::take(self).await?, Readings::default());
            for _ in 0..ATTEMPTS {
                readings.read(&survey).await?;
                if !survey.checkpoints.iter().any(|needs| readings.lacks_file_of(needs)) {
                    return Ok(readings.report(&survey));
                }
                // A job deletes a file only after the manifest that drops it. So a file that was
                // missing before this survey, and is needed in it, is lost.
                let later = Survey::take(self).await?;
                let is_retained = |needs: &Needs| later.checkpoints.iter().any(|n| n.is(needs));
                survey.checkpoints.retain(|n| is_retained(n) || !readings.lacks_file_of(n));
                if !survey.checkpoints.is_empty() {
                    return Ok(readings.report(&survey));
                }
                survey = later;
            }
            Err(self.overtaken())
        })
    }
}

/// How each file read. A name is never used twice, so no file needs reading twice.
#[derive(Default)]
struct Readings(HashMap<FileHandle, Result<(), StorageError>>);

impl Readings {
    async fn read(&mut self, survey: &Survey) -> Result<(), StorageError> {
        let (storage, files) = (&*survey.storage, survey.files());
        let mut seen = HashSet::new();
        let unread: Vec<_> = files.filter(|f| !self.0.contains_key(f) && seen.insert(*f)).collect();
        let reads = unread.into_iter().map(async |file| {
            let reading = match survey.is_opaque(file) {
                true => holdpoint_checkpoint_store::opaque::verify(storage, file).await,
                false => holdpoint_storage::verify(storage, file).await.map(drop),
            };
            (file.clone(), reading)
        });
        let mut reads = stream::iter(reads).buffer_unordered(PARALLEL_READS);
        while let Some((file, reading)) = reads.next().await {
            match reading {
                Err(error) if error.is_retriable() => return Err(error),
                reading => self.0.insert(file, reading),
            };
        }
        Ok(())
    }

    fn error(&self, file: &FileHandle) -> Option<&StorageError> {
        self.0.get(file)?.as_ref().err()
    }

    fn lacks_file_of(&self, needs: &Needs) -> bool {
        needs.files.iter().filter_map(|file| self.error(file)).any(StorageError::is_not_found)
    }

    fn report(&self, survey: &Survey) -> Verification {
        let checkpoints: Vec<_> = survey.checkpoints.iter().map(|needs| needs.id).collect();
        let mut problems = BTreeMap::new();
        let mut note = |error: &StorageError, spoils: &[_]| {
            let problem = problems.entry(error.file().to_owned());
            problem.or_insert_with(|| Problem::new(error)).spoils.extend_from_slice(spoils);
        };
        survey.lost_list.iter().for_each(|error| note(error, &checkpoints));
        let mut whole_ids = Vec::new();
        for needs in &survey.checkpoints {
            let errors = needs.files.iter().filter_map(|file| self.error(file));
            let errors: Vec<_> = needs.unreadable.iter().chain(errors).collect();
            errors.iter().for_each(|error| note(error, &[needs.id]));
            whole_ids.extend(errors.is_empty().then_some(needs.id));
        }
        // Any of the other files may be deleted at any time.
        let others = survey.others.iter().filter_map(|file| self.error(file));
        let others = others.filter(|error| !error.is_not_found());
        others.chain(&survey.lost_markers).for_each(|error| note(error, &[]));

        let resumes = survey.lost_list.is_none() && whole_ids.last() == checkpoints.last();
        // A job ignores a second request for the step that it took last.
        whole_ids.retain(|id| Some(*id) != survey.stepped_back_to);
        let whole = self.0.iter().filter(|(_, reading)| reading.is_ok());
        Verification {
            whole_files: whole.clone().count() as u64,
            whole_bytes: whole.map(|(file, _)| file.size_bytes()).sum(),
            step_back_to: whole_ids.pop().filter(|_| !resumes),
            problems: problems.into_values().collect(),
            checkpoints,
        }
    }
}
