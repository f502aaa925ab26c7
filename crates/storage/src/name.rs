use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use holdpoint_core::{CheckpointId, Epoch};

/// What comes before the name that an engine gives a file itself.
const OWN_NAME: &str = "--";

/// The name of a worker's file: `state/EPOCH-CHECKPOINT-WORKER-SERIAL`.
///
/// The epoch and the checkpoint let a sweep tell whether the file can still be on its way into a
/// checkpoint, without asking how old it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct FileName {
    /// The epoch in which it was written.
    pub epoch: Epoch,
    /// The checkpoint for which it was written. No earlier one may name it.
    pub checkpoint: CheckpointId,
    /// The worker that wrote it.
    pub worker: u32,
    /// Counts that worker's files in that epoch.
    pub serial: u64,
}

impl FileName {
    /// The folder that holds all such files.
    pub const FOLDER: &str = "state";

    /// Parts a path from [`FileNames::next_named`] into holdpoint's name and the engine's own.
    ///
    /// The engine's own name stays with a file that is copied to a savepoint, or in from one.
    pub fn split(path: &str) -> (&str, Option<&str>) {
        path.split_once(OWN_NAME).map_or((path, None), |(ours, own)| (ours, Some(own)))
    }

    /// The path for a copy of `original` that would otherwise be at `path`.
    #[doc(hidden)]
    pub fn of_copy(original: &str, path: String) -> String {
        match Self::split(original).1 {
            Some(own) => format!("{path}{OWN_NAME}{own}"),
            None => path,
        }
    }

    /// Reads a path. Only the spelling that [`Display`](fmt::Display) gives is accepted.
    pub fn parse(path: &str) -> Option<Self> {
        let mut numbers = path.strip_prefix("state/")?.split('-').map(|digits| {
            let canonical = digits == "0" || !digits.starts_with(['0', '+']);
            digits.parse::<u64>().ok().filter(|_| canonical)
        });
        let name = Self {
            epoch: Epoch::new(numbers.next()??),
            checkpoint: CheckpointId::new(numbers.next()??),
            worker: u32::try_from(numbers.next()??).ok()?,
            serial: numbers.next()??,
        };
        numbers.next().is_none().then_some(name)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { epoch, checkpoint, worker, serial } = self;
        write!(f, "{}/{epoch}-{checkpoint}-{worker}-{serial}", Self::FOLDER)
    }
}

/// Hands out the paths of one worker's files in one epoch.
///
/// Make one for each worker and epoch, and clone it for the worker's steps. Clones share the
/// serial, so no path comes twice.
///
/// ```
/// # use holdpoint_core::{CheckpointId, Epoch};
/// # use holdpoint_storage::FileNames;
/// let names = FileNames::new(Epoch::new(2), 0);
/// assert_eq!(names.next(CheckpointId::new(7)), "state/2-7-0-0");
/// assert_eq!(names.clone().next(CheckpointId::new(7)), "state/2-7-0-1");
/// ```
#[derive(Clone, Debug)]
pub struct FileNames {
    epoch: Epoch,
    worker: u32,
    serial: Arc<AtomicU64>,
}

impl FileNames {
    /// The names of `worker` in `epoch`.
    pub fn new(epoch: Epoch, worker: u32) -> Self {
        Self { epoch, worker, serial: Arc::default() }
    }

    /// A new path, for a file that `checkpoint` is the first to name.
    pub fn next(&self, checkpoint: CheckpointId) -> String {
        let serial = self.serial.fetch_add(1, Ordering::Relaxed);
        FileName { epoch: self.epoch, checkpoint, worker: self.worker, serial }.to_string()
    }

    /// Like [`next`](Self::next), for a file that has a name of its own. Sweeps know these too.
    ///
    /// ```
    /// # use holdpoint_storage::{CheckpointId, Epoch, FileName, FileNames};
    /// let path = FileNames::new(Epoch::new(2), 0).next_named(CheckpointId::new(7), "000012.sst");
    /// assert_eq!(FileName::split(&path), ("state/2-7-0-0", Some("000012.sst")));
    /// ```
    pub fn next_named(&self, checkpoint: CheckpointId, name: &str) -> String {
        format!("{}{OWN_NAME}{name}", self.next(checkpoint))
    }

    /// The epoch that the names carry.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// The worker that the names carry.
    pub fn worker(&self) -> u32 {
        self.worker
    }
}
