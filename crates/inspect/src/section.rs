//! Reads the sections of a state part without their types.

use holdpoint_codec::Value;
use holdpoint_core::{Section, StatePart};
use holdpoint_state_files::read_section;
use holdpoint_storage::Storage;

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
    let bytes = read_section(storage, part, section).await?;
    let bytes = bytes.ok_or_else(|| unreadable("it names no file".to_owned()))?;
    Value::decode(&bytes).map_err(|cause| unreadable(cause.to_string()))
}
