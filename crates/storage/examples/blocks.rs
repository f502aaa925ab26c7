//! Streams a file of blocks to the location in the first argument, and reads one block back.

use std::sync::Arc;

use holdpoint_storage::{BlockReader, BlockWriter, Format, MemoryStorage, StorageError};

const LINES: Format = Format::new(*b"LINE", 1);

fn main() -> Result<(), StorageError> {
    let storage = match std::env::args().nth(1) {
        Some(location) => holdpoint_storage::open(&location)?,
        None => Arc::new(MemoryStorage::default()),
    };
    futures::executor::block_on(async {
        let mut writer = BlockWriter::new(storage.clone(), "example/lines", LINES);
        let mut blocks = Vec::new();
        for number in 0..1000 {
            blocks.push(writer.push(format!("line {number}").as_bytes()).await?);
        }
        let file = writer.finish().await?;
        let format = holdpoint_storage::verify(&*storage, &file).await?;
        println!("{} holds {format}", storage.describe(file.path()));

        let reader = BlockReader::open(storage, file, LINES).await?;
        println!("block 42 is {:?}", reader.read(blocks[42]).await?);
        Ok(())
    })
}
