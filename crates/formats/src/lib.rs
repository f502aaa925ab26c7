//! Turns bytes into rows, for every connector: compression, encodings, CSV, JSON Lines, numbers and
//! times.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint::file` re-exports
//! its stable part.
//!
//! Invariant: a value with two readings is an error, never a guess. This crate opens no file and
//! knows no job.
//!
//! ```
//! use holdpoint_formats::{Found, Parser, ReadOptions, Wanted};
//!
//! let (text, wanted) = (b"Name;Total\nAda;12,50\n", Wanted::Fields(vec!["total".to_owned()]));
//! let mut parser = Parser::for_file(text, true, None, &wanted, &ReadOptions::new())?.unwrap();
//! let rest = &text[parser.first_row..];
//! assert_eq!(parser.next(rest, true), Found::Row(10));
//! assert_eq!(parser.row(rest).decimal(0)?.unwrap().to_string(), "12.5");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cell;
mod context;
mod csv;
mod decode;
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
mod word;

pub use cell::{Found, Wanted};
pub use decode::{Decoded, decode, is_parquet};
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
    DECIMAL_NAME, Decimal, DecimalMark, ParseDecimalError, TimeFormat, places_of, units_of,
};
