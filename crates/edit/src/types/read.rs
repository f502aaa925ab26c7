//! Reads JSON as the value that a type says it stands for.
//!
//! Numbers are parsed from their text, so floats and integers of 128 bits come back exactly.

use std::fmt;
use std::mem::discriminant;

use holdpoint_codec::Value;
use holdpoint_decimal::Decimal;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Field, Form, Type, integer_holds};

/// A key with more readings than this is not looked for.
const MOST_KEYS: usize = 256;

/// What came of reading JSON. The texts say where and why.
pub(crate) enum Reading<T> {
    One(Value),
    Several(T, String),
    None(String),
}

/// Reads a value. Where several forms fit, it takes the one that the `saved` value has there.
pub(crate) fn value(json: &str, holds: &Type, saved: Option<&Value>) -> Reading<()> {
    let mut reader = Reader::default();
    match (reader.read(json, holds, saved), reader.doubts.first()) {
        (Ok(value), None) => Reading::One(value),
        (Ok(_), Some((_, doubt))) => Reading::Several((), doubt.clone()),
        (Err(misfit), _) => Reading::None(misfit.text),
    }
}

/// Reads a key. If it has several readings, they are all given, unless they are too many.
pub(crate) fn keys(json: &str, holds: &Type) -> Reading<Vec<Value>> {
    let mut reader = Reader { is_key: true, ..Reader::default() };
    match reader.read(json, holds, None) {
        Ok(key) if reader.doubts.is_empty() => return Reading::One(key),
        Ok(_) => {}
        Err(misfit) => return Reading::None(misfit.text),
    }
    let count = reader.doubts.iter().fold(1_usize, |all, (count, _)| all.saturating_mul(*count));
    let read =
        |picks| Reader { is_key: true, picks, ..Reader::default() }.read(json, holds, None).ok();
    let all = (0..if count <= MOST_KEYS { count } else { 0 }).filter_map(read).collect();
    Reading::Several(all, reader.doubts.swap_remove(0).1)
}

struct Misfit {
    /// Of the reasons why each form does not fit, the one from furthest within says most.
    depth: usize,
    text: String,
}

type Fit<T> = Result<T, Misfit>;

#[derive(Default)]
struct Reader {
    is_key: bool,
    /// The names and indexes that lead to what is being read.
    path: Vec<String>,
    /// For each place where several forms fit, how many, and a description.
    doubts: Vec<(usize, String)>,
    /// Which to take there: one digit for each place, in the base of its number of forms.
    picks: usize,
}

/// An object's fields, in order.
struct Object<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str, first: char) -> Option<T> {
    json.starts_with(first).then(|| serde_json::from_str(json).ok()).flatten()
}

fn array(json: &str) -> Option<Vec<&RawValue>> {
    parse(json, '[')
}

fn shortened(text: &str, most: usize) -> String {
    if text.chars().nth(most).is_some() { format!("{text:.most$}…") } else { text.to_owned() }
}

fn shows_as_null(value: &Value) -> bool {
    match value {
        Value::Unit => true,
        Value::Option(inner) => inner.as_deref().is_none_or(shows_as_null),
        Value::F32(number) => !number.is_finite(),
        Value::F64(number) => !number.is_finite(),
        _ => false,
    }
}

fn integer(json: &str) -> Option<Value> {
    match json.parse::<i128>() {
        Ok(number @ ..0) => Some(Value::Negative(number)),
        Ok(number) => Some(Value::Unsigned(number.unsigned_abs())),
        Err(_) => json.parse().ok().map(Value::Unsigned),
    }
}

impl Reader {
    fn place(&self) -> String {
        if self.path.is_empty() { String::new() } else { format!("at `{}`: ", self.path.join(".")) }
    }

    fn misfit(&self, cause: impl fmt::Display) -> Misfit {
        Misfit { depth: self.path.len(), text: format!("{}{cause}", self.place()) }
    }

    fn part(
        &mut self,
        name: impl ToString,
        json: &str,
        holds: &Type,
        saved: Option<&Value>,
    ) -> Fit<Value> {
        self.path.push(name.to_string());
        let value = self.read(json, holds, saved);
        self.path.pop();
        value
    }

