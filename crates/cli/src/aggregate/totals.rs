//! What is kept for each group of rows.

use std::fmt;
use std::hash::Hash;

use holdpoint::file::{BadRow, Decimal, Row};
use holdpoint::{Data, Timestamp, Windowed};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::key::Key;
use super::query::Query;

/// The state of one key, or of one key in one window.
pub(super) trait Totals: Data + Default + Clone {
    type Key: holdpoint::Key + Hash + AsRef<[Key]>;
    /// What a row adds.
    type Input: Data;

    fn read(query: &Query, row: &Row<'_>) -> Result<(Self::Key, Self::Input), BadRow>;
    fn add(&mut self, input: &Self::Input);
    fn merge(&mut self, other: &Self);
    fn count(&self) -> u64;
    /// The value of each of the query's measures. More may follow.
    fn results(&self) -> impl Iterator<Item = Value<'_>>;
    /// Likewise, what a row had in their fields.
    fn inputs(input: &Self::Input) -> impl Iterator<Item = Value<'_>>;
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Value<'a> {
    #[serde(serialize_with = "Serializer::serialize_none")]
    Null,
    Number(&'a Decimal),
    Float(f64),
    Count(i64),
    Text(&'a str),
}

impl<'a> Value<'a> {
    pub(super) fn of(amount: Option<&'a Amount>) -> Self {
        amount.map_or(Self::Null, |amount| Self::Number(&amount.0))
    }
}

/// The parts of a result.
pub(super) struct Group<'a, S> {
    pub(super) key: &'a [Key],
    /// Its start and its end.
    pub(super) window: Option<(Timestamp, Timestamp)>,
    pub(super) totals: &'a S,
}

/// A result, as a step emits it.
pub(super) trait Grouped: 'static {
    type Totals: Totals;

    fn group(&self) -> Group<'_, Self::Totals>;

    fn start(&self) -> Timestamp {
        self.group().window.unwrap_or_default().0
    }
}

impl<K: AsRef<[Key]> + 'static, S: Totals> Grouped for (K, S) {
    type Totals = S;

    fn group(&self) -> Group<'_, S> {
        Group { key: self.0.as_ref(), window: None, totals: &self.1 }
    }
}

impl<K: AsRef<[Key]> + 'static, S: Totals> Grouped for Windowed<K, S> {
    type Totals = S;

    fn group(&self) -> Group<'_, S> {
        Group { key: self.key.as_ref(), window: Some((self.start, self.end)), totals: &self.value }
    }
}

/// The totals of one key and at most one sum. They need no allocation, and are stored as release 1
/// stored them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct OneSum {
    count: u64,
    /// `None` until there is something to add.
    sum: Option<Amount>,
}

impl OneSum {
    #[inline]
    fn add_to_sum(&mut self, amount: Option<&Amount>) {
        if let Some(Amount(amount)) = amount {
            self.sum.get_or_insert_default().0 += amount;
        }
    }
}

impl Totals for OneSum {
    type Key = Key;
    type Input = Option<Amount>;

    #[inline(always)]
    fn read(query: &Query, row: &Row<'_>) -> Result<(Key, Option<Amount>), BadRow> {
        let key = Key::new(row.text(0)?.as_deref());
        match query.measures.first() {
            Some(sum) => Ok((key, row.decimal(sum.field)?.map(Amount))),
            None => Ok((key, None)),
        }
    }

    #[inline]
    fn add(&mut self, amount: &Option<Amount>) {
        self.count += 1;
        self.add_to_sum(amount.as_ref());
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.add_to_sum(other.sum.as_ref());
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn results(&self) -> impl Iterator<Item = Value<'_>> {
        Self::inputs(&self.sum)
    }

    fn inputs(amount: &Option<Amount>) -> impl Iterator<Item = Value<'_>> {
        std::iter::once(Value::of(amount.as_ref()))
    }
}

/// An exact number, stored as an integer where it is one and as text otherwise.
#[derive(Clone, Debug, Default)]
pub(super) struct Amount(pub(super) Decimal);

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_i64() {
            Some(whole) => serializer.serialize_i64(whole),
            None => self.0.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AmountVisitor).map(Self)
    }
}

struct AmountVisitor;

impl de::Visitor<'_> for AmountVisitor {
    type Value = Decimal;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an integer, or a decimal number as text")
    }

    fn visit_i64<E: de::Error>(self, whole: i64) -> Result<Decimal, E> {
        Ok(whole.into())
    }

    fn visit_u64<E: de::Error>(self, whole: u64) -> Result<Decimal, E> {
        self.visit_i64(whole.try_into().map_err(E::custom)?)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Decimal, E> {
        text.parse().map_err(E::custom)
    }
}
