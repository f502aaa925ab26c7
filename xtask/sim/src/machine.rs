//! One process's way to the disk, on which it can fail, stall or die at any call.

use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use holdpoint_core::Clock;
use holdpoint_storage::testing::{Fault, FaultyStorage, Operation};
use holdpoint_storage::{DirEntry, FileStorage, FileSystem, WritableFile};
use parking_lot::Mutex;

use crate::world::{CHECKPOINTS, Hazard, OUTPUT, World};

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
    storage_away_until: Duration,
}

#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub(crate) index: usize,
    pub(crate) world: Arc<World>,
    pub(crate) condition: Arc<Mutex<Condition>>,
}

impl Machine {
    pub(crate) fn new(index: usize, world: Arc<World>) -> Self {
        Self { index, world, condition: Arc::default() }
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
            let (pause, machine) = (machine.travel(), machine.clone());
            Fault::Delay(pause.map(move |()| machine.fault(operation)).boxed())
        });
        storage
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

    fn fault(&self, operation: Operation) -> Fault {
        let (world, now) = (&self.world, self.world.clock.elapsed());
        if world.strikes(Hazard::Outage) {
            world.count("storage outages");
            let longest = if world.dice.chance(0.1) { 90_000 } else { 1000 };
            self.condition.lock().storage_away_until = now + world.dice.millis(..longest);
        }
        let writes = !matches!(operation, Operation::Get | Operation::List);
        if now < self.condition.lock().storage_away_until || world.strikes(Hazard::FailedRequest) {
            world.count("failed requests");
            Fault::Fail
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

    fn open(&self, file: Box<dyn WritableFile>) -> Box<dyn WritableFile> {
        Box::new(OpenFile { machine: self.clone(), file })
    }
}

impl FileSystem for Machine {
    fn create(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        let file = self.disk()?.create(path)?;
        let mut evidence = self.world.evidence.lock();
        let is_replaced = evidence.leader.is_some_and(|(_, leader)| leader != self.index);
        evidence.staged_by_replaced |= is_replaced && path.starts_with(OUTPUT);
        Ok(self.open(file))
    }

    fn append(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        Ok(self.open(self.changing("append", path)?.append(path)?))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.disk()?.read(path)
    }

    fn read_range(&self, path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.disk()?.read_range(path, range)
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        self.disk()?.size(path)
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.changing("link", to)?.hard_link(from, to)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.changing("rename to", to)?.rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.changing("remove", path)?.remove_file(path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.disk()?.create_dir(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.disk()?.remove_dir(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<DirEntry>> {
        self.disk()?.list(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.disk()?.sync_dir(path)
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
