//! Encodes entries as the records of a checkpoint.

use holdpoint_codec::{CodecError, Encoder, Shapes, tag};
use holdpoint_slots::{Entry, Extra};
use holdpoint_state_files::record::write_head;

use crate::cells::Cell;
use crate::error::{Result, StateName};
use crate::spec::Key;

/// Half of what a block can hold.
const MAX_RECORD_BYTES: usize = 512 << 20;

/// Writes the records of one table. After an error, nothing of that record is left in the buffer.
#[derive(Debug)]
pub(super) struct Records {
    pub(super) name: StateName,
    /// One dictionary serves all the table's records, in checkpoints and on the disk.
    pub(super) shapes: Shapes,
    /// Whether records have a time of expiry.
    expires: bool,
}

impl Records {
    pub(super) fn new(name: StateName, expires: bool) -> Self {
        Self { name, shapes: Shapes::default(), expires }
    }

    /// Appends an entry: `whole`, or else as a patch where its cell allows that.
    #[inline]
    pub(super) fn write<K: Key, C: Cell>(
        &mut self,
        out: &mut Vec<u8>,
        entry: &Entry<K, C>,
        extra: Extra,
        whole: bool,
    ) -> Result<()> {
        let (start, expires_ms) = (out.len(), self.expires.then_some(extra.expires_ms));
        let encoder = &mut Encoder::new(out, &mut self.shapes);
        let written = write_head(encoder, &entry.key, expires_ms).and_then(|()| {
            if whole || !C::PATCHES {
                entry.cell.write_whole(encoder)
            } else {
                entry.cell.write_changes(encoder)
            }
        });
        let written = written.and_then(|()| match out.len() - start {
            ..=MAX_RECORD_BYTES => Ok(()),
            _ => Err(CodecError::new("one key's state is over the limit of 512 MiB")),
        });
        written.map_err(|error| {
            out.truncate(start);
            self.name.unsavable(error)
        })
    }

    pub(super) fn write_key<K: Key>(&mut self, out: &mut Vec<u8>, key: &K) -> Result<()> {
        let start = out.len();
        Encoder::new(out, &mut self.shapes).put(key).map_err(|error| {
            out.truncate(start);
            self.name.unsavable(error)
        })
    }

    pub(super) fn write_removal<K: Key>(&mut self, out: &mut Vec<u8>, key: &K) -> Result<()> {
        self.write_key(out, key).map(|()| out.push(tag::REMOVED))
    }
}
