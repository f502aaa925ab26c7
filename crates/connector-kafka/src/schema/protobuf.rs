//! Protobuf, in and out.
//!
//! A schema is a `.proto` file, which can define many types. So after the schema's id comes the path
//! to the message's type: a count and that many indexes, as zigzag varints. A lone zero is the first type.

use std::fmt;

use holdpoint_runtime::BoxError;
use prost::encoding::{decode_varint, encode_varint};
use prost_types::DescriptorProto;

use super::schemas::{OwnSchema, WriterSchemas};
use crate::cluster::Cluster;
use crate::error::KafkaError;
use crate::received::Received;
use crate::sink::{KafkaSink, Message};
use crate::source::KafkaSource;

const KIND: &str = "PROTOBUF";

/// The path and the full name of each type.
type Types = Vec<(Vec<u64>, String)>;

impl<T: prost::Message + Default + 'static> KafkaSource<T> {
    /// Reads each message's value as the Protobuf type with this full name, such as `shop.Order`, and
    /// skips those that have none. See [`ProtobufDecoder`].
    pub fn protobuf(cluster: &Cluster, topic: impl Into<String>, type_name: &str) -> Self {
        let mut decoder = ProtobufDecoder::new(cluster, type_name);
        Self::new(cluster, topic, move |message| decoder.value(message))
    }
}

impl<T: prost::Message + 'static> KafkaSink<T> {
    /// Writes each record as a Protobuf value without a key, under the subject `TOPIC-value`. For
    /// keys, use a [`ProtobufEncoder`].
    pub fn protobuf(
        cluster: &Cluster,
        topic: impl Into<String>,
        schema: &str,
        type_name: &str,
    ) -> Self {
        let topic = topic.into();
        let mut encoder =
            ProtobufEncoder::new(cluster, format!("{topic}-value"), schema, type_name);
        Self::new(cluster, topic, move |record| Ok(Message::new(encoder.encode(&record)?)))
    }
}

/// Decodes Protobuf into types of `prost` 0.14, in the decoder of a [`KafkaSource`].
///
/// Protobuf would read almost any message as almost any type. So each message's schema is looked up in
/// the cluster's `schema.registry.url`, and one of another type is an error. Within a type, fields
/// may come and go by Protobuf's rules.
///
/// While a schema is being fetched, its methods fail. The source ignores what its decoder then
/// returns, and offers the message again.
pub struct ProtobufDecoder {
    schemas: WriterSchemas<Types>,
    type_name: String,
}

impl ProtobufDecoder {
    /// A decoder for the type with this full name, such as `shop.Order`.
    pub fn new(cluster: &Cluster, type_name: &str) -> Self {
        let schemas = WriterSchemas::new(cluster, KIND, |_, found| Ok(types_in(&found.schema)));
        Self { schemas, type_name: type_name.to_owned() }
    }

    /// The message's value, if it has one.
    ///
    /// # Errors
    /// If it is not Protobuf of the decoder's type.
    pub fn value<T: prost::Message + Default>(
        &mut self,
        message: &Received<'_>,
    ) -> Result<Option<T>, BoxError> {
        message.value().map(|bytes| self.decode(message, bytes)).transpose()
    }

    /// The message's key, if it has one.
    ///
    /// # Errors
    /// If it is not Protobuf of the decoder's type.
    pub fn key<T: prost::Message + Default>(
        &mut self,
        message: &Received<'_>,
    ) -> Result<Option<T>, BoxError> {
        message.key().map(|bytes| self.decode(message, bytes)).transpose()
    }

    fn decode<T: prost::Message + Default>(
        &mut self,
        message: &Received<'_>,
        bytes: &[u8],
    ) -> Result<T, BoxError> {
        let (types, mut data) = self.schemas.open(message, bytes)?;
        let mut next = || match decode_varint(&mut data) {
            Ok(zigzag) if zigzag % 2 == 0 => Ok(zigzag / 2),
            _ => Err("the path to its type is damaged"),
        };
        let path: Vec<u64> = (0..next()?).map(|_| next()).collect::<Result<_, _>>()?;
        let path = if path.is_empty() { &[0][..] } else { &path };
        let mut names = types.iter().filter(|(at, _)| at == path).map(|(_, name)| name);
        if names.clone().any(|name| *name == self.type_name) {
            return Ok(T::decode(data)?);
        }
        let name = names.next().ok_or("its schema has no such type")?;
        Err(format!("it is a {name}, not a {}", self.type_name).into())
    }
}

/// Each map field makes a hidden type. Confluent's Python client counts those in a path, and a
/// reader of the schema's text does not, so a type is listed under both, the latter first.
fn types_in(schema: &str) -> Result<Types, String> {
    fn add(
        types: &mut Types,
        list: &[DescriptorProto],
        path: &[u64],
        prefix: &str,
        counts_maps: bool,
    ) {
        let written = list.iter().filter(|one| {
            counts_maps || !one.options.as_ref().is_some_and(|options| options.map_entry())
        });
        for (one, index) in written.zip(0..) {
            let (path, name) = ([path, &[index]].concat(), format!("{prefix}.{}", one.name()));
            add(types, &one.nested_type, &path, &name, counts_maps);
            types.push((path, name.trim_start_matches('.').to_owned()));
        }
    }
    let file = protox_parse::parse("schema.proto", schema)
        .map_err(|error| format!("cannot be parsed: {error}"))?;
    let mut types = Types::new();
    for counts_maps in [false, true] {
        add(&mut types, &file.message_type, &[], file.package(), counts_maps);
    }
    Ok(types)
}

/// Encodes types of `prost` 0.14 in the encoder of a [`KafkaSink`].
pub struct ProtobufEncoder {
    own: OwnSchema,
    path: Result<Vec<u64>, String>,
}

impl ProtobufEncoder {
    /// An encoder for the type with this full name in `schema`, the text of a `.proto` file that
    /// imports only Google's well-known types. It is registered under `subject`, unless it is there,
    /// in the cluster's `schema.registry.url`.
    pub fn new(
        cluster: &Cluster,
        subject: impl Into<String>,
        schema: &str,
        type_name: &str,
    ) -> Self {
        let path = types_in(schema).and_then(|types| {
            let found = types.into_iter().find(|(_, name)| name == type_name);
            found.map(|(path, _)| path).ok_or_else(|| format!("defines no {type_name}"))
        });
        let own = OwnSchema {
            cluster: cluster.clone(),
            subject: subject.into(),
            kind: KIND,
            text: schema.into(),
            id: None,
        };
        Self { own, path }
    }

    /// The bytes for a key or a value. The first call waits for the registry.
    ///
    /// # Errors
    /// If the schema lacks the type, or the registry refuses the schema or stays away.
    pub fn encode(&mut self, record: &impl prost::Message) -> Result<Vec<u8>, BoxError> {
        let path = self
            .path
            .as_deref()
            .map_err(|cause| KafkaError::setting(format!("the Protobuf schema {cause}")))?;
        let path = if path == [0] { &[] } else { path };
        let mut bytes = self.own.prefix()?;
        [path.len() as u64]
            .iter()
            .chain(path)
            .for_each(|number| encode_varint(number * 2, &mut bytes));
        record.encode(&mut bytes)?;
        Ok(bytes)
    }
}

impl fmt::Debug for ProtobufDecoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProtobufDecoder")
            .field("type_name", &self.type_name)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for ProtobufEncoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProtobufEncoder")
            .field("subject", &self.own.subject)
            .finish_non_exhaustive()
    }
}
