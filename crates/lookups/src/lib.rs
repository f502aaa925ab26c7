//! Takes a lookup of a key's value to the worker that owns the key, and its answer back.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! Each process has one [`Lookups`], where callers wait, and each worker of a run has a [`Router`].
//! The router of a process's first worker sends that process's questions on. The owner's router
//! keeps a question until its step takes it from its [`Questions`]. A lookup changes nothing, so a
//! new run just asks again all that the last one left unanswered.
//!
//! Invariant: this crate knows neither the types of keys and values, nor how a message travels.
//!
//! ```
//! use std::{sync::Arc, task::Waker};
//!
//! use holdpoint_lookups::{Lookups, Question, Router};
//!
//! let lookups = Arc::new(Lookups::default());
//! let answer = lookups.ask(Question::new("totals", "value", "Ada")?);
//!
//! let router = Router::new(0, 1, Some((Arc::clone(&lookups), Waker::noop().clone())));
//! let totals = router.serve("totals");
//! router.outgoing().into_iter().for_each(|message| router.receive(message));
//! totals.next().expect("it has arrived").answer(Ok(None));
//! router.outgoing().into_iter().for_each(|message| router.receive(message));
//! assert_eq!(futures::executor::block_on(answer), Some(Ok(None)));
//! # Ok::<(), String>(())
//! ```

mod callers;
mod question;
mod router;

pub use callers::Lookups;
pub use question::{Answer, Question};
pub use router::{Asked, Message, Questions, Router};
