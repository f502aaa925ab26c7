//! A value of any of Flink's types.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

/// A key or a value from a Flink savepoint. It is displayed as JSON.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// Java's `null`.
    Null,
    /// A `boolean`.
    Bool(bool),
    /// A `byte`, `short`, `int` or `long`, or a `Date` in milliseconds.
    Integer(i64),
    /// A `float`.
    Float(f32),
    /// A `double`.
    Double(f64),
    /// A string, a `char`, the name of an enum's constant, or a time in the form of ISO 8601.
    Text(String),
    /// A `byte[]`.
    Bytes(Vec<u8>),
    /// The digits of a `BigDecimal`, a `BigInteger` or one of Avro's decimals.
    Decimal(String),
    /// A list, a set, an array, a tuple or a row.
    List(Vec<Value>),
    /// A map's keys and values.
    Map(Vec<(Value, Value)>),
    /// A POJO, or a record of Java's or Avro's.
    Record(Record),
}

/// Fields with names.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    names: Arc<Names>,
    values: Box<[Value]>,
}

/// The names that all records of one type share.
#[derive(Debug, PartialEq)]
pub(crate) struct Names {
    all: Vec<String>,
    total_bytes: usize,
}

impl Names {
    pub(crate) fn new(all: Vec<String>) -> Arc<Self> {
        Arc::new(Self { total_bytes: all.iter().map(String::len).sum(), all })
    }

    pub(crate) fn all(&self) -> &[String] {
        &self.all
    }

    pub(crate) fn record(self: &Arc<Self>, values: Vec<Value>) -> Value {
        Value::Record(Record { names: Arc::clone(self), values: values.into() })
    }
}

impl Record {
    /// Each field's name and value.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.names.all.iter().map(String::as_str).zip(&self.values)
    }

    /// The value of the field `name`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.fields().find(|field| field.0 == name).map(|field| field.1)
    }

    /// What its names take once it is printed.
    pub(crate) fn weight(&self) -> usize {
        self.names.total_bytes
    }
}

impl Value {
    /// A record of these fields.
    #[doc(hidden)]
    pub fn record<const N: usize>(fields: [(&str, Value); N]) -> Self {
        let (names, values) = fields.into_iter().map(|(name, it)| (name.to_owned(), it)).unzip();
        Names::new(names).record(values)
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Integer(value) => value.serialize(serializer),
            Self::Float(value) if value.is_finite() => value.serialize(serializer),
            Self::Float(value) => Self::Double((*value).into()).serialize(serializer),
            // JSON has no such numbers, and `null` would hide them.
            Self::Double(value) if value.is_nan() => "NaN".serialize(serializer),
            Self::Double(f64::INFINITY) => "Infinity".serialize(serializer),
            Self::Double(f64::NEG_INFINITY) => "-Infinity".serialize(serializer),
            Self::Double(value) => value.serialize(serializer),
            Self::Text(text) | Self::Decimal(text) => text.serialize(serializer),
            Self::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Self::List(items) => items.serialize(serializer),
            Self::Map(pairs) if pairs.iter().all(|(key, _)| matches!(key, Self::Text(_))) => {
                serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
            }
            Self::Map(pairs) => pairs.serialize(serializer),
            Self::Record(record) => serializer.collect_map(record.fields()),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
