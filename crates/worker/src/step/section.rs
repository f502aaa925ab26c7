//! The bytes of a section. They are in the encoding of keyed state, so that all that a user saves
//! follows one set of rules, and whatever was written can be read back as it was.

use holdpoint_codec::{CodecError, encode};
use serde::Serialize;

pub(crate) fn encode_section(value: &impl Serialize) -> Result<Vec<u8>, CodecError> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes).map(|()| bytes)
}
