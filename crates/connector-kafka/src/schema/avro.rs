//! Avro, in and out.

use std::fmt;

use holdpoint_kafka_avro::{Datum, Schema};
use holdpoint_runtime::BoxError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::schemas::{OwnSchema, WriterSchemas};
use crate::cluster::Cluster;
use crate::error::KafkaError;
use crate::received::{Interruption, Received};
use crate::sink::{KafkaSink, Message};
use crate::source::KafkaSource;

const KIND: &str = "AVRO";

impl<T: DeserializeOwned + 'static> KafkaSource<T> {
    /// Reads each message's value as Avro, and skips those that have none. See [`AvroDecoder`].
    pub fn avro(cluster: &Cluster, topic: impl Into<String>) -> Self {
        let mut decoder = AvroDecoder::new(cluster);
        Self::new(cluster, topic, move |message| decoder.value(message))
    }
}

impl<T: Serialize + 'static> KafkaSink<T> {
    /// Writes each record as an Avro value without a key, under the subject `TOPIC-value`. For keys,
    /// use an [`AvroEncoder`].
    pub fn avro(cluster: &Cluster, topic: impl Into<String>, schema: &str) -> Self {
        let topic = topic.into();
        let mut encoder = AvroEncoder::new(cluster, format!("{topic}-value"), schema);
        Self::new(cluster, topic, move |record| Ok(Message::new(encoder.encode(&record)?)))
    }
}

/// Decodes Avro in the decoder of a [`KafkaSource`], with the schemas that the cluster's
/// `schema.registry.url` holds.
///
/// Each message is read with the schema that it was written with. Fields are matched by name, so a type
/// ignores fields that it lacks, and needs `Option` or `#[serde(default)]` for those that old messages lack.
///
/// A decimal fills a `Decimal`, a float or text. A timestamp of any unit fills a `Timestamp` or an
/// integer with milliseconds, and fills text or a type of `jiff` or `chrono` with all its precision.
///
/// While a schema is being fetched, its methods fail. The source ignores what its decoder then
/// returns, and offers the message again.
pub struct AvroDecoder {
    schemas: WriterSchemas<Schema>,
    reader_schema: Option<Result<Schema, String>>,
}

impl AvroDecoder {
    /// A decoder that has asked the registry nothing yet.
    pub fn new(cluster: &Cluster) -> Self {
        let schemas = WriterSchemas::new(cluster, KIND, |registry, found| {
            let parsed = Schema::parse(&found.schema, &registry.references(&found)?);
            Ok(parsed.map_err(|error| format!("cannot be parsed: {error}")))
        });
        Self { schemas, reader_schema: None }
    }

    /// Converts each message to this schema first, by Avro's rules: with its defaults, aliases and
    /// promotions. A schema that cannot be parsed fails the job.
    #[must_use]
    pub fn reader_schema(mut self, schema: &str) -> Self {
        self.reader_schema = Some(parse(schema));
        self
    }

    /// The message's value, if it has one.
    ///
    /// # Errors
    /// If it is not Avro that fits `T`.
    pub fn value<T: DeserializeOwned>(
        &mut self,
        message: &Received<'_>,
    ) -> Result<Option<T>, BoxError> {
        self.decode(message, message.value(), |datum| datum.to())
    }

    /// The message's key, if it has one.
    ///
    /// # Errors
    /// If it is not Avro that fits `T`.
    pub fn key<T: DeserializeOwned>(
        &mut self,
        message: &Received<'_>,
    ) -> Result<Option<T>, BoxError> {
        self.decode(message, message.key(), |datum| datum.to())
    }

    /// The message's value as plain JSON: unions give their value, decimals keep every digit, dates
    /// and timestamps are as in RFC 3339, and each byte of `bytes` is a character.
    ///
    /// # Errors
    /// If it is not Avro.
    pub fn value_as_json(&mut self, message: &Received<'_>) -> Result<Option<Vec<u8>>, BoxError> {
        self.decode(message, message.value(), |datum| datum.to_json())
    }

    fn decode<T>(
        &mut self,
        message: &Received<'_>,
        bytes: Option<&[u8]>,
        convert: impl FnOnce(Datum<'_>) -> Result<T, BoxError>,
    ) -> Result<Option<T>, BoxError> {
        let Some(bytes) = bytes else { return Ok(None) };
        let reader_schema =
            self.reader_schema.as_ref().map(Result::as_ref).transpose().map_err(|cause| {
                let _ = message
                    .0
                    .interruption
                    .set(Interruption::Failed(Box::new(KafkaError::setting(cause))));
                cause.clone()
            })?;
        let (schema, data) = self.schemas.open(message, bytes)?;
        convert(schema.read(data, reader_schema)?).map(Some)
    }
}

fn parse(schema: &str) -> Result<Schema, String> {
    Schema::parse(schema, &[]).map_err(|error| format!("the Avro schema cannot be parsed: {error}"))
}

/// Encodes records as Avro in the encoder of a [`KafkaSink`].
///
/// It takes the types that an [`AvroDecoder`] fills. A decimal is never rounded.
pub struct AvroEncoder {
    own: OwnSchema,
    schema: Result<Schema, String>,
}

impl AvroEncoder {
    /// An encoder for this schema, which must refer to no other. It is registered under `subject`,
    /// unless it is there, in the cluster's `schema.registry.url`.
    pub fn new(cluster: &Cluster, subject: impl Into<String>, schema: &str) -> Self {
        let own = OwnSchema {
            cluster: cluster.clone(),
            subject: subject.into(),
            kind: KIND,
            text: schema.into(),
            id: None,
        };
        Self { own, schema: parse(schema) }
    }

    /// The bytes for a key or a value. The first call waits for the registry.
    ///
    /// # Errors
    /// If the record does not fit the schema, or the registry refuses the schema or stays away.
    pub fn encode(&mut self, record: &impl Serialize) -> Result<Vec<u8>, BoxError> {
        let schema = self.schema.as_ref().map_err(KafkaError::setting)?;
        let mut bytes = self.own.prefix()?;
        schema.write(record, &mut bytes)?;
        Ok(bytes)
    }
}

impl fmt::Debug for AvroDecoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AvroDecoder").finish_non_exhaustive()
    }
}

impl fmt::Debug for AvroEncoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AvroEncoder").field("subject", &self.own.subject).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod kafka_tests;
