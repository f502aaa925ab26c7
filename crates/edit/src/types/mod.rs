//! What JSON leaves unsaid about a value.
//!
//! `"UA"` may be a text, a text in an option, or a variant, and as keys the first two have different
//! hashes. A [`Type`] lists the forms that may stand in one place. It is learned from the saved
//! entries, or declared in [its notation](notation). JSON is then [read](read) by it, and is refused
//! unless exactly one form fits.

mod notation;
mod read;

use std::sync::Arc;

use holdpoint_codec::Value;
pub(crate) use read::{Reading, keys, value};

/// Longer sequences are never taken for tuples.
const MAX_TUPLE: usize = 32;

/// The forms that a value may have. With none, nothing is known of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Type(pub(crate) Vec<Form>);

#[derive(Clone, Debug)]
pub(crate) enum Form {
    Unit,
    Bool,
    /// The name that gives its limits, and the lowest and the highest that are known to occur.
    Integer(&'static str, i128, u128),
    F32,
    F64,
    /// A float that JSON shows as null.
    NotFinite,
    Text,
    /// A text that is a number.
    Decimal,
    Bytes,
    Option(Type),
    /// Sequences that all had this length. They may be tuples.
    Tuple(Vec<Type>),
    List(Type),
    Map(Type, Type),
    Struct(Vec<Field>),
    Variant(Arc<str>, Option<Type>),
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub(crate) name: Arc<str>,
    pub(crate) holds: Type,
    pub(crate) may_be_absent: bool,
}

/// The names of the types of integers, with their lowest and highest values.
const INTEGERS: [(&str, i128, u128); 11] = [
    ("int", i128::MIN, u128::MAX),
    ("u8", 0, u8::MAX as u128),
    ("u16", 0, u16::MAX as u128),
    ("u32", 0, u32::MAX as u128),
    ("u64", 0, u64::MAX as u128),
    ("u128", 0, u128::MAX),
    ("i8", i8::MIN as i128, i8::MAX as u128),
    ("i16", i16::MIN as i128, i16::MAX as u128),
    ("i32", i32::MIN as i128, i32::MAX as u128),
    ("i64", i64::MIN as i128, i64::MAX as u128),
    ("i128", i128::MIN, i128::MAX as u128),
];

/// Whether the integer type `name` holds all from `low` to `high`.
pub(crate) fn integer_holds(name: &str, low: i128, high: u128) -> bool {
    INTEGERS.iter().any(|it| it.0 == name && it.1 <= low && high <= it.2)
}

impl Type {
    pub(crate) fn of(form: Form) -> Self {
        Self(vec![form])
    }

    /// That of the times of a key's timers.
    pub(crate) fn times() -> Self {
        Self::of(Form::List(Self::of(Form::Integer("i64", 0, 0))))
    }

    /// Grows until it admits `value`.
    pub(crate) fn learn(&mut self, value: &Value) {
        if !self.0.iter_mut().any(|form| form.learn(value)) {
            let mut form = Form::like(value);
            form.learn(value);
            self.0.push(form);
        }
        if matches!(value, Value::F32(it) if !it.is_finite())
            || matches!(value, Value::F64(it) if !it.is_finite())
        {
            self.add(Form::NotFinite);
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|form| self.add(form));
    }

    pub(crate) fn merged(types: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        types.into_iter().for_each(|other| all.merge(other));
        all
    }

    fn add(&mut self, form: Form) {
        let unplaced = self.0.iter_mut().try_fold(form, Form::absorbed_by);
        self.0.extend(unplaced);
    }

    /// Whether it admits all that `other` does.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|theirs| self.0.iter().any(|ours| ours.covers(theirs)))
    }
}

impl Form {
    /// The form of `value`, with nothing known of its parts.
    fn like(value: &Value) -> Self {
        let field = |(name, _): &(Arc<str>, _)| Field {
            name: name.clone(),
            holds: Type::default(),
            may_be_absent: false,
        };
        match value {
            Value::Bool(_) => Self::Bool,
            Value::Unsigned(_) | Value::Negative(_) => Self::Integer("int", 0, 0),
            Value::F32(_) => Self::F32,
            Value::F64(_) => Self::F64,
            Value::Text(_) => Self::Text,
            Value::Bytes(_) => Self::Bytes,
            Value::Option(_) => Self::Option(Type::default()),
            Value::Sequence(items) if items.len() > MAX_TUPLE => Self::List(Type::default()),
            Value::Sequence(items) => Self::Tuple(vec![Type::default(); items.len()]),
            Value::Map(_) => Self::Map(Type::default(), Type::default()),
            Value::Struct(fields) => Self::Struct(fields.iter().map(field).collect()),
            Value::Variant(name, inner) => {
                Self::Variant(name.clone(), inner.as_ref().map(|_| Type::default()))
            }
            _ => Self::Unit,
        }
    }

