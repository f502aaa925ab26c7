//! Finds files and gets at their bytes.

mod listing;
mod window;

pub(crate) use listing::{FileId, Inputs, Listed, is_passed_over, name_of};
pub(crate) use window::{Fill, MARK_BYTES, Window};
