use std::sync::Arc;

use futures::StreamExt;
use futures::channel::mpsc;
use holdpoint_driver::Ledger;
use holdpoint_operator_async_snapshot::{HookContext, HookError};
use parking_lot::Mutex;

use super::{Publisher, Sink, SinkWriter};
use crate::flow::{Batch, NodeResult};
use crate::step::{Step, encode_section};
use crate::worker::Receipt;
use crate::{BoxError, Hook, Output, StepContext, StepSnapshot};

/// The section that holds what is prepared and not yet published.
const COMMITS: &str = "commits";

/// Takes a sink's output through its four steps. Preparing is an async hook like any other.
pub(crate) struct SinkStep<T, S: Sink<T>> {
    writer: S::Writer,
    prepare: Hook<<S::Writer as SinkWriter<T>>::Sealed>,
    /// Holds a notice for each commit at most, and a publisher that lags holds commits back.
    publish: mpsc::UnboundedSender<Receipt>,
}

struct Staging<P: Publisher> {
    publisher: P,
    ledger: Ledger<P::Commit>,
}

impl<T: 'static, S: Sink<T>> SinkStep<T, S> {
    pub(crate) fn open(sink: S, context: &mut StepContext) -> NodeResult<Self> {
        let (writer, mut publisher) = sink.open(context)?;
        if !context.run.plan.published {
            let saved = context.saved().each::<Vec<_>>(COMMITS, |old| context.owns(old.into()))?;
            saved.iter().flatten().try_for_each(|commit| publisher.publish(commit))?;
        }
        publisher.discard_stale()?;

        let staging = Arc::new(Mutex::new(Staging { publisher, ledger: Ledger::default() }));
        let preparing = Arc::clone(&staging);
        let prepare = context.hook_into(Some(COMMITS), async move |sealed, context| {
            preparing.lock().prepare(sealed, context)
        });
        let (publish, mut receipts) = mpsc::unbounded::<Receipt>();
        context.spawn_thread("publish", async move || {
            while let Some(receipt) = receipts.next().await {
                staging.lock().publish(receipt)?;
            }
            Ok(())
        });
        Ok(Self { writer, prepare, publish })
    }
}

impl<P: Publisher> Staging<P> {
    fn prepare(
        &mut self,
        sealed: &mut Vec<P::Sealed>,
        context: &HookContext,
    ) -> Result<(), HookError> {
        while let Some(oldest) = sealed.first_mut() {
            let commit = self.publisher.prepare(oldest, context)?;
            self.ledger.prepared(context.checkpoint(), commit);
            sealed.remove(0);
        }
        let unpublished: Vec<_> = self.ledger.unpublished().map(|(_, commit)| commit).collect();
        context.attach(encode_section(&unpublished).map_err(HookError::fatal)?);
        Ok(())
    }

    fn publish(&mut self, receipt: Receipt) -> Result<(), BoxError> {
        self.ledger.publish(receipt.id(), |commit| self.publisher.publish(commit))?;
        receipt.settle();
        Ok(())
    }
}

impl<T: 'static, S: Sink<T>> Step<T> for SinkStep<T, S> {
    type Output = ();

    fn push(&mut self, batch: Batch<T>, _: &mut Output<()>) -> NodeResult<()> {
        self.writer.write(batch.records)
    }

    fn is_full(&self) -> bool {
        self.writer.is_full()
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> NodeResult<()> {
        self.writer
            .seal(snapshot.checkpoint())?
            .map_or(Ok(()), |sealed| self.prepare.hand_over(sealed))
    }

    fn publish(&mut self, receipt: &Receipt) {
        // If the publisher has gone, its error is failing the job.
        let _ = self.publish.unbounded_send(receipt.hold());
    }
}
