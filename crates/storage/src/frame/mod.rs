//! The framing of every stored file: a header, blocks and a trailer, each with a CRC-32.

mod format;
mod layout;
mod reader;
mod scan;
mod writer;

pub use format::{Decoded, Format};
pub use layout::{Block, BlockEncoder};
pub use reader::BlockReader;
pub use scan::{copy, verify, verify_in_pieces};
pub use writer::BlockWriter;

/// How many bytes are read or written at a time when a file is streamed.
const PIECE_BYTES: usize = 8 << 20;
