use std::fmt;

use holdpoint::file::Decimal;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The state of one key, or of one key in one window.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Totals {
    pub(super) count: u64,
    /// `None` until there is something to add.
    pub(super) sum: Option<Amount>,
}

impl Totals {
    #[inline]
    pub(super) fn add(&mut self, amount: Option<&Amount>) {
        self.count += 1;
        self.add_to_sum(amount);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.add_to_sum(other.sum.as_ref());
    }

    #[inline]
    fn add_to_sum(&mut self, amount: Option<&Amount>) {
        if let Some(Amount(amount)) = amount {
            self.sum.get_or_insert_default().0 += amount;
        }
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
