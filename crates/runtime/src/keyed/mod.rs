//! Steps that keep state for each key.

mod context;
mod functions;
mod keys;
mod operator;
mod overlap;
mod scope;
mod state;
mod step;
mod stream;

pub use context::KeyedContext;
pub use functions::KeyedOutput;
pub use operator::{KeyedOperator, Timer};
pub use overlap::{AsyncKeyedOperator, AsyncOptions, AsyncValue, KeyTask};
pub use scope::KeyScope;
pub use state::{ListState, MapState, ValueState};
pub use stream::KeyedStream;
