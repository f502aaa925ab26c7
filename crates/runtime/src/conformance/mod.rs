//! Checks for a source or a sink of your own. Call them from a test.
//!
//! Each runs yours in real jobs, on real threads, and fails those jobs at the worst moments. Each
//! restart has another number of workers. Checkpoints are kept in memory, and whatever your
//! connector talks to is the real thing.

mod sink;
mod source;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_storage::Storage;
pub use sink::check_sink;
pub use source::check_source;

use crate::job::{Job, JobBuilder};

/// The number of workers of each start, over and over: the same, more, fewer, and one.
const WORKERS: [usize; 7] = [2, 2, 3, 2, 1, 3, 3];

/// How long one start may take. It is there only so that a connector that hangs fails its test.
const PATIENCE: Duration = Duration::from_secs(120);

/// The message with which a check fails a job on purpose.
const CRASH: &str = "the conformance check crashes here";

/// What a connector did wrong, and after which crash.
#[derive(Clone)]
pub struct Violation(String);

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Readable, since this is what a failed test prints.
impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Violation {}

/// The job of the start with this number.
fn job(storage: &Arc<dyn Storage>, start: usize) -> JobBuilder {
    Job::builder("conformance")
        .checkpoint_storage(Arc::clone(storage))
        .workers(WORKERS[start % WORKERS.len()])
        .interval(Duration::from_millis(5))
}

/// Runs `job`, and cancels it once it `is_done`. A crash on purpose is no violation.
fn run(
    job: JobBuilder,
    build: impl Fn(&crate::Flow) + Sync,
    is_done: impl Fn() -> bool + Sync,
) -> Result<(), String> {
    let job = job.build().map_err(|error| error.to_string())?;
    let (handle, (running, ended)) = (job.handle(), std::sync::mpsc::channel::<()>());
    let (started, is_done) = (std::time::Instant::now(), &is_done);
    let result = std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended
                .recv_timeout(Duration::from_millis(5))
                .is_err_and(|it| it == std::sync::mpsc::RecvTimeoutError::Timeout)
            {
                if is_done() || started.elapsed() > PATIENCE {
                    handle.cancel();
                }
            }
        });
        let _running = running;
        job.run(build)
    });
    match result {
        Err(error) if !error.to_string().contains(CRASH) => Err(format!("the job failed: {error}")),
        _ if started.elapsed() > PATIENCE => Err(format!("the job hung for {PATIENCE:?}")),
        _ => Ok(()),
    }
}

/// The first difference between two lists, whatever their order. `found` may lack some unless it
/// is to be `whole`.
fn difference<T: Ord + fmt::Debug>(
    mut found: Vec<T>,
    expected: &[T],
    whole: bool,
) -> Result<(), String> {
    let mut expected: Vec<_> = expected.iter().collect();
    expected.sort();
    found.sort();
    let mut expected = expected.into_iter().peekable();
    for (index, record) in found.iter().enumerate() {
        while let Some(missing) = expected.next_if(|it| *it < record) {
            if whole {
                return Err(format!("{missing:?} is lost"));
            }
        }
        if expected.next_if(|it| *it == record).is_none() {
            let is_repeat = index > 0 && found[index - 1] == *record;
            let fault =
                if is_repeat { "appears twice" } else { "appears, but should not yet or at all" };
            return Err(format!("{record:?} {fault}"));
        }
    }
    expected.next().filter(|_| whole).map_or(Ok(()), |missing| Err(format!("{missing:?} is lost")))
}
