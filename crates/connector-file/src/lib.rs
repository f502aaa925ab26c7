//! Files as a job's input and output: a replayable source, and a sink whose output appears exactly
//! once. Both know CSV, JSON Lines and Parquet, in a folder or a bucket.
//!
//! Invariant: a saved position is never applied to other bytes than those that were read. This
//! crate never changes an input file or a published one.
//!
//! A file's first rows show its layout and how it spells numbers and dates. What they leave open is
//! an error or a warning, which names the [`ReadOptions`] that settle it.
//!
//! ```
//! use holdpoint_connector_file::{FileSink, FileSource};
//! use holdpoint_runtime::Job;
//!
//! #[derive(serde::Deserialize)]
//! struct Order {
//!     customer: String,
//!     total: f64,
//! }
//!
//! # let scratch = tempfile::tempdir()?;
//! # let folder = scratch.path();
//! std::fs::write(folder.join("orders.csv"), "Customer;Total\nAda;12,50\nBo;3\n")?;
//! let job = Job::builder("large").checkpoints(folder.join("checkpoints").to_str().unwrap()).build()?;
//! job.run(|flow| {
//!     flow.source("orders", FileSource::<Order>::csv(folder.join("orders.csv")))
//!         .filter(|order| order.total > 10.0)
//!         .map(|order| order.customer)
//!         .sink("large", FileSink::json_lines(folder.join("large")));
//! })?;
//! let mut files = std::fs::read_dir(folder.join("large"))?.flatten();
//! let part = files.find(|file| file.file_name().to_string_lossy().starts_with("part-")).unwrap();
//! assert_eq!(std::fs::read_to_string(part.path())?, "\"Ada\"\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod source;

use holdpoint_file_input as input;
#[doc(inline)]
pub use holdpoint_file_input::InputError;
#[doc(inline)]
pub use holdpoint_file_sink::{Columns, Compression, FileSink, OutputError, TimeFolders};
#[doc(inline)]
pub use holdpoint_formats::{
    BadRow, Decimal, DecimalMark, Format, ParseDecimalError, ParseOptionError, ReadOptions, Row,
    RowReader, Setting, TextEncoding, TimeFormat, TimeZone, TotalsRow,
};
pub use source::FileSource;
