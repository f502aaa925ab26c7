//! Finds where a key lies, given only what it looks like in JSON.
//!
//! JSON does not show whether a value is inside an option, or whether an array is bytes. So each such
//! reading gives a hash, and all are looked up. An object is left to a search through all keys, since
//! the order of a struct's fields is not known.

use holdpoint_codec::{Value, saved_key_hash};
use serde_json::Value as Json;

/// With more readings than this, all keys are searched.
const MOST_READINGS: usize = 256;

/// The hashes of all keys that are `text`, or that `json` describes, unless they cannot be known.
pub(super) fn of_key(text: &str, json: Option<&Json>) -> Option<Vec<u64>> {
    let mut keys = readings(&Json::from(text))?;
    keys.extend(json.map_or(Some(Vec::new()), readings)?);
    Some(keys.iter().map(saved_key_hash).collect())
}

fn readings(json: &Json) -> Option<Vec<Value>> {
    let bare = match json {
        // JSON also has null for a float that is not finite.
        Json::Null => {
            let floats = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(Value::F64);
            [Value::Unit, Value::Option(None)].into_iter().chain(floats).collect()
        }
        Json::Bool(value) => vec![Value::Bool(*value)],
        // A variant without content has the hash of its name.
        Json::String(text) => vec![Value::Text(text.clone())],
        Json::Number(number) => match (number.as_u64(), number.as_i64()) {
            (Some(number), _) => vec![Value::Unsigned(number.into())],
            (_, Some(number)) => vec![Value::Negative(number.into())],
            // It may be a float of either width, or an integer of more than 64 bits.
            _ => return None,
        },
        Json::Array(items) => {
            let mut sequences = vec![Vec::new()];
            for item in items {
                let item =
                    readings(item).filter(|it| it.len() * sequences.len() <= MOST_READINGS)?;
                let longer = |start: &Vec<Value>| {
                    Vec::from_iter(
                        item.iter().map(|last| [start, std::slice::from_ref(last)].concat()),
                    )
                };
                sequences = sequences.iter().flat_map(longer).collect();
            }
            let bytes =
                items.iter().map(|item| u8::try_from(item.as_u64()?).ok()).collect::<Option<_>>();
            sequences.into_iter().map(Value::Sequence).chain(bytes.map(Value::Bytes)).collect()
        }
        Json::Object(_) => return None,
    };
    let some = |value: &Value| Value::Option(Some(Box::new(value.clone())));
    let once = Vec::from_iter(bare.iter().map(some));
    let twice = Vec::from_iter(once.iter().map(some));
    Some([bare, once, twice].concat())
}
