use std::collections::HashSet;
use std::ffi::OsStr;
use std::sync::Arc;

use holdpoint_storage::{Storage, StorageError};

use crate::entries::Entries;
use crate::error::Error;
use crate::folder::{Folder, JobFolder};
use crate::kafka::KafkaOffset;
use crate::metadata::{METADATA, StoredOperator};
use crate::refusal::{Refusal, RefusalCause};
use crate::summary::{FileStatus, Operator, SnapshotKind, Summary};
use crate::survey::Survey;

/// Describes any checkpoint or savepoint of Flink's, even one with files missing.
///
/// `location` is its folder or its `_metadata`, as a path or a bucket's URL.
///
/// # Errors
/// If `_metadata` cannot be read, or storage cannot be reached.
pub fn inspect(location: impl AsRef<OsStr>) -> Result<Summary, Error> {
    let storage = open_folder(location.as_ref())?;
    let job = JobFolder::around(&*storage);
    Ok(Savepoint::survey(storage, job.as_ref())?.0.summary)
}

fn open_folder(location: &OsStr) -> Result<Arc<dyn Storage>, Error> {
    let not_text = || StorageError::refused(location.display().to_string(), "it is not UTF-8");
    let location = location.to_str().ok_or_else(not_text)?;
    let folder = match location.strip_suffix(METADATA) {
        Some("") => ".",
        Some(folder) if folder.ends_with('/') => folder,
        _ => location,
    };
    // Flink prints a savepoint's location in these forms.
    let bucket = ["s3a://", "s3p://"].iter().find_map(|scheme| folder.strip_prefix(scheme));
    let path = folder.strip_prefix("file:").filter(|path| !path.starts_with("//"));
    Ok(holdpoint_storage::open(
        &bucket.map_or_else(|| path.unwrap_or(folder).to_owned(), |it| format!("s3://{it}")),
    )?)
}

/// A savepoint of Flink's, open for reading. Its methods block.
#[derive(Clone, Debug)]
pub struct Savepoint {
    folder: Arc<Folder>,
    summary: Summary,
    /// In the order of the summary's operators.
    stored: Arc<[(StoredOperator, Vec<KafkaOffset>)]>,
}

impl Savepoint {
    /// Reads `_metadata` and the header of each file. `location` is as for [`inspect`].
    ///
    /// # Errors
    /// If a file is missing, damaged or outside the folder.
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self, Error> {
        Self::in_storage(open_folder(location.as_ref())?)
    }

    /// Like [`open`](Self::open), for the savepoint at the root of `storage`.
    ///
    /// # Errors
    /// As for `open`.
    pub fn in_storage(storage: Arc<dyn Storage>) -> Result<Self, Error> {
        match Self::survey(storage, None)? {
            (savepoint, None) => Ok(savepoint),
            (_, Some(error)) => Err(error),
        }
    }

    /// Also gives the first problem that keeps an operator from being read whole, unless that is refused anyway.
    fn survey(
        storage: Arc<dyn Storage>,
        job: Option<&JobFolder>,
    ) -> Result<(Self, Option<Error>), Error> {
        let (folder, metadata) = Folder::open(storage, job)?;
        let folder = Arc::new(folder);
        let is_problem = |status| match status {
            FileStatus::Present => false,
            FileStatus::Outside => metadata.kind != SnapshotKind::Checkpoint,
            FileStatus::Missing | FileStatus::WrongSize => true,
        };
        let bad_files = folder.files.iter().filter(|it| is_problem(it.file.status));
        let mut problems = Vec::from_iter(
            bad_files.filter_map(|it| it.inside.as_ref().err()).map(Error::to_string),
        );

        let (mut survey, mut all, mut first_error) = (Survey::new(&folder), Vec::new(), None);
        let is_native = metadata.operators.iter().any(|stored| stored.is_native);
        for mut stored in metadata.operators {
            // Finding the file would not help: such a snapshot's way out is a canonical savepoint.
            stored.is_native |=
                is_native && stored.extents.iter().any(|it| folder.path(it).is_err());
            let found = survey.operator(&stored)?;
            problems.extend(found.problems.iter().map(Error::to_string));
            if first_error.is_none() && !stored.is_native {
                let unreadable = stored
                    .extents
                    .iter()
                    .filter(|it| folder.path(it).is_err())
                    .min_by_key(|it| it.file);
                first_error = unreadable
                    .and_then(|it| folder.path(it).err())
                    .or(found.problems.into_iter().next());
            }
            all.push((found.operator, (stored, found.kafka_offsets)));
        }
        all.sort_by(|(a, _), (b, _)| {
            (a.uid.is_none(), a.label()).cmp(&(b.uid.is_none(), b.label()))
        });
        let (operators, stored): (_, Vec<_>) = all.into_iter().unzip();
        let summary = Summary {
            checkpoint_id: metadata.checkpoint_id,
            kind: metadata.kind,
            metadata_version: metadata.version,
            size_bytes: metadata
                .files
                .iter()
                .fold(folder.metadata_bytes, |sum, it| sum.saturating_add(it.size_bytes)),
            operators,
            files: folder.files.iter().map(|it| it.file.clone()).collect(),
            problems,
        };
        Ok((Self { folder, summary, stored: stored.into() }, first_error))
    }

