//! What travels along a stream, and the pipe that it travels in.

mod batch;
mod mark;
mod pipe;

pub use batch::{Batch, Stamp};
pub use mark::Mark;
pub(crate) use mark::Marks;
pub use pipe::{Element, Pipe};
