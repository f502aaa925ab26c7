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

use super::{Disk, Row, Rows};
use crate::error::{Result, StateError};

/// Opens an empty disk in `folder`.
pub(crate) fn open(folder: &Path, cache_bytes: usize) -> Result<Disk> {
    let tree = Tree::open(folder, cache_bytes / 8).map_err(|error| StateError::Disk {
        folder: folder.to_owned(),
        cause: error.to_string(),
    })?;
    // The rest is for the queues of timers, and for records that wait in their shards.
    Ok(Disk::new(Box::new(tree), folder.to_owned(), cache_bytes / 4 * 3))
}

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

struct Tree {
    open: RwLock<Open>,
    _database: Database,
    folder: PathBuf,
}

impl Tree {
    fn open(folder: &Path, cache_bytes: usize) -> io::Result<Self> {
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
