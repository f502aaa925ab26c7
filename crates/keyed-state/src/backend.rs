#[cfg(feature = "disk")]
use std::path::PathBuf;

use crate::disk::Disk;
use crate::error::Result;

/// Where state is kept between checkpoints. A checkpoint from either restores into the other.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Backend {
    /// All in memory.
    #[default]
    Memory,
    /// In a cache of a stated size, and what does not fit on a local disk.
    #[cfg(feature = "disk")]
    Disk(DiskOptions),
}

impl Backend {
    pub(crate) fn open(&self) -> Result<Option<Disk>> {
        match self {
            Self::Memory => Ok(None),
            #[cfg(feature = "disk")]
            Self::Disk(options) => {
                Disk::open(options.folder.clone(), options.cache_bytes).map(Some)
            }
        }
    }
}

/// The settings of [`Backend::Disk`].
#[cfg(feature = "disk")]
#[derive(Clone, Debug)]
pub struct DiskOptions {
    folder: PathBuf,
    cache_bytes: usize,
}

#[cfg(feature = "disk")]
impl DiskOptions {
    /// Keeps state in `folder`, with a cache of 256 MiB.
    ///
    /// The files there have no names. The system frees them when the state is dropped or the
    /// process dies, so nothing is left to clean up and nothing stale can be read.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), cache_bytes: 256 << 20 }
    }

    /// How much memory one step on one worker uses for entries, timers and the disk's buffers.
    #[must_use]
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, ..self }
    }
}
