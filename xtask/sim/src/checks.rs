//! What must hold after every step, and at the end. The checks look at the disk alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::FutureExt;
use holdpoint_checkpoint_store::Catalog;
use holdpoint_core::{Checkpoint, CheckpointId, FileHandle};
use holdpoint_storage::{DirEntry, FileStorage, FileSystem, Storage};

use crate::saved;
use crate::workload::Reach;
use crate::world::{CHECKPOINTS, OUTPUT, World};

/// The simulated disk never makes a caller wait.
fn now<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().expect("a check waits for nothing")
}

pub(crate) struct Checks {
    world: Arc<World>,
    /// Every output file that was ever visible, since a reader may have taken it then.
    files: BTreeMap<String, Vec<u8>>,
    /// Those of them that a reader has moved away.
    taken: BTreeSet<String>,
    lines: BTreeSet<String>,
    /// The newest manifest at the last look, and the files that it needs.
    manifest: Option<(u64, u64)>,
    needed: BTreeSet<PathBuf>,
    /// The checkpoints that were restored since the last power cut, by their metadata.
    restored: BTreeMap<FileHandle, Reach>,
    /// Of every checkpoint that was ever retained.
    reaches: BTreeMap<CheckpointId, Reach>,
    newest: Reach,
}

impl Checks {
    pub(crate) fn new(world: Arc<World>) -> Self {
        Self {
            world,
            files: BTreeMap::new(),
            taken: BTreeSet::new(),
            lines: BTreeSet::new(),
            manifest: None,
            needed: BTreeSet::new(),
            restored: BTreeMap::new(),
            reaches: BTreeMap::new(),
            newest: Reach::default(),
        }
    }

    /// Files change only by name, so a checkpoint is restored once, and after that its files only
    /// have to be there. A power cut can change bytes, and so has all be read again.
    pub(crate) fn after_power_cut(&mut self) -> Result<()> {
        self.restored.clear();
        self.check_output(true)?;
        self.read_manifest()?;
        self.check_published()?;
        self.after_step()
    }

    /// A reader moves a visible file away, for good.
    pub(crate) fn take_a_file(&mut self) -> Result<()> {
        let (disk, visible) = (&self.world.disk, self.visible());
        let Some(name) = self.world.dice.pick(&visible) else { return Ok(()) };
        self.world.count("output files moved away");
        disk.remove_file(&Path::new(OUTPUT).join(name))?;
        disk.sync_dir(Path::new(OUTPUT))?;
        self.taken.insert(name.clone());
        Ok(())
    }

    fn visible(&self) -> Vec<String> {
        self.list(OUTPUT).into_iter().map(|it| it.name).filter(|it| !it.starts_with('.')).collect()
    }

    /// A job has said that it stopped at the checkpoint `id`.
    pub(crate) fn is_published(&self, id: CheckpointId) -> Result<()> {
        let reach = self.reaches.get(&id).context("a job stopped at an unknown checkpoint")?;
        let mut due = self.world.workload.lines.iter().filter(|(_, cause)| reach.includes(**cause));
        match due.find(|(line, _)| !self.lines.contains(*line)) {
            Some((line, _)) => bail!("the job has stopped without the line: {line}"),
            None => Ok(()),
        }
    }

    /// A job has said that it has finished.
    pub(crate) fn all_is_published(&self) -> Result<()> {
        match self.world.workload.lines.keys().find(|it| !self.lines.contains(*it)) {
            Some(line) => bail!("the job has finished without the line: {line}"),
            None => Ok(()),
        }
    }

    fn check_published(&self) -> Result<()> {
        let is_covered = |line| self.newest.includes(self.world.workload.lines[line]);
        ensure!(
            self.lines.iter().all(is_covered),
            "output is published that a restart would repeat"
        );
        Ok(())
    }

    pub(crate) fn after_step(&mut self) -> Result<()> {
        let (output, checkpoints, savepoints) = {
            let evidence = &mut *self.world.evidence.lock();
            if let Some(violation) = evidence.violation.take() {
                bail!(violation);
            }
            (
                std::mem::take(&mut evidence.output_changed),
                std::mem::take(&mut evidence.checkpoints_changed),
                std::mem::take(&mut evidence.new_savepoints),
            )
        };
        if output {
            self.check_output(false)?;
        }
        if checkpoints {
            self.check_checkpoints()?;
        }
        for location in savepoints {
            let catalog = self.catalog(&location)?.context("a complete savepoint is not there")?;
            let checkpoint = catalog.latest()?.context("a savepoint has no checkpoint")?;
            self.restore(catalog.storage(), &checkpoint).context("a savepoint does not restore")?;
        }
        if output { self.check_published() } else { Ok(()) }
    }

    fn list(&self, folder: impl AsRef<Path>) -> Vec<DirEntry> {
        self.world.disk.list(folder.as_ref()).unwrap_or_default()
    }

    fn catalog(&self, location: &str) -> Result<Option<Catalog>> {
        let storage = FileStorage::on(Arc::new(self.world.disk.clone()), location);
        Ok(now(Catalog::read(Arc::new(storage)))?)
    }

