//! Turns a user's records into the rows of a table.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! [`columns_of`] learns the columns from the type, before there is any record. A [`Packer`] checks each
//! record against them and packs its values. [`Packed`] reads them back without the type, even in a
//! later program.
//!
//! Invariant: a value that does not fit its column is an error, and is never rounded or cut.
//!
//! ```
//! #[derive(serde::Deserialize)]
//! struct Order {
//!     customer: String,
//!     cents: u64,
//! }
//!
//! let columns = holdpoint_columns::columns_of::<Order>().unwrap();
//! assert_eq!(Vec::from_iter(columns.iter().map(|it| it.name.as_str())), ["customer", "cents"]);
//! ```

mod csv;
mod named;
mod pack;
mod packed;
mod shape;

pub use csv::CsvWriter;
pub use named::Columns;
pub use pack::{Packer, Unfit};
pub use packed::Packed;
pub use shape::{Column, Shape, columns_of};
