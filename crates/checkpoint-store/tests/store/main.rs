//! The stores against their suite, the failure scenarios and a model.

mod commits;
mod decoding;
mod files;
mod full_disk;
mod leader;
mod model;
mod own_parts;
mod recovery;
mod releases;
mod snapshots;
mod stores;
