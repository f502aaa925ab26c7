//! One open object: a thread that reads ahead, and the block that is being pushed.

use std::io;
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::task::Waker;
use std::thread;

use super::blocks::{Block, Order, Places};
use super::position::ObjectPosition;
use crate::input::Problem;
use crate::source::plan::{Output, Plan};

const BLOCKS_AHEAD: usize = 4;

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    More,
    /// The thread wakes the worker when it has more.
    Waiting,
    Ended,
}

/// Dropping it ends the thread at its next block.
pub(super) struct Download {
    /// `None` is the end. A thread that panics must not pass for that.
    blocks: Receiver<Result<Option<Block>, Problem>>,
    /// With how many of its places, and of its rows, have been pushed.
    block: Option<(Block, usize, usize)>,
}

impl Download {
    pub(super) fn start(order: Order, waker: Waker) -> io::Result<Self> {
        let (sender, blocks) = sync_channel(BLOCKS_AHEAD);
        thread::Builder::new().name("holdpoint-fetch".to_owned()).spawn(move || {
            let send = |message| sender.send(message).inspect(|()| waker.wake_by_ref()).is_ok();
            send(order.read(&mut |block| send(Ok(Some(block)))).map(|()| None));
        })?;
        Ok(Self { blocks, block: None })
    }

    /// Pushes the next rows, and notes them in `position`.
    pub(super) fn read<T>(
        &mut self,
        plan: &Plan<T>,
        position: &mut ObjectPosition,
        out: &mut impl Output<T>,
    ) -> Result<Turn, Problem> {
        let (ObjectPosition { url, progress, .. }, wanted) = (position, out.wanted());
        let (block, place, row) = match &mut self.block {
            Some(block) => block,
            none => match self.blocks.try_recv() {
                Ok(Ok(Some(block))) => none.insert((block, 0, 0)),
                Ok(ended) => return ended.map(|_| Turn::Ended),
                Err(TryRecvError::Empty) => return Ok(Turn::Waiting),
                Err(TryRecvError::Disconnected) => {
                    return Err(Problem::Io(io::Error::other("its thread has died")));
                }
            },
        };
        // A job that fails takes no checkpoint, so a turn's rows are noted together.
        let is_spent = match &mut block.places {
            Places::Text { lines, encoding, .. } => {
                for line in lines[*place..].iter_mut().take(wanted) {
                    let at = || (url.clone(), line.number);
                    let record = match line.bad.take() {
                        Some(bad) => plan.reject(bad, at()),
                        None => plan.record(&block.rows.get(std::mem::replace(row, *row + 1)), at),
                    };
                    out.push(record.map_err(Problem::BadRow)?);
                    *place += 1;
                }
                if let Some(last) = lines[..*place].last() {
                    progress.text = Some((last.after, encoding.to_string()));
                }
                *place == lines.len()
            }
            #[cfg(feature = "parquet")]
            Places::Parquet { first, total } => {
                for next in (*row..block.rows.len()).take(wanted) {
                    let record = plan
                        .record(&block.rows.get(next), || (url.clone(), *first + next as u64 + 1));
                    out.push(record.map_err(Problem::BadRow)?);
                    *row += 1;
                }
                progress.rows.add(*first..*first + *row as u64);
                progress.total = Some(*total);
                *row == block.rows.len()
            }
        };
        if is_spent {
            self.block = None;
        }
        Ok(Turn::More)
    }
}
