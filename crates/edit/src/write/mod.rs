//! Turns sorted changes into the files of keyed state.

mod destination;
mod records;
mod trees;

pub(crate) use destination::Destination;
pub(crate) use records::{Layout, write_records};
pub(crate) use trees::Trees;
