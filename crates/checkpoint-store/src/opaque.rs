//! Files in an engine's own format, of which only the size can be checked.

use holdpoint_core::FileHandle;
use holdpoint_storage::{Storage, StorageError};

const PIECE_BYTES: u64 = 8 << 20;

/// Checks that the file is there, with the size that its checkpoint gives.
///
/// # Errors
/// Those of [`Storage::size`]; [`StorageError::Damaged`] if it has another size.
pub async fn verify(storage: &dyn Storage, file: &FileHandle) -> Result<(), StorageError> {
    let size_bytes = storage.size(file.path()).await?;
    if size_bytes != file.size_bytes() {
        let cause = format!("it has {size_bytes} bytes, not {}", file.size_bytes());
        return Err(StorageError::damaged(storage.describe(file.path()), cause));
    }
    Ok(())
}

pub(crate) async fn copy(
    from: &dyn Storage,
    file: &FileHandle,
    to: &dyn Storage,
    path: &str,
) -> Result<FileHandle, StorageError> {
    verify(from, file).await?;
    let size_bytes = file.size_bytes();
    let piece = |start| from.get_range(file.path(), start..size_bytes.min(start + PIECE_BYTES));
    if size_bytes <= PIECE_BYTES {
        to.put(path, piece(0).await?).await?;
    } else {
        let mut upload = to.upload(path).await?;
        for start in (0..size_bytes).step_by(PIECE_BYTES as usize) {
            upload.write(piece(start).await?).await?;
        }
        upload.finish().await?;
    }
    Ok(FileHandle::new(path, size_bytes))
}
