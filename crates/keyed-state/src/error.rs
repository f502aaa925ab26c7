pub use holdpoint_state_cells::error::StateError;
pub(crate) use holdpoint_state_cells::error::{StateName, from_files, undeclared};

/// Defined here, so that documentation spells it out in public signatures.
pub(crate) type Result<T, E = StateError> = std::result::Result<T, E>;
