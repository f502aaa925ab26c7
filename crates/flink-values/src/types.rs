//! What a serializer writes, as far as reading it back needs.

use std::fmt;
use std::sync::Arc;

use crate::avro::Schema;
use crate::scalar::Scalar;
use crate::value::Names;

/// The form of a key, a value or a namespace. It is displayed much as Java declares it.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// A type without parts.
    Scalar(Scalar),
    /// An enum's class and constants.
    Enum(String, Vec<String>),
    /// A count and that many items: also a set or an array.
    List(Box<Type>),
    /// A count and that many keys and values.
    Map(Box<Type>, Box<Type>),
    /// A flag, and a value unless the flag says null.
    Nullable {
        /// The value's type.
        inner: Box<Type>,
        /// The flag that stands for null.
        null: bool,
        /// How many bytes follow that flag.
        padding: usize,
    },
    /// Fields, one after the other.
    Tuple(Vec<Type>),
    /// A mask of nulls and the other fields.
    Row {
        /// The fields' types.
        fields: Vec<Type>,
        /// Whether the mask starts with two bits for the kind of change.
        has_kind: bool,
    },
    /// A POJO.
    Pojo(Box<Pojo>),
    /// A tag and one of two types.
    Either {
        /// Left and right.
        sides: Box<[Type; 2]>,
        /// Their tags.
        tags: [u8; 2],
    },
    /// A value of Avro's.
    Avro(Schema),
    /// The time of the last access, and a value.
    Expiring(Box<Type>),
    /// A timer of this key and namespace.
    Timer(Box<[Type; 2]>),
    /// The namespace of a window of time: its start and end.
    TimeWindow,
    /// The namespace of the one window that spans all time.
    GlobalWindow,
    /// The namespace of state outside of windows.
    NoNamespace,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pojo {
    pub(crate) class: String,
    pub(crate) names: Arc<Names>,
    pub(crate) fields: Vec<Type>,
    /// Those that a value names by their place here.
    pub(crate) registered_subclasses: Vec<(String, Type)>,
    /// Those that a value names by their class.
    pub(crate) other_subclasses: Vec<(String, Type)>,
}

impl Type {
    /// The type without its flag for null.
    pub fn without_null(&self) -> &Self {
        match self {
            Self::Nullable { inner, .. } => inner,
            other => other,
        }
    }
}

/// A class without its package or the classes around it.
pub(crate) fn simple_name(class: &str) -> &str {
    class.rsplit(['.', '$']).next().unwrap_or(class)
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |types: &[Type]| Vec::from_iter(types.iter().map(Type::to_string)).join(", ");
        match self {
            Self::Scalar(Scalar::Bytes) => f.write_str("byte[]"),
            Self::Scalar(scalar) => write!(f, "{scalar:?}"),
            Self::Enum(class, _) => f.write_str(simple_name(class)),
            Self::List(item) => write!(f, "List<{item}>"),
            Self::Map(key, value) => write!(f, "Map<{key}, {value}>"),
            Self::Nullable { inner, .. } | Self::Expiring(inner) => inner.fmt(f),
            Self::Tuple(fields) => write!(f, "Tuple<{}>", joined(fields)),
            Self::Row { fields, .. } => write!(f, "Row<{}>", joined(fields)),
            Self::Pojo(pojo) => {
                let fields = pojo.names.all().iter().zip(&pojo.fields);
                let fields = Vec::from_iter(fields.map(|(name, it)| format!("{name}: {it}")));
                write!(f, "{} {{{}}}", simple_name(&pojo.class), fields.join(", "))
            }
            Self::Either { sides, .. } => write!(f, "Either<{}>", joined(&**sides)),
            Self::Avro(schema) => write!(f, "Avro {}", schema.name()),
            Self::Timer(_) => f.write_str("Timer"),
            Self::TimeWindow => f.write_str("TimeWindow"),
            Self::GlobalWindow => f.write_str("GlobalWindow"),
            Self::NoNamespace => f.write_str("VoidNamespace"),
        }
    }
}
