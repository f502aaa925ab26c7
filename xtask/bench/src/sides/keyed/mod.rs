//! The sides that measure keyed state.

pub(super) mod beyond_memory;
pub(super) mod collections;
mod count_sum;
pub(super) mod delta;
pub(super) mod floor;
pub(super) mod pause;
pub(super) mod restore;
pub(super) mod slow_sink;
mod source;
pub(super) mod steady;
