//! SIGINT and SIGTERM ask a job for a last checkpoint.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use holdpoint_worker::Classify;
use holdpoint_worker::api::Error;
use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{SigId, flag, low_level};

use super::handle::JobHandle;

/// A signal handler can do little more than raise a flag, which is looked at this often.
const TICK: Duration = Duration::from_millis(50);

/// One request can arrive twice, as when `timeout` signals both a process and its group.
const REPEAT_AFTER: Duration = Duration::from_secs(1);

/// The job gives a stop up by itself, unless a worker is blocked in a call that never returns.
const GRACE: Duration = Duration::from_secs(10);

/// How long a program is left alone after its job has ended, since most then end by themselves.
const AFTER_THE_END: Duration = Duration::from_secs(3);

/// What [`JobHandle::stop_on_signals_with`] is about to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interruption {
    /// A first signal has come, and the job is asked to stop.
    Stopping,
    /// Another has come, and the process exits with status 1.
    Repeated,
    /// A step has blocked its worker beyond the stop timeout, and the process exits with status 1.
    Stuck,
}

impl JobHandle {
    /// Has SIGTERM and SIGINT [stop](Self::stop) the job, so that `run` returns after a last
    /// checkpoint.
    ///
    /// Another signal, a second or more later, ends the process at once with status 1. So does a
    /// stop that a blocked step holds up for 10 seconds beyond the
    /// [stop timeout](crate::JobBuilder::stop_timeout). Neither loses anything that a crash would
    /// not. From 3 seconds after the job's end, these signals end the process as they do by default,
    /// so a program with handlers of its own should call `stop` from those instead.
    ///
    /// # Errors
    /// If the system refuses a handler or a thread.
    pub fn stop_on_signals(&self) -> Result<(), Error> {
        self.stop_on_signals_with(|interruption| match interruption {
            Interruption::Stopping => tracing::info!("stopping at a last checkpoint"),
            Interruption::Repeated => tracing::error!("interrupted again, so exiting at once"),
            Interruption::Stuck => tracing::error!("a worker does not stop, so exiting at once"),
        })
    }

    /// Like [`stop_on_signals`](Self::stop_on_signals), but tells `report` and not the log.
    ///
    /// # Errors
    /// If the system refuses a handler or a thread.
    pub fn stop_on_signals_with(
        &self,
        report: impl FnMut(Interruption) + Send + 'static,
    ) -> Result<(), Error> {
        let caught = Caught::new().map_err(|cause| Error::system("catch signals", &cause))?;
        let (job, thread) = (self.clone(), thread::Builder::new().name("holdpoint-signals".into()));
        let spawned = thread.spawn(move || watch(&job, &caught, report));
        spawned.map(drop).map_err(|cause| Error::system("start a thread", &cause))
    }
}

fn watch(job: &JobHandle, caught: &Caught, mut report: impl FnMut(Interruption)) {
    let mut first_at: Option<Instant> = None;
    while !job.has_ended() {
        let interruption = match (caught.take(), first_at.map(|first| first.elapsed())) {
            (Some(_), None) => Some(Interruption::Stopping),
            (Some(_), Some(since)) if since > REPEAT_AFTER => Some(Interruption::Repeated),
            (_, Some(since)) if since.saturating_sub(GRACE) > job.stop_timeout => {
                Some(Interruption::Stuck)
            }
            _ => None,
        };
        if let Some(interruption) = interruption {
            report(interruption);
            if interruption != Interruption::Stopping {
                std::process::exit(1);
            }
            first_at = Some(Instant::now());
            job.stop();
        }
        thread::sleep(TICK);
    }
    thread::sleep(AFTER_THE_END);
    // A program that goes on must not lose a signal that came meanwhile.
    if let (Some(signal), None, 1) = (caught.take(), first_at, watchers(|it| it.count)) {
        let _ = low_level::emulate_default_handler(signal);
    }
}

/// How many jobs of this process catch signals. Removing a handler does not bring the default
/// back, so one that stays acts it out while there are none.
struct Watchers {
    count: usize,
    are_none: Option<Arc<AtomicBool>>,
}

fn watchers<T>(change: impl FnOnce(&mut Watchers) -> T) -> T {
    static WATCHERS: Mutex<Watchers> = Mutex::new(Watchers { count: 0, are_none: None });
    let watchers = &mut *WATCHERS.lock();
    let result = change(watchers);
    watchers.are_none.iter().for_each(|flag| flag.store(watchers.count == 0, SeqCst));
    result
}

/// Catches the signals until it is dropped.
struct Caught {
    /// The last signal, or 0.
    raised: Arc<AtomicUsize>,
    handlers: Vec<SigId>,
}

impl Caught {
    fn new() -> io::Result<Self> {
        watchers(|watchers| watchers.count += 1);
        let mut caught = Self { raised: Arc::default(), handlers: Vec::new() };
        for signal in [SIGINT, SIGTERM] {
            let raised = Arc::clone(&caught.raised);
            caught.handlers.push(flag::register_usize(signal, raised, signal as usize)?);
        }
        watchers(|Watchers { are_none, .. }| {
            if are_none.is_none() {
                let are_none = are_none.insert(Arc::default());
                for signal in [SIGINT, SIGTERM] {
                    flag::register_conditional_default(signal, Arc::clone(are_none))?;
                }
            }
            io::Result::Ok(())
        })?;
        Ok(caught)
    }

    fn take(&self) -> Option<i32> {
        Some(self.raised.swap(0, SeqCst) as i32).filter(|signal| *signal != 0)
    }
}

impl Drop for Caught {
    fn drop(&mut self) {
        watchers(|watchers| watchers.count -= 1);
        self.handlers.drain(..).for_each(|handler| _ = low_level::unregister(handler));
    }
}
