//! Finds a snapshot's files, and never follows a path out of its folder.
//!
//! A savepoint names its files relative to its folder. A checkpoint gives whole paths, of which only
//! the last part is used: to look in the folder, or else to ask for a file's size in the job's
//! folders `shared` and `taskowned`, which Flink keeps beside `chk-N`.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, stream};
use holdpoint_storage::{Bytes, Storage, StorageError, check_path};

use crate::error::Error;
use crate::metadata::{self, Extent, METADATA, Metadata, NamedFile};
use crate::stream::Stream;
use crate::summary::{FileStatus, StateFile};

pub(crate) const PARALLEL_REQUESTS: usize = 8;

/// A snapshot's folder, with its `_metadata` read and its files looked for.
#[derive(Debug)]
pub(crate) struct Folder {
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) metadata_bytes: u64,
    /// In the order of [`Metadata::files`].
    pub(crate) files: Vec<Located>,
}

#[derive(Debug)]
pub(crate) struct Located {
    pub(crate) file: StateFile,
    /// Its path in the folder, or why it cannot be read.
    pub(crate) inside: Result<String, Error>,
}

/// The folder that holds a checkpoint's folder.
pub(crate) struct JobFolder {
    name: String,
    storage: Arc<dyn Storage>,
}

impl JobFolder {
    /// Only a folder named as Flink names a checkpoint's has one.
    pub(crate) fn around(checkpoint: &dyn Storage) -> Option<Self> {
        let location = checkpoint.location();
        let (job, own) = location.trim_end_matches('/').rsplit_once('/')?;
        own.strip_prefix("chk-")?.parse::<u64>().ok()?;
        Some(Self {
            name: job.rsplit('/').next()?.to_owned(),
            storage: holdpoint_storage::open(job).ok()?,
        })
    }
}

/// The job's folder that a path names, and the rest of the path.
fn in_job_folder(path: &str) -> Option<(&str, &str)> {
    let at = path.rfind("/shared/").max(path.rfind("/taskowned/"))?;
    Some((&path[..at], &path[at + 1..]))
}

enum Size {
    Bytes(u64),
    Missing,
    Outside,
}

async fn size(storage: &dyn Storage, path: &str) -> Result<Size, StorageError> {
    if check_path(path).is_err() {
        return Ok(Size::Outside);
    }
    // A link may lead anywhere, and a pipe may never end.
    if let (Some(file), Some(beside)) = (storage.local_path(path), storage.local_path(METADATA))
        && let (Ok(file), Some(Ok(root))) =
            (file.canonicalize(), beside.parent().map(|it| it.canonicalize()))
        && !(file.starts_with(root) && file.is_file())
    {
        return Ok(Size::Outside);
    }
    match storage.size(path).await {
        Err(error) if error.is_not_found() => Ok(Size::Missing),
        size => size.map(Size::Bytes),
    }
}

impl Folder {
    pub(crate) fn open(
        storage: Arc<dyn Storage>,
        job: Option<&JobFolder>,
    ) -> Result<(Self, Metadata), Error> {
        let name = storage.describe(METADATA);
        let metadata_bytes = match pollster::block_on(size(&*storage, METADATA))? {
            Size::Bytes(bytes) => bytes,
            Size::Missing => return Err(StorageError::not_found(name).into()),
            Size::Outside => {
                return Err(
                    StorageError::refused(name, "it is not a plain file in that folder").into()
                );
            }
        };
        let metadata = metadata::read(
            Stream::new(&storage, METADATA, 0..metadata_bytes, false)?,
            metadata_bytes,
        )?;
        let mut folder = Self { storage, metadata_bytes, files: Vec::new() };
        let located = stream::iter(&metadata.files)
            .map(|named| folder.locate(named, job))
            .buffered(PARALLEL_REQUESTS);
        let mut files = pollster::block_on(located.collect::<Vec<_>>())
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;

        // A job that was restored may use another job's files. Those are not missing from this job's folder.
        let job_of = |it: &Located| in_job_folder(&it.file.path).map(|(job, _)| job.to_owned());
        let own: HashSet<_> = files
            .iter()
            .filter(|it| it.file.status == FileStatus::Present)
            .filter_map(job_of)
            .collect();
        for (located, named) in files.iter_mut().zip(&metadata.files).filter(|it| !it.1.is_relative)
        {
            if let (Some(job), Some(named_job), FileStatus::Missing) =
                (job, job_of(located), located.file.status)
                && !own.contains(&named_job)
                && named_job.rsplit('/').next() != Some(&job.name)
            {
                (located.file.status, located.inside) =
                    (FileStatus::Outside, Err(folder.outside(named)));
            }
        }
        folder.files = files;
        Ok((folder, metadata))
    }

    async fn locate(
        &self,
        named: &NamedFile,
        job: Option<&JobFolder>,
    ) -> Result<Located, StorageError> {
        let mut parts = named.path.rsplit('/');
        let (last, parent) = (parts.next().unwrap_or(""), parts.next().unwrap_or(""));
        let own = if named.is_relative { &named.path } else { last };
        let (mut found, mut name, mut is_inside) =
            (size(&*self.storage, own).await?, self.storage.describe(own), true);
        if !named.is_relative && matches!(found, Size::Missing) && !parent.starts_with("chk-") {
            found = Size::Outside;
            if let (Some(job), Some((_, path))) = (job, in_job_folder(&named.path)) {
                (found, name, is_inside) =
                    (size(&*job.storage, path).await?, job.storage.describe(path), false);
            }
        }
        let expected = named.size_bytes;
        let (status, inside) = match found {
            Size::Bytes(bytes) if bytes == expected || (named.is_merged && bytes > expected) => (
                FileStatus::Present,
                if is_inside { Ok(own.to_owned()) } else { Err(self.outside(named)) },
            ),
            Size::Bytes(bytes) => {
                let cause = format!("it has {bytes} bytes, where {METADATA} says {expected}");
                (FileStatus::WrongSize, Err(Error::damaged(name, bytes.min(expected), cause)))
            }
            Size::Missing => (FileStatus::Missing, Err(StorageError::not_found(name).into())),
            Size::Outside => (FileStatus::Outside, Err(self.outside(named))),
        };
        Ok(Located {
            file: StateFile { path: named.path.clone(), size_bytes: expected, status },
            inside,
        })
    }

    fn outside(&self, named: &NamedFile) -> Error {
        let cause = format!(
            "it names {}, which is not a plain file in its folder; no path is followed out of that, so copy the file there",
            named.path
        );
        Error::damaged(self.storage.describe(METADATA), named.named_at, cause)
    }

    /// The path in the folder of the file that holds `extent`.
    pub(crate) fn path(&self, extent: &Extent) -> Result<&str, Error> {
        extent
            .file
            .map_or(Ok(METADATA), |at| self.files[at].inside.as_deref().map_err(Error::clone))
    }

    pub(crate) fn stream(&self, extent: &Extent, is_compressed: bool) -> Result<Stream, Error> {
        Stream::new(&self.storage, self.path(extent)?, extent.range.clone(), is_compressed)
    }

    /// The start of `extent`, up to `most` bytes.
    pub(crate) async fn read(&self, extent: &Extent, most: u64) -> Result<Bytes, Error> {
        let range = extent.part(0..extent.size_bytes().min(most)).range;
        Ok(self.storage.get_range(self.path(extent)?, range).await?)
    }

    pub(crate) fn damaged(&self, extent: &Extent, at: usize, cause: String) -> Error {
        let path = self.path(extent).unwrap_or(METADATA);
        Error::damaged(self.storage.describe(path), extent.range.start + at as u64, cause)
    }
}
