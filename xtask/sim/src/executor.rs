//! Runs tasks one poll at a time, in an order that the caller picks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use crate::dice::Dice;

/// A task's process, then its serial.
type TaskId = (usize, u64);

#[derive(Default)]
struct Queues {
    spawned: Vec<(usize, BoxFuture<'static, ()>)>,
    ready: BTreeSet<TaskId>,
}

/// Starts tasks that live and die with one process.
#[derive(Clone)]
pub(crate) struct Spawner {
    process: usize,
    queues: Arc<Mutex<Queues>>,
}

impl Spawner {
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.queues.lock().spawned.push((self.process, task.boxed()));
    }
}

struct Alarm(TaskId, Arc<Mutex<Queues>>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.1.lock().ready.insert(self.0);
    }
}

#[derive(Default)]
pub(crate) struct Executor {
    tasks: BTreeMap<TaskId, (BoxFuture<'static, ()>, Waker)>,
    queues: Arc<Mutex<Queues>>,
    serial: u64,
}

impl Executor {
    pub(crate) fn spawner(&self, process: usize) -> Spawner {
        Spawner { process, queues: self.queues.clone() }
    }

    /// Polls one woken task of a process that `may_run`. Returns that process, if there was one.
    pub(crate) fn step(&mut self, dice: &Dice, may_run: impl Fn(usize) -> bool) -> Option<usize> {
        self.admit();
        let id = {
            let ready = &mut self.queues.lock().ready;
            ready.retain(|id| self.tasks.contains_key(id));
            let runnable: Vec<_> = ready.iter().copied().filter(|id| may_run(id.0)).collect();
            ready.take(dice.pick(&runnable)?)?
        };
        let (task, waker) = self.tasks.get_mut(&id)?;
        if task.poll_unpin(&mut Context::from_waker(waker)).is_ready() {
            self.tasks.remove(&id);
        }
        Some(id.0)
    }

    /// Drops a process's tasks, and those that they start as they are dropped.
    pub(crate) fn kill(&mut self, process: usize) {
        loop {
            self.admit();
            let before = self.tasks.len();
            self.tasks.retain(|id, _| id.0 != process);
            if self.tasks.len() == before {
                return;
            }
        }
    }

    fn admit(&mut self) {
        let mut queues = self.queues.lock();
        for (process, task) in std::mem::take(&mut queues.spawned) {
            self.serial += 1;
            let id = (process, self.serial);
            self.tasks.insert(id, (task, Arc::new(Alarm(id, self.queues.clone())).into()));
            queues.ready.insert(id);
        }
    }
}
