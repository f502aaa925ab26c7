use std::fmt;

use dashmap::DashMap;
use parking_lot::Mutex;

use crate::last_use::{LastUses, Slot};
use crate::released::{ByPath, Released};
use crate::{CheckpointId, FileHandle, RegistryError};

/// Whether a job takes over the snapshot from which it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ClaimMode {
    /// The files become the job's own, and go when it no longer needs them.
    Claim,
    /// The files stay the user's. The job never deletes one.
    NoClaim,
}

#[derive(Clone, Copy)]
enum Place {
    Tracked(Slot),
    /// Part of an unclaimed snapshot. It has no last use, so no release can reach it.
    Unclaimed,
}

#[derive(Default)]
struct Books {
    last_uses: LastUses,
    released: Released,
}

/// The shared files that are in use, by path.
///
/// Any thread may call it. Each call takes effect as a whole, so a file is never both accepted for
/// a checkpoint and released from under it. Results never depend on hash order.
#[derive(Default)]
pub struct Registry {
    /// Changed only under the lock of `books`; questions about a path need not wait for that.
    places: DashMap<ByPath, Place>,
    books: Mutex<Books>,
}

impl Registry {
    /// Notes that checkpoint `id` names these files, new or already registered.
    ///
    /// It is fastest when files come in the order in which they came before.
    ///
    /// # Errors
    /// The first file that is one of the last 16,384 released, or has another's path. All other
    /// files are registered all the same, so that they are released in their turn.
    pub fn register<'a>(
        &self,
        id: CheckpointId,
        files: impl IntoIterator<Item = &'a FileHandle>,
    ) -> Result<(), RegistryError> {
        self.register_if(id, files, |_| true)
    }

    /// Like [`register`](Self::register), but asks `is_new` about each file that it does not know.
    ///
    /// Where names tell when a file was written, this refuses a released file however long ago it
    /// went. `is_new` must not call the registry.
    ///
    /// # Errors
    /// As for `register`; a file that is not new counts as released.
    pub fn register_if<'a>(
        &self,
        id: CheckpointId,
        files: impl IntoIterator<Item = &'a FileHandle>,
        mut is_new: impl FnMut(&FileHandle) -> bool,
    ) -> Result<(), RegistryError> {
        let Books { last_uses, released } = &mut *self.books.lock();
        let ring = last_uses.ring(id);
        let mut refusal = None;
        // A worker lists its files much as it did last time, so the one that followed the previous
        // file is nearly always the next. That saves hashing, and a cache miss.
        let (mut expected, mut files) = (ring, files.into_iter().peekable());
        loop {
            let is_next = |known: &FileHandle| files.next_if(|file| is_same(known, file)).is_some();
            expected = last_uses.touch_while(ring, expected, is_next);
            let Some(file) = files.next() else { break };
            let refused = match self.find(file.path()) {
                Some((registered_bytes, _)) if registered_bytes != file.size_bytes() => {
                    let (path, named_bytes) = (file.path().to_owned(), file.size_bytes());
                    RegistryError::Conflict { path, registered_bytes, named_bytes }
                }
                Some((_, Place::Tracked(slot))) => {
                    expected = last_uses.touch(ring, slot);
                    continue;
                }
                Some((_, Place::Unclaimed)) => continue,
                None if !released.contains(file.path()) && is_new(file) => {
                    let slot = last_uses.insert(ring, file.clone());
                    self.places.insert(ByPath(file.clone()), Place::Tracked(slot));
                    continue;
                }
                None => RegistryError::released(file.path()),
            };
            refusal.get_or_insert(refused);
        }
        refusal.map_or(Ok(()), Err)
    }

    /// Notes that checkpoint `id` names files by placeholder, a path alone, and returns the handles
    /// that the placeholders stand for.
    ///
    /// # Errors
    /// [`RegistryError::Released`] for the first path that is not registered. The other files are
    /// noted all the same.
    pub fn reuse(
        &self,
        id: CheckpointId,
        paths: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Vec<FileHandle>, RegistryError> {
        let last_uses = &mut self.books.lock().last_uses;
        let ring = last_uses.ring(id);
        let mut resolve = |path: &str| {
            let known = self.places.get(path).ok_or_else(|| RegistryError::released(path))?;
            if let Place::Tracked(slot) = *known {
                last_uses.touch(ring, slot);
            }
            Ok(known.key().0.clone())
        };
        let resolved: Vec<_> = paths.into_iter().map(|path| resolve(path.as_ref())).collect();
        resolved.into_iter().collect()
    }

    /// Registers the shared files of a checkpoint that was restored.
    ///
    /// Unclaimed files are never released, whichever checkpoints name them later. Register them
    /// again after each recovery, for as long as a retained checkpoint names one.
    ///
    /// # Errors
    /// As for [`register`](Self::register), if the files are claimed.
    pub fn register_restored<'a>(
        &self,
        id: CheckpointId,
        files: impl IntoIterator<Item = &'a FileHandle>,
        mode: ClaimMode,
    ) -> Result<(), RegistryError> {
        if mode == ClaimMode::Claim {
            return self.register(id, files);
        }
        let _books = self.books.lock();
        for file in files {
            self.places.insert(ByPath(file.clone()), Place::Unclaimed);
        }
        Ok(())
    }

    /// Forgets the files whose last use is below `bound`, and returns them for deletion.
    ///
    /// Pass the oldest retained checkpoint. The cost is that of the files returned.
    #[must_use = "nothing else will delete these files"]
    pub fn release_below(&self, bound: CheckpointId) -> Vec<FileHandle> {
        let mut books = self.books.lock();
        let mut files = books.last_uses.remove_below(bound);
        // A tracked file may have been declared unclaimed since.
        let is_tracked = |_: &ByPath, place: &Place| matches!(place, Place::Tracked(_));
        files.retain(|file| self.places.remove_if(file.path(), is_tracked).is_some());
        books.released.extend(&files);
        files
    }

    /// Whether the file at `path` is registered.
    pub fn contains(&self, path: &str) -> bool {
        self.places.contains_key(path)
    }

    /// The highest checkpoint that has named the file, unless it is unknown or unclaimed.
    pub fn last_use(&self, path: &str) -> Option<CheckpointId> {
        let books = self.books.lock();
        match self.find(path)? {
            (_, Place::Tracked(slot)) => Some(books.last_uses.last_use(slot)),
            (_, Place::Unclaimed) => None,
        }
    }

    /// The files whose last use is one of the `chosen` checkpoints, at the cost of those returned.
    pub fn last_used_by(&self, chosen: impl Fn(CheckpointId) -> bool) -> Vec<FileHandle> {
        let books = self.books.lock();
        let mut files = books.last_uses.last_used_by(chosen);
        files.retain(|file| matches!(self.find(file.path()), Some((_, Place::Tracked(_)))));
        files
    }

    /// How many files are registered.
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Whether no file is registered.
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    fn find(&self, path: &str) -> Option<(u64, Place)> {
        self.places.get(path).map(|known| (known.key().0.size_bytes(), *known))
    }
}

/// Clones of one handle share their path, which spares reading it.
#[inline]
fn is_same(a: &FileHandle, b: &FileHandle) -> bool {
    a.size_bytes() == b.size_bytes() && (std::ptr::eq(a.path(), b.path()) || a.path() == b.path())
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").field("files", &self.len()).finish()
    }
}
