use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::channel::oneshot;
use holdpoint_core::CheckpointId;

use super::queue::{ChannelError, Demand, Outcome, Queue};

/// Sends records to a job: see [`Job::channel`](crate::Job::channel). Clones share the channel, and
/// its futures run on any executor.
///
/// Dropping every sender does not end the input, since the job would then finish for good.
pub struct ChannelSender<T>(pub(super) Arc<Queue<T>>);

impl<T> ChannelSender<T> {
    /// Waits for room, and adds `record` behind those that were sent before. If this future is
    /// dropped first, the record is not sent.
    ///
    /// Until the receipt has resolved, a crash of this process can lose the record.
    ///
    /// # Errors
    /// [`ChannelError::Closed`] if the job or the input has ended.
    pub async fn send(&self, record: T) -> Result<Receipt, ChannelError> {
        let queue = &*self.0;
        queue.room.acquire().await.map_err(|_| ChannelError::Closed)?.forget();
        let ((receipt, outcome), mut state) = (oneshot::channel(), queue.state.lock());
        if state.has_ended {
            return Err(ChannelError::Closed);
        }
        let number = state.first + state.records.len() as u64;
        state.records.push_back((record, receipt));
        let is_filling = state.records.len() > queue.capacity / 2;
        drop(state);
        // Only a checkpoint makes room.
        if is_filling {
            queue.reader.want_checkpoint(number);
        } else {
            queue.reader.waker.wake();
        }
        Ok(Receipt { number, reader: Some(Arc::clone(&queue.reader)), outcome })
    }

    /// Ends the input behind the records that were sent. Once all its inputs have ended, in every
    /// process, the job finishes and does not resume. To shut a service down, stop the job instead.
    pub fn end_input(&self) {
        self.0.end();
    }
}

impl<T> Clone for ChannelSender<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> fmt::Debug for ChannelSender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ChannelSender").field(&self.0).finish()
    }
}

/// Resolves to the committed checkpoint that has made a record durable, with all that was sent
/// before it. The record has then passed every step.
///
/// Awaiting it has the job take a checkpoint without waiting for its interval. Dropping it does
/// not take the record back.
#[derive(Debug)]
pub struct Receipt {
    number: u64,
    /// Until it has been asked for a checkpoint.
    reader: Option<Arc<Demand>>,
    outcome: oneshot::Receiver<Outcome>,
}

impl Future for Receipt {
    type Output = Result<CheckpointId, ChannelError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(reader) = self.reader.take() {
            reader.want_checkpoint(self.number);
        }
        self.outcome.poll_unpin(context).map(|it| it.unwrap_or(Err(ChannelError::OutcomeUnknown)))
    }
}
