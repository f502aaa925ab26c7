//! The stores against their suite, the failure scenarios and a model.

mod commits;
mod files;
mod leader;
mod model;
mod recovery;
mod snapshots;
mod stores;
