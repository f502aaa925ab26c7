use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use holdpoint_core::{Epoch, HistoryId};
use holdpoint_lake::Place;
use holdpoint_storage::{FileSystem, OsFileSystem, StorageError, is_bucket, split_url};

/// Why output cannot be written or published.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutputError {
    /// The system refused or failed. Nothing that a checkpoint holds is lost: start again.
    #[error("cannot {action} {}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was tried.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// Output that a checkpoint holds is not as it was written.
    #[error("the staged output {} is damaged: {cause}", path.display())]
    #[non_exhaustive]
    Damaged {
        /// The staged file.
        path: PathBuf,
        /// What differs.
        cause: String,
    },
    /// Committed output is missing, and this is not the folder that it was written to.
    #[error(
        "{} is not the folder in which {name} was staged: it has neither that file nor {marker}; \
         mount the volume, or put the folder back with its hidden files. If the file was in fact \
         published and moved away, create an empty {marker} there",
        path.display()
    )]
    #[non_exhaustive]
    WrongFolder {
        /// The output folder.
        path: PathBuf,
        /// The name that the output is to have.
        name: String,
        /// The name of the hidden file that the right folder has.
        marker: String,
    },
    /// The prefix or the extension cannot be part of a file's name.
    #[error(
        "{text:?} cannot be part of an output file's name: use letters, digits, `-`, `_` and `.`"
    )]
    #[non_exhaustive]
    Name {
        /// What was given.
        text: String,
    },
    /// The folder is a URL, and not a bucket's.
    #[error("a file sink writes to a folder or a bucket, not to {scheme}://")]
    #[non_exhaustive]
    Url {
        /// What it starts with.
        scheme: String,
    },
    /// A bucket refused or failed, or what was staged is missing or damaged.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// A record, or its type, does not fit the format or the partitions.
    #[error("{cause}")]
    #[non_exhaustive]
    Unfit {
        /// What does not fit.
        cause: String,
    },
}

impl OutputError {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }
}

/// Where output files go.
///
/// A file is called `PREFIX-HISTORY-EPOCH-WORKER-SERIAL.EXTENSION`, with a dot in front until it
/// is published. Within one history, a worker's files sort in the order in which it wrote them.
#[derive(Clone, Debug)]
pub(crate) struct OutputFolder {
    pub(crate) file_system: Arc<dyn FileSystem>,
    pub(crate) path: PathBuf,
    pub(crate) prefix: String,
    pub(crate) extension: String,
}

impl OutputFolder {
    /// Files called `part-*.jsonl` in the folder `path`, which is made if need be.
    pub(crate) fn new(path: impl Into<PathBuf>) -> Self {
        let (prefix, extension) = ("part".to_owned(), "jsonl".to_owned());
        Self { file_system: Arc::new(OsFileSystem), path: path.into(), prefix, extension }
    }

    /// What names start with.
    pub(crate) fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// What names end with, after a dot.
    pub(crate) fn extension(self, extension: impl Into<String>) -> Self {
        Self { extension: extension.into(), ..self }
    }

    /// Writes through this file system, such as one that injects faults.
    pub(crate) fn file_system(self, file_system: Arc<dyn FileSystem>) -> Self {
        Self { file_system, ..self }
    }

    pub(crate) fn is_local(&self) -> bool {
        self.path.to_str().and_then(split_url).is_none()
    }

    /// Checks the names and the location.
    pub(crate) fn place(&self) -> Result<Place, OutputError> {
        if let Some(part) = [&self.prefix, &self.extension].into_iter().find(|it| !is_name(it)) {
            return Err(OutputError::Name { text: part.clone() });
        }
        let text = self.path.to_str().unwrap_or_default();
        match split_url(text) {
            Some(_) if is_bucket(text) => Ok(Place::bucket(holdpoint_storage::open(text)?)),
            Some((scheme, _)) => Err(OutputError::Url { scheme: scheme.to_owned() }),
            None => {
                let path = std::path::absolute(&self.path)
                    .map_err(OutputError::io("make the output folder", &self.path))?;
                Ok(Place::folder(Arc::clone(&self.file_system), path.components().collect()))
            }
        }
    }

    pub(crate) fn names(&self, history: HistoryId, epoch: Epoch, worker: usize) -> Names {
        let (stem, extension) = (format!("{}-{history}-", self.prefix), self.extension.clone());
        Names { stem, extension, history, epoch, worker }
    }

    /// Makes the folder, for one worker in one epoch. A job learns here that it cannot write to it,
    /// and not at its end.
    pub(crate) fn make(
        mut self,
        history: HistoryId,
        epoch: Epoch,
        worker: usize,
    ) -> Result<(Self, Names), OutputError> {
        let make = "make the output folder";
        self.path = std::path::absolute(&self.path).map_err(OutputError::io(make, &self.path))?;
        let (disk, path) = (&self.file_system, &self.path);
        disk.create_dir_durably(path).map_err(OutputError::io(make, path))?;
        let names = self.names(history, epoch, worker);
        // Named like staged output, so that recovery removes it if this process dies here.
        let probe = staged(path, &names.name(0));
        let probed = disk.create(&probe).map(drop).and_then(|()| disk.remove_file(&probe));
        match probed {
            // A successor has taken it for stale output.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            other => other.map_err(OutputError::io("write to the output folder", path))?,
        }
        Ok((self, names))
    }
}

/// The names of one worker's files in one epoch.
#[derive(Clone, Debug)]
pub(crate) struct Names {
    stem: String,
    extension: String,
    pub(crate) history: HistoryId,
    pub(crate) epoch: Epoch,
    worker: usize,
}

impl Names {
    pub(crate) fn name(&self, serial: u64) -> String {
        let Self { stem, extension, epoch, worker, .. } = self;
        format!("{stem}{:06}-{worker:03}-{serial:09}.{extension}", epoch.get())
    }

    /// The epoch and worker of a published name of this history.
    pub(crate) fn writer_of(&self, name: &str) -> Option<(Epoch, usize)> {
        let mut numbers = name.strip_prefix(&self.stem)?.split('-');
        Some((Epoch::new(numbers.next()?.parse().ok()?), numbers.next()?.parse().ok()?))
    }
}

pub(crate) fn staged(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!(".{name}"))
}

/// Whether `text` is, or can start, a visible name that stays inside its folder.
pub(crate) fn is_name(text: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    !text.is_empty() && !text.starts_with('.') && text.chars().all(is_allowed)
}
