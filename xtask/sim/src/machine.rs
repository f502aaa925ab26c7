//! One process's way to the disk, on which it can fail, stall or die at any call.

use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::{FutureExt, future};
use holdpoint_core::{CheckpointId, Clock, Epoch};
use holdpoint_storage::testing::{Fault, FaultyStorage, Operation};
use holdpoint_storage::{DirEntry, FileStorage, FileSystem, StorageError, WritableFile};
use parking_lot::Mutex;

use crate::world::{CHECKPOINTS, Hazard, OUTPUT, World};

/// What the processes that are started together have in common.
#[derive(Debug)]
pub(crate) struct Launch {
    pub(crate) processes: usize,
    /// In each process.
    pub(crate) workers: usize,
    /// Whether they restart by themselves, without limit.
    pub(crate) restarts: bool,
    /// Whether the output's path leads to the empty folder under a mount point.
    pub(crate) is_unmounted: bool,
    /// Whether they have met something for which a job may end in spite of `restarts`.
    pub(crate) may_give_up: AtomicBool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Life {
    #[default]
    Alive,
    /// Every call fails from now on, so that nothing it still does in this poll has an effect.
    Crashed,
    /// The same, and the disk is to lose what is not synced.
    LostPower,
    /// It has ended, but its late writes are landing.
    Haunting,
}

#[derive(Debug, Default)]
pub(crate) struct Condition {
    pub(crate) life: Life,
    pub(crate) stalled_until: Duration,
    /// Whether it has ever started workers.
    pub(crate) has_run: bool,
    pub(crate) last_committed: Option<CheckpointId>,
    /// Each that it has opened, since any may have late writes.
    pub(crate) storages: Vec<FaultyStorage>,
    storage_away_until: Duration,
    /// Whether storage says no meanwhile, as a read-only volume does, and not just "later".
    storage_refuses: bool,
    is_blocking: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub(crate) index: usize,
    pub(crate) world: Arc<World>,
    pub(crate) launch: Arc<Launch>,
    pub(crate) condition: Arc<Mutex<Condition>>,
}

impl Machine {
    pub(crate) fn new(index: usize, world: Arc<World>, launch: Arc<Launch>) -> Self {
        Self { index, world, launch, condition: Arc::default() }
    }

    pub(crate) fn note(&self, event: std::fmt::Arguments<'_>) {
        self.world.trace.note(format_args!("process {}: {event}", self.index));
    }

    pub(crate) fn folder(&self, path: &str) -> FileStorage {
        FileStorage::on(Arc::new(self.clone()), path)
    }

    /// The checkpoint location, as if it were across a network.
    pub(crate) fn storage(&self) -> FaultyStorage {
        let (storage, machine) =
            (FaultyStorage::new(Arc::new(self.folder(CHECKPOINTS))), self.clone());
        storage.inject(move |operation, path| {
            machine.note(format_args!("{operation:?} {path}"));
            if machine.condition.lock().is_blocking {
                return machine.failure(path).unwrap_or(Fault::None);
            }
            let (pause, machine, path) = (machine.travel(), machine.clone(), path.to_owned());
            Fault::Delay(pause.map(move |()| machine.fault(operation, &path)).boxed())
        });
        self.condition.lock().storages.push(storage.clone());
        storage
    }

    /// Runs `work`, which blocks its thread on storage. No time can pass, so answers come at once.
    pub(crate) fn blocking<T>(&self, work: impl FnOnce() -> T) -> T {
        self.condition.lock().is_blocking = true;
        let result = work();
        self.condition.lock().is_blocking = false;
        result
    }

    /// A request or its reply is on its way, and the process may stall meanwhile.
    fn travel(&self) -> holdpoint_core::Sleep {
        let world = &self.world;
        if !world.strikes(Hazard::Stall) {
            return world.pause();
        }
        world.count("stalls");
        self.condition.lock().stalled_until = world.clock.elapsed() + world.dice.millis(20..600);
        world.clock.sleep(Duration::from_millis(1))
    }

    /// Rolls for a request that fails without any effect.
    fn failure(&self, path: &str) -> Option<Fault> {
        let (world, now) = (&self.world, self.world.clock.elapsed());
        let condition = &mut *self.condition.lock();
        if world.strikes(Hazard::Outage) {
            world.count("storage outages");
            let longest = if world.dice.chance(0.1) { 90_000 } else { 1000 };
            condition.storage_away_until = now + world.dice.millis(..longest);
            condition.storage_refuses = world.strikes(Hazard::Refusal);
        }
        let is_away = now < condition.storage_away_until;
        if is_away && condition.storage_refuses {
            world.count("refused requests");
            self.launch.may_give_up.fetch_or(!condition.has_run, Ordering::Relaxed);
            return Some(Fault::FailWith(StorageError::refused(path, "it is read-only")));
        }
        (is_away || world.strikes(Hazard::FailedRequest)).then(|| {
            world.count("failed requests");
            Fault::Fail
        })
    }

