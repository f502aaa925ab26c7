//! What a state holds for one key, and how that is written and read.

mod cell;
mod list;
mod map;
mod value;

pub(crate) use cell::{Cell, ItemReader};
pub(crate) use list::ListCell;
pub(crate) use map::{MapCell, TimersCell};
pub(crate) use value::ValueCell;
