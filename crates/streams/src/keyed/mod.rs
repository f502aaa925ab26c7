//! Streams whose steps keep state for each key.

mod async_stream;
mod combine;
mod stream;

pub(crate) use holdpoint_keyed_steps::KeyedStep;
pub use holdpoint_keyed_steps::{
    KeyScope, KeyedContext, KeyedOperator, KeyedOutput, ListState, MapState, Timer, ValueState,
};
pub use stream::KeyedStream;
pub(crate) use stream::VALUE;
