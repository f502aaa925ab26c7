use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use holdpoint_checkpoint_store::StoreOptions;
use holdpoint_core::{Clock, SystemClock};
use holdpoint_storage::{Storage, StorageError};

/// Work to be run to its end in the background.
pub type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

type Opener = dyn Fn(&str) -> Result<Arc<dyn Storage>, StorageError> + Send + Sync;

/// All that the driver takes from its surroundings, so that a simulation can supply its own.
#[derive(Clone)]
#[must_use]
pub struct Host {
    pub(crate) spawn: Arc<dyn Fn(Task) + Send + Sync>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) open: Arc<Opener>,
    nonce: Option<Arc<dyn Fn() -> u64 + Send + Sync>>,
}

impl Host {
    /// A host that gives the cleaner and savepoint copies to `spawn`.
    pub fn new(spawn: impl Fn(Task) + Send + Sync + 'static) -> Self {
        Self {
            spawn: Arc::new(spawn),
            clock: Arc::new(SystemClock),
            open: Arc::new(holdpoint_storage::open),
            nonce: None,
        }
    }

    /// The clock for intervals, timeouts and retries. The default is the system's.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// How the location of a savepoint is opened. The default is [`holdpoint_storage::open`].
    pub fn opener(
        self,
        open: impl Fn(&str) -> Result<Arc<dyn Storage>, StorageError> + Send + Sync + 'static,
    ) -> Self {
        Self { open: Arc::new(open), ..self }
    }

    /// Draws the number by which a run knows its claim and names a new history. No two runs may
    /// get the same. The default is the system's randomness.
    pub fn nonce(self, draw: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        Self { nonce: Some(Arc::new(draw)), ..self }
    }

    pub(crate) fn store_options(&self) -> StoreOptions {
        let open = self.open.clone();
        let options = StoreOptions::default().clock(self.clock.clone()).opener(move |at| open(at));
        match &self.nonce {
            Some(draw) => options.nonce(draw()),
            None => options,
        }
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("clock", &self.clock).finish_non_exhaustive()
    }
}
