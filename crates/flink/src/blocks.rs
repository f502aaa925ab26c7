//! Reads a range of a file in large blocks, ahead of its reader.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::thread;

use holdpoint_storage::{Bytes, Storage, StorageError};

const LOCAL_BLOCK_BYTES: u64 = 1 << 20;
const REMOTE_BLOCK_BYTES: u64 = 8 << 20;

/// It holds three blocks at most. Its I/O errors carry a [`StorageError`].
pub(crate) struct Blocks {
    current: Bytes,
    later: Box<dyn Iterator<Item = Result<Bytes, StorageError>> + Send>,
}

impl Blocks {
    pub(crate) fn new(
        storage: &Arc<dyn Storage>,
        path: &str,
        range: Range<u64>,
    ) -> Result<Self, StorageError> {
        let step =
            if storage.local_path(path).is_some() { LOCAL_BLOCK_BYTES } else { REMOTE_BLOCK_BYTES };
        let (from, name) = (Arc::clone(storage), path.to_owned());
        let mut blocks = range.clone().step_by(step as usize).map(move |start| {
            pollster::block_on(from.get_range(&name, start..range.end.min(start + step)))
        });
        if blocks.size_hint().0 <= 1 {
            return Ok(Self { current: Bytes::new(), later: Box::new(blocks) });
        }
        // The thread ends when the receiver is dropped.
        let (sender, receiver) = mpsc::sync_channel(1);
        let thread = thread::Builder::new().name("flink-read".into());
        let started = thread.spawn(move || blocks.try_for_each(|block| sender.send(block)).is_ok());
        started.map_err(|error| StorageError::unavailable(storage.describe(path), error))?;
        Ok(Self { current: Bytes::new(), later: Box::new(receiver.into_iter()) })
    }
}

impl Read for Blocks {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            self.current =
                self.later.next().transpose().map_err(io::Error::other)?.unwrap_or_default();
        }
        let count = into.len().min(self.current.len());
        into[..count].copy_from_slice(&self.current.split_to(count));
        Ok(count)
    }
}
