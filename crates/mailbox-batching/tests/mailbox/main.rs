//! The mailbox and the batch runner, with real threads and against a model.

mod closing;
mod model;
mod yielding;

use std::num::NonZeroUsize;

fn limit(n: usize) -> NonZeroUsize {
    NonZeroUsize::new(n).unwrap()
}
