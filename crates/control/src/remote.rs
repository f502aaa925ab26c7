//! The asker's side.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use holdpoint_checkpoint_store::requests::{BELL, FOLDER};
use holdpoint_checkpoint_store::{Catalog, DurableStore, StoreError};
use holdpoint_core::{CheckpointId, Clock, Epoch, SystemClock};
use holdpoint_storage::{Bytes, Storage, StorageError};

use crate::files::{self, Answer, BEAT, Done, Name, Request, Stored};
use crate::{RemoteError, StopOptions, Stopped};

/// How often the answer is read.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// How often a request follows a job that starts again by itself.
const MAX_MOVES: usize = 16;

/// A job that runs in other processes, as reached through its checkpoint location. Whoever may
/// write there may use this.
///
/// A request goes to the run that is the latest when it is made. A run that is started afterwards
/// never carries it out. Each call blocks until the outcome is known.
#[derive(Clone, Debug)]
#[must_use]
pub struct RemoteJob {
    storage: Arc<dyn Storage>,
    timeout: Duration,
    pub(crate) clock: Arc<dyn Clock>,
}

impl RemoteJob {
    /// Takes the job's checkpoint location: a folder's path or a URL. Nothing is read yet.
    ///
    /// # Errors
    /// [`RemoteError::Storage`] if the location is malformed, or its scheme is not built in.
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self, RemoteError> {
        Ok(Self::in_storage(open(location.as_ref())?))
    }

    /// Takes storage of your own.
    pub fn in_storage(storage: Arc<dyn Storage>) -> Self {
        Self { storage, timeout: Duration::from_secs(10), clock: Arc::new(SystemClock) }
    }

    /// How long the job has to take a request: 10 seconds by default. It looks once a second.
    ///
    /// It may then work on it for any time, but counts as lost if it gives no sign of life for
    /// 4 seconds more than this.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Has the job take a checkpoint now, and waits until that is committed.
    ///
    /// # Errors
    /// The variant says whether the job was asked, and what is known of the outcome.
    pub fn checkpoint(&self) -> Result<CheckpointId, RemoteError> {
        let done = pollster::block_on(self.ask(&Request::Checkpoint))?;
        done.checkpoint.ok_or_else(|| self.unknown("its answer names no checkpoint"))
    }

    /// Stops the job in all its processes, and waits until it has ended.
    ///
    /// The job's first process writes a savepoint, with its own permissions and on its own machine.
    /// A relative path is made absolute here.
    ///
    /// # Errors
    /// The variant says whether the job was asked, and what is known of the outcome.
    pub fn stop_with(&self, options: StopOptions) -> Result<Stopped, RemoteError> {
        let (savepoint, close_windows) = options.into_parts();
        let savepoint = savepoint.map(|it| open(&it).map(|it| it.location())).transpose()?;
        let done = pollster::block_on(self.ask(&Request::Stop { savepoint, close_windows }))?;
        Ok(Stopped::new(done.checkpoint, done.finished))
    }

    pub(crate) async fn ask(&self, request: &Request) -> Result<Done, RemoteError> {
        let (mut epoch, bytes) = (self.running_epoch().await?, request.encode());
        files::check_size(self.storage.describe(FOLDER), bytes.len() as u64)?;
        self.await_folder(epoch).await?;
        for _ in 0..MAX_MOVES {
            let claim = DurableStore::claimant(&*self.storage, epoch).await;
            let claim = claim.map_err(|error| self.unusable(error))?;
            let name = Name { epoch, claim, id: RandomState::new().hash_one(std::process::id()) };
            let answer = self.send(name, bytes.clone()).await;
            // A request without its answer would be carried out again.
            if files::delete(&*self.storage, name.request()).await.is_ok() {
                let _ = files::delete(&*self.storage, name.answer()).await;
            }
            match answer? {
                Answer::Done(done) => return Ok(done),
                Answer::Failed(cause) => return Err(RemoteError::Failed { cause }),
                Answer::Moved(to) => epoch = to,
                Answer::Withdrawn => return Err(self.unanswered(epoch).await),
                Answer::Taken(_) => unreachable!("it is followed to its end"),
            }
        }
        let cause = "the job starts again faster than it can take a request".to_owned();
        Err(RemoteError::Failed { cause })
    }

    /// The latest epoch, unless it is certain that nothing runs.
    async fn running_epoch(&self) -> Result<Epoch, RemoteError> {
        let latest = DurableStore::latest_epoch(&*self.storage).await;
        let Some(epoch) = latest.map_err(|error| self.unusable(error))? else {
            return Err(self.no_job("none has ever kept its checkpoints there"));
        };
        // A job whose checkpoints cannot be read may still answer.
        if let Ok(Some(catalog)) = Catalog::read(Arc::clone(&self.storage)).await
            && catalog.epoch() == Some(epoch)
            && let (Some(progress), Some(last)) = (catalog.progress(), catalog.entries().last())
            && progress.finished
            && progress.published >= Some(last.id)
        {
            return Err(self.no_job(format_args!("it has finished, at checkpoint {}", last.id)));
        }
        Ok(epoch)
    }

