use std::borrow::Borrow;
use std::collections::{HashSet, VecDeque};
use std::hash::{Hash, Hasher};

use crate::FileHandle;

/// A handle that compares by its path alone.
#[derive(Clone, Debug)]
pub(crate) struct ByPath(pub(crate) FileHandle);

impl Borrow<str> for ByPath {
    fn borrow(&self) -> &str {
        self.0.path()
    }
}

impl Hash for ByPath {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.path().hash(state);
    }
}

impl PartialEq for ByPath {
    fn eq(&self, other: &Self) -> bool {
        self.0.path() == other.0.path()
    }
}

impl Eq for ByPath {}

/// The files that were released most recently.
#[derive(Debug, Default)]
pub(crate) struct Released {
    paths: HashSet<ByPath>,
    oldest_first: VecDeque<FileHandle>,
}

impl Released {
    const LIMIT: usize = 16_384;

    pub(crate) fn contains(&self, path: &str) -> bool {
        self.paths.contains(path)
    }

    pub(crate) fn extend(&mut self, files: &[FileHandle]) {
        for file in &files[files.len().saturating_sub(Self::LIMIT)..] {
            if self.oldest_first.len() == Self::LIMIT
                && let Some(oldest) = self.oldest_first.pop_front()
            {
                self.paths.remove(oldest.path());
            }
            self.paths.insert(ByPath(file.clone()));
            self.oldest_first.push_back(file.clone());
        }
    }
}
