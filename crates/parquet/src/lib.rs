//! Reads Parquet as rows, and writes packed rows as Parquet.
//!
//! This crate is internal to holdpoint and may change in any release. It is the only one that names
//! Arrow.
//!
//! Invariant: a value is read and written exactly, or it is an error. This crate opens no file and
//! knows no job.
//!
//! ```
//! use holdpoint_columns::{Packer, columns_of};
//! use holdpoint_formats::{ReadOptions, Wanted};
//! use holdpoint_parquet::{Codec, Reader, Writer};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Order {
//!     cents: u64,
//! }
//!
//! let (packer, mut packed) = (Packer::new(columns_of::<Order>(), Some(2))?, Vec::new());
//! packer.pack(&Order { cents: 250 }, &mut packed)?;
//! let mut writer = Writer::new(packer.columns(), 2, Codec::Snappy)?;
//! writer.push(&packed)?;
//! let file = bytes::Bytes::from(writer.finish()?);
//!
//! let size_bytes = file.len() as u64;
//! let fetch = move |range: std::ops::Range<u64>| Ok(file.slice(range.start as usize..range.end as usize));
//! let wanted = Wanted::Fields(vec!["cents".to_owned()]);
//! let reader = Reader::open(size_bytes, Box::new(fetch), &wanted, &ReadOptions::new())?;
//! let mut rows = reader.rows();
//! reader.scan(0..1)?.fill(&mut rows)?;
//! assert_eq!(rows.get(0).text(0)?.unwrap(), "250");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod read;
mod write;

pub use read::{Fetch, ReadError, Reader, Scan};
pub use write::{Codec, Writer};
