use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;

use super::disk::{Disk, File, Node};
use crate::{DirEntry, FileSystem, WritableFile};

/// A disk in memory that forgets what was not synced. Clones share it.
///
/// It is deterministic and uses no threads: a [`FileStorage`](crate::FileStorage) on it finishes
/// each request in one poll. Every call, an open file's writes and syncs too, is one *operation*,
/// numbered from 0.
///
/// ```
/// # use std::{io::Write, path::Path};
/// # use holdpoint_storage::{FileSystem, testing::SimFileSystem};
/// let disk = SimFileSystem::default();
/// disk.create(Path::new("/note"))?.write_all(b"never synced")?;
/// disk.sync_dir(Path::new("/"))?;
/// disk.cut_power();
/// assert_eq!(disk.read(Path::new("/note"))?, b"");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct SimFileSystem(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    disk: Disk,
    capacity_bytes: Option<usize>,
    operations: u64,
    power_cuts: u64,
    unique: u64,
    failures: Vec<(Range<u64>, ErrorKind)>,
    pauses: BTreeMap<u64, (mpsc::Sender<()>, mpsc::Receiver<()>)>,
}

/// Holds the thread that makes one operation, until this is dropped.
#[derive(Debug)]
pub struct Pause {
    reached: mpsc::Receiver<()>,
    _resume: mpsc::Sender<()>,
}

impl Pause {
    /// Blocks until another thread has reached the operation.
    pub fn wait_until_reached(&self) {
        // An error means that the disk is gone, and with it anything to wait for.
        let _ = self.reached.recv();
    }
}

impl SimFileSystem {
    /// How many operations there have been, which is the number of the next.
    pub fn operations(&self) -> u64 {
        self.0.lock().operations
    }

    /// Makes the operation with this number fail and have no effect.
    pub fn fail_at(&self, operation: u64, kind: ErrorKind) {
        self.0.lock().failures.push((operation..operation + 1, kind));
    }

    /// Makes that operation and all later ones fail, until [`heal`](Self::heal) or a power cut.
    /// To the disk this is how a process looks that died at that point.
    pub fn fail_from(&self, operation: u64, kind: ErrorKind) {
        self.0.lock().failures.push((operation..u64::MAX, kind));
    }

    /// Forgets the failures that were ordered.
    pub fn heal(&self) {
        self.0.lock().failures.clear();
    }

    /// Blocks the thread that makes the operation with this number, just before it does.
    #[must_use = "dropping the pause ends it"]
    pub fn pause_at(&self, operation: u64) -> Pause {
        let ((reach, reached), (resume, resumed)) = (mpsc::channel(), mpsc::channel());
        self.0.lock().pauses.insert(operation, (reach, resumed));
        Pause { reached, _resume: resume }
    }

    /// Loses every byte and name that was not synced, closes all files, and heals.
    pub fn cut_power(&self) {
        self.restart(|_| 0);
    }

    /// Like [`cut_power`](Self::cut_power), but each unsynced change of a name, and a leading part
    /// of each file's unsynced bytes, may survive, as `seed` decides.
    pub fn cut_power_randomly(&self, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        self.restart(|count| random.u64(0..=count as u64) as usize);
    }

    /// A copy of all the files that programs see. This is not an operation.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let state = self.0.lock();
        let content = |(path, node): (&PathBuf, &Node)| match node {
            Node::File(file) => Some((path.clone(), file.lock().bytes.clone())),
            Node::Dir => None,
        };
        state.disk.live.iter().filter_map(content).collect()
    }

    /// Fails a write with `StorageFull` if the files would then hold more than `bytes`. Names take
    /// no room, and a file with several counts once.
    pub fn set_capacity(&self, bytes: usize) {
        self.0.lock().capacity_bytes = Some(bytes);
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        let state = self.0.lock();
        state.capacity_bytes.is_none_or(|capacity| {
            let sizes = state.disk.live.values().filter_map(|node| match node {
                Node::File(file) => Some((Arc::as_ptr(file), file.lock().bytes.len())),
                Node::Dir => None,
            });
            BTreeMap::from_iter(sizes).values().sum::<usize>() + bytes <= capacity
        })
    }

    fn restart(&self, survivors: impl FnMut(usize) -> usize) {
        let mut state = self.0.lock();
        state.disk.cut_power(survivors);
        state.power_cuts += 1;
        state.failures.clear();
    }

    fn operate<T>(&self, call: impl FnOnce(&mut State) -> io::Result<T>) -> io::Result<T> {
        let mut state = self.0.lock();
        let number = state.operations;
        state.operations += 1;
        if let Some((reach, resumed)) = state.pauses.remove(&number) {
            drop(state);
            // Both fail once the pause is dropped, which is the signal to go on.
            let _ = (reach.send(()), resumed.recv());
            state = self.0.lock();
        }
        match state.failures.iter().find(|(numbers, _)| numbers.contains(&number)) {
            Some((_, kind)) => Err((*kind).into()),
            None => call(&mut state),
        }
    }

    fn open(&self, state: &State, file: File) -> Box<dyn WritableFile> {
        Box::new(OpenFile { system: self.clone(), file, power_cuts: state.power_cuts })
    }
}

impl FileSystem for SimFileSystem {
    fn create(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        self.operate(|state| {
            let file = File::default();
            state.disk.add(path, Node::File(file.clone()))?;
            Ok(self.open(state, file))
        })
    }

    fn append(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        self.operate(|state| Ok(self.open(state, state.disk.file(path)?)))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.operate(|state| Ok(state.disk.file(path)?.lock().bytes.clone()))
    }

    fn read_range(&self, path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
        let file = self.operate(|state| state.disk.file(path))?;
        let content = file.lock();
        let bytes = content.bytes.get(range.start as usize..range.end as usize);
        Ok(bytes.ok_or(ErrorKind::UnexpectedEof)?.to_vec())
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        self.operate(|state| Ok(state.disk.file(path)?.lock().bytes.len() as u64))
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.operate(|state| state.disk.add(to, Node::File(state.disk.file(from)?)))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.operate(|state| state.disk.rename(from, to))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.operate(|state| state.disk.remove_file(path))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.operate(|state| state.disk.add(path, Node::Dir))
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.operate(|state| state.disk.remove_dir(path))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<DirEntry>> {
        self.operate(|state| state.disk.list(path))
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.operate(|state| state.disk.sync_dir(path))
    }

    fn unique_number(&self) -> u64 {
        let mut state = self.0.lock();
        state.unique += 1;
        state.unique
    }

    fn blocks(&self) -> bool {
        false
    }
}

#[derive(Debug)]
struct OpenFile {
    system: SimFileSystem,
    file: File,
    power_cuts: u64,
}

impl OpenFile {
    fn operate(&self) -> io::Result<()> {
        let open = self.system.operate(|state| Ok(state.power_cuts == self.power_cuts))?;
        if open { Ok(()) } else { Err(io::Error::other("the file was opened before a power cut")) }
    }
}

impl Write for OpenFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.operate()?;
        if !self.system.has_room_for(bytes.len()) {
            return Err(ErrorKind::StorageFull.into());
        }
        self.file.lock().bytes.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl WritableFile for OpenFile {
    fn sync(&mut self) -> io::Result<()> {
        self.operate()?;
        let mut content = self.file.lock();
        content.synced_bytes = content.bytes.len();
        Ok(())
    }
}
