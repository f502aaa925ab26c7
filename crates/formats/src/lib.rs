//! Turns bytes into rows, for every connector: compression, encodings, CSV, JSON Lines, numbers and
//! times.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint::file` re-exports
//! its stable part.
//!
//! Invariant: every worker and every restart reads a row alike. Where the options and a file's first
//! rows leave a value two readings, it is an error, or a warning if one is much the likelier. This
//! crate opens no file and knows no job.
//!
//! ```
//! use holdpoint_formats::{Found, Origin, Parser, ReadOptions, Wanted};
//!
//! let (text, wanted) = (b"Name;Total\nAda;12,50\nBo;3\n", Wanted::Fields(vec!["total".to_owned()]));
//! let origin = Origin { name: "orders.csv".as_ref(), may_grow: false };
//! let mut parser = Parser::for_file(text, true, origin, &wanted, &ReadOptions::new())?.unwrap();
//! let rest = &text[parser.first_row..];
//! assert_eq!(parser.next(rest, true), Found::Row(10));
//! assert_eq!(parser.row(rest).decimal(0)?.unwrap().to_string(), "12.5");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cell;
mod context;
mod csv;
mod decode;
mod dialect;
mod error;
mod json;
mod lines;
mod message;
mod options;
mod parser;
mod row;
mod rows;
mod typed;
mod unseen;
mod value;
mod variant;
mod warning;

pub use cell::{Found, Origin, Wanted};
pub use decode::{Decoded, decode, is_parquet};
pub use dialect::TotalsRow;
pub use error::{BadRow, ParseOptionError, Refusal, Setting, quoted, unknown_field};
pub use lines::{LineCount, without_line_end};
pub use message::RowReader;
pub use options::{Format, ReadOptions, TextEncoding};
pub use parser::Parser;
pub use row::Row;
pub use rows::{Rows, Stored};
pub use typed::Typed;
pub use unseen::UnseenFields;
pub use value::{
    DECIMAL_NAME, Decimal, DecimalMark, ParseDecimalError, TimeFormat, TimeZone, places_of,
    units_of,
};
