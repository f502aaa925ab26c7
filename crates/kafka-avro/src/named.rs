//! Finds the type that a name or a union stands for.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{Name, RecordField, ResolvedSchema};
use apache_avro::types::Value;
use serde_json::Value as Json;

use crate::BoxError;

/// The types that a schema defines.
#[derive(Debug)]
pub(crate) struct Names(pub(crate) HashMap<Name, Schema>);

impl Names {
    pub(crate) fn of(schema: &Schema) -> Result<Self, BoxError> {
        let resolved = ResolvedSchema::new(schema)?;
        let names = resolved.get_names().iter();
        Ok(Self(names.map(|(name, schema)| (name.clone(), (*schema).clone())).collect()))
    }

    /// The type itself, if `schema` only names it.
    pub(crate) fn follow<'a>(&'a self, schema: &'a Schema) -> &'a Schema {
        match schema {
            Schema::Ref { name } => self.0.get(name).unwrap_or(schema),
            _ => schema,
        }
    }

    /// A value without its union, and the type that it has there.
    pub(crate) fn open<'a>(
        &'a self,
        value: &'a Value,
        schema: &'a Schema,
    ) -> (&'a Value, &'a Schema) {
        match (value, schema) {
            (Value::Union(index, inner), Schema::Union(union)) => {
                (inner, self.follow(union.variants().get(*index as usize).unwrap_or(schema)))
            }
            _ => (value, self.follow(schema)),
        }
    }

    /// A record with these fields. `find` gives a field's value, unless it is to have its default.
    pub(crate) fn record(
        &self,
        fields: &[RecordField],
        mut find: impl FnMut(&RecordField) -> Option<Result<Value, BoxError>>,
    ) -> Result<Value, BoxError> {
        let default = |field: &RecordField| {
            let default = field.default.as_ref().ok_or("it is missing, and has no default")?;
            self.default(default, &field.schema)
        };
        let fields =
            fields.iter().map(|field| match find(field).unwrap_or_else(|| default(field)) {
                Ok(value) => Ok((field.name.clone(), value)),
                Err(cause) => Err(format!("field `{}`: {cause}", field.name)),
            });
        Ok(Value::Record(fields.collect::<Result<_, _>>()?))
    }

    /// Each character of a default stands for one byte, where the library would take its UTF-8.
    fn default(&self, json: &Json, schema: &Schema) -> Result<Value, BoxError> {
        let first = match schema {
            Schema::Union(union) => union.variants().first().unwrap_or(schema),
            _ => schema,
        };
        let value = match (json, self.follow(first)) {
            (Json::String(text), Schema::Bytes | Schema::Fixed(_) | Schema::Decimal(_)) => {
                Value::Bytes(text.chars().map(u8::try_from).collect::<Result<_, _>>()?)
            }
            (Json::Array(items), Schema::Array(array)) => {
                let items = items.iter().map(|item| self.default(item, &array.items));
                Value::Array(items.collect::<Result<_, _>>()?)
            }
            (Json::Object(entries), Schema::Map(map)) => {
                let entries = entries.iter().map(|(key, value)| {
                    self.default(value, &map.types).map(|value| (key.clone(), value))
                });
                Value::Map(entries.collect::<Result<_, _>>()?)
            }
            (Json::Object(given), Schema::Record(record)) => self
                .record(&record.fields, |field| {
                    Some(self.default(given.get(&field.name)?, &field.schema))
                })?,
            _ => Value::try_from(json.clone())?,
        };
        Ok(value.resolve_with_names(schema, &self.0)?)
    }
}
