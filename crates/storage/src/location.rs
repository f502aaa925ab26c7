use std::sync::Arc;

use crate::{FileStorage, Storage, StorageError};

/// Opens a folder's path, a `file://` URL or, with the feature `s3`, `s3://BUCKET/PREFIX`.
///
/// It reads and writes nothing: a folder is made at the first write.
///
/// # Errors
/// [`StorageError::Refused`] if the location is malformed, or its scheme is not built in.
pub fn open(location: &str) -> Result<Arc<dyn Storage>, StorageError> {
    let Some((scheme, rest)) = split_url(location) else {
        return Ok(Arc::new(FileStorage::new(location)?));
    };
    let refuse = |cause: &str| Err(StorageError::refused(format!("{scheme}://"), cause));
    match scheme.to_ascii_lowercase().as_str() {
        "file" => match percent_decode(rest.strip_prefix("localhost").unwrap_or(rest)) {
            Some(path) if path.starts_with('/') => Ok(Arc::new(FileStorage::new(path)?)),
            _ => refuse("a file URL is file:///ABSOLUTE/PATH, with `%` written as %25"),
        },
        #[cfg(feature = "s3")]
        "s3" => Ok(Arc::new(crate::S3Storage::from_env(location)?)),
        #[cfg(not(feature = "s3"))]
        "s3" => refuse("this program was built without holdpoint's feature `s3`"),
        _ => refuse("a location is a path, a file:// URL or an s3:// URL"),
    }
}

/// The scheme and the rest, if `text` is meant as a URL. Show only the scheme: the rest can hold a
/// password.
#[doc(hidden)]
pub fn split_url(text: &str) -> Option<(&str, &str)> {
    let is_scheme = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'+');
    text.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

fn percent_decode(text: &str) -> Option<String> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (hex, rest) = piece.split_at_checked(2).filter(|(hex, _)| !hex.starts_with('+'))?;
        bytes.push(u8::from_str_radix(hex, 16).ok()?);
        bytes.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}
