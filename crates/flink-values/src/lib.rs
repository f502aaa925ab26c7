//! Reads the values that Apache Flink's serializers write, and fills serde types from them.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint::flink` re-exports
//! its stable part.
//!
//! A savepoint describes each serializer in a *snapshot*. That gives a [`Type`], which turns bytes
//! into a [`Value`].
//!
//! Invariant: this crate knows no file. No input makes it panic, or allocate more than a stated limit.
//!
//! ```
//! use holdpoint_flink_values::{Input, Scalar, Type};
//!
//! let list = Type::List(Box::new(Type::Scalar(Scalar::Short)));
//! let value = list.read(&mut Input::new(&[0, 0, 0, 2, 0, 7, 1, 0])).unwrap();
//! assert_eq!(value.to::<Vec<u16>>()?, [7, 256]);
//! # Ok::<(), holdpoint_flink_values::ValueError>(())
//! ```

#![allow(clippy::missing_errors_doc, reason = "each reader fails on bytes that it cannot read")]

mod allowance;
mod avro;
mod convert;
mod decode;
mod input;
mod scalar;
mod snapshot;
mod types;
mod value;

pub use convert::ValueError;
pub use input::{Fault, Input, Parsed};
pub use scalar::Scalar;
pub use snapshot::{Snapshot, Unreadable};
pub use types::Type;
pub use value::{Record, Value};
