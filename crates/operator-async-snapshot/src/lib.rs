//! Runs an operator's own work in the async phase of a checkpoint, while its records keep flowing.
//!
//! At a barrier, the operator's **sync phase** hands owned values to a [`HookHandle`]. In the
//! **async phase** a [`Lane`] calls the operator's *hook*, an `async` closure, once with all the
//! work that no earlier call has covered. The [`Outcome`] says whether to acknowledge.
//!
//! | The hook | The checkpoint | The task | What is left in the `Vec` |
//! |---|---|---|---|
//! | returns `Ok` | may be acknowledged | lives | is dropped |
//! | returns [`HookError::Retriable`] | fails | lives | is offered again at the next checkpoint |
//! | is canceled by an abort | has failed already | lives | is offered again at the next checkpoint |
//! | returns [`HookError::Fatal`] or panics | fails, as do all later ones | fails | is replayed from the last checkpoint |
//!
//! Invariant: this crate knows no engine, starts no thread and does no I/O. The hook borrows
//! nothing from the operator, so it cannot see state from after its barrier.
//!
//! ```
//! use futures::executor::block_on;
//! use holdpoint_operator_async_snapshot::{Barrier, CheckpointId, Timestamp, hook};
//!
//! let (mut handle, lane) = hook(async |rows: &mut Vec<&str>, context| {
//!     context.attach(rows.join("+"));
//!     Ok(())
//! });
//! let thread = std::thread::spawn(|| block_on(lane.run()));
//!
//! handle.hand_over("a")?;
//! handle.hand_over("b")?;
//! let outcome = handle.begin(Barrier::new(CheckpointId::new(1), Timestamp::from_millis(0)));
//! handle.hand_over("after the barrier")?;
//! assert_eq!(block_on(outcome)?.attachment.as_deref(), Some(&b"a+b"[..]));
//!
//! drop(handle);
//! thread.join().unwrap()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod context;
mod error;
mod handle;
mod lane;
mod ledger;
mod notices;
mod outcome;

pub use context::{Barrier, Cancellation, HookContext};
pub use error::{BacklogFull, HookError, SnapshotError};
pub use handle::{HookBuilder, HookHandle, Notifier, hook};
pub use holdpoint_core::{CheckpointId, CheckpointKind, Timestamp};
pub use lane::Lane;
pub use ledger::HookReport;
pub use notices::Notices;
pub use outcome::{Declined, Outcome};
