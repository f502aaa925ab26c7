//! What librdkafka offers and the `rdkafka` crate does not: leader epochs, topic ids, the
//! partition and offset that an error is about, and sending in batches.
//! All of the connector's `unsafe` is here.
#![allow(unsafe_code, reason = "without these calls, a cut or replaced log cannot be noticed")]

mod batch;
mod fetcher;
mod owned;
mod topics;

pub use batch::{Plain, send_batch};
pub use fetcher::{Event, Fetched, Fetcher, Place, Trouble};
pub use topics::TopicInfo;
pub(crate) use topics::describe;
