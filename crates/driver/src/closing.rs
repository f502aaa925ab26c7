//! The last commit of a run, and what the run's end is called.

use std::sync::Arc;
use std::time::Duration;

use holdpoint_checkpoint_store::{CheckpointStore, Cleaner, DurableStore};
use holdpoint_coordinator::Refusal;
use holdpoint_core::{Clock, JobStatus};

use crate::{Ending, Error, Reply, RequestError};

/// The waits between tries of a last commit that certainly failed. Beyond them it is a restart's
/// turn, which finds all output published and records that.
const RETRIES: [u64; 4] = [50, 200, 800, 3200];

/// Records what is published, sweeps, and waits for the cleaner.
pub(crate) async fn close(
    store: DurableStore,
    cleaner: Cleaner,
    clock: Arc<dyn Clock>,
    ended: Result<Ending, Error>,
) -> Result<Ending, Error> {
    let status = match &ended {
        Ok(Ending::Finished(_)) => JobStatus::Finished,
        Ok(Ending::Stopped(_)) => JobStatus::Suspended,
        Ok(Ending::Canceled) => JobStatus::Canceled,
        Err(_) => JobStatus::Failed,
    };
    let result = match ended {
        Err(error) if error.is_fenced() => Err(error),
        Ok(Ending::Finished(_) | Ending::Stopped(_)) => {
            let mut closed = store.shut_down(status, &cleaner).await;
            for millis in RETRIES {
                if closed.as_ref().is_err_and(|error| error.is_retriable() && !error.is_stop()) {
                    clock.sleep(Duration::from_millis(millis)).await;
                    closed = store.shut_down(status, &cleaner).await;
                }
            }
            closed.map_err(Error::from).and(ended)
        }
        // Nothing was promised, so a last commit that fails changes nothing.
        _ => match store.shut_down(status, &cleaner).await.map_err(Error::from) {
            Err(error) if error.is_fenced() && ended.is_err() => Err(error),
            _ => ended,
        },
    };
    cleaner.idle().await;
    match result {
        Err(error) => Err(error.explained(&store).await),
        ended => ended,
    }
}

/// A request to stop, which is answered when the job has ended.
#[derive(Debug)]
pub(crate) struct Stop {
    pub(crate) reply: Reply,
    pub(crate) savepoint: Option<(String, Saved)>,
}

/// What became of the savepoint of a [`Stop`].
#[derive(Debug)]
pub(crate) enum Saved {
    Complete,
    /// The checkpoint was never committed.
    NotBegun,
    Failed(Error),
}

/// Answers the requests to stop, and returns the job's result: a failure if one of their
/// savepoints is missing, and one that names the savepoint.
pub(crate) fn answer(stops: Vec<Stop>, ended: Result<Ending, Error>) -> Result<Ending, Error> {
    let mut named = None;
    for Stop { reply, savepoint } in stops {
        let result = match savepoint {
            None => ended.clone(),
            Some((savepoint, saved)) => {
                let complete = matches!(saved, Saved::Complete);
                let result = match saved {
                    Saved::Failed(error) => ended.clone().and(Err(error)),
                    Saved::Complete | Saved::NotBegun => ended.clone(),
                };
                let result = result.map_err(|cause| Error::Stop {
                    savepoint,
                    complete,
                    cause: cause.into(),
                });
                named = named.or(result.clone().err());
                result
            }
        };
        reply.send(match result {
            Ok(Ending::Finished(id) | Ending::Stopped(id)) => Ok(id),
            Ok(Ending::Canceled) => Err(Refusal::Ending.into()),
            Err(error) => Err(RequestError::Failed(error)),
        });
    }
    named.map_or(ended, Err)
}
