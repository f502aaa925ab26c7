//! What a state holds for one key. Only maps, whose chunks tests make small, are defined here.

mod chunk;
mod map;

pub(crate) use chunk::{CHUNK_ITEMS, Chunk, search};
pub(crate) use holdpoint_state_cells::cells::{
    Cell, Check, Directory, ItemReader, ListCell, ValueCell,
};
pub(crate) use map::{MapCell, TimersCell};
