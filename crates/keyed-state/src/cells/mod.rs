//! What a state holds for one key, and how that is written and read.

mod cell;
mod chunk;
mod directory;
mod list;
mod map;
mod value;

pub(crate) use cell::{Cell, Check, ItemReader};
pub(crate) use chunk::{CHUNK_ITEMS, Chunk, search};
pub(crate) use directory::Directory;
pub(crate) use list::ListCell;
pub(crate) use map::{MapCell, TimersCell};
pub(crate) use value::ValueCell;
