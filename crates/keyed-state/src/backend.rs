#[cfg(feature = "disk")]
use std::path::PathBuf;
use std::sync::Arc;

use holdpoint_state_files::Sizes;
use holdpoint_state_store::{Settings, Spawn};

use crate::budget::Budget;
use crate::error::Result;

/// Where state is kept between checkpoints. A checkpoint from either restores into the other.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Backend {
    /// All in memory.
    #[default]
    Memory,
    /// In a cache of a stated size, and what does not fit in files.
    #[cfg(feature = "disk")]
    Disk(DiskOptions),
}

/// What an engine lends to keyed state, so that it can work in the background and restore at once.
#[doc(hidden)]
#[derive(Clone)]
pub struct Host {
    /// With it, the engine also promises to delete no file that the last upload has named.
    pub spawn: Option<Spawn>,
    /// Stands for the running program. State that the same program saved is known to fit.
    pub program: Option<u64>,
    pub sizes: Sizes,
}

impl Default for Host {
    fn default() -> Self {
        Self { spawn: None, program: None, sizes: Sizes::REAL }
    }
}

impl std::fmt::Debug for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Host").field("program", &self.program).finish_non_exhaustive()
    }
}

impl Backend {
    /// The settings of its store and, if it is only a cache, the budget of its tables.
    pub(crate) fn open(&self, host: Host) -> Result<(Settings, Option<Arc<Budget>>)> {
        let reads_in_place = host.spawn.is_some();
        let settings =
            Settings { reads_in_place, spawn: host.spawn, ..Settings::in_memory(host.sizes) };
        match self {
            Self::Memory => Ok((settings, None)),
            #[cfg(feature = "disk")]
            Self::Disk(DiskOptions { folder, cache_bytes }) => {
                let file =
                    std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
                let scratch =
                    file.and_then(|file| holdpoint_state_files::Scratch::new(file, folder.clone()));
                let failed = |error: std::io::Error| {
                    crate::error::from_files(holdpoint_state_files::Error::Disk {
                        folder: folder.clone(),
                        cause: error.to_string(),
                    })
                };
                let (scratch, budget) = (Some(scratch.map_err(failed)?), Budget::new(*cache_bytes));
                Ok((
                    Settings { scratch, indexes: budget.indexes.clone(), ..settings },
                    Some(budget),
                ))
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
    /// The file there has no name. The system frees it when the state is dropped or the
    /// process dies, so nothing is left to clean up and nothing stale can be read.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), cache_bytes: 256 << 20 }
    }

    /// How much memory one step on one worker uses for entries, timers and the files' indexes.
    #[must_use]
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, ..self }
    }
}
