//! The fields of one line.

use serde::{Deserialize, Deserializer};
use serde_json::error::Category;
use serde_json::value::RawValue;

use crate::error::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Line<'a> {
    pub(super) step: Option<String>,
    pub(super) state: Option<String>,
    pub(super) kind: Option<String>,
    #[serde(default, borrow, deserialize_with = "present")]
    pub(super) key: Option<&'a str>,
    #[serde(default, borrow, deserialize_with = "present")]
    pub(super) value: Option<&'a str>,
    pub(super) expires_at: Option<i64>,
    #[serde(default)]
    pub(super) remove: bool,
    pub(super) key_type: Option<String>,
    pub(super) value_type: Option<String>,
    pub(super) version: Option<u32>,
    pub(super) step_kind: Option<String>,
    pub(super) setting: Option<String>,
}

/// A field's JSON. Null is a key or a value like any other.
fn present<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<&'a str>, D::Error> {
    <&RawValue>::deserialize(deserializer).map(|json| Some(json.get()))
}

impl<'a> Line<'a> {
    /// `None` for an empty line.
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Option<Self>> {
        let text = str::from_utf8(bytes).map_err(|_| Error::refused("it is not UTF-8"))?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text).trim_ascii_end();
        match text.trim_ascii_start().chars().next() {
            None => return Ok(None),
            Some('{') => {}
            Some(_) => return Err(Error::refused("it is not a JSON object")),
        }
        serde_json::from_str(text).map(Some).map_err(|error| {
            let (message, column) = (error.to_string(), error.column());
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            Error::refused(match error.classify() {
                Category::Eof => {
                    "it ends too early; an entry is one JSON object on one line".to_owned()
                }
                _ => format!("{cause}, at byte {column}"),
            })
        })
    }

    pub(super) fn is_declaration(&self) -> bool {
        self.key_type.is_some() || self.value_type.is_some()
    }

    /// Refuses the fields that mean nothing in a line of this `sort`.
    pub(super) fn has_only(&self, sort: &str, allowed: &[&str]) -> Result<()> {
        let fields = [
            ("step", self.step.is_some()),
            ("state", self.state.is_some()),
            ("kind", self.kind.is_some()),
            ("key", self.key.is_some()),
            ("value", self.value.is_some()),
            ("expires_at", self.expires_at.is_some()),
            ("remove", self.remove),
            ("key_type", self.key_type.is_some()),
            ("value_type", self.value_type.is_some()),
            ("version", self.version.is_some()),
            ("step_kind", self.step_kind.is_some()),
        ];
        match fields.iter().find(|(name, is_there)| *is_there && !allowed.contains(name)) {
            Some((name, _)) => Err(Error::refused(format_args!("{sort} has no `{name}`"))),
            None => Ok(()),
        }
    }
}

pub(super) fn needed<'a>(field: Option<&'a str>, name: &str) -> Result<&'a str> {
    field.ok_or_else(|| Error::refused(format_args!("`{name}` is missing")))
}
