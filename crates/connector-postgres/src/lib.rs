//! Writes records to PostgreSQL exactly once: appended, or upserted and deleted by key.
//!
//! Rows wait in the checkpoint. Once that commits, each worker writes its part in transactions that
//! lock a *marker* row, read from it how far the worker has come, write the next rows, and advance
//! it. So whoever is unsure whether a transaction committed takes the lock and reads.
//!
//! Invariant: the address of the database, which may hold a password, is in no checkpoint or error.
//!
//! ```no_run
//! use holdpoint_connector_postgres::{Database, PostgresSink};
//! use holdpoint_runtime::Stream;
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Total {
//!     customer: String,
//!     cents: u64,
//! }
//!
//! # fn steps(totals: Stream<Total>) -> Result<(), Box<dyn std::error::Error>> {
//! let database = Database::new("postgres://shop@localhost/shop")?;
//! totals.sink("totals", PostgresSink::new(&database, "totals").upsert(["customer"]));
//! # Ok(()) }
//! ```

mod commit;
mod database;
mod encode;
mod error;
mod fields;
mod marker;
mod name;
mod publisher;
mod rows;
mod session;
mod sink;
mod table;
mod tls;
mod writer;

pub use database::Database;
pub use error::PostgresError;
#[doc(inline)]
pub use holdpoint_columns::Columns;
pub use sink::PostgresSink;
