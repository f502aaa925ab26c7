use std::io;
use std::sync::Arc;

use futures::executor::LocalPool;
use futures::future::BoxFuture;
use futures::task::LocalSpawnExt;
use parking_lot::Mutex;

use crate::worker::{Executor, LocalTask};

/// Runs on the calling thread what a job would run on others.
#[derive(Default)]
pub(super) struct Inline {
    pool: LocalPool,
    spawned: Arc<Spawned>,
}

#[derive(Default)]
struct Spawned(Mutex<Vec<LocalTask>>);

impl Inline {
    pub(super) fn executor(&self) -> Arc<dyn Executor> {
        self.spawned.clone()
    }

    pub(super) fn run_until_stalled(&mut self) {
        let spawned = std::mem::take(&mut *self.spawned.0.lock());
        for task in spawned {
            self.pool.spawner().spawn_local(task()).expect("the pool is alive");
        }
        self.pool.run_until_stalled();
    }
}

/// Tasks hold the run, which holds the executor.
impl Drop for Inline {
    fn drop(&mut self) {
        drop(std::mem::take(&mut *self.spawned.0.lock()));
    }
}

impl Executor for Spawned {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.0.lock().push(Box::new(|| task));
    }

    fn spawn_thread(&self, _: &str, task: LocalTask) -> io::Result<()> {
        self.0.lock().push(task);
        Ok(())
    }
}
