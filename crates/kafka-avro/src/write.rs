//! Fits what the library makes of a Rust value to a schema.
//!
//! Left to itself, it would take the text of a decimal for its bytes, and milliseconds for a count
//! in whatever unit the schema has.

use std::borrow::Cow;

use apache_avro::schema::UnionSchema;
use apache_avro::types::Value;
use apache_avro::{Schema, Uuid};

use crate::BoxError;
use crate::logical::{self, Clock};
use crate::named::Names;

pub(crate) fn fit(value: &Value, schema: &Schema, names: &Names) -> Result<Value, BoxError> {
    match (value, names.follow(schema)) {
        // This is an `Option`, whose index says nothing of the schema's.
        (Value::Union(_, inner), _) => fit(inner, schema, names),
        (_, Schema::Union(union)) => choose(value, union, names),
        (Value::Record(values), Schema::Record(record)) => match variant(value) {
            Some((name, held)) if name == record.name.name() => fit(held, schema, names),
            // Unless the record has those very fields, it would get nothing but its defaults.
            Some((name, _)) if record.fields.iter().all(|field| field.name != "value") => {
                Err(format!("the variant `{name}` is no `{}`", record.name.name()).into())
            }
            _ => names.record(&record.fields, |field| {
                let (_, value) = values.iter().find(|(name, _)| *name == field.name)?;
                Some(fit(value, &field.schema, names))
            }),
        },
        (Value::Map(values), Schema::Record(record)) => names.record(&record.fields, |field| {
            Some(fit(values.get(&field.name)?, &field.schema, names))
        }),
        (Value::Array(items), Schema::Array(array)) => {
            let items = items.iter().map(|item| fit(item, &array.items, names));
            items.collect::<Result<_, _>>().map(Value::Array)
        }
        (Value::Map(entries), Schema::Map(map)) => {
            let entries = entries
                .iter()
                .map(|(key, value)| fit(value, &map.types, names).map(|it| (key.clone(), it)));
            entries.collect::<Result<_, _>>().map(Value::Map)
        }
        (Value::Fixed(..), schema @ Schema::Fixed(_)) => Ok(value.clone().resolve(schema)?),
        (_, schema) => Ok(plain(&as_long(value), schema)?.resolve_with_names(schema, &names.0)?),
    }
}

/// The library makes eight bytes of a `u64`, where a schema will have a `long`.
fn as_long(value: &Value) -> Cow<'_, Value> {
    let Value::Fixed(8, bytes) = value else { return Cow::Borrowed(value) };
    let number = bytes[..].try_into().map(i64::from_le_bytes).ok().filter(|number| *number >= 0);
    number.map_or(Cow::Borrowed(value), |number| Cow::Owned(Value::Long(number)))
}

/// A value without parts, in the form that the library resolves rightly.
fn plain(value: &Value, schema: &Schema) -> Result<Value, BoxError> {
    match (value, schema, Clock::of(schema)) {
        (Value::String(text), _, Some(clock)) => clock.parse(text),
        (Value::Int(_), Schema::Date, _) => Ok(value.clone()),
        (Value::Long(number), Schema::Date, _)
            if (1..86_400_000).contains(&number.unsigned_abs()) =>
        {
            Err(format!(
                "{number} may count days or milliseconds; give a date, or days as an `i32`"
            )
            .into())
        }
        (Value::Int(millis), _, Some(clock)) => clock.count_millis((*millis).into()),
        (Value::Long(millis), _, Some(clock)) => clock.count_millis(*millis),
        (Value::Bytes(bytes), Schema::Uuid(_), _) => Ok(Value::Uuid(Uuid::from_slice(bytes)?)),
        (Value::String(text), Schema::Uuid(_), _) => Ok(Value::Uuid(text.parse()?)),
        (Value::Bytes(_), Schema::Decimal(_) | Schema::BigDecimal, _) => Ok(value.clone()),
        (_, Schema::Decimal(decimal), _) => logical::decimal_bytes(&digits(value)?, decimal),
        (_, Schema::BigDecimal, _) => {
            logical::parse_decimal(&digits(value)?).map(Value::BigDecimal)
        }
        // An enum's default is for readers. A writer that used it would lose the symbol.
        (Value::String(symbol), Schema::Enum(symbols), _) if !symbols.symbols.contains(symbol) => {
            Err(format!("the enum has no symbol {symbol:?}").into())
        }
        _ => Ok(value.clone()),
    }
}

fn digits(number: &Value) -> Result<String, BoxError> {
    match number {
        Value::String(text) => Ok(text.clone()),
        Value::Int(number) => Ok(number.to_string()),
        Value::Long(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        Value::Double(number) => Ok(number.to_string()),
        _ => Err("a decimal takes text, a float, or an integer that fits an `i64`".into()),
    }
}

/// Takes the type that is the value's own, or else the first that it fits.
fn choose(value: &Value, union: &UnionSchema, names: &Names) -> Result<Value, BoxError> {
    let types = union.variants();
    let attempt = |index: usize, value: &Value| {
        fit(value, &types[index], names).map(|it| Value::Union(index as u32, Box::new(it)))
    };
    let is_null = *value == Value::Null;
    let is_possible = |index: &usize| matches!(types[*index], Schema::Null) == is_null;
    let possible = Vec::from_iter((0..types.len()).filter(is_possible));
    if let [only] = possible[..] {
        return attempt(only, value);
    }
    if let Some((name, held)) = variant(value) {
        let is_it = |it: &Schema| it.name().is_some_and(|it| it.name() == name);
        let index = types.iter().position(is_it);
        return attempt(index.ok_or_else(|| format!("the union has no type `{name}`"))?, held);
    }
    let own = union.find_schema_with_known_schemata(&as_long(value), Some(&names.0), None);
    let indexes = own.map(|(index, _)| index).into_iter().chain(possible);
    indexes
        .map(|index| attempt(index, value))
        .find(Result::is_ok)
        .ok_or("it fits no type of its union")?
}

/// The name and the content of a Rust enum's variant, as the library gives them.
fn variant(value: &Value) -> Option<(&str, &Value)> {
    let Value::Record(fields) = value else { return None };
    let [(first, Value::Enum(_, name)), (second, held)] = &fields[..] else { return None };
    (first == "type" && second == "value").then_some((name, held))
}
