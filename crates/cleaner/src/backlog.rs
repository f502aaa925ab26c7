use std::collections::{HashMap, VecDeque};
use std::task::{Poll, Waker};

use futures::task::AtomicWaker;
use parking_lot::Mutex;

use crate::{DeleteError, Failure};

pub(crate) type Action = Box<dyn FnOnce() + Send>;

/// What a cleaner has done, and has yet to do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CleanerStats {
    /// Files that are waiting, being deleted, or waiting for a retry.
    pub backlog_files: usize,
    /// Files that were deleted, or were already gone.
    pub deleted_files: u64,
    /// Attempts that failed and are repeated.
    pub retries: u64,
    /// Files that were given up: after their last attempt, or because the task was dropped.
    pub failed_files: u64,
    /// The last of those, unless it was dropped with the task in the middle of its attempts.
    pub last_failure: Option<Failure>,
}

/// One file to delete.
pub(crate) struct Item {
    pub(crate) path: String,
    /// The call of `discard` that it came with.
    pub(crate) group: u64,
    pub(crate) attempts: u32,
}

/// What the handles and the task share.
pub(crate) struct Backlog {
    pub(crate) limit_files: usize,
    pub(crate) task: AtomicWaker,
    pub(crate) state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) queue: VecDeque<Item>,
    /// For each group, how many files are left and what follows them.
    groups: HashMap<u64, (usize, Action)>,
    next_group: u64,
    pub(crate) due: Vec<Action>,
    /// Groups whose action has not returned yet.
    pub(crate) open_groups: usize,
    pub(crate) stats: CleanerStats,
    pub(crate) handles_gone: bool,
    task_gone: bool,
    /// Whether any file or action has been lost with the task.
    pub(crate) lost_work: bool,
    waiters: Vec<Waker>,
}

impl State {
    /// Notes work that the task will never do: a number of files, one of which is named.
    fn lose(&mut self, files: usize, named: Option<String>) {
        self.lost_work = true;
        self.stats.failed_files += files as u64;
        if let Some(path) = named {
            let error = DeleteError::Permanent("the cleaner's task was dropped".into());
            self.stats.last_failure = Some(Failure { path, attempts: 0, error });
        }
    }

    /// Notes that a file is deleted or given up.
    pub(crate) fn settle(&mut self, group: u64) {
        self.stats.backlog_files -= 1;
        let (left, _) = self.groups.get_mut(&group).expect("a group outlives its files");
        *left -= 1;
        if *left == 0 {
            self.due.extend(self.groups.remove(&group).map(|(_, action)| action));
        }
    }
}

impl Backlog {
    pub(crate) fn new(limit_files: usize) -> Self {
        Self { limit_files, task: AtomicWaker::new(), state: Mutex::default() }
    }

    pub(crate) fn push(&self, paths: Vec<String>, after: Action) {
        let mut state = self.state.lock();
        if state.task_gone {
            state.lose(paths.len(), paths.last().cloned());
            return;
        }
        let group = state.next_group;
        state.next_group += 1;
        state.open_groups += 1;
        state.stats.backlog_files += paths.len();
        if paths.is_empty() {
            state.due.push(after);
        } else {
            state.groups.insert(group, (paths.len(), after));
        }
        state.queue.extend(paths.into_iter().map(|path| Item { path, group, attempts: 0 }));
        drop(state);
        self.task.wake();
    }

    /// Waits until `holds`, or until the task is gone and nothing can change any more.
    pub(crate) async fn until(&self, holds: impl Fn(&State) -> bool) {
        std::future::poll_fn(|context| {
            let mut state = self.state.lock();
            if state.task_gone || holds(&state) {
                return Poll::Ready(());
            }
            if !state.waiters.iter().any(|waiter| waiter.will_wake(context.waker())) {
                state.waiters.push(context.waker().clone());
            }
            Poll::Pending
        })
        .await;
    }

    pub(crate) fn wake_waiters(&self) {
        let waiters = std::mem::take(&mut self.state.lock().waiters);
        waiters.into_iter().for_each(Waker::wake);
    }

    /// Gives up all work. Actions are dropped outside the lock, since one may hold a handle.
    pub(crate) fn abandon(&self) {
        let mut state = self.state.lock();
        state.task_gone = true;
        let files = std::mem::take(&mut state.stats.backlog_files);
        let named = std::mem::take(&mut state.queue).pop_back().map(|item| item.path);
        if state.open_groups > 0 {
            state.lose(files, named);
        }
        let actions = (std::mem::take(&mut state.groups), std::mem::take(&mut state.due));
        drop(state);
        drop(actions);
        self.wake_waiters();
    }
}
