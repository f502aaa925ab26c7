//! Converts a value from its writer's schema to a reader's.
//!
//! The library does so without the writer's schema and without aliases. It would give a renamed field
//! its default, take one record of a union for another, and move a decimal's point. So it is left
//! only with the promotions of plain values.

use std::mem::discriminant;

use apache_avro::Schema;
use apache_avro::types::Value;

use crate::BoxError;
use crate::named::Names;

pub(crate) struct Evolution<'a> {
    pub(crate) writer: &'a Names,
    pub(crate) reader: &'a Names,
}

impl Evolution<'_> {
    pub(crate) fn convert(
        &self,
        value: &Value,
        from: &Schema,
        to: &Schema,
    ) -> Result<Value, BoxError> {
        let ((value, from), to) = (self.writer.open(value, from), self.reader.follow(to));
        match (value, from, to) {
            (_, _, Schema::Union(union)) => {
                let types = union.variants().iter().map(|it| self.reader.follow(it)).zip(0..);
                let convert = |(to, index)| {
                    self.convert(value, from, to).map(|it| Value::Union(index, Box::new(it)))
                };
                // Two records may differ only in their namespaces, so the full name goes first.
                let alike = types.clone().filter(|(to, _)| is_same_type(from, to));
                match alike.min_by_key(|(to, _)| to.name() != from.name()) {
                    Some(same) => convert(same),
                    None => {
                        let unnamed = types.filter(|(to, _)| to.name().is_none());
                        let promoted = unnamed.map(convert).find(Result::is_ok);
                        promoted.ok_or("the reader's union lacks its type")?
                    }
                }
            }
            (Value::Record(values), Schema::Record(old), Schema::Record(new)) => {
                self.reader.record(&new.fields, |field| {
                    let mut names = [&field.name].into_iter().chain(&field.aliases);
                    let at = names.find_map(|name| values.iter().position(|it| it.0 == *name))?;
                    Some(self.convert(&values[at].1, &old.fields[at].schema, &field.schema))
                })
            }
            (Value::Array(items), Schema::Array(old), Schema::Array(new)) => {
                let items = items.iter().map(|item| self.convert(item, &old.items, &new.items));
                items.collect::<Result<_, _>>().map(Value::Array)
            }
            (Value::Map(entries), Schema::Map(old), Schema::Map(new)) => {
                let entries = entries.iter().map(|(key, value)| {
                    self.convert(value, &old.types, &new.types).map(|value| (key.clone(), value))
                });
                entries.collect::<Result<_, _>>().map(Value::Map)
            }
            (_, Schema::Decimal(old), Schema::Decimal(new)) if old.scale != new.scale => {
                Err(format!("its scale is {}, and the reader's is {}", old.scale, new.scale).into())
            }
            _ => Ok(value.clone().resolve_with_names(to, &self.reader.0)?),
        }
    }
}

/// Avro compares names without their namespaces.
fn is_same_type(from: &Schema, to: &Schema) -> bool {
    let is_named_alike = from.name().zip(to.name()).is_none_or(|(old, new)| {
        let mut aliases = to.aliases().into_iter().flatten();
        old.name() == new.name() || aliases.any(|alias| alias.name() == old.name())
    });
    discriminant(from) == discriminant(to) && is_named_alike
}
