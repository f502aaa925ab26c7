//! Runs tasks one poll at a time, in an order that the caller picks.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures::FutureExt;
use futures::future::{AbortHandle, BoxFuture, LocalBoxFuture, abortable};
use holdpoint_worker::LocalTask;
use parking_lot::Mutex;

use crate::dice::Dice;

/// A task's process, then its serial.
type TaskId = (usize, u64);
type Task = LocalBoxFuture<'static, ()>;

thread_local! {
    /// A thread runs one simulation at a time, and a worker cannot leave its thread.
    static SPAWNED: RefCell<Vec<(usize, Task)>> = RefCell::default();
}

/// Starts a task that lives and dies with `process`.
pub(crate) fn spawn(process: usize, task: impl Future<Output = ()> + 'static) {
    SPAWNED.with_borrow_mut(|spawned| spawned.push((process, task.boxed_local())));
}

/// The background work of one run of one process.
pub(crate) struct Background {
    process: usize,
    /// `None` once the run has ended.
    tasks: Mutex<Option<Vec<AbortHandle>>>,
}

impl Background {
    pub(crate) fn new(process: usize) -> Self {
        Self { process, tasks: Mutex::new(Some(Vec::new())) }
    }

    fn start(&self, task: Task) {
        let (task, abort) = abortable(task);
        let is_open = self.tasks.lock().as_mut().map(|tasks| tasks.push(abort)).is_some();
        if is_open {
            spawn(self.process, task.map(drop));
        }
    }

    pub(crate) fn shut_down(&self) {
        self.tasks.lock().take().iter().flatten().for_each(AbortHandle::abort);
    }
}

impl holdpoint_worker::Executor for Background {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.start(task);
    }

    fn spawn_thread(&self, _: &str, task: LocalTask) -> io::Result<()> {
        self.start(task());
        Ok(())
    }
}

type Ready = Arc<Mutex<BTreeSet<TaskId>>>;

struct Alarm(TaskId, Ready);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.1.lock().insert(self.0);
    }
}

#[derive(Default)]
pub(crate) struct Executor {
    tasks: BTreeMap<TaskId, (Task, Waker)>,
    ready: Ready,
    serial: u64,
}

impl Executor {
    /// Polls one woken task of a process that `may_run`. Returns that process, if there was one.
    pub(crate) fn step(&mut self, dice: &Dice, may_run: impl Fn(usize) -> bool) -> Option<usize> {
        self.admit();
        let id = {
            let ready = &mut *self.ready.lock();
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
        for (process, task) in SPAWNED.take() {
            self.serial += 1;
            let id = (process, self.serial);
            self.tasks.insert(id, (task, Arc::new(Alarm(id, self.ready.clone())).into()));
            self.ready.lock().insert(id);
        }
    }
}
