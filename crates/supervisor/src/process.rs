//! All that a supervisor takes from its surroundings.

use std::sync::Arc;
use std::time::Duration;

use holdpoint_coordinator::CheckpointStats;
use holdpoint_driver::{Host, Options, Plan};
use holdpoint_storage::{Storage, StorageError};
use holdpoint_worker::api::Error;
use holdpoint_worker::{Executor, Run};

use crate::message::Message;
use crate::outcome::Phase;
use crate::restart::RestartPolicy;

/// The options that a supervisor acts on.
#[derive(Clone, Debug)]
pub struct Settings {
    /// This process's index. Process 0 recovers and coordinates.
    pub process: usize,
    /// How many processes the job has.
    pub processes: usize,
    /// What follows a failure.
    pub restart: RestartPolicy,
    /// How long a stop or a cancel may take, not counting the copying of savepoints.
    pub stop_timeout: Duration,
    /// How long one call to storage may take.
    pub storage_timeout: Duration,
    /// A random number. No two processes may have one that is near another's.
    pub first_nonce: u64,
}

/// Opens the location of a savepoint or a claimed snapshot.
pub type Opener = Arc<dyn Fn(&str) -> Result<Arc<dyn Storage>, StorageError> + Send + Sync>;

/// One process of a job: its threads, its links to the others, and whoever watches it.
///
/// It wakes [the supervisor](crate::Requests::waker) when a link has news.
pub trait Process {
    /// Opens the job's checkpoint location, anew for each run.
    fn storage(&mut self) -> Result<Arc<dyn Storage>, Error>;

    /// Makes an executor for the next run.
    fn begin_run(&mut self) -> Result<Arc<dyn Executor>, Error>;

    /// How other locations are opened.
    fn opener(&self) -> Opener;

    /// The job, as the driver is to recover and coordinate it.
    fn driver_options(&self, storage: Arc<dyn Storage>, host: Host) -> Options;

    /// Starts this process's workers, connected to the others over the present links.
    fn start_workers(&mut self, run: &Arc<Run>) -> Result<(), Error>;

    /// Waits for the workers, which have been halted. Then closes every link and the executor.
    fn end_run(&mut self) -> impl Future<Output = ()>;

    /// Looks for the `missing` peers, and returns one to which there is a new link. That replaces
    /// any earlier link to it. An error says that this process and a peer do not belong together.
    fn next_link(&mut self, missing: &[usize]) -> Result<Option<usize>, Error>;

    /// The next message on any link, or why a link was lost, which is the last that is heard of it.
    fn receive(&mut self) -> Option<(usize, Result<Message, String>)>;

    /// A message that cannot be sent shows as the link being lost.
    fn send(&mut self, peer: usize, message: &Message);

    /// Takes what a status page should show.
    fn observe(&mut self, news: News<'_>);
}

/// What a supervisor tells whoever watches the job.
#[derive(Debug)]
pub enum News<'a> {
    /// What the job is doing. It is repeated about once a second.
    Phase(Phase),
    /// Workers start from this plan.
    Starting(&'a Plan),
    /// A checkpoint was triggered or has ended.
    Checkpoint(CheckpointStats),
    /// How many files wait to be deleted, and how many were given up.
    Cleaner(usize, u64),
    /// Something that the user should know.
    Note(String),
    /// A run has ended for this reason, and another will follow.
    Restarting(String),
}
