//! Object stores. One [`Bucket`] serves them all, and each service adds how to connect.

#[cfg(feature = "azure")]
pub(crate) mod azure;
mod bucket;
mod client;
mod failure;
#[cfg(feature = "gcs")]
pub(crate) mod gcs;
pub(crate) mod s3;
mod transport;
mod upload;

pub(crate) use bucket::Bucket;
pub use s3::S3Storage;
