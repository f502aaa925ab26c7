//! Avro, in and out.

use std::{fmt, io};

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use holdpoint_runtime::BoxError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::avro_json;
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
            let parsed = Schema::parse_str_with_list(&found.schema, registry.references(&found)?);
            let whole = parsed
                .and_then(|(mut schema, others)| schema.denormalize(&others).map(|()| schema));
            Ok(whole.map_err(|error| format!("cannot be parsed: {error}")))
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
        self.decode(message, message.value(), |value, _| Ok(apache_avro::from_value(value)?))
    }

    /// The message's key, if it has one.
    ///
    /// # Errors
    /// If it is not Avro that fits `T`.
    pub fn key<T: DeserializeOwned>(
        &mut self,
        message: &Received<'_>,
    ) -> Result<Option<T>, BoxError> {
        self.decode(message, message.key(), |value, _| Ok(apache_avro::from_value(value)?))
    }

    /// The message's value as plain JSON: unions give their value, decimals keep every digit, dates
    /// and timestamps are as in RFC 3339, and each byte of `bytes` is a character.
    ///
    /// # Errors
    /// If it is not Avro.
    pub fn value_as_json(&mut self, message: &Received<'_>) -> Result<Option<Vec<u8>>, BoxError> {
        self.decode(message, message.value(), avro_json::to_json)
    }

    fn decode<T>(
        &mut self,
        message: &Received<'_>,
        bytes: Option<&[u8]>,
        convert: impl FnOnce(&Value, &Schema) -> Result<T, BoxError>,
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
        let value = read(schema, reader_schema, data)?;
        convert(&value, reader_schema.unwrap_or(schema)).map(Some)
    }
}

fn parse(schema: &str) -> Result<Schema, String> {
    Schema::parse_str(schema).map_err(|error| format!("the Avro schema cannot be parsed: {error}"))
}

fn read(schema: &Schema, reader_schema: Option<&Schema>, data: &[u8]) -> Result<Value, BoxError> {
    /// Notes a read past the end, which the library can take for a null.
    struct Data<'a> {
        rest: &'a [u8],
        is_short: bool,
    }

    impl io::Read for Data<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.is_short |= self.rest.is_empty() && !buffer.is_empty();
            self.rest.read(buffer)
        }
    }

    let mut data = Data { rest: data, is_short: false };
    let value = GenericDatumReader::builder(schema)
        .maybe_reader_schema(reader_schema)
        .build()?
        .read_value(&mut data);
    match (value, data.rest.len()) {
        _ if data.is_short => Err("it ends before its schema says that it does".into()),
        (Ok(_), left @ 1..) => Err(format!("{left} bytes follow what its schema describes").into()),
        (value, _) => Ok(value?),
    }
}

/// Encodes records as Avro in the encoder of a [`KafkaSink`].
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
        let value = apache_avro::to_value(record)?;
        let value = with_longs(&value)
            .resolve(schema)
            .or_else(|error| value.resolve(schema).map_err(|_| error))?;
        let mut bytes = self.own.prefix()?;
        GenericDatumWriter::builder(schema).build()?.write_value(&mut bytes, value)?;
        Ok(bytes)
    }
}

/// The library makes eight bytes of a `u64`, where a schema will have a `long`.
fn with_longs(value: &Value) -> Value {
    let named = |(name, value): (&String, &Value)| (name.clone(), with_longs(value));
    match value {
        Value::Fixed(8, bytes) => {
            let number = bytes[..].try_into().map(i64::from_le_bytes).ok();
            number.filter(|number| *number >= 0).map_or_else(|| value.clone(), Value::Long)
        }
        Value::Union(index, inner) => Value::Union(*index, Box::new(with_longs(inner))),
        Value::Array(items) => Value::Array(items.iter().map(with_longs).collect()),
        Value::Map(entries) => Value::Map(entries.iter().map(named).collect()),
        Value::Record(fields) => {
            Value::Record(fields.iter().map(|(name, value)| named((name, value))).collect())
        }
        other => other.clone(),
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
mod kafka_tests {
    use super::*;

    #[test]
    fn data_that_is_cut_short_or_runs_on_is_never_read_as_something_else() {
        let fields = r#"[{"name": "a", "type": "boolean"}, {"name": "b", "type": "string"},
            {"name": "c", "type": ["null", "long"]}]"#;
        let schema =
            parse(&format!(r#"{{"type": "record", "name": "R", "fields": {fields}}}"#)).unwrap();
        let data = b"\x01\x04hi\x02\x06\x00";
        let is_read = |length: &usize| read(&schema, None, &data[..*length]).is_ok();
        assert_eq!(Vec::from_iter((0..=data.len()).filter(is_read)), [data.len() - 1]);
    }
}
