//! What a record's fields are, as far as a column's type has to agree.

use holdpoint_columns::{Column, Shape};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Bool,
    Integer,
    Float,
    /// A `Timestamp`.
    Time,
    /// A `String`.
    Text,
    Bytes,
    List,
    /// A struct or a map.
    Nested,
    /// Such as a decimal, a date or an enum, which only the server can judge.
    Other,
}

impl Kind {
    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Self::Bool => "a boolean",
            Self::Integer => "an integer",
            Self::Float => "a float",
            Self::Time => "a time",
            Self::Text => "a string",
            Self::Bytes => "bytes",
            Self::List => "a list",
            Self::Nested => "a struct or a map",
            Self::Other => "a value",
        }
    }
}

pub(crate) fn of(columns: Vec<Column>) -> Vec<(String, Kind)> {
    let kind = |shape| match shape {
        Shape::Bool => Kind::Bool,
        Shape::Signed(_) | Shape::Unsigned(_) => Kind::Integer,
        Shape::Float(_) => Kind::Float,
        Shape::Time => Kind::Time,
        Shape::Text => Kind::Text,
        Shape::Bytes => Kind::Bytes,
        Shape::List(_) | Shape::Tuple => Kind::List,
        Shape::Map(_) | Shape::Struct(_) => Kind::Nested,
        Shape::Decimal | Shape::Spelt | Shape::Instant | Shape::Date | Shape::Unknown => {
            Kind::Other
        }
    };
    columns.into_iter().map(|column| (column.name, kind(column.shape))).collect()
}