    /// The storage that it is in.
    #[doc(hidden)]
    pub fn storage(&self) -> &Arc<dyn Storage> {
        &self.folder.storage
    }

    /// What it holds.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Its operators, including those without state.
    pub fn operators(&self) -> &[Operator] {
        &self.summary.operators
    }

    /// As [`Summary::operator`].
    ///
    /// # Errors
    /// [`Error::NotFound`].
    pub fn operator(&self, uid: &str) -> Result<&Operator, Error> {
        self.summary.operator(uid)
    }

    /// The savepoint's own copy of `operator`, and where its state lies.
    fn find(
        &self,
        operator: &Operator,
    ) -> Result<(&Operator, &StoredOperator, &[KafkaOffset]), Error> {
        let found = self.operators().iter().zip(&*self.stored).find(|(it, _)| it.id == operator.id);
        let (own, (stored, offsets)) = found.ok_or_else(|| Error::NotFound {
            what: format!("operator {} is of another savepoint", operator.label()),
        })?;
        Ok((own, stored, offsets))
    }

    /// Reads the entries of the named states of `operator`, in one pass over its files.
    ///
    /// # Errors
    /// [`Error::Refused`] if one of them cannot be read, and [`Error::NotFound`] for an unknown name.
    pub fn entries(&self, operator: &Operator, states: &[&str]) -> Result<Entries, Error> {
        let (own, stored, _) = self.find(operator)?;
        let names: HashSet<_> = states.iter().copied().collect();
        let of_states = own
            .states
            .iter()
            .filter(|it| names.contains(&*it.name))
            .filter_map(|it| it.refusal.as_ref());
        refuse(operator, own.refusals.iter().filter(|it| it.stops_reading()).chain(of_states))?;
        if let Some(unknown) = states.iter().find(|name| own.state(name).is_none()) {
            let known =
                Vec::from_iter(own.states.iter().map(|it| format!("`{}`", it.name))).join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            return Err(Error::NotFound {
                what: format!(
                    "operator {} has no state `{unknown}`; it has {known}",
                    operator.label()
                ),
            });
        }
        Ok(Entries::new(&self.folder, stored, own, |state| names.contains(&*state.name)))
    }

    /// How many records each of the operator's states has, even a state that cannot be read. A key's
    /// list is one record, and otherwise each [`Entry`](crate::Entry) is one.
    ///
    /// # Errors
    /// [`Error::Refused`] if the state is in a back end's own format, or an error of reading.
    pub fn count(&self, operator: &Operator) -> Result<Vec<u64>, Error> {
        let (own, stored, _) = self.find(operator)?;
        refuse(operator, own.refusals.iter().filter(|it| it.cause == RefusalCause::Native))?;
        Entries::new(&self.folder, stored, own, |_| true).count(own.states.len())
    }

    /// How far a `KafkaSource` had read, by topic and partition.
    ///
    /// # Errors
    /// [`Error::NotFound`] if the operator is not one.
    pub fn kafka_offsets(&self, operator: &Operator) -> Result<Vec<KafkaOffset>, Error> {
        match self.find(operator)? {
            (own, _, offsets) if own.is_kafka_source => Ok(offsets.to_vec()),
            _ => Err(Error::NotFound {
                what: format!("operator {} is not a KafkaSource", operator.label()),
            }),
        }
    }
}

fn refuse<'a>(
    operator: &Operator,
    mut refusals: impl Iterator<Item = &'a Refusal>,
) -> Result<(), Error> {
    refusals.next().map_or(Ok(()), |refusal| {
        Err(Error::Refused { operator: operator.label().to_owned(), refusal: refusal.clone() })
    })
}
