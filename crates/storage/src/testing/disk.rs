use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::DirEntry;

#[derive(Debug, Default)]
pub(super) struct Content {
    pub(super) bytes: Vec<u8>,
    pub(super) synced_bytes: usize,
}

pub(super) type File = Arc<Mutex<Content>>;

#[derive(Clone, Debug)]
pub(super) enum Node {
    Dir,
    File(File),
}

type Names = BTreeMap<PathBuf, Node>;

/// Names in one folder that are set or removed together.
type Change = Vec<(PathBuf, Option<Node>)>;

/// The names that programs see, those that are durable, and the changes between the two.
#[derive(Debug, Default)]
pub(super) struct Disk {
    pub(super) live: Names,
    durable: Names,
    unsynced: Vec<Change>,
}

fn apply(names: &mut Names, change: Change) {
    for (path, node) in change {
        match node {
            Some(node) => names.insert(path, node),
            None => names.remove(&path),
        };
    }
}

/// The root and the working directory are always there.
fn is_top(path: &Path) -> bool {
    path.file_name().is_none()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

impl Disk {
    fn change(&mut self, change: Change) {
        apply(&mut self.live, change.clone());
        self.unsynced.push(change);
    }

    fn check_dir(&self, path: &Path) -> io::Result<()> {
        match self.live.get(path) {
            Some(Node::Dir) => Ok(()),
            Some(Node::File(_)) => Err(ErrorKind::NotADirectory.into()),
            None if is_top(path) => Ok(()),
            None => Err(ErrorKind::NotFound.into()),
        }
    }

    pub(super) fn file(&self, path: &Path) -> io::Result<File> {
        match self.live.get(path) {
            Some(Node::File(file)) => Ok(file.clone()),
            Some(Node::Dir) => Err(ErrorKind::IsADirectory.into()),
            None => Err(ErrorKind::NotFound.into()),
        }
    }

    pub(super) fn add(&mut self, path: &Path, node: Node) -> io::Result<()> {
        self.check_dir(folder_of(path))?;
        if is_top(path) || self.live.contains_key(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.change(vec![(path.to_owned(), Some(node))]);
        Ok(())
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let new = (to.to_owned(), Some(Node::File(self.file(from)?)));
        self.check_dir(folder_of(to))?;
        let old = (from.to_owned(), None);
        if folder_of(from) == folder_of(to) {
            self.change(vec![old, new]);
        } else {
            self.change(vec![old]);
            self.change(vec![new]);
        }
        Ok(())
    }

    pub(super) fn remove_file(&mut self, path: &Path) -> io::Result<()> {
        self.file(path)?;
        self.change(vec![(path.to_owned(), None)]);
        Ok(())
    }

    pub(super) fn remove_dir(&mut self, path: &Path) -> io::Result<()> {
        if !self.list(path)?.is_empty() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        self.change(vec![(path.components().collect(), None)]);
        Ok(())
    }

    pub(super) fn list(&self, folder: &Path) -> io::Result<Vec<DirEntry>> {
        self.check_dir(folder)?;
        let below = self.live.range(folder.to_owned()..).take_while(|(p, _)| p.starts_with(folder));
        let entries =
            below.filter(|(path, _)| folder_of(path) == folder).filter_map(|(path, node)| {
                let name = path.file_name()?.to_str()?.to_owned();
                Some(match node {
                    Node::Dir => DirEntry::dir(name),
                    Node::File(file) => DirEntry::file(name, file.lock().bytes.len() as u64),
                })
            });
        Ok(entries.collect())
    }

    pub(super) fn sync_dir(&mut self, folder: &Path) -> io::Result<()> {
        self.check_dir(folder)?;
        let inside = |change: &mut Change| {
            let parent = folder_of(&change[0].0);
            parent == folder || (is_top(parent) && is_top(folder))
        };
        for change in self.unsynced.extract_if(.., inside) {
            apply(&mut self.durable, change);
        }
        Ok(())
    }

    /// `survivors(n)` says how many of `n` unsynced bytes, or of one unsynced change, are kept.
    pub(super) fn cut_power(&mut self, mut survivors: impl FnMut(usize) -> usize) {
        for change in self.unsynced.drain(..).filter(|_| survivors(1) == 1) {
            apply(&mut self.durable, change);
        }
        self.live.clear();
        // A folder sorts before what it holds, so a lost folder takes its content with it.
        for (path, node) in std::mem::take(&mut self.durable) {
            if self.check_dir(folder_of(&path)).is_err() {
                continue;
            }
            if let Node::File(file) = &node {
                let Content { bytes, synced_bytes } = &mut *file.lock();
                *synced_bytes += survivors(bytes.len() - *synced_bytes);
                bytes.truncate(*synced_bytes);
            }
            self.live.insert(path, node);
        }
        self.durable = self.live.clone();
    }
}
