//! A savepoint's way: its destination is checked, its checkpoint is pinned at the commit, and it
//! is copied once that checkpoint's output is published.

use std::sync::Arc;

use futures::channel::oneshot;
use holdpoint_checkpoint_store::PinnedCheckpoint;
use holdpoint_coordinator::Request;
use holdpoint_storage::{Storage, StorageError};

use crate::{Error, Host, Reply, RequestError};

/// A request for a savepoint.
#[derive(Debug)]
pub(crate) struct Order {
    pub(crate) location: String,
    pub(crate) request: Request,
    pub(crate) reply: Reply,
}

impl Order {
    pub(crate) fn stops(&self) -> bool {
        self.request != Request::Savepoint
    }

    pub(crate) fn refuse(self, cause: impl ToString) {
        let Self { location, reply, .. } = self;
        reply.send(Err(RequestError::Savepoint { location, cause: cause.to_string() }));
    }
}

/// Opens a destination. It is looked at first, so that a slip of the pen does not stop the job.
pub(crate) async fn open(host: &Host, location: &str) -> Result<Arc<dyn Storage>, StorageError> {
    let storage = (host.open)(location)?;
    if storage.list("").await?.is_empty() {
        return Ok(storage);
    }
    let cause = "it is not empty, and a savepoint needs a place of its own";
    Err(StorageError::refused(storage.location(), cause))
}

/// Copies on a task of its own, since checking gigabytes must not hold checkpoints up.
pub(crate) fn copy(
    host: &Host,
    pin: PinnedCheckpoint,
    to: Arc<dyn Storage>,
) -> impl Future<Output = Result<(), Error>> + use<> {
    let (done, result) = oneshot::channel();
    let lost = StorageError::unavailable(to.location(), "the copy was dropped before it ended");
    (host.spawn)(Box::pin(async move {
        let copied = pin.export(&*to).await;
        // Before the driver hears, so that its last commit cleans what the pin held.
        drop(pin);
        let _ = done.send(copied);
    }));
    async move { Ok(result.await.map_err(|_| lost)?.map(drop)?) }
}
