//! Reading what other programs put in a bucket, for holdpoint's file source.

use std::fmt::Debug;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

use crate::StorageError;

/// An object as it was when it was listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// Any key, even one that [`check_path`](crate::check_path) refuses.
    pub path: String,
    pub size_bytes: u64,
    /// Changes when the object is replaced.
    pub version: Option<String>,
}

/// The objects of a bucket.
#[async_trait]
pub trait Objects: Debug + Send + Sync + 'static {
    /// The objects below the folder `path`, sorted, or else the one of that name.
    async fn find(&self, path: &str) -> Result<Vec<Object>, StorageError>;

    /// Exactly the bytes in `range`. It fails if the object has been replaced.
    async fn read(&self, object: &Object, range: Range<u64>) -> Result<Bytes, StorageError>;
}
