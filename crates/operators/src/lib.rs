//! Joins, top-N, deduplication and distinct counts.
//!
//! Each is a method of an extension trait, so import them all.
//!
//! | On a | Trait | Methods |
//! |---|---|---|
//! | keyed stream | [`KeyedStreamExt`] | `interval_join`, `as_of_join`, `latest_join`, `top`, `deduplicate`, `deduplicate_within`, `keep_latest`, `count_distinct` |
//! | window | [`WindowsExt`] | `top`, `first_by`, `last_by`, `count_distinct` |
//! | window over two streams | [`WindowJoinExt`] | `inner_join`, `left_join`, `full_join` |
//! | stream of windows' results | [`WindowedStreamExt`] | `top_keys` |
//!
//! Invariant: this crate uses only the public API, so a user's own operator can do all that these do.
//!
//! ```
//! use std::time::Duration;
//!
//! use holdpoint_operators::*;
//! use holdpoint_runtime::{Either, Harness, Stream, Timestamp};
//!
//! let mut test = Harness::new(|both: Stream<Either<u32, u32>>| {
//!     let (orders, payments) = both.split(|either| either);
//!     let (orders, payments) = (orders.key_by(|id| *id), payments.key_by(|id| *id));
//!     let joined = orders.interval_join(payments, Duration::ZERO, Duration::from_secs(900));
//!     joined.left("paid", |id, _order, payment| (*id, payment.is_some())).0
//! })?;
//! test.push_at(Timestamp::from_millis(0), Either::Left(1))?;
//! test.push_at(Timestamp::from_millis(0), Either::Left(2))?;
//! test.push_at(Timestamp::from_millis(60_000), Either::Right(2))?;
//! test.advance_watermark(Timestamp::from_millis(1_000_000))?;
//! assert_eq!(test.take_output(), [(2, true), (1, false)]);
//! # Ok::<(), holdpoint_runtime::Error>(())
//! ```

mod distinct;
mod join;
mod keyed;
mod sealed;
mod time;
mod top;
mod windows;

pub use join::{AsOfJoin, IntervalJoin, LatestJoin};
pub use keyed::KeyedStreamExt;
pub use top::{Ranked, Top, WindowedStreamExt};
pub use windows::{WindowJoinExt, WindowsExt};
