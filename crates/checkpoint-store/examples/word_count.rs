//! An engine of one task, built from the five stand-alone crates alone. It counts words, takes
//! incremental checkpoints, crashes, recovers to the exact counts, and moves by a savepoint.
//!
//! Its state files are plain text, and it keeps the list of checkpoints in a journal of its own.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::{io, thread};

use anyhow::{Context, ensure};
use futures::executor::block_on;
use holdpoint_checkpoint_store::storage::{FileNames, MemoryStorage};
use holdpoint_checkpoint_store::{
    Checkpoint, CheckpointStore, Clock, DurableStore, Epoch, FileHandle, JobStatus, Journal,
    Snapshot, StatePart, StoreOptions, SystemClock, async_trait,
};
use holdpoint_mailbox_batching::Mailbox;
use holdpoint_operator_async_snapshot::{Barrier, HookError, hook};

const TEXT: &str = "one fish two fish red fish blue fish old fish new fish one two one";
const WORDS_A_CHECKPOINT: usize = 2;
/// With this many files, the next holds all counts, and the registry releases the others.
const LONGEST_CHAIN: usize = 3;

type Counts = BTreeMap<String, usize>;

/// Stands for a row in the engine's database. Without one, call `DurableStore::open`.
#[derive(Debug, Default)]
struct Row(Mutex<(Option<Epoch>, Option<Vec<u8>>)>);

#[async_trait]
impl Journal for Row {
    async fn claim(&self) -> io::Result<Epoch> {
        let (latest, _) = &mut *self.0.lock().unwrap();
        Ok(*latest.insert(latest.map_or(Epoch::new(1), Epoch::next)))
    }

    async fn latest_epoch(&self) -> io::Result<Option<Epoch>> {
        Ok(self.0.lock().unwrap().0)
    }

    async fn read(&self) -> io::Result<Option<Vec<u8>>> {
        Ok(self.0.lock().unwrap().1.clone())
    }

    async fn write(&self, epoch: Epoch, list: &[u8]) -> io::Result<bool> {
        let (latest, kept) = &mut *self.0.lock().unwrap();
        if *latest == Some(epoch) {
            *kept = Some(list.to_vec());
        }
        Ok(*latest == Some(epoch))
    }
}

#[derive(Default)]
struct Task {
    counts: Counts,
    changed: Counts,
    /// The files that together hold the counts of the last checkpoint. Each has lines of
    /// `WORD COUNT`, and overrides the files before it.
    chain: Vec<FileHandle>,
}

impl Task {
    fn count(&mut self, word: &str) {
        let count = self.counts.entry(word.to_owned()).or_default();
        *count += 1;
        self.changed.insert(word.to_owned(), *count);
    }

    /// The sync phase: fixes what this checkpoint writes.
    fn cut(&mut self) -> String {
        if self.chain.len() == LONGEST_CHAIN {
            self.chain.clear();
            self.changed.clone_from(&self.counts);
        }
        let changed = std::mem::take(&mut self.changed);
        changed.iter().map(|(word, count)| format!("{word} {count}\n")).collect()
    }

    async fn restore(store: &DurableStore) -> anyhow::Result<Self> {
        let mut task = Self::default();
        for file in store.latest().iter().flat_map(|checkpoint| checkpoint.files()) {
            let bytes = store.storage().get(file.path()).await?;
            for line in str::from_utf8(&bytes)?.lines() {
                let (word, count) = line.split_once(' ').context("a line without a count")?;
                task.counts.insert(word.to_owned(), count.parse()?);
            }
            task.chain.push(file.clone());
        }
        Ok(task)
    }
}

/// Counts from the last checkpoint on. It may crash between the upload and the commit of its
/// `crash_at`th checkpoint.
async fn run(store: &DurableStore, crash_at: Option<usize>) -> anyhow::Result<()> {
    let (cleaner, deleting) = store.cleaner().build();
    thread::spawn(|| block_on(deleting));
    let orphans = store.sweep(&cleaner).await?;

    let mut task = Task::restore(store).await?;
    let position: usize = task.counts.values().sum();
    println!("epoch {}: starts at word {position}, sweeps {orphans} files", store.epoch());

    let (mut output, lane) = hook(async |lines: &mut Vec<String>, context| {
        println!("checkpoint {} reports {:?}", context.checkpoint(), lines.concat());
        Ok(())
    });
    thread::spawn(|| block_on(lane.run()));

    let mailbox = Mailbox::<Task>::new();
    let names = FileNames::new(store.epoch(), 0);
    let mut id = store.progress().next_id;
    let words: Vec<&str> = TEXT.split(' ').skip(position).collect();
    for (round, words) in (1..).zip(words.chunks(WORDS_A_CHECKPOINT)) {
        for &word in words {
            mailbox.runner().submit(move |task| task.count(word))?;
        }
        mailbox.drain(&mut task)?;

        cleaner.caught_up().await;
        let (now, lines) = (SystemClock.now(), task.cut());
        output.hand_over(lines.clone())?;
        let upload = async {
            let file = FileHandle::new(names.next_named(id, "counts.txt"), lines.len() as u64);
            store.storage().put(file.path(), lines.into()).await.map_err(HookError::retriable)?;
            Ok(file)
        };
        let (_, file) = output.begin(Barrier::new(id, now)).join(upload).await?;
        task.chain.push(file);
        if crash_at == Some(round) {
            return Ok(());
        }

        let mut part = StatePart::new("count", 0);
        part.shared.clone_from(&task.chain);
        let mut checkpoint = Checkpoint::new(id, now);
        checkpoint.parts.push(part);
        checkpoint.opaque_files = true;
        store.add(checkpoint, &cleaner).await?;
        output.commit(id);
        id = id.next();
    }
    store.shut_down(JobStatus::Finished, &cleaner).await?;
    cleaner.idle().await;
    Ok(())
}

/// Runs, crashes and runs again. Returns the counts of a new job that starts from the last state.
async fn crash_and_move() -> anyhow::Result<Counts> {
    let (storage, row) = (Arc::new(MemoryStorage::named("job")), Arc::new(Row::default()));
    let open =
        || DurableStore::open_with_journal(storage.clone(), row.clone(), StoreOptions::default());
    run(&open().await?, Some(3)).await?;
    let store = open().await?;
    run(&store, None).await?;

    let savepoint = Arc::new(MemoryStorage::named("savepoint"));
    store.pin(store.latest_id().context("no checkpoint")?)?.export(&*savepoint).await?;
    let elsewhere = Arc::new(MemoryStorage::named("elsewhere"));
    let moved = DurableStore::open(elsewhere, StoreOptions::default()).await?;
    moved.import(&Snapshot::read(savepoint).await?).await?;
    Ok(Task::restore(&moved).await?.counts)
}

fn main() -> anyhow::Result<()> {
    let counts = block_on(crash_and_move())?;

    let mut expected = Task::default();
    TEXT.split(' ').for_each(|word| expected.count(word));
    ensure!(counts == expected.counts, "wrong counts: {counts:?}");
    println!("{counts:?}");
    Ok(())
}
