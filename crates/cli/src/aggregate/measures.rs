//! The totals of any query.

use holdpoint::file::{BadRow, Decimal, Row};
use rpds::RedBlackTreeSetSync;
use serde::{Deserialize, Serialize};

use super::key::{Key, Keys};
use super::query::{Function, Query};
use super::totals::{Amount, Totals, Value};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Measures {
    count: u64,
    /// One for each of the query's measures, unless the count is 0.
    values: Vec<Partial>,
}

/// One measure of some rows. That of a single row is what the row adds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Partial {
    Sum(Option<Amount>),
    Min(Option<Amount>),
    Max(Option<Amount>),
    /// A sum, and how many terms it has.
    Mean(Amount, u64),
    /// Copies share their nodes, since each update of a window is a copy.
    Distinct(RedBlackTreeSetSync<String>),
}

impl Partial {
    fn of(function: Function, row: &Row<'_>, field: usize) -> Result<Self, BadRow> {
        let amount = || row.decimal(field).map(|number| number.map(Amount));
        Ok(match function {
            Function::Sum => Self::Sum(amount()?),
            Function::Min => Self::Min(amount()?),
            Function::Max => Self::Max(amount()?),
            Function::Mean => {
                amount()?.map_or(Self::Mean(Amount::default(), 0), |it| Self::Mean(it, 1))
            }
            Function::Distinct => {
                let text = row.text(field)?.filter(|_| !row.is_null(field));
                Self::Distinct(text.into_iter().map(String::from).collect())
            }
        })
    }

    fn merge(&mut self, other: &Self) {
        match (self, other) {
            (Self::Sum(sum), Self::Sum(Some(more))) => sum.get_or_insert_default().0 += &more.0,
            (Self::Min(min), Self::Min(Some(new)))
                if min.as_ref().is_none_or(|it| new.0 < it.0) =>
            {
                *min = Some(new.clone());
            }
            (Self::Max(max), Self::Max(Some(new)))
                if max.as_ref().is_none_or(|it| new.0 > it.0) =>
            {
                *max = Some(new.clone());
            }
            (Self::Mean(sum, terms), Self::Mean(more, more_terms)) => {
                sum.0 += &more.0;
                *terms += more_terms;
            }
            (Self::Distinct(seen), Self::Distinct(more)) => {
                let smaller = match seen.size() < more.size() {
                    true => &std::mem::replace(seen, more.clone()),
                    false => more,
                };
                for value in smaller {
                    if !seen.contains(value) {
                        seen.insert_mut(value.clone());
                    }
                }
            }
            _ => {}
        }
    }

    fn result(&self) -> Value<'_> {
        match self {
            Self::Sum(amount) | Self::Min(amount) | Self::Max(amount) => Value::of(amount.as_ref()),
            Self::Mean(_, 0) => Value::Null,
            Self::Mean(sum, terms) => Value::Float(Decimal::to_f64(&sum.0) / *terms as f64),
            Self::Distinct(seen) => Value::Count(seen.size() as i64),
        }
    }

    /// What the single row that it is of had in its field.
    fn input(&self) -> Value<'_> {
        match self {
            Self::Mean(amount, 1) => Value::Number(&amount.0),
            Self::Distinct(seen) => seen.first().map_or(Value::Null, |text| Value::Text(text)),
            _ => self.result(),
        }
    }
}

impl Measures {
    fn merge_values(&mut self, count: u64, values: &[Partial]) {
        match self.count {
            0 => self.values = values.to_vec(),
            _ => self.values.iter_mut().zip(values).for_each(|(own, other)| own.merge(other)),
        }
        self.count += count;
    }
}

impl Totals for Measures {
    type Key = Keys;
    type Input = Vec<Partial>;

    fn read(query: &Query, row: &Row<'_>) -> Result<(Keys, Vec<Partial>), BadRow> {
        let key = |&field| Ok::<_, BadRow>(Key::new(row.text(field)?.as_deref()));
        let keys = match &query.keys[..] {
            [one] => Keys::One(key(one)?),
            fields => Keys::List(fields.iter().map(key).collect::<Result<_, _>>()?),
        };
        let values = query.measures.iter().map(|it| Partial::of(it.function, row, it.field));
        Ok((keys, values.collect::<Result<_, _>>()?))
    }

    fn add(&mut self, input: &Vec<Partial>) {
        self.merge_values(1, input);
    }

    fn merge(&mut self, other: &Self) {
        self.merge_values(other.count, &other.values);
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn results(&self) -> impl Iterator<Item = Value<'_>> {
        self.values.iter().map(Partial::result)
    }

    fn inputs(input: &Vec<Partial>) -> impl Iterator<Item = Value<'_>> {
        input.iter().map(Partial::input)
    }
}
