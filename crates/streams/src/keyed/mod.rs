//! Steps that keep state for each key.

mod combine;
mod context;
mod functions;
mod keys;
mod operator;
mod reads;
mod scope;
mod state;
mod step;
mod stream;

pub use context::KeyedContext;
pub use functions::KeyedOutput;
pub use holdpoint_worker::api::Timer;
pub(crate) use keys::Keys;
pub use operator::KeyedOperator;
pub(crate) use operator::timer_parts;
pub(crate) use reads::Reader;
pub use scope::KeyScope;
pub use state::{ListState, MapState, ValueState};
pub(crate) use step::KeyedStep;
pub use stream::KeyedStream;
pub(crate) use stream::VALUE;
