//! Rows in a redb tree, in a file with no name.

use std::fs::File;
use std::io;
use std::ops::Bound::Excluded;
use std::path::{Path, PathBuf};

use parking_lot::RwLock;
use redb::backends::FileBackend;
use redb::{
    BackendError, Database, ReadableTable, StorageBackend, TableDefinition, WriteTransaction,
};

use crate::{Row, Rows};

/// A file that is never synced, since nothing outlives the process.
#[derive(Debug)]
struct Unsynced(FileBackend);

impl StorageBackend for Unsynced {
    fn len(&self) -> Result<u64, BackendError> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.0.read(offset, out)
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.0.set_len(length)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.0.write(offset, data)
    }
}

type Table<'a> = redb::Table<'a, &'static [u8], &'static [u8]>;

self_cell::self_cell! {
    /// One transaction, which is never committed: pages are then changed in place, not copied.
    struct Open {
        owner: WriteTransaction,
        #[not_covariant]
        dependent: Table,
    }
}

/// [`Rows`] in a redb tree.
pub struct Tree {
    open: RwLock<Open>,
    _database: Database,
    folder: PathBuf,
}

impl Tree {
    /// An empty tree in `folder`, which keeps `cache_bytes` of its pages in memory.
    pub fn open(folder: &Path, cache_bytes: usize) -> io::Result<Self> {
        std::fs::create_dir_all(folder)?;
        let file = Unsynced(FileBackend::new(tempfile::tempfile_in(folder)?));
        let database = Database::builder()
            .set_cache_size(cache_bytes)
            .create_with_backend(file)
            .map_err(plain)?;
        let transaction = database.begin_write().map_err(plain)?;
        let open = Open::try_new(transaction, |transaction| {
            transaction.open_table(TableDefinition::new("rows"))
        });
        Ok(Self {
            open: RwLock::new(open.map_err(plain)?),
            _database: database,
            folder: folder.to_owned(),
        })
    }
}

impl std::fmt::Debug for Tree {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tree").field("folder", &self.folder).finish_non_exhaustive()
    }
}

fn plain(error: impl Into<redb::Error>) -> io::Error {
    match error.into() {
        redb::Error::Io(error) => error,
        redb::Error::PreviousIo => {
            io::Error::other("an earlier write failed; the disk may be full")
        }
        other => io::Error::other(other.to_string()),
    }
}

impl Rows for Tree {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.open.read().with_dependent(|_, table| {
            Ok(table.get(key).map_err(plain)?.map(|row| row.value().to_vec()))
        })
    }

    fn put(&self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.open
            .write()
            .with_dependent_mut(|_, table| table.insert(key, value).map(drop).map_err(plain))
    }

    fn delete(&self, key: &[u8]) -> io::Result<()> {
        self.open.write().with_dependent_mut(|_, table| table.remove(key).map(drop).map_err(plain))
    }

    fn scan(&self, after: &[u8], before: &[u8], bytes: usize) -> io::Result<Vec<Row>> {
        self.open.read().with_dependent(|_, table| {
            let (mut rows, mut total_bytes) = (Vec::new(), 0);
            for row in table.range((Excluded(after), Excluded(before))).map_err(plain)? {
                let (key, value) = row.map_err(plain)?;
                rows.push((key.value().to_vec(), value.value().to_vec()));
                total_bytes += key.value().len() + value.value().len();
                if total_bytes >= bytes {
                    break;
                }
            }
            Ok(rows)
        })
    }

    fn scratch_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.folder)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_tree_larger_than_its_cache_matches_a_map_and_leaves_no_file() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let (tree, mut model) = (Tree::open(folder.path(), 16 << 10).unwrap(), BTreeMap::new());
        for _ in 0..2000 {
            let key = random.u16(..500).to_be_bytes().to_vec();
            if random.u8(..4) == 0 {
                tree.delete(&key).unwrap();
                model.remove(&key);
            } else {
                let value = vec![random.u8(..); 98];
                tree.put(&key, &value).unwrap();
                model.insert(key, value);
            }
            let [after, before] = [random.u16(..250), random.u16(250..500)].map(u16::to_be_bytes);
            assert_eq!(tree.get(&after).unwrap().as_ref(), model.get(&after[..]));
            let between = model.range((Excluded(after.to_vec()), Excluded(before.to_vec())));
            let expected = Vec::from_iter(between.take(3).map(|(k, v)| (k.clone(), v.clone())));
            assert_eq!(tree.scan(&after, &before, 250).unwrap(), expected);
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