    /// Returns whether `value` is of this form. If so, its parts are learned.
    fn learn(&mut self, value: &Value) -> bool {
        match (&mut *self, value) {
            (Self::Unit, Value::Unit)
            | (Self::Bool, Value::Bool(_))
            | (Self::F32, Value::F32(_))
            | (Self::F64, Value::F64(_))
            | (Self::Text, Value::Text(_))
            | (Self::Bytes, Value::Bytes(_)) => {}
            (Self::Integer(_, _, high), Value::Unsigned(number)) => *high = *number.max(high),
            (Self::Integer(_, low, _), Value::Negative(number)) => *low = *number.min(low),
            (Self::Option(holds), Value::Option(inner)) => {
                inner.iter().for_each(|it| holds.learn(it))
            }
            (Self::Tuple(types), Value::Sequence(items)) if types.len() == items.len() => {
                types.iter_mut().zip(items).for_each(|(holds, item)| holds.learn(item));
            }
            (Self::Tuple(types), Value::Sequence(_)) => {
                *self = Self::List(Type::merged(types.drain(..)));
                return self.learn(value);
            }
            (Self::List(holds), Value::Sequence(items)) => {
                items.iter().for_each(|it| holds.learn(it))
            }
            (Self::Map(keys, values), Value::Map(pairs)) => {
                for (key, value) in pairs {
                    keys.learn(key);
                    values.learn(value);
                }
            }
            (Self::Struct(fields), Value::Struct(saved)) if fields.len() == saved.len() => {
                // The order may have changed with the job's code, which only a key's cannot.
                let at = |index: usize, name: &str| match *saved[index].0 == *name {
                    true => Some(&saved[index].1),
                    false => saved.iter().find(|it| *it.0 == *name).map(|it| &it.1),
                };
                if fields.iter().enumerate().any(|(index, it)| at(index, &it.name).is_none()) {
                    return false;
                }
                for (index, Field { name, holds, .. }) in fields.iter_mut().enumerate() {
                    at(index, name).into_iter().for_each(|value| holds.learn(value));
                }
            }
            (Self::Variant(name, None), Value::Variant(saved, None)) if name == saved => {}
            (Self::Variant(name, Some(holds)), Value::Variant(saved, Some(inner)))
                if name == saved =>
            {
                holds.learn(inner);
            }
            _ => return false,
        }
        true
    }

    /// Makes `other` admit it too, or gives it back if they are different forms.
    fn absorbed_by(self, other: &mut Self) -> Option<Self> {
        let same_names = |a: &[Field], b: &[Field]| {
            a.len() == b.len() && a.iter().all(|a| b.iter().any(|b| a.name == b.name))
        };
        match (&mut *other, self) {
            (Self::Integer(_, low, high), Self::Integer(_, lower, higher)) => {
                (*low, *high) = (lower.min(*low), higher.max(*high));
            }
            (Self::Option(holds), Self::Option(more)) | (Self::List(holds), Self::List(more)) => {
                holds.merge(more);
            }
            (Self::Tuple(types), Self::Tuple(more)) if types.len() == more.len() => {
                types.iter_mut().zip(more).for_each(|(holds, more)| holds.merge(more));
            }
            (Self::Tuple(types), more @ (Self::Tuple(_) | Self::List(_))) => {
                *other = Self::List(Type::merged(types.drain(..)));
                return more.absorbed_by(other);
            }
            (Self::List(holds), Self::Tuple(more)) => holds.merge(Type::merged(more)),
            (Self::Map(keys, values), Self::Map(more_keys, more_values)) => {
                keys.merge(more_keys);
                values.merge(more_values);
            }
            (Self::Struct(fields), Self::Struct(more)) if same_names(fields, &more) => {
                for Field { name, holds, .. } in more {
                    if let Some(field) = fields.iter_mut().find(|field| field.name == name) {
                        field.holds.merge(holds);
                    }
                }
            }
            (Self::Variant(name, Some(holds)), Self::Variant(theirs, Some(more)))
                if *name == theirs =>
            {
                holds.merge(more);
            }
            (ours, form) => return (!ours.is_same_leaf(&form)).then_some(form),
        }
        None
    }

    /// Whether both are one form that has no parts.
    fn is_same_leaf(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Variant(ours, None), Self::Variant(theirs, None)) => ours == theirs,
            (Self::Unit, Self::Unit)
            | (Self::Bool, Self::Bool)
            | (Self::F32, Self::F32)
            | (Self::F64, Self::F64)
            | (Self::NotFinite, Self::NotFinite)
            | (Self::Text, Self::Text)
            | (Self::Decimal, Self::Decimal)
            | (Self::Bytes, Self::Bytes) => true,
            _ => false,
        }
    }

    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Integer(name, ..), Self::Integer(_, low, high)) => {
                integer_holds(name, *low, *high)
            }
            // Whether saved text is a number was not looked at.
            (Self::F64, Self::F32) | (Self::Decimal, Self::Text) | (Self::Text, Self::Decimal) => {
                true
            }
            (Self::Option(ours), Self::Option(theirs)) | (Self::List(ours), Self::List(theirs)) => {
                ours.covers(theirs)
            }
            (Self::Tuple(ours), Self::Tuple(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.covers(b))
            }
            (Self::List(ours), Self::Tuple(theirs)) => theirs.iter().all(|it| ours.covers(it)),
            (Self::Map(keys, values), Self::Map(their_keys, their_values)) => {
                keys.covers(their_keys) && values.covers(their_values)
            }
            (Self::Struct(ours), Self::Struct(theirs)) => {
                // In order, since that of a key's fields decides its hash.
                let mut theirs = theirs.iter().peekable();
                let fits =
                    ours.iter().all(|ours| match theirs.next_if(|it| it.name == ours.name) {
                        Some(theirs) => ours.holds.covers(&theirs.holds),
                        None => ours.may_be_absent,
                    });
                fits && theirs.next().is_none()
            }
            (Self::Variant(name, Some(ours)), Self::Variant(their_name, Some(theirs))) => {
                name == their_name && ours.covers(theirs)
            }
            _ => self.is_same_leaf(other),
        }
    }
}
