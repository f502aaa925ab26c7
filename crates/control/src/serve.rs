//! The job's side.

use std::pin::pin;
use std::time::Duration;

use futures::future::{self, Either};
use futures::{StreamExt, stream};
use holdpoint_checkpoint_store::requests::{self, BELL, FOLDER};
use holdpoint_core::{Clock, Epoch, FileHandle};
use holdpoint_storage::{Created, Storage, StorageError};

use crate::files::{self, Answer, BEAT, Done, Name, Request, Stored};

/// How often the bell is read in a folder, where that is free, and anywhere else.
const LOOK_IN_FOLDER: Duration = Duration::from_millis(250);
const LOOK_ELSEWHERE: Duration = Duration::from_secs(1);

/// How many requests are in hand at once. Others wait in the location.
const MAX_IN_HAND: usize = 64;

/// The waits between the tries to write an outcome.
const RETRIES: [u64; 4] = [50, 200, 800, 2000];

/// The process that coordinates a job.
pub trait Served {
    /// The epoch that it claimed last.
    fn epoch(&self) -> Epoch;

    /// Whether it drew this nonce for a claim.
    fn has_claimed(&self, nonce: u64) -> bool;

    /// Does what is asked. The error is for the asker to read. It resolves when the job ends, at
    /// the latest.
    fn carry_out(&self, request: Request) -> impl Future<Output = Result<Done, String>>;
}

/// Answers requests to `job` until `ended` resolves and those in hand have their outcome.
pub async fn serve(
    storage: &dyn Storage,
    clock: &dyn Clock,
    job: &impl Served,
    ended: impl Future,
) {
    let server = Server { storage, clock, job };
    let is_folder = storage.local_path(FOLDER).is_some();
    let interval = if is_folder { LOOK_IN_FOLDER } else { LOOK_ELSEWHERE };
    let looks = stream::unfold(None, async |last: Option<Epoch>| {
        if last.is_some() {
            clock.sleep(interval).await;
        }
        let epoch = job.epoch();
        if last != Some(epoch) {
            server.make_folder();
        }
        let found = server.look(epoch).await.unwrap_or_else(|error| {
            tracing::debug!(%error, "cannot look for requests");
            Vec::new()
        });
        Some((stream::iter(found), Some(epoch)))
    });
    let attend = async |(name, file)| {
        if let Err(error) = server.attend(name, file).await {
            tracing::warn!(%error, "cannot answer a request");
        }
    };
    looks.flatten().take_until(ended).for_each_concurrent(MAX_IN_HAND, attend).await;
}

struct Server<'a, J> {
    storage: &'a dyn Storage,
    clock: &'a dyn Clock,
    job: &'a J,
}

impl<J: Served> Server<'_, J> {
    /// The job makes it and no asker does, since the job could not write in one that root had made.
    fn make_folder(&self) {
        if let Some(folder) = self.storage.local_path(FOLDER) {
            // If this fails, checkpoints do too, and say why.
            let _ = std::fs::create_dir(folder);
        }
    }

    /// This process's requests that have no answer yet, if the bell has rung.
    async fn look(&self, epoch: Epoch) -> Result<Vec<(Name, FileHandle)>, StorageError> {
        match self.storage.get(BELL).await {
            Err(error) if error.is_not_found() => return Ok(Vec::new()),
            other => drop(other?),
        }
        // Before the listing, so that it rings again for any request that the listing misses. If
        // it stays, that costs only more listings.
        let _ = files::delete(self.storage, BELL.to_owned()).await;
        let listed = self.storage.list(FOLDER).await?;
        let (stale, listed): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|it| requests::is_stale(it.path(), epoch) == Some(true));
        if !stale.is_empty() {
            self.storage.delete(&Vec::from_iter(stale.iter().map(|it| it.path().to_owned()))).await;
        }
        let is_open = |name: &Name| {
            let answer = name.answer();
            listed.binary_search_by(|file| file.path().cmp(&answer)).is_err()
        };
        let named = listed.iter().filter_map(|it| Some((Name::of_request(it.path())?, it.clone())));
        Ok(named.filter(|(name, _)| self.job.has_claimed(name.claim) && is_open(name)).collect())
    }

    async fn attend(&self, name: Name, file: FileHandle) -> Result<(), StorageError> {
        let path = name.answer();
        // Only one attempt creates it, however often the request is listed.
        if self.storage.create(&path, Answer::Taken(0).encode()).await? == Created::AlreadyThere {
            return Ok(());
        }
        let request = match files::check_size(self.storage.describe(file.path()), file.size_bytes())
        {
            Ok(()) => files::read(self.storage, file.path()).await,
            Err(error) => Err(error),
        };
        let answer = match (request, self.job.epoch()) {
            (Err(error), _) => Answer::Failed(format!("the job cannot read the request: {error}")),
            (Ok(None), _) => Answer::Withdrawn,
            (Ok(Some(_)), epoch) if epoch > name.epoch => Answer::Moved(epoch),
            (Ok(Some(request)), _) => self.carry_out(&path, request).await,
        };
        let mut written = self.storage.put(&path, answer.encode()).await;
        for millis in RETRIES {
            if written.as_ref().is_err_and(StorageError::is_retriable) {
                self.clock.sleep(Duration::from_millis(millis)).await;
                written = self.storage.put(&path, answer.encode()).await;
            }
        }
        written
    }

    /// The beats tell the asker a long savepoint from a job that has died.
    async fn carry_out(&self, answer: &str, request: Request) -> Answer {
        tracing::info!(?request, "took a request");
        let (mut outcome, mut beats) = (pin!(self.job.carry_out(request)), 0);
        loop {
            match future::select(&mut outcome, self.clock.sleep(BEAT)).await {
                Either::Left((outcome, _)) => {
                    return outcome.map_or_else(Answer::Failed, Answer::Done);
                }
                Either::Right(_) => beats += 1,
            }
            // A beat that fails is made up for by the next.
            let _ = self.storage.put(answer, Answer::Taken(beats).encode()).await;
        }
    }
}