    /// In a file system, the folder must be the job's own.
    async fn await_folder(&self, epoch: Epoch) -> Result<(), RemoteError> {
        let (folder, began) = (self.storage.local_path(FOLDER), self.clock.elapsed());
        while folder.as_ref().is_some_and(|folder| !folder.exists()) {
            if self.clock.elapsed() - began >= self.timeout {
                return Err(self.unanswered(epoch).await);
            }
            self.clock.sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    /// The last word on a request.
    async fn send(&self, name: Name, request: Bytes) -> Result<Answer, RemoteError> {
        let storage = &*self.storage;
        let taken = match storage.put(&name.request(), request).await {
            Ok(()) => self.ring(name).await,
            Err(error @ StorageError::Refused { .. }) => return Err(error.into()),
            Err(error) => Err(error),
        };
        if let Ok(Some(answer)) = taken {
            return self.follow(name, answer).await;
        }
        let lost = |error| self.unknown(format_args!("the request cannot be withdrawn: {error}"));
        files::delete(storage, name.request()).await.map_err(lost)?;
        // Any other asker rings again.
        let _ = files::delete(storage, BELL.to_owned()).await;
        match files::read(storage, &name.answer()).await.map_err(lost)? {
            Some(answer) => self.follow(name, answer).await,
            None => taken.map(|_| Answer::Withdrawn).map_err(|error| match error {
                // The request may yet land.
                StorageError::OutcomeUnknown { .. } => self.unknown(error),
                _ => error.into(),
            }),
        }
    }

    /// The first answer, if one comes in time. It rings more than once, since a run that is being
    /// replaced, or an asker that gives up, may delete the bell. An error is the last look's.
    async fn ring(&self, name: Name) -> Result<Option<Answer>, StorageError> {
        let (began, mut rung) = (self.clock.elapsed(), None);
        loop {
            let now = self.clock.elapsed();
            let mut ringing = Ok(());
            if rung.is_none_or(|at| now - at >= BEAT) {
                ringing = self.storage.put(BELL, Bytes::new()).await;
                rung = ringing.is_ok().then_some(now);
            }
            self.clock.sleep(LOOK_EVERY).await;
            match files::read(&*self.storage, &name.answer()).await {
                Ok(Some(answer)) => return Ok(Some(answer)),
                other if self.clock.elapsed() - began >= self.timeout => return ringing.and(other),
                _ => {}
            }
        }
    }

    /// Waits for as long as a job that has taken the request shows that it is alive.
    async fn follow(&self, name: Name, mut answer: Answer) -> Result<Answer, RemoteError> {
        let (patience, mut heard) = (self.timeout.saturating_add(2 * BEAT), self.clock.elapsed());
        while let Answer::Taken(_) = answer {
            self.clock.sleep(LOOK_EVERY).await;
            match files::read(&*self.storage, &name.answer()).await {
                Ok(Some(new)) if new != answer => (answer, heard) = (new, self.clock.elapsed()),
                _ if self.clock.elapsed() - heard < patience => {}
                Ok(_) => {
                    let cause =
                        format!("it took the request, and was then silent for {patience:?}");
                    return Err(self.unknown(cause));
                }
                Err(error) => return Err(self.unknown(error)),
            }
        }
        Ok(answer)
    }

    async fn unanswered(&self, asked: Epoch) -> RemoteError {
        let latest = DurableStore::latest_epoch(&*self.storage).await;
        let has_new_run = latest.is_ok_and(|latest| latest > Some(asked));
        RemoteError::Unanswered {
            location: self.storage.location(),
            waited: self.timeout,
            has_new_run,
        }
    }

    fn unknown(&self, cause: impl ToString) -> RemoteError {
        RemoteError::OutcomeUnknown { location: self.storage.location(), cause: cause.to_string() }
    }

    fn no_job(&self, reason: impl ToString) -> RemoteError {
        RemoteError::NoJob { location: self.storage.location(), reason: reason.to_string() }
    }

    fn unusable(&self, error: StoreError) -> RemoteError {
        match error {
            StoreError::Storage(error) => error.into(),
            other => self.no_job(other),
        }
    }
}

fn open(location: &OsStr) -> Result<Arc<dyn Storage>, StorageError> {
    let not_text = || StorageError::refused(location.to_string_lossy(), "it is not UTF-8");
    holdpoint_storage::open(location.to_str().ok_or_else(not_text)?)
}
