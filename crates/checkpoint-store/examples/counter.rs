//! A counter that checkpoints to a folder. Run it again, or kill it first: it carries on.

use std::error::Error;

use futures::executor::block_on;
use holdpoint_checkpoint_store::storage::{self, FileNames, Format};
use holdpoint_checkpoint_store::{
    Checkpoint, CheckpointStore, Clock, DurableStore, JobStatus, StatePart, StoreOptions,
    SystemClock,
};

const COUNT: Format = Format::new(*b"CONT", 1);

fn main() -> Result<(), Box<dyn Error>> {
    let location = std::env::args().nth(1).ok_or("give a folder for the checkpoints")?;
    let storage = storage::open(&location)?;
    block_on(async {
        let store = DurableStore::open(storage.clone(), StoreOptions::default()).await?;
        let (cleaner, task) = store.cleaner().build();
        std::thread::spawn(|| block_on(task));
        store.sweep(&cleaner).await?;

        let mut count = 0;
        if let Some(file) = store.latest().as_ref().and_then(|latest| latest.files().next()) {
            let saved = COUNT.read(&*storage, file.path()).await?.payload;
            count = u64::from_le_bytes(saved[..].try_into()?);
        }
        let names = FileNames::new(store.epoch(), 0);
        for _ in 0..5 {
            count += 100;
            cleaner.caught_up().await;
            let id = store.progress().next_id;
            let mut part = StatePart::new("counter", 0);
            part.private.push(COUNT.write(&*storage, &names.next(id), &count.to_le_bytes()).await?);
            let mut checkpoint = Checkpoint::new(id, SystemClock.now());
            checkpoint.parts.push(part);
            store.add(checkpoint, &cleaner).await?;
            println!("epoch {}: checkpoint {id} holds {count}", store.epoch());
        }
        store.shut_down(JobStatus::Suspended, &cleaner).await?;
        cleaner.idle().await;
        Ok(())
    })
}