    fn fault(&self, operation: Operation, path: &str) -> Fault {
        let (world, writes) = (&self.world, !matches!(operation, Operation::Get | Operation::List));
        if let Some(failure) = self.failure(path) {
            failure
        } else if world.strikes(Hazard::HungRequest) {
            world.count("requests that never end");
            Fault::Delay(future::pending().boxed())
        } else if writes && world.strikes(Hazard::LostReply) {
            world.count("writes that landed but reported failure");
            Fault::LoseReply
        } else if writes && world.strikes(Hazard::LateWrite) {
            world.count("late writes");
            Fault::LandLate
        } else {
            let machine = self.clone();
            Fault::DelayReply(async move { machine.travel().await }.boxed())
        }
    }

    pub(crate) fn end_outage(&self) {
        self.condition.lock().storage_away_until = Duration::ZERO;
    }

    /// Rolls for the death of the process.
    pub(crate) fn risk_life(&self) -> Life {
        let life = &mut self.condition.lock().life;
        if *life == Life::Alive && self.world.strikes(Hazard::Crash) {
            *life = Life::Crashed;
        } else if *life == Life::Alive && self.world.strikes(Hazard::PowerCut) {
            *life = Life::LostPower;
        }
        *life
    }

    fn disk(&self) -> io::Result<&dyn FileSystem> {
        match self.risk_life() {
            Life::Crashed | Life::LostPower => Err(io::Error::other("the process is dead")),
            Life::Alive if self.world.strikes(Hazard::DiskError) => {
                self.world.count("disk errors");
                Err(ErrorKind::StorageFull.into())
            }
            Life::Alive | Life::Haunting => Ok(&self.world.disk),
        }
    }

    /// The disk, for a call that changes what readers see at `path`.
    fn changing(&self, call: &str, path: &Path) -> io::Result<&dyn FileSystem> {
        let disk = self.disk()?;
        self.note(format_args!("  {call} {}", path.display()));
        let mut evidence = self.world.evidence.lock();
        evidence.checkpoints_changed |= path.starts_with(CHECKPOINTS);
        evidence.output_changed |= path.starts_with(OUTPUT);
        Ok(disk)
    }

    /// Where `path` leads for this process, now.
    fn resolve(&self, path: &Path) -> PathBuf {
        let moved = self.world.evidence.lock().checkpoints_lead_to.clone();
        match (path.strip_prefix(CHECKPOINTS), moved, path.strip_prefix(OUTPUT)) {
            (Ok(rest), Some(elsewhere), _) => elsewhere.join(rest),
            (.., Ok(rest)) if self.launch.is_unmounted => Path::new("/mount-point").join(rest),
            _ => path.to_owned(),
        }
    }

    fn open(&self, file: Box<dyn WritableFile>) -> Box<dyn WritableFile> {
        Box::new(OpenFile { machine: self.clone(), file })
    }
}

/// The epoch in the name of a staged output file.
fn staged_in(path: &Path) -> Option<Epoch> {
    let name = path.strip_prefix(OUTPUT).ok()?.to_str()?.strip_prefix(".part-")?;
    name.split('-').nth(1)?.parse().ok().map(Epoch::new)
}

impl FileSystem for Machine {
    fn create(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        let path = self.resolve(path);
        let file = self.disk()?.create(&path)?;
        let evidence = &mut *self.world.evidence.lock();
        evidence.may_leave_staged |= staged_in(&path).is_some_and(|it| Some(it) < evidence.epoch);
        Ok(self.open(file))
    }

    fn append(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        let path = self.resolve(path);
        Ok(self.open(self.changing("append", &path)?.append(&path)?))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.disk()?.read(&self.resolve(path))
    }

    fn read_range(&self, path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.disk()?.read_range(&self.resolve(path), range)
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        self.disk()?.size(&self.resolve(path))
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let to = self.resolve(to);
        self.changing("link", &to)?.hard_link(&self.resolve(from), &to)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let to = self.resolve(to);
        self.changing("rename to", &to)?.rename(&self.resolve(from), &to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        let path = self.resolve(path);
        self.changing("remove", &path)?.remove_file(&path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.disk()?.create_dir(&self.resolve(path))
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.disk()?.remove_dir(&self.resolve(path))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<DirEntry>> {
        self.disk()?.list(&self.resolve(path))
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.disk()?.sync_dir(&self.resolve(path))
    }

    fn unique_number(&self) -> u64 {
        self.world.disk.unique_number()
    }

    fn blocks(&self) -> bool {
        false
    }
}

#[derive(Debug)]
struct OpenFile {
    machine: Machine,
    file: Box<dyn WritableFile>,
}

impl Write for OpenFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.machine.disk()?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl WritableFile for OpenFile {
    fn sync(&mut self) -> io::Result<()> {
        self.machine.disk()?;
        self.file.sync()
    }
}
