use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use holdpoint_coordinator::Report;
use holdpoint_core::CheckpointId;
use holdpoint_mailbox_batching::BatchRunner;

use super::Scope;

/// A duty to publish up to a checkpoint. The worker reports success once every copy is settled, so
/// one that is dropped, as after a failure, keeps it silent.
pub struct Receipt {
    id: CheckpointId,
    unsettled: Arc<AtomicUsize>,
    runner: BatchRunner<Scope>,
}

impl Receipt {
    pub(crate) fn new(id: CheckpointId, runner: BatchRunner<Scope>) -> Self {
        Self { id, unsettled: Arc::new(1.into()), runner }
    }

    pub(crate) fn id(&self) -> CheckpointId {
        self.id
    }

    pub(crate) fn hold(&self) -> Self {
        self.unsettled.fetch_add(1, Ordering::AcqRel);
        Self { id: self.id, unsettled: Arc::clone(&self.unsettled), runner: self.runner.clone() }
    }

    pub(crate) fn settle(self) {
        let id = self.id;
        if self.unsettled.fetch_sub(1, Ordering::AcqRel) == 1 {
            // A closed mailbox means that the worker has stopped.
            let _ = self.runner.submit(move |scope: &mut Scope| {
                scope.report(Report::Published { id, worker: scope.worker as u32 });
            });
        }
    }
}
