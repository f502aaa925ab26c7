use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{BoxFuture, maybe_done};
use holdpoint_core::CheckpointId;

use crate::ledger::{Ledger, Verdict};
use crate::{Cancellation, HookError, HookReport, SnapshotError};

/// Why a hook and an upload gave no acknowledgement, and what they leave to clean up.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct Declined<T> {
    /// The first failure.
    pub error: SnapshotError,
    /// The upload's result, if it had finished. The engine should discard its private files.
    pub uploaded: Option<T>,
}

/// How the hook fared in one checkpoint: a future that is `Send` and runs none of the hook itself.
///
/// An abort ends it at once, even while the hook blocks its thread. Dropping it cancels the hook.
#[must_use = "dropping an outcome cancels its hook"]
pub struct Outcome {
    checkpoint: CheckpointId,
    opened: Result<Opened, SnapshotError>,
}

struct Opened {
    verdict: oneshot::Receiver<Verdict>,
    cancellation: Cancellation,
    ledger: Arc<Ledger>,
}

impl Outcome {
    pub(crate) fn new(
        checkpoint: CheckpointId,
        begun: Result<(oneshot::Receiver<Verdict>, Cancellation), SnapshotError>,
        ledger: Arc<Ledger>,
    ) -> Self {
        let opened = begun.map(|(verdict, cancellation)| Opened { verdict, cancellation, ledger });
        Self { checkpoint, opened }
    }

    /// Runs `upload` while the hook runs, and succeeds when both have: the time to acknowledge.
    ///
    /// # Errors
    ///
    /// As soon as either fails or the checkpoint is aborted. The other is then canceled.
    pub async fn join<T>(
        mut self,
        upload: impl Future<Output = Result<T, HookError>>,
    ) -> Result<(HookReport, T), Declined<T>> {
        let checkpoint = self.checkpoint;
        let mut canceled: BoxFuture<'_, ()> = match &self.opened {
            Ok(opened) => opened.cancellation.canceled().boxed(),
            Err(error) => return Err(Declined { error: error.clone(), uploaded: None }),
        };
        let mut upload = pin!(maybe_done(upload));
        let (mut report, mut uploaded) = (None, None);
        let ended = poll_fn(|cx| {
            if report.is_none()
                && let Poll::Ready(verdict) = self.poll_verdict(cx)
            {
                report = Some(verdict?);
            }
            if canceled.poll_unpin(cx).is_ready() {
                return Poll::Ready(Err(SnapshotError::Aborted { checkpoint }));
            }
            if uploaded.is_none() && upload.as_mut().poll(cx).is_ready() {
                let result = upload.as_mut().take_output().transpose();
                uploaded = result.map_err(|error| error.at(checkpoint))?;
            }
            match report.take_if(|_| uploaded.is_some()) {
                Some(report) => Poll::Ready(Ok((report, uploaded.take().expect("it is there")))),
                None => Poll::Pending,
            }
        })
        .await;
        ended.map_err(|error| Declined { error, uploaded })
    }

    fn poll_verdict(&mut self, cx: &mut Context<'_>) -> Poll<Verdict> {
        let opened = self.opened.as_mut().map_err(|error| error.clone())?;
        Poll::Ready(match ready!(opened.verdict.poll_unpin(cx)) {
            Ok(fatal @ Err(SnapshotError::Fatal { .. })) => fatal,
            Ok(verdict) if !opened.cancellation.is_canceled() => verdict,
            _ => Err(SnapshotError::Aborted { checkpoint: self.checkpoint }),
        })
    }
}

impl Future for Outcome {
    type Output = Result<HookReport, SnapshotError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.get_mut().poll_verdict(cx)
    }
}

impl Drop for Outcome {
    fn drop(&mut self) {
        if let Ok(opened) = &self.opened {
            opened.ledger.forget(self.checkpoint);
        }
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcome").field("checkpoint", &self.checkpoint).finish_non_exhaustive()
    }
}