    fn read(&mut self, json: &str, holds: &Type, saved: Option<&Value>) -> Fit<Value> {
        if let Some(saved) = saved.filter(|saved| json == "null" && shows_as_null(saved)) {
            return Ok(saved.clone());
        }
        let (mut readings, mut deepest, start) = (Vec::new(), None::<Misfit>, self.doubts.len());
        for form in &holds.0 {
            let (before, doubts) = (readings.len(), self.doubts.len());
            let outcome = self.read_as(json, form, holds, saved, &mut readings);
            if let ([only], Some(saved)) = (&readings[before..], saved)
                && discriminant(only) == discriminant(saved)
                && json != "null"
            {
                self.doubts.drain(start..doubts);
                return Ok(readings.swap_remove(before));
            } else if readings.len() == before {
                self.doubts.truncate(doubts);
            }
            deepest = deepest.into_iter().chain(outcome.err()).max_by_key(|it| it.depth);
        }
        let shown = || (shortened(json, 60), shortened(&holds.to_string(), 300));
        match readings.len() {
            0 if holds.0.is_empty() => {
                Err(self.misfit(format_args!("nothing says what type {} has here", shown().0)))
            }
            0 => Err(deepest.unwrap_or_else(|| {
                let (json, holds) = shown();
                self.misfit(format_args!("{json} is not of the type {holds}"))
            })),
            1 => Ok(readings.swap_remove(0)),
            count => {
                let (json, holds) = shown();
                let lower = self.doubts.iter().fold(1_usize, |all, it| all.saturating_mul(it.0));
                let doubt = format!(
                    "{}{json} can stand for {count} values of the type {holds}",
                    self.place()
                );
                self.doubts.push((count, doubt));
                Ok(readings.swap_remove(self.picks / lower % count))
            }
        }
    }

    /// Adds what `json` can stand for in one of the forms of `all`. An error says what is wrong within it.
    fn read_as(
        &mut self,
        json: &str,
        form: &Form,
        all: &Type,
        saved: Option<&Value>,
        readings: &mut Vec<Value>,
    ) -> Fit<()> {
        // A tool such as jq writes 1.0 as 1, which is a float only where no integer can stand.
        let is_real = || {
            json.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                && (json.contains(['.', 'e', 'E'])
                    || !all.0.iter().any(|it| matches!(it, Form::Integer(..))))
        };
        let inner = match saved {
            Some(Value::Option(inner) | Value::Variant(_, inner)) => inner.as_deref(),
            _ => None,
        };
        let reading = match form {
            Form::Unit => (json == "null").then_some(Value::Unit),
            Form::Bool => json.parse().ok().map(Value::Bool),
            Form::Integer(name, ..) => integer(json).filter(|number| match *number {
                Value::Negative(low) => integer_holds(name, low, 0),
                Value::Unsigned(high) => integer_holds(name, 0, high),
                _ => false,
            }),
            Form::F32 => {
                json.parse().ok().filter(|it: &f32| it.is_finite() && is_real()).map(Value::F32)
            }
            Form::F64 => {
                json.parse().ok().filter(|it: &f64| it.is_finite() && is_real()).map(Value::F64)
            }
            Form::NotFinite => {
                let floats = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(Value::F64);
                readings.extend(floats.into_iter().filter(|_| json == "null"));
                None
            }
            Form::Text => parse(json, '"').map(Value::Text),
            Form::Decimal => {
                let text = parse(json, '"').or_else(|| is_real().then(|| json.to_owned()));
                text.filter(|text| text.parse::<Decimal>().is_ok()).map(Value::Text)
            }
            Form::Bytes => parse(json, '[').map(Value::Bytes),
            Form::Option(holds) => {
                let (is_null, doubts) = (json == "null", self.doubts.len());
                readings.extend(is_null.then_some(Value::Option(None)));
                match self.read(json, holds, inner) {
                    Err(_) if is_null => {
                        self.doubts.truncate(doubts);
                        None
                    }
                    value => Some(Value::Option(Some(Box::new(value?)))),
                }
            }
            Form::Tuple(types) => {
                array(json).map(|it| self.tuple(&it, types, saved)).transpose()?
            }
            Form::List(holds) => {
                array(json).map(|it| self.items(&it, &|_| holds, saved)).transpose()?
            }
            Form::Map(keys, values) => self.map(json, (keys, values), saved)?,
            Form::Struct(fields) => {
                parse(json, '{').map(|it| self.fields(it, fields, saved)).transpose()?
            }
            Form::Variant(name, None) => parse::<String>(json, '"')
                .filter(|it| *it == **name)
                .map(|_| Value::Variant(name.clone(), None)),
            Form::Variant(name, Some(holds)) => {
                match parse::<Object<'_>>(json, '{').as_ref().map(|it| &it.0[..]) {
                    Some([(given, json)]) if **given == **name => {
                        let value = self.part(name, json.get(), holds, inner)?;
                        Some(Value::Variant(name.clone(), Some(Box::new(value))))
                    }
                    _ => None,
                }
            }
        };
        readings.extend(reading);
        Ok(())
    }

