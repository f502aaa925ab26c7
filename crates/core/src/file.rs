use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Names one stored file. A path is never used for two files, so it is the file's identity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileHandle {
    path: Arc<str>,
    size_bytes: u64,
}

impl FileHandle {
    /// A handle for the file at `path`, relative to the root of its storage.
    pub fn new(path: impl Into<Arc<str>>, size_bytes: u64) -> Self {
        Self { path: path.into(), size_bytes }
    }

    /// The path, with `/` between its parts.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The size as stored.
    pub fn size_bytes(&self) -> u64 {
        self.size_bytes
    }
}
