//! Cleans a bucket that turns every third request away, and holds checkpoints back meanwhile.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU32, Ordering};

use futures::executor::block_on;
use holdpoint_cleaner::{Cleaner, Delete, DeleteError};

#[derive(Default)]
struct FlakyBucket {
    requests: AtomicU32,
}

#[async_trait::async_trait]
impl Delete for FlakyBucket {
    async fn delete(&self, paths: &[String]) -> Vec<Result<(), DeleteError>> {
        let result = match self.requests.fetch_add(1, Ordering::Relaxed) % 3 {
            0 => Err(DeleteError::Retriable("slow down".into())),
            _ => Ok(()),
        };
        vec![result; paths.len()]
    }

    fn batch_size(&self) -> usize {
        10
    }
}

fn main() {
    const LIMIT: NonZeroUsize = NonZeroUsize::new(20).unwrap();
    let (cleaner, task) = Cleaner::builder(FlakyBucket::default()).max_backlog(LIMIT).build();
    std::thread::spawn(|| block_on(task));
    for checkpoint in 1..=5 {
        block_on(cleaner.caught_up());
        let files = (0..25).map(|serial| format!("{checkpoint}/{serial}"));
        cleaner.discard_then(files, move || println!("checkpoint {checkpoint} is cleaned"));
    }
    block_on(cleaner.idle());
    let stats = cleaner.stats();
    println!("{} files deleted, after {} retries", stats.deleted_files, stats.retries);
}