    fn tuple(&mut self, items: &[&RawValue], types: &[Type], saved: Option<&Value>) -> Fit<Value> {
        if items.len() == types.len() {
            return self.items(items, &|index| &types[index], saved);
        }
        // Lists that happen to have one length look like tuples. Within a key, a wrong guess could
        // make a key that the job reads and never meets.
        let all = Type::merged(types.iter().cloned());
        let is_plain = matches!(all.0[..], [ref only] if !matches!(only, Form::Variant(..)));
        if !self.is_key && is_plain && types.iter().all(|holds| holds.covers(&all)) {
            return self.items(items, &|_| &all, None);
        }
        Err(self.misfit(format_args!("it has {} items, and not {}", items.len(), types.len())))
    }

    fn items<'t>(
        &mut self,
        items: &[&RawValue],
        holds: &dyn Fn(usize) -> &'t Type,
        saved: Option<&Value>,
    ) -> Fit<Value> {
        let saved = match saved {
            Some(Value::Sequence(saved)) if saved.len() == items.len() => &saved[..],
            _ => &[],
        };
        let read = |(index, item): (_, &&RawValue)| {
            self.part(index, item.get(), holds(index), saved.get(index))
        };
        items.iter().enumerate().map(read).collect::<Fit<_>>().map(Value::Sequence)
    }

    fn fields(
        &mut self,
        Object(given): Object<'_>,
        fields: &[Field],
        saved: Option<&Value>,
    ) -> Fit<Value> {
        let find = |name: &str| given.iter().position(|it| it.0 == name);
        for (index, (name, _)) in given.iter().enumerate() {
            if !fields.iter().any(|field| *field.name == **name) {
                let known = crate::error::listed(fields.iter().map(|field| &*field.name));
                return Err(
                    self.misfit(format_args!("there is no field `{name}`; there are: {known}"))
                );
            } else if find(name) != Some(index) {
                return Err(self.misfit(format_args!("the field `{name}` comes twice")));
            }
        }
        if let Some(field) = fields.iter().find(|it| !it.may_be_absent && find(&it.name).is_none())
        {
            return Err(self.misfit(format_args!("the field `{}` is missing", field.name)));
        }
        let saved = if let Some(Value::Struct(saved)) = saved { &saved[..] } else { &[] };
        let mut values = Vec::with_capacity(given.len());
        for Field { name, holds, .. } in fields {
            let Some(index) = find(name) else { continue };
            let saved = saved.iter().find(|it| it.0 == *name).map(|it| &it.1);
            values.push((name.clone(), self.part(name, given[index].1.get(), holds, saved)?));
        }
        Ok(Value::Struct(values))
    }

    /// A map is an object if all its keys are text, and otherwise a list of pairs.
    fn map(
        &mut self,
        json: &str,
        (keys, values): (&Type, &Type),
        saved: Option<&Value>,
    ) -> Fit<Option<Value>> {
        let saved = if let Some(Value::Map(saved)) = saved { &saved[..] } else { &[] };
        let saved_value = |index: usize, key: &Value| {
            let mut pairs = saved.get(index).into_iter().chain(saved);
            pairs.find(|pair| pair.0 == *key).map(|pair| &pair.1)
        };
        let mut pairs = Vec::new();
        if let Some(Object(given)) = parse(json, '{') {
            if !given.is_empty() && !keys.covers(&Type::of(Form::Text)) {
                let cause =
                    format_args!("the map's keys are of the type {keys}, so it is a list of pairs");
                return Err(self.misfit(cause));
            }
            for (index, (name, value)) in given.into_iter().enumerate() {
                let key = Value::Text(name.clone());
                let value = self.part(name, value.get(), values, saved_value(index, &key))?;
                pairs.push((key, value));
            }
        } else if let Some(given) = parse::<Vec<(&RawValue, &RawValue)>>(json, '[') {
            for (index, (key, value)) in given.into_iter().enumerate() {
                let key =
                    self.part(index, key.get(), keys, saved.get(index).map(|pair| &pair.0))?;
                let value = self.part(index, value.get(), values, saved_value(index, &key))?;
                pairs.push((key, value));
            }
        } else {
            return Ok(None);
        }
        Ok(Some(Value::Map(pairs)))
    }
}
