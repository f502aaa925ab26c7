//! What a state holds for one key, and how that is written and read.

mod cell;
mod directory;
mod list;
mod value;

pub use cell::{Cell, Check, ItemReader};
pub use directory::Directory;
pub use list::ListCell;
pub use value::ValueCell;
