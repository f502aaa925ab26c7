//! The store's bookkeeping for shared files, with no I/O, as in the peer's `Registry.java`.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::mpsc;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures::executor::block_on;
use futures::future::select;
use holdpoint_checkpoint_store::{CheckpointStore, StandaloneStore, StoreOptions};
use holdpoint_cleaner::{Cleaner, Delete, DeleteError};
use holdpoint_core::{Checkpoint, CheckpointId, FileHandle, StatePart, Timestamp};

use crate::generator::mix;
use crate::run::Run;

const SUBTASKS: usize = 100;
const WARM_ROUNDS: u64 = 5;

/// Files exist only by name; discarding one is noted.
struct Discards(mpsc::Sender<String>);

#[async_trait::async_trait]
impl Delete for Discards {
    async fn delete(&self, paths: &[String]) -> Vec<Result<(), DeleteError>> {
        let note = |path: &String| self.0.send(path.clone()).map_err(|_| DeleteError::AlreadyGone);
        paths.iter().map(note).collect()
    }
}

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let count = usize::try_from(run.number("files", 100_000)?)?;
    let rounds = run.number("rounds", 15)?;
    // The peer's placeholders share their ids with the last round's. Those that come from another
    // process would not.
    let copied = run.choice("paths", &["shared", "copied"])? == "copied";
    ensure!(count > 0 && count % 100 == 0, "--files must be a multiple of 100");

    let store = StandaloneStore::new(StoreOptions::default().max_retained(NonZeroUsize::MIN));
    // Like Flink's I/O pool in the peer, the cleaner runs off the clock.
    let (discard, discarded) = mpsc::channel();
    let (cleaner, mut cleaning) = Cleaner::builder(Discards(discard)).build();
    let mut new_files = (0_u64..).map(|serial| {
        FileHandle::new(format!("checkpoints/shared/{:016x}-{serial:016x}", mix(serial)), 1 << 20)
    });
    let mut files: Vec<_> = new_files.by_ref().take(count).collect();
    let (mut register_ms, mut complete_ms) = (Vec::new(), Vec::new());

    for round in 0..=WARM_ROUNDS + rounds {
        let mut replaced = HashSet::new();
        if round > 0 {
            let old = files.iter_mut().skip(round as usize % 100).step_by(100);
            for (old, new) in old.zip(&mut new_files) {
                replaced.insert(std::mem::replace(old, new).path().to_owned());
            }
        }
        let id = CheckpointId::new(round + 1);
        let mut checkpoint = Checkpoint::new(id, Timestamp::default());
        for (worker, share) in (0..).zip(files.chunks(count / SUBTASKS)) {
            let mut part = StatePart::new("step", worker);
            let copy = |file: &FileHandle| FileHandle::new(file.path(), file.size_bytes());
            part.shared = if copied { share.iter().map(copy).collect() } else { share.to_vec() };
            let own = format!("meta-{id}-{worker}");
            part.private.push(FileHandle::new(own, 1));
            replaced.extend((round > 0).then(|| format!("meta-{round}-{worker}")));
            checkpoint.parts.push(part);
        }

        let start = Instant::now();
        checkpoint.parts.iter().try_for_each(|part| store.acknowledge(id, part, &cleaner))?;
        let registered = Instant::now();
        // Freeing the subsumed checkpoint is on the clock.
        drop(block_on(store.add(checkpoint, &cleaner))?);
        if round > WARM_ROUNDS {
            complete_ms.push(registered.elapsed().as_secs_f64() * 1e3);
            register_ms.push((registered - start).as_secs_f64() * 1e3);
        }

        block_on(select(pin!(cleaner.idle()), &mut cleaning));
        let exact = discarded.try_iter().all(|path| replaced.remove(&path)) && replaced.is_empty();
        ensure!(exact, "wrong files discarded in round {round}");
        ensure!(
            (store.retained_count(), store.latest_id()) == (1, Some(id)),
            "wrong checkpoint retained"
        );
    }
    run.put_spread("register_ms", &register_ms);
    run.put_spread("complete_ms", &complete_ms);
    Ok(())
}
