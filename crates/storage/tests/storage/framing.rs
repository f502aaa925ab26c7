use std::ops::Range;
use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_core::FileHandle;
use holdpoint_storage::{
    Block, BlockEncoder, BlockReader, BlockWriter, Bytes, FileStorage, Format, MemoryStorage,
    Storage, StorageError, copy, verify,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const TEST: Format = Format::new(*b"TEST", 2);

fn encode(payloads: &[Vec<u8>]) -> (Bytes, Vec<Block>) {
    let mut encoder = BlockEncoder::new(TEST);
    let blocks = payloads.iter().map(|payload| encoder.push(payload)).collect();
    (encoder.finish(), blocks)
}

/// The content as each of the three readers sees it: whole, verified and copied, and by block.
fn read_every_way(bytes: &Bytes, blocks: &[Block]) -> [Result<Bytes, StorageError>; 3] {
    let (storage, other) = (Arc::new(MemoryStorage::default()), MemoryStorage::default());
    let file = FileHandle::new("file", bytes.len() as u64);
    block_on(storage.put("file", bytes.clone())).unwrap();
    let whole = block_on(TEST.read(&*storage, "file")).map(|decoded| decoded.payload);
    let copied = block_on(copy(&*storage, &file, &other, "copy"));
    assert_eq!(block_on(verify(&*storage, &file)).is_ok(), copied.is_ok());
    assert_eq!(other.files().len(), usize::from(copied.is_ok()));
    let copied = copied.map(|_| block_on(TEST.read(&other, "copy")).unwrap().payload);
    let by_block = block_on(async {
        let reader = BlockReader::open(storage, file, TEST).await?;
        let payloads = reader.read_many(blocks).await?;
        // A reader finds its index there, so the last block has to check as well.
        if let Some(last) = reader.last_block() {
            reader.read(last).await?;
        }
        assert_eq!(reader.last_block(), blocks.last().copied());
        Ok(payloads.concat().into())
    });
    [whole, copied, by_block]
}

fn assert_damaged(bytes: Vec<u8>, blocks: &[Block], case: &str) {
    for read in read_every_way(&bytes.into(), blocks) {
        let named =
            matches!(&read, Err(StorageError::Damaged { file, .. }) if file.ends_with("/file"));
        assert!(named, "{case}: {read:?}");
    }
}

#[test]
fn f4_every_flipped_bit_cut_and_addition_is_found() {
    for payloads in [vec![], vec![b"first".to_vec(), vec![], b"third".to_vec()]] {
        let (bytes, blocks) = encode(&payloads);
        for at in 0..bytes.len() {
            for bit in 0..8 {
                let mut flipped = bytes.to_vec();
                flipped[at] ^= 1 << bit;
                assert_damaged(flipped, &blocks, &format!("bit {bit} of byte {at}"));
            }
            assert_damaged(bytes[..at].to_vec(), &blocks, &format!("cut at {at}"));
        }
        assert_damaged([&bytes[..], &[0]].concat(), &blocks, "a byte more");
        assert_damaged(bytes.repeat(2), &blocks, "twice over");
    }
}

#[test]
fn whole_blocks_in_each_others_place_are_found() {
    let (bytes, blocks) = encode(&[b"aaaa".to_vec(), b"bbbb".to_vec()]);
    let mut swapped = bytes.to_vec();
    swapped[16..40].rotate_left(12);
    assert_damaged(swapped, &blocks, "swapped");
}

/// Sets the bytes at `at`, and mends the checksum of the `piece` that they lie in.
fn forge(bytes: &[u8], piece: Range<usize>, at: usize, new: &[u8]) -> Vec<u8> {
    let (mut forged, body) = (bytes.to_vec(), piece.start..piece.end - 4);
    forged[at..at + new.len()].copy_from_slice(new);
    let sum =
        crc32fast::hash(&[&(piece.start as u64).to_le_bytes(), &forged[body.clone()]].concat());
    forged[body.end..piece.end].copy_from_slice(&sum.to_le_bytes());
    forged
}

#[test]
fn a_wrong_length_or_offset_behind_a_right_checksum_is_found() {
    let (bytes, blocks) = encode(&[b"aaaa".to_vec(), b"bbbb".to_vec()]);
    assert_eq!(forge(&bytes, 16..28, 16, &4_u32.to_le_bytes()), bytes);
    for length in [0, 3, 5, 16, 1 << 30, u32::MAX - 8, u32::MAX] {
        assert_damaged(forge(&bytes, 16..28, 16, &length.to_le_bytes()), &blocks, "length");
    }
    for offset in (0..64).chain([1 << 32, u64::MAX - 8, u64::MAX]).filter(|offset| *offset != 28) {
        assert_damaged(forge(&bytes, 40..56, 44, &offset.to_le_bytes()), &blocks, "offset");
    }
    for read in read_every_way(&forge(&bytes, 0..16, 4, &[2]).into(), &blocks) {
        assert!(matches!(read, Err(StorageError::NewerVersion { found: 2, .. })), "{read:?}");
    }
}

#[test]
fn a_handle_with_a_wrong_size_is_an_error_and_no_allocation() {
    let folder = tempfile::tempdir().unwrap();
    let in_folder = Arc::new(FileStorage::new(folder.path()).unwrap());
    for storage in [in_folder as Arc<dyn Storage>, Arc::new(MemoryStorage::default())] {
        let size = block_on(TEST.write(&*storage, "file", b"x")).unwrap().size_bytes();
        for wrong in [0, size - 1, size + 1, 1 << 40, u64::MAX] {
            let file = FileHandle::new("file", wrong);
            for result in [
                block_on(verify(&*storage, &file)).map(drop),
                block_on(copy(&*storage, &file, &*storage, "copy")).map(drop),
                block_on(BlockReader::open(storage.clone(), file, TEST)).map(drop),
            ] {
                assert!(matches!(result, Err(StorageError::Damaged { .. })), "{wrong}: {result:?}");
            }
        }
    }
}

#[test]
fn an_older_version_is_read_and_a_newer_one_or_another_kind_is_refused() {
    let decode = |format: Format| TEST.decode("file", &format.encode(b"x"));
    assert_eq!(decode(Format::new(*b"TEST", 1)).unwrap().version, 1);
    let newer = StorageError::newer_version("file", 3, 2);
    assert_eq!(decode(Format::new(*b"TEST", 3)), Err(newer));
    let other = decode(Format::SECTION).unwrap_err().to_string();
    assert_eq!(other, "file is damaged: it holds SECT version 1, not TEST version 2");
}

/// The bytes were worked out from docs/format.md with zlib's CRC-32, not by this crate.
#[test]
fn the_framing_is_as_documented() {
    let hex: String = TEST.encode(b"hi").iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(
        hex,
        "484c44500100544553540200e3ee764b020000006869f3dc8b63ffffffff10000000000000002d989740"
    );
}

#[test]
fn a_file_of_several_pieces_streams_out_and_back() {
    let (storage, other) = (Arc::new(MemoryStorage::default()), MemoryStorage::default());
    block_on(async {
        let mut writer = BlockWriter::new(storage.clone(), "large", TEST);
        let mut blocks = Vec::new();
        for byte in 0..3 {
            blocks.push(writer.push(&vec![byte; 5 << 20]).await?);
        }
        let file = writer.finish().await?;
        assert_eq!(verify(&*storage, &file).await?, TEST);
        copy(&*storage, &file, &other, "large").await?;
        assert!(other.files() == storage.files());
        let reader = BlockReader::open(storage.clone(), file, TEST).await?;
        assert!(reader.read(blocks[1]).await? == vec![1; 5 << 20]);
        assert!(reader.read(Block::new(u64::MAX - 3, u32::MAX)).await.is_err());
        Ok::<_, StorageError>(())
    })
    .unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_blocks_read_back(payloads in vec(vec(any::<u8>(), 0..100), 0..6)) {
        let (bytes, blocks) = encode(&payloads);
        for read in read_every_way(&bytes, &blocks) {
            prop_assert_eq!(read.unwrap(), payloads.concat());
        }
    }

    #[test]
    fn junk_after_a_good_header_is_an_error(junk in vec(any::<u8>(), 0..80)) {
        assert_damaged([&TEST.encode(b"")[..16], &junk].concat(), &[], "junk");
    }
}
