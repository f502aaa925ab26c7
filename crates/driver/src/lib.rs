//! Recovers a job, and runs its coordinator against a checkpoint store and a cleaner.
//!
//! [`recover`] gives a [`Plan`] for the workers and a [`Driver`], whose one future takes their
//! reports and the user's requests and gives commands. A sink keeps what it has yet to publish in
//! a [`Ledger`].
//!
//! Invariant: this crate has no executor, clock or randomness of its own. A [`Host`] supplies them,
//! so the runtime and the simulation run the same code. It does not know what workers do.
//!
//! ```
//! use std::{num::NonZeroU32, sync::Arc, thread};
//!
//! use futures::{channel::mpsc, executor::block_on};
//! use holdpoint_coordinator::{Command, Report};
//! use holdpoint_driver::{Host, Input, Options, Ending, Output, Recovery, recover};
//! use holdpoint_storage::MemoryStorage;
//!
//! let host = Host::new(|task| drop(thread::spawn(|| block_on(task))));
//! let options = Options::new("idle", Arc::new(MemoryStorage::default()), NonZeroU32::MIN, host);
//! let Recovery::Ready(plan, driver) = block_on(recover(options.clone()))? else { panic!() };
//!
//! // One worker with no input and no state.
//! let (reports, inputs) = mpsc::unbounded();
//! let report = |report| reports.unbounded_send(Input::Report(report)).unwrap();
//! report(Report::SourcesEnded { worker: 0 });
//! let outcome = block_on(driver.run(inputs, |output| match output {
//!     Output::Command(Command::Trigger(barrier)) => {
//!         report(Report::Acknowledged { id: barrier.id, worker: 0, parts: vec![], steps: vec![] });
//!     }
//!     Output::Command(Command::Committed(id)) => report(Report::Published { id, worker: 0 }),
//!     _ => {}
//! }))?;
//! assert_eq!(outcome, Ending::Finished(plan.first));
//! assert!(matches!(block_on(recover(options))?, Recovery::AlreadyFinished(_)));
//! # Ok::<(), holdpoint_driver::Error>(())
//! ```

mod closing;
mod driver;
mod error;
mod fit;
mod host;
mod ledger;
mod message;
mod options;
mod orphans;
mod plan;
mod recovery;
mod run;
mod savepoint;

pub use driver::Driver;
pub use error::{Error, RequestError};
pub use host::{Host, Task};
pub use ledger::Ledger;
pub use message::{Ending, Input, Output, Reply};
pub use options::{Options, StartMode};
pub use plan::{Note, Plan};
pub use recovery::{Recovery, claimant, has_finished, latest_epoch, recover};
