//! The thread that takes requests from the checkpoint location to the job's handle.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use futures::future;
use holdpoint_control::{Done, Request, Served, StopOptions, serve};
use holdpoint_core::{Clock, Epoch, SystemClock};
use holdpoint_driver::Input;
use holdpoint_supervisor::{News, Phase};
use holdpoint_worker::Classify;
use holdpoint_worker::api::Error;

use super::config::Location;
use super::handle::JobHandle;

/// How often the thread looks whether the job has claimed an epoch. It keeps out of the start's way.
const AWAIT_CLAIM: Duration = Duration::from_millis(100);

/// How long a job that has ended waits for its last answers to be written.
const LAST_ANSWERS: Duration = Duration::from_secs(10);

/// The thread ends when the job has, and all that it took is answered.
pub(super) struct Listener {
    job: Arc<Listened>,
    ended: mpsc::Receiver<()>,
}

struct Listened {
    handle: JobHandle,
    was_asked: AtomicBool,
}

impl Listener {
    pub(super) fn start(location: Location, handle: JobHandle) -> Result<Self, Error> {
        let job = Arc::new(Listened { handle, was_asked: false.into() });
        let ((running, ended), listened) = (mpsc::channel(), Arc::clone(&job));
        let (span, thread) = (tracing::Span::current(), thread::Builder::new());
        let spawned = thread.name("holdpoint-requests".into()).spawn(move || {
            let _until_it_ends = (running, span.enter());
            listened.listen(&location).unwrap_or_else(|error| {
                tracing::warn!(%error, "the job takes no requests from outside");
            });
        });
        spawned.map_err(|cause| Error::system("start a thread", &cause))?;
        Ok(Self { job, ended })
    }

    /// Call it once the job has ended.
    pub(super) fn finish(self) {
        if self.job.was_asked.load(Ordering::SeqCst) {
            let _ = self.ended.recv_timeout(LAST_ANSWERS);
        }
    }
}

impl Listened {
    fn listen(&self, location: &Location) -> Result<(), Error> {
        let JobHandle { requests, ended, .. } = &self.handle;
        while requests.epoch().is_none() && !self.handle.has_ended() {
            pollster::block_on(future::select(SystemClock.sleep(AWAIT_CLAIM), ended.clone()));
        }
        if self.handle.has_ended() {
            return Ok(());
        }
        // Users' own storage may need tokio, as it has it everywhere else.
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let tokio = tokio.map_err(|cause| Error::system("start tokio", &cause))?;
        let storage = location.open()?;
        tokio.block_on(serve(&*storage, &SystemClock, self, ended.clone()));
        Ok(())
    }

    /// A request that waited for the next run could outlast its asker by any time.
    fn check_running(&self) -> Result<(), String> {
        let waits_for = match self.handle.status().phase {
            Phase::WaitingForPeers(missing) => format!("for the processes {missing:?}"),
            Phase::Restarting => "to start again after a failure".to_owned(),
            _ => return Ok(()),
        };
        Err(format!("the job is waiting {waits_for}, and can take no checkpoint until it runs"))
    }
}

impl Served for Listened {
    fn epoch(&self) -> Epoch {
        self.handle.requests.epoch().expect("it is served only after its first claim")
    }

    fn has_claimed(&self, nonce: u64) -> bool {
        let is_ours = self.handle.requests.has_claimed(nonce);
        self.was_asked.fetch_or(is_ours, Ordering::SeqCst);
        is_ours
    }

    async fn carry_out(&self, request: Request) -> Result<Done, String> {
        let Request::Stop { savepoint, close_windows } = request else {
            self.check_running()?;
            let id = self.handle.ask(Input::Checkpoint).await.map_err(|it| it.to_string())?;
            return Ok(Done { checkpoint: Some(id), finished: false });
        };
        if savepoint.is_some() || close_windows {
            self.check_running()?;
        }
        let options = StopOptions::new().close_windows(close_windows);
        let options = savepoint.into_iter().fold(options, StopOptions::savepoint);
        let stopped = self.handle.stopped(options).await.map_err(|error| {
            let has_failed = self.handle.status().phase == Phase::Failed;
            if has_failed {
                format!("the job has ended with a failure: {error}")
            } else {
                error.to_string()
            }
        })?;
        let note = "it was stopped by a request through its checkpoint location";
        self.handle.monitor.observe(News::Note(note.to_owned()));
        Ok(Done { checkpoint: stopped.checkpoint, finished: stopped.finished })
    }
}
