use std::fmt;

use serde::{Deserialize, Serialize};

/// What a state holds for each key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StateKind {
    /// One value.
    Value,
    /// A list of values.
    List,
    /// An ordered map.
    Map,
    /// The times of its timers.
    Timers,
}

impl fmt::Display for StateKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Value => "value",
            Self::List => "list",
            Self::Map => "map",
            Self::Timers => "timers",
        })
    }
}
