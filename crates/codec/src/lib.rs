//! The self-describing serde encoding of all that a job saves, and the hash that gives each key its
//! place. `docs/format.md` specifies both.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint-keyed-state`
//! re-exports its stable part.
//!
//! Invariant: the same value gives the same bytes and the same hash in every run and every release.
//! This crate does no I/O, reads no clock and draws no random number.
//!
//! ```
//! use holdpoint_codec::{decode, encode, key_hash, owner};
//!
//! let mut bytes = Vec::new();
//! encode(&("ada", 3_u8), &mut bytes)?;
//! assert_eq!(decode::<(String, u64)>(&bytes)?, ("ada".to_owned(), 3));
//! assert!(owner(key_hash("ada"), 4) < 4);
//! # Ok::<(), holdpoint_codec::CodecError>(())
//! ```

#![allow(
    clippy::missing_errors_doc,
    reason = "a write fails as `encode` does, and a read as `decode` does"
)]

mod decoder;
mod encoder;
mod error;
mod hash;
mod scalar;
mod shapes;
mod span;
mod standalone;
pub mod tag;
mod unread;
mod untyped;
mod value;
mod verbatim;

pub use decoder::Decoder;
pub use encoder::Encoder;
pub use error::CodecError;
pub use hash::{key_hash, mix, owner, saved_key_hash, saved_key_identity};
pub use scalar::Input;
pub use shapes::{Dictionary, Shapes};
pub use span::{Span, WorkerRange};
pub use standalone::{decode, encode};
pub use unread::UnreadFields;
pub use untyped::ValueWriter;
pub use value::Value;
pub use verbatim::{EncodedKey, Renumbering};
