//! Keeps many records in flight on one thread while their state is on disk or far away.
//!
//! A [`Controller`] runs an `async` closure, a *task*, for each record. Tasks of one key run one
//! after another, in order; tasks of different keys overlap. A task may await any future. Its
//! [state requests](Task::request) go to the back end in batches: when a batch is full, at once
//! when the thread would otherwise idle, and after a timeout at the latest.
//!
//! An engine must [drain](Controller::drain) before it passes a barrier on, so that each record and
//! its output fall on the same side of it. For a watermark: drain, submit the timers that are due,
//! drain again, and only then pass it on.
//!
//! Invariant: this crate does not know what a request means, and starts no thread. Tasks run only
//! inside calls to the controller, so they need not be `Send`.
//!
//! ```
//! use std::{cell::RefCell, rc::Rc};
//! use holdpoint_async_state::Controller;
//!
//! // The back end answers a batch of requests in one trip.
//! let mut controller = Controller::new(|words: Vec<&'static str>| async move {
//!     Ok(words.into_iter().map(str::len).collect())
//! });
//! let lengths = Rc::new(RefCell::new(Vec::new()));
//! for (key, word) in [('a', "apple"), ('a', "ant"), ('b', "banana")] {
//!     let lengths = Rc::clone(&lengths);
//!     controller.submit(key, async move |task| {
//!         let length = task.request(word).await;
//!         lengths.borrow_mut().push(length);
//!         Ok(())
//!     })?;
//! }
//! controller.drain()?;
//! // "ant" waited for "apple", which shared a trip with "banana".
//! assert_eq!(*lengths.borrow(), [5, 6, 3]);
//! assert_eq!(controller.stats().batches, 2);
//! # Ok::<(), holdpoint_async_state::Error>(())
//! ```

mod builder;
mod controller;
mod error;
mod scheduler;
mod slots;
mod stats;
mod task;

pub use builder::ControllerBuilder;
pub use controller::Controller;
pub use error::{BoxError, Error};
pub use holdpoint_core::{Clock, Sleep, Timestamp};
pub use stats::ControllerStats;
pub use task::{Answer, Task};
