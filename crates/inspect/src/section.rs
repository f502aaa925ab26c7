//! Reads the CBOR sections of a state part without their types.

use ciborium::Value as Cbor;
use holdpoint_core::{Section, StatePart};
use holdpoint_keyed_state::Value;
use holdpoint_storage::{Format, Storage};

use crate::Error;

/// The section in which keyed state indexes its files. It means nothing to people.
pub(crate) const KEYED: &str = "keyed";

pub(crate) async fn read(
    storage: &dyn Storage,
    part: &StatePart,
    name: &str,
    section: &Section,
) -> Result<Value, Error> {
    let unreadable = |cause: String| Error::Unusable {
        reason: format!("cannot read `{name}` of step `{}`: {cause}", part.step),
    };
    let file = match section {
        Section::Private(index) => part.private.get(*index as usize),
        _ => None,
    };
    let decoded = match (section, file) {
        (Section::Inline(bytes), _) => ciborium::from_reader(&bytes[..]),
        (_, Some(file)) => {
            ciborium::from_reader(&Format::SECTION.read(storage, file.path()).await?.payload[..])
        }
        _ => return Err(unreadable("it names no file".to_owned())),
    };
    decoded.map(convert).map_err(|cause| unreadable(cause.to_string()))
}

/// The decoder has limited the depth.
fn convert(value: Cbor) -> Value {
    match value {
        Cbor::Integer(number) => {
            let number = i128::from(number);
            u128::try_from(number).map_or(Value::Negative(number), Value::Unsigned)
        }
        Cbor::Bytes(bytes) => Value::Bytes(bytes),
        Cbor::Float(number) => Value::F64(number),
        Cbor::Text(text) => Value::Text(text),
        Cbor::Bool(value) => Value::Bool(value),
        Cbor::Array(items) => Value::Sequence(items.into_iter().map(convert).collect()),
        Cbor::Map(pairs) => {
            Value::Map(pairs.into_iter().map(|(key, item)| (convert(key), convert(item))).collect())
        }
        // Integers of more than 64 bits are tagged byte strings.
        Cbor::Tag(..) => {
            let number = value.deserialized().map(Value::Unsigned);
            let number = number.or_else(|_| value.deserialized().map(Value::Negative));
            let inner = |(_, inner): (u64, Box<Cbor>)| convert(*inner);
            number.unwrap_or_else(|_| value.into_tag().map_or(Value::Unit, inner))
        }
        _ => Value::Unit,
    }
}