    fn check_output(&mut self, reread: bool) -> Result<()> {
        for DirEntry { name, size_bytes, .. } in self.list(OUTPUT) {
            ensure!(!self.taken.contains(&name), "{name} was moved away, and has come again");
            let known = self.files.get(&name);
            let is_as_before = known.is_some_and(|bytes| bytes.len() as u64 == size_bytes);
            if name.starts_with('.') || (is_as_before && !reread) {
                continue;
            }
            let bytes = self.world.disk.read(&Path::new(OUTPUT).join(&name))?;
            if let Some(known) = known {
                ensure!(*known == bytes, "the visible file {name} has changed");
                continue;
            }
            for line in std::str::from_utf8(&bytes)?.lines() {
                let is_right = self.world.workload.lines.contains_key(line);
                ensure!(is_right, "{name} has a wrong line: {line}");
                ensure!(self.lines.insert(line.to_owned()), "{name} repeats the line: {line}");
            }
            self.files.insert(name, bytes);
        }
        Ok(())
    }

    fn newest_manifest(&self) -> Option<(u64, u64)> {
        let numbers = |entry: &DirEntry| {
            let (epoch, sequence) = entry.name.split_once('-')?;
            Some((epoch.parse().ok()?, sequence.parse().ok()?))
        };
        self.list(Path::new(CHECKPOINTS).join("manifests")).iter().filter_map(numbers).max()
    }

    fn check_checkpoints(&mut self) -> Result<()> {
        if self.newest_manifest() != self.manifest {
            self.read_manifest()?;
            self.check_published()?;
        }
        match self.needed.iter().find(|path| self.world.disk.size(path).is_err()) {
            Some(path) => bail!("a retained checkpoint has lost {}", path.display()),
            None => Ok(()),
        }
    }

    fn read_manifest(&mut self) -> Result<()> {
        self.manifest = self.newest_manifest();
        let catalog = self.catalog(CHECKPOINTS).context("the checkpoints cannot be listed")?;
        let entries = catalog.as_ref().map_or(&[][..], Catalog::entries);
        let announced = self.world.evidence.lock().announced;
        let newest = entries.last().map(|entry| entry.id);
        ensure!(announced <= newest, "{announced:?} was announced, but the newest is {newest:?}");
        self.needed.clear();
        self.newest = Reach::default();
        for (entry, catalog) in entries.iter().zip(catalog.iter().cycle()) {
            let fails = |error| anyhow!("checkpoint {} does not restore: {error:#}", entry.id);
            let checkpoint = entry.checkpoint.clone().map_err(|error| fails(error.into()))?;
            if !self.restored.contains_key(&entry.metadata) {
                let reach = self.restore(catalog.storage(), &checkpoint).map_err(fails)?;
                self.restored.insert(entry.metadata.clone(), reach);
            }
            self.newest = self.restored[&entry.metadata].clone();
            self.reaches.insert(entry.id, self.newest.clone());
            let files = checkpoint.files().chain([&entry.metadata]);
            self.needed.extend(files.map(|file| Path::new(CHECKPOINTS).join(file.path())));
        }
        Ok(())
    }

    /// Its state must be the plain map's, and all its output visible or staged in one of its commits.
    fn restore(&self, storage: &Arc<dyn Storage>, checkpoint: &Checkpoint) -> Result<Reach> {
        let workload = &self.world.workload;
        let (reach, accounts) =
            (saved::reach(checkpoint)?, now(saved::accounts(storage, checkpoint))?);
        ensure!(accounts == workload.accounts(&reach), "its state is not that at {:?}", reach.read);

        let mut staged = String::new();
        for name in saved::unpublished(checkpoint)? {
            let path = Path::new(OUTPUT).join(format!(".{name}"));
            staged += &String::from_utf8(self.world.disk.read(&path).unwrap_or_default())?;
        }
        let is_kept = |line: &str| self.lines.contains(line) || staged.lines().any(|it| it == line);
        match workload.lines.iter().find(|(line, cause)| reach.includes(**cause) && !is_kept(line))
        {
            Some((line, _)) => bail!("it has lost the output line: {line}"),
            None => Ok(reach),
        }
    }

    /// Once the job has finished and every process has ended.
    pub(crate) fn at_the_end(&mut self) -> Result<()> {
        self.check_output(true)?;
        self.all_is_published()?;
        let untaken = self.files.keys().filter(|name| !self.taken.contains(*name));
        ensure!(self.visible().iter().eq(untaken), "a file that was visible has gone");
        let mut staged = self.list(OUTPUT).into_iter().filter(|it| it.name.starts_with(".part"));
        if let Some(DirEntry { name, .. }) = staged.next() {
            let is_excused = self.world.evidence.lock().may_leave_staged;
            ensure!(is_excused, "staged output is left over: {name}");
            self.world.count("ends with staged output that the last run could not see");
        }
        Ok(())
    }

    /// None but those of the retained checkpoints.
    pub(crate) fn no_file_is_left(&self) -> Result<()> {
        let catalog = self.catalog(CHECKPOINTS)?.context("the job has no manifest")?;
        let kept = now(catalog.control_files())?;
        let mut left = now(catalog.storage().list(""))?;
        left.retain(|it| {
            !kept.contains(it) && !self.needed.contains(&Path::new(CHECKPOINTS).join(it.path()))
        });
        let left: Vec<_> = left.iter().map(FileHandle::path).collect();
        ensure!(left.is_empty(), "files are left over: {left:?}");
        Ok(())
    }
}
