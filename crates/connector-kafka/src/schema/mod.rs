//! Avro and Protobuf in the schema registry's wire format: a zero byte, the schema's id in four
//! bytes, and the data.

#[cfg(feature = "avro")]
pub(crate) mod avro;
#[cfg(feature = "protobuf")]
pub(crate) mod protobuf;
mod registry;
mod schemas;
