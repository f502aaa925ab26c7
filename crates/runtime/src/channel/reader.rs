use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;
use std::time::Duration;

use holdpoint_core::CheckpointId;
use holdpoint_worker::Classify;
use holdpoint_worker::api::{
    BoxError, Error, ReadStatus, Source, SourceContext, SourceOutput, SourceReader, StepSnapshot,
};

use super::queue::Queue;

/// The job's end of a [channel](crate::Job::channel). Give a clone to [`Flow::source`](crate::Flow::source).
///
/// The first worker of the process reads it, so records keep their order.
pub struct ChannelSource<T>(pub(super) Arc<Queue<T>>);

/// A channel's id, and the number of its next record.
type Position = (u64, u64);

impl<T: Clone + 'static> Source for ChannelSource<T> {
    type Record = T;
    type Position = Position;
    type Reader = ChannelReader<T>;

    fn open(
        self,
        context: &mut SourceContext<'_>,
        saved: Vec<Position>,
    ) -> Result<ChannelReader<T>, BoxError> {
        if context.worker() != context.local_workers().start {
            return Ok(ChannelReader(None));
        }
        let Self(queue) = self;
        let mut state = queue.state.lock();
        if std::mem::replace(&mut state.has_reader, true) {
            return Err(Error::usage("another source reads its channel already").into());
        }
        // The last run may have committed a checkpoint without hearing of it.
        let saved = saved.into_iter().find(|(id, _)| *id == queue.id);
        let next = saved.map_or(0, |(_, next)| next).max(state.first);
        drop(state);
        let (waker, barriers) = (context.waker(), VecDeque::new());
        Ok(ChannelReader(Some(Reading { queue, waker, next, barriers, has_asked: false })))
    }
}

impl<T> Clone for ChannelSource<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> fmt::Debug for ChannelSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ChannelSource").field(&self.0).finish()
    }
}

/// One worker's reader of a [`ChannelSource`].
pub struct ChannelReader<T>(Option<Reading<T>>);

struct Reading<T> {
    queue: Arc<Queue<T>>,
    waker: Waker,
    next: u64,
    /// The checkpoints under way, each with the number of the first record that it lacks.
    barriers: VecDeque<(CheckpointId, u64)>,
    /// Whether a checkpoint was asked for since the last barrier.
    has_asked: bool,
}

impl<T: Clone + 'static> SourceReader for ChannelReader<T> {
    type Record = T;
    type Position = Position;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus, BoxError> {
        let Some(Reading { queue, waker, next, barriers, has_asked }) = &mut self.0 else {
            return Ok(ReadStatus::End);
        };
        queue.reader.waker.register(waker);
        let state = queue.state.lock();
        let unread = state.records.iter().skip((*next - state.first) as usize);
        let (count, has_more) = (unread.len().min(out.wanted()), unread.len() > out.wanted());
        unread.take(count).for_each(|(record, _)| out.push(record.clone()));
        *next += count as u64;

        // After the end there is no further read at which to ask.
        let wanted = match state.has_ended {
            true => *next,
            false => queue.reader.wanted_below.load(Ordering::SeqCst).min(*next),
        };
        let covered = barriers.back().map_or(state.first, |(_, next)| *next);
        if wanted > covered && !std::mem::replace(has_asked, true) {
            out.want_checkpoint();
        }
        Ok(match (has_more, state.has_ended) {
            (true, _) => ReadStatus::More,
            (false, true) => ReadStatus::End,
            (false, false) => ReadStatus::Wait(Duration::MAX),
        })
    }

    fn positions(&mut self) -> Vec<Position> {
        self.0.iter().map(|reading| (reading.queue.id, reading.next)).collect()
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        if let Some(Reading { queue, next, barriers, has_asked, .. }) = &mut self.0 {
            barriers.push_back((snapshot.checkpoint(), *next));
            let unsaved = &mut queue.state.lock().unsaved;
            (*unsaved, *has_asked) = ((*next).max(*unsaved), false);
        }
        Ok(())
    }

    fn committed(&mut self, id: CheckpointId) -> Result<(), BoxError> {
        if let Some(Reading { queue, barriers, .. }) = &mut self.0 {
            let covered = barriers.partition_point(|(barrier, _)| *barrier <= id);
            if let Some((_, next)) = barriers.drain(..covered).next_back() {
                queue.confirm(next, id);
            }
        }
        Ok(())
    }

    fn aborted(&mut self, id: CheckpointId) {
        if let Some(Reading { barriers, waker, .. }) = &mut self.0 {
            barriers.retain(|(barrier, _)| *barrier != id);
            // The next read asks for another.
            waker.wake_by_ref();
        }
    }
}

impl<T> Drop for Reading<T> {
    fn drop(&mut self) {
        self.queue.state.lock().has_reader = false;
    }
}

impl<T> fmt::Debug for ChannelReader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelReader").finish_non_exhaustive()
    }
}
