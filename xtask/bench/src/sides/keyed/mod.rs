//! The sides that measure keyed state.

pub(super) mod beyond_memory;
mod count_sum;
pub(super) mod delta;
pub(super) mod floor;
pub(super) mod pause;
mod source;
pub(super) mod steady;
