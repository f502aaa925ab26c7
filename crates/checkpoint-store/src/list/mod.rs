//! What the stores share: the list, the rules for its files, and the order of a commit.

mod admission;
mod operations;
mod state;

pub(crate) use operations::{CheckpointList, Keeper, delegate_to_list};
pub(crate) use state::{Change, Entry, State};
