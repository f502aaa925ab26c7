//! Steps that keep state for each key.

mod context;
mod functions;
mod keys;
mod lookups;
mod operator;
mod reads;
mod scope;
mod state;
mod step;

pub use context::KeyedContext;
pub use functions::{Fold, KeyedOutput, Process};
pub use holdpoint_worker::api::Timer;
pub(crate) use keys::Keys;
pub(crate) use lookups::{Lookup, Lookups};
pub use operator::KeyedOperator;
pub(crate) use operator::timer_parts;
pub(crate) use reads::Reader;
pub use scope::KeyScope;
pub use state::{ListState, MapState, ValueState};
pub use step::KeyedStep;
