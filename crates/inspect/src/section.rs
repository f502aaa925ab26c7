//! Reads the sections of a state part without their types.

use holdpoint_codec::Value;
use holdpoint_core::{Section, StatePart};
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
        (Section::Inline(bytes), _) => Value::decode(bytes),
        (_, Some(file)) => {
            Value::decode(&Format::SECTION.read(storage, file.path()).await?.payload)
        }
        _ => return Err(unreadable("it names no file".to_owned())),
    };
    decoded.map_err(|cause| unreadable(cause.to_string()))
}
