use std::iter;
use std::sync::Arc;

use futures::StreamExt;
use futures::channel::mpsc;
use holdpoint_core::Timestamp;
use holdpoint_driver::Ledger;
use holdpoint_operator_async_snapshot::{HookContext, HookError};
use parking_lot::Mutex;

use super::restored::{self, COMMITS};
use super::{Publisher, Sink, SinkWriter};
use crate::error::BoxError;
use crate::node::NodeResult;
use crate::records::Batch;
use crate::scope::Receipt;
use crate::step::{
    Checkpoints, Emitter, Hook, Progress, Records, StepContext, SyncPhase, encode_section,
};

/// Takes a sink's output through its four steps. Preparing is an async hook like any other.
pub struct SinkStep<T, S: Sink<T>> {
    writer: S::Writer,
    staging: Arc<Mutex<Staging<S::Publisher>>>,
    prepare: Hook<<S::Writer as SinkWriter<T>>::Sealed>,
    /// Holds a notice for each commit at most, and a publisher that lags holds commits back.
    publish: mpsc::UnboundedSender<Receipt>,
}

struct Staging<P: Publisher> {
    publisher: P,
    ledger: Ledger<P::Commit>,
}

impl<T: 'static, S: Sink<T>> SinkStep<T, S> {
    /// Opens `sink`, and publishes its restored commits.
    pub fn open(sink: S, context: &mut StepContext) -> NodeResult<Self> {
        let (writer, mut publisher) = sink.open(context)?;
        restored::publish(&mut publisher, context)?;

        let staging = Arc::new(Mutex::new(Staging { publisher, ledger: Ledger::default() }));
        let (preparing, publishing) = (Arc::clone(&staging), Arc::clone(&staging));
        let prepare = context.hook_into(Some(COMMITS), async move |sealed, context| {
            preparing.lock().prepare(sealed, context)
        });
        let (publish, mut receipts) = mpsc::unbounded::<Receipt>();
        context.spawn_thread("publish", async move || {
            while let Some(receipt) = receipts.next().await {
                publishing.lock().publish(receipt)?;
            }
            Ok(())
        });
        Ok(Self { writer, staging, prepare, publish })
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

impl<T: 'static, S: Sink<T>> Records<T> for SinkStep<T, S> {
    type Output = ();

    fn push(&mut self, batch: Batch<T>, _: &mut Emitter<()>) -> NodeResult<()> {
        let count = batch.len();
        let times = batch.stamps.iter().map(|stamp| stamp.time()).chain(iter::repeat(None));
        self.writer.write_timed(batch.records, &mut times.take(count))
    }

    fn advance(&mut self, to: Timestamp, _: &mut Emitter<()>) -> NodeResult<Progress> {
        self.writer.on_watermark(to);
        Ok(Progress::Done)
    }

    fn is_full(&self) -> bool {
        self.writer.is_full()
    }
}

impl<T: 'static, S: Sink<T>> Checkpoints for SinkStep<T, S> {
    /// Any earlier, one worker could take what another has yet to publish for stale.
    fn start(&mut self) -> NodeResult<()> {
        self.staging.lock().publisher.discard_stale()
    }

    fn snapshot(&mut self, snapshot: &mut SyncPhase) -> NodeResult<()> {
        self.writer.snapshot(snapshot)?;
        self.writer
            .seal(snapshot.checkpoint())?
            .map_or(Ok(()), |sealed| self.prepare.hand_over(sealed))
    }

    fn publish(&mut self, receipt: &Receipt) {
        // If the publisher has gone, its error is failing the job.
        let _ = self.publish.unbounded_send(receipt.hold());
    }
}
