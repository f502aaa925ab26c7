//! A source that the job's own program sends records to.
//!
//! Records are numbered, and stay in the channel until a checkpoint that covers them is committed.
//! So a job that starts again by itself reads them again, as it would a file.
//!
//! ```text
//!   durable, and gone │ behind a barrier │ read │ waiting │ room
//!                   first                      next      end
//! ```

mod queue;
mod reader;
mod sender;

use std::sync::Arc;

pub use reader::ChannelSource;
pub use sender::{ChannelSender, Receipt};

pub use self::queue::ChannelError;
pub(crate) use self::queue::Close;
use self::queue::Queue;

/// The two ends, and what the job calls when it is over.
pub(crate) fn channel<T: Send + 'static>(
    capacity: usize,
) -> (ChannelSender<T>, ChannelSource<T>, Arc<dyn Close>) {
    let queue = Arc::new(Queue::new(capacity));
    (ChannelSender(Arc::clone(&queue)), ChannelSource(Arc::clone(&queue)), queue)
}
