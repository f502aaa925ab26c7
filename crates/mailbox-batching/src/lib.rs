//! A task's mailbox, which any thread posts to and one thread drains, and a runner that puts many
//! callbacks in one mail.
//!
//! Mail and callbacks are closures that get the task's own context, `&mut C`, so that context needs
//! no lock. Callbacks run as soon as possible, in order and once each. Nothing waits to fill a batch:
//!
//! 1. If any callback waits, there is a mail for it.
//! 2. At most one such mail is queued at a time.
//! 3. A mail runs at most N callbacks, so other mail gets its turn.
//!
//! A mail that has started is no longer "the one mail", and a yield from inside it carries on with
//! the same queue. So a callback can wait for another, wherever that one stands.
//!
//! Invariant: this crate knows nothing of checkpoints, and starts no thread.
//!
//! ```
//! use holdpoint_mailbox_batching::Mailbox;
//!
//! let mailbox = Mailbox::<Vec<u32>>::new();
//! let runner = mailbox.runner();
//! std::thread::spawn(move || (0..3).try_for_each(|n| runner.submit(move |seen| seen.push(n)).ok()));
//!
//! let mut seen = Vec::new();
//! while seen.len() < 3 {
//!     mailbox.wait(None);
//!     mailbox.drain(&mut seen)?;
//! }
//! assert_eq!(seen, [0, 1, 2]);
//! # Ok::<(), holdpoint_mailbox_batching::MailError>(())
//! ```

mod error;
mod mailbox;
mod sync;

pub use error::{MailError, Refused};
pub use mailbox::{BatchRunner, MailSender, Mailbox, MailboxBuilder, MailboxStats};
