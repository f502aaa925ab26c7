mod client;
mod failure;
mod storage;
mod transport;
mod upload;
mod variables;

pub use storage::S3Storage;
