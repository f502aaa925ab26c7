mod client;
mod failure;
mod storage;
mod upload;

pub use storage::S3Storage;
