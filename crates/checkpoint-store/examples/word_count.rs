//! An engine of one task, built from the five stand-alone crates alone. It counts words, takes
//! incremental checkpoints, crashes, and recovers to the exact counts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, ensure};
use futures::executor::block_on;
use holdpoint_checkpoint_store::storage::{FileNames, Format, MemoryStorage, Storage};
use holdpoint_checkpoint_store::{
    Checkpoint, CheckpointStore, Clock, DurableStore, FileHandle, JobStatus, StatePart,
    StoreOptions, SystemClock,
};
use holdpoint_mailbox_batching::Mailbox;
use holdpoint_operator_async_snapshot::{Barrier, HookError, hook};

const TEXT: &str = "one fish two fish red fish blue fish old fish new fish one two one";
const WORDS_A_CHECKPOINT: usize = 2;
/// A file of `WORD COUNT` lines. A later file overrides an earlier one.
const COUNTS: Format = Format::new(*b"WORD", 1);
/// With this many files, the next holds all counts, and the registry releases the others.
const LONGEST_CHAIN: usize = 3;

type Counts = BTreeMap<String, usize>;

#[derive(Default)]
struct Task {
    counts: Counts,
    changed: Counts,
    /// The files that together hold the counts of the last checkpoint.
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
            let payload = COUNTS.read(&*store.storage(), file.path()).await?.payload;
            for line in str::from_utf8(&payload)?.lines() {
                let (word, count) = line.split_once(' ').context("a line without a count")?;
                task.counts.insert(word.to_owned(), count.parse()?);
            }
            task.chain.push(file.clone());
        }
        Ok(task)
    }
}

/// Counts from the last checkpoint on. Returns nothing if it crashes, which it does between the
/// upload and the commit of its `crash_at`th checkpoint.
async fn run(storage: Arc<dyn Storage>, crash_at: Option<usize>) -> anyhow::Result<Option<Counts>> {
    let store = DurableStore::open(storage.clone(), StoreOptions::default()).await?;
    let (cleaner, deleting) = store.cleaner().build();
    thread::spawn(|| block_on(deleting));
    let orphans = store.sweep(&cleaner).await?;

    let mut task = Task::restore(&store).await?;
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
            let path = names.next(id);
            COUNTS.write(&*storage, &path, lines.as_bytes()).await.map_err(HookError::retriable)
        };
        let (_, file) = output.begin(Barrier::new(id, now)).join(upload).await?;
        task.chain.push(file);
        if crash_at == Some(round) {
            return Ok(None);
        }

        let mut part = StatePart::new("count", 0);
        part.shared.clone_from(&task.chain);
        let mut checkpoint = Checkpoint::new(id, now);
        checkpoint.parts.push(part);
        store.add(checkpoint, &cleaner).await?;
        output.commit(id);
        id = id.next();
    }
    store.shut_down(JobStatus::Finished, &cleaner).await?;
    cleaner.idle().await;
    Ok(Some(task.counts))
}

fn main() -> anyhow::Result<()> {
    let storage = Arc::new(MemoryStorage::default());
    block_on(run(storage.clone(), Some(3)))?;
    let counts = block_on(run(storage, None))?.context("it was not told to crash")?;

    let mut expected = Task::default();
    TEXT.split(' ').for_each(|word| expected.count(word));
    ensure!(counts == expected.counts, "wrong counts: {counts:?}");
    println!("{counts:?}");
    Ok(())
}
