//! Keyed steps whose records await, so that those of different keys overlap.

mod loader;
mod marks;
mod operator;
mod step;
mod task;
mod timers;
mod value;

pub use operator::{AsyncKeyedOperator, AsyncOptions};
pub use step::AsyncStep;
pub use task::KeyTask;
pub use value::{AsyncValue, ProcessAsync};
