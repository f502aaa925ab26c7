//! The back ends against one suite, the framing against damage, and the folder against power cuts.

#[cfg(feature = "azure")]
mod azure;
mod back_ends;
mod durability;
mod framing;
#[cfg(feature = "gcs")]
mod gcs;
mod names;
#[cfg(feature = "s3")]
mod s3;
#[cfg(feature = "s3")]
mod s3_answers;
#[cfg(feature = "s3")]
mod s3_identity;
#[cfg(feature = "s3")]
mod s3_pace;
#[cfg(feature = "s3")]
mod scripted;
