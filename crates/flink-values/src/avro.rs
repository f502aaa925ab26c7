//! Avro as Flink stores it in state.
//!
//! That is not Avro's binary encoding, so no Avro library reads it. Numbers, lengths and the
//! indexes of unions and enums are Java's, of fixed width. Only the counts of blocks are varints.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::allowance::Allowance;
use crate::input::{Input, Parsed};
use crate::scalar::{Scalar, decimal};
use crate::value::{Names, Value};

const MAX_SCHEMA_BYTES: usize = 4 << 20;

/// A schema's types, which name each other by their places. The first is the root.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    name: String,
    nodes: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq)]
enum Node {
    Null,
    Scalar(Scalar),
    String,
    Bytes { fixed: Option<usize>, decimal_scale: Option<i32> },
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Arc<Names>, Vec<usize>),
}

#[derive(Default)]
struct Parser<'a> {
    nodes: Vec<Node>,
    /// By namespace and name.
    named: HashMap<(&'a str, &'a str), usize>,
}

fn qualified<'a>(name: &'a str, namespace: &'a str) -> (&'a str, &'a str) {
    name.rsplit_once('.').unwrap_or((namespace, name))
}

impl<'a> Parser<'a> {
    /// The JSON parser has bounded the depth.
    fn add(&mut self, json: &'a Json, mut namespace: &'a str) -> Option<usize> {
        let at = self.nodes.len();
        let kind = if json.is_array() { "" } else { json.as_str().or(json["type"].as_str())? };
        let known = self.named.get(&qualified(kind, namespace)).or(self.named.get(&("", kind)));
        if let Some(&known) = known.filter(|_| json.is_string()) {
            return Some(known);
        }
        self.nodes.push(Node::Null);
        if matches!(kind, "record" | "error" | "enum" | "fixed") {
            let name =
                qualified(json["name"].as_str()?, json["namespace"].as_str().unwrap_or(namespace));
            self.named.insert(name, at);
            namespace = name.0;
        }
        let scale = json["scale"].as_i64().unwrap_or(0).try_into().ok();
        let decimal_scale = scale.filter(|_| json["logicalType"] == "decimal");
        self.nodes[at] = match kind {
            "" => Node::Union(
                json.as_array()?.iter().map(|it| self.add(it, namespace)).collect::<Option<_>>()?,
            ),
            "null" => Node::Null,
            "boolean" => Node::Scalar(Scalar::Boolean),
            "int" => Node::Scalar(Scalar::Integer),
            "long" => Node::Scalar(Scalar::Long),
            "float" => Node::Scalar(Scalar::Float),
            "double" => Node::Scalar(Scalar::Double),
            "string" => Node::String,
            "bytes" => Node::Bytes { fixed: None, decimal_scale },
            "fixed" => {
                Node::Bytes { fixed: Some(json["size"].as_u64()?.try_into().ok()?), decimal_scale }
            }
            "enum" => {
                let symbols = json["symbols"].as_array()?.iter();
                Node::Enum(symbols.map(|it| it.as_str().map(str::to_owned)).collect::<Option<_>>()?)
            }
            "array" => Node::Array(self.add(&json["items"], namespace)?),
            "map" => Node::Map(self.add(&json["values"], namespace)?),
            "record" | "error" => {
                let field = |it: &'a Json| {
                    Some((it["name"].as_str()?.to_owned(), self.add(&it["type"], namespace)?))
                };
                let (names, types) =
                    json["fields"].as_array()?.iter().map(field).collect::<Option<_>>()?;
                Node::Record(Names::new(names), types)
            }
            _ => return None,
        };
        Some(at)
    }
}

impl Schema {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_SCHEMA_BYTES {
            return Err("an Avro schema is longer than 4 MiB".into());
        }
        let json: Json = serde_json::from_str(text)
            .map_err(|error| format!("an Avro schema is not JSON: {error}"))?;
        let mut parser = Parser::default();
        parser.add(&json, "").ok_or("an Avro schema has a type that is unknown or incomplete")?;
        Ok(Self { name: json["name"].as_str().unwrap_or("value").to_owned(), nodes: parser.nodes })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn read(&self, allowance: &mut Allowance, input: &mut Input<'_>) -> Parsed<Value> {
        self.read_node(0, allowance, input)
    }

    fn read_node(
        &self,
        at: usize,
        allowance: &mut Allowance,
        input: &mut Input<'_>,
    ) -> Parsed<Value> {
        allowance.part(input, |allowance, input| {
            Ok(match &self.nodes[at] {
                Node::Null => Value::Null,
                Node::Scalar(scalar) => scalar.read(input)?,
                Node::String => string(input)?,
                Node::Bytes { fixed, decimal_scale } => {
                    let bytes =
                        if let Some(size) = fixed { input.take(*size)? } else { input.bytes()? };
                    match decimal_scale {
                        Some(scale) => decimal(input, bytes, *scale)?,
                        None => Value::Bytes(bytes.to_vec()),
                    }
                }
                Node::Enum(symbols) => Value::Text(chosen(symbols, input)?.clone()),
                Node::Union(branches) => {
                    self.read_node(*chosen(branches, input)?, allowance, input)?
                }
                Node::Array(item) => {
                    Value::List(blocks(input, |input| self.read_node(*item, allowance, input))?)
                }
                Node::Map(value) => Value::Map(blocks(input, |input| {
                    let key = allowance.part(input, |_, input| string(input))?;
                    Ok((key, self.read_node(*value, allowance, input)?))
                })?),
                Node::Record(names, fields) => {
                    let values =
                        fields.iter().map(|field| self.read_node(*field, allowance, input));
                    names.record(values.collect::<Parsed<_>>()?)
                }
            })
        })
    }
}

fn string(input: &mut Input<'_>) -> Parsed<Value> {
    let text =
        str::from_utf8(input.bytes()?).map_err(|_| input.fault("an Avro string is not UTF-8"))?;
    Ok(Value::Text(text.to_owned()))
}

fn chosen<'a, T>(choices: &'a [T], input: &mut Input<'_>) -> Parsed<&'a T> {
    let index = input.count()?;
    choices
        .get(index)
        .ok_or_else(|| input.fault(format_args!("an Avro enum or union has no choice {index}")))
}

fn blocks<'a, T>(
    input: &mut Input<'a>,
    mut read: impl FnMut(&mut Input<'a>) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    let mut items = Vec::new();
    while let count @ 1.. = input.varint()? {
        for _ in 0..count {
            items.push(read(input)?);
        }
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(schema: &str, bytes: &[u8]) -> String {
        let schema = Schema::parse(schema).unwrap();
        schema.read(&mut Allowance::new(), &mut Input::new(bytes)).unwrap_err().cause
    }

    #[test]
    fn values_that_take_no_bytes_cannot_go_on_for_ever() {
        let itself = r#"{"type":"record","name":"R","fields":[{"name":"r","type":"R"}]}"#;
        assert_eq!(cause(itself, &[]), "a value is nested more than 100 deep");
        let nulls = r#"{"type":"array","items":"null"}"#;
        assert_eq!(
            cause(nulls, &[0xff, 0xff, 0xff, 0xff, 0x7f]),
            "one value needs more than 128 MiB of memory"
        );
    }
}
