//! `--where 'FIELD OP VALUE'`.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt;
use std::str::FromStr;

use holdpoint::file::{BadRow, Decimal, Row};

/// Each spelling, with the orders of a row's value and the given one for which it holds. The first
/// spelling of an operator is the one that is saved.
const OPERATORS: [(&str, &[Ordering]); 8] = [
    ("=", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<", &[Less]),
    ("<=", &[Less, Equal]),
    (">", &[Greater]),
    (">=", &[Greater, Equal]),
    ("==", &[Equal]),
    ("<>", &[Less, Greater]),
];
const SIGNS: [char; 4] = ['=', '!', '<', '>'];

#[derive(Clone, Debug)]
pub(super) struct Condition {
    pub(super) field: String,
    orders: &'static [Ordering],
    value: Value,
}

#[derive(Clone, Debug)]
enum Value {
    Number(Decimal),
    Text(String),
}

impl Condition {
    /// As in SQL, it never holds for a row without a value.
    pub(super) fn holds(&self, row: &Row<'_>, field: usize) -> Result<bool, BadRow> {
        let order = match &self.value {
            Value::Number(number) => row.decimal(field)?.map(|own| own.cmp(number)),
            Value::Text(text) => row.text(field)?.map(|own| (*own).cmp(text)),
        };
        Ok(order.is_some_and(|order| self.orders.contains(&order)))
    }
}

/// What is inside the quotes that `text` starts with, and what follows them.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|first| ['\'', '"'].contains(first))?;
    text[1..].split_once(quote)
}

impl FromStr for Condition {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected FIELD OP VALUE, where OP is =, !=, <, <=, > or >=";
        const SEVERAL: &str = "give each condition its own --where, and put quotes around a value \
                               that has both spaces and signs such as =";
        let text = text.trim();
        let unquoted = || text.find(SIGNS).map(|at| (text[..at].trim_end(), &text[at..]));
        let (field, rest) =
            quoted(text).or_else(unquoted).filter(|it| !it.0.is_empty()).ok_or(FORM)?;
        let rest = rest.trim_start();
        let (operator, value) = rest.split_at(rest.len() - rest.trim_start_matches(SIGNS).len());
        let (_, orders) = OPERATORS.into_iter().find(|it| it.0 == operator).ok_or(FORM)?;
        let value = value.trim_start();
        let is_numeric = |c: char| c.is_ascii_digit() || "+-.,".contains(c);
        let value = match (quoted(value), value.parse()) {
            (Some((text, "")), _) => Value::Text(text.to_owned()),
            (Some(_), _) => return Err(SEVERAL),
            (None, Ok(number)) => Value::Number(number),
            _ if value.contains(SIGNS) && value.contains(' ') => return Err(SEVERAL),
            _ if value.contains(',') && value.chars().all(is_numeric) => {
                return Err("write a number as 1234.5, or put quotes around a text");
            }
            _ => Value::Text(value.to_owned()),
        };
        Ok(Self { field: field.to_owned(), orders, value })
    }
}

/// One spelling for each condition, since it is a setting.
impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (operator, _) =
            OPERATORS.into_iter().find(|it| it.1 == self.orders).ok_or(fmt::Error)?;
        match &self.value {
            Value::Number(number) => write!(f, "{} {operator} {number}", self.field),
            Value::Text(text) => write!(f, "{} {operator} '{text}'", self.field),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_has_one_spelling_or_is_refused() {
        for (text, shown) in [
            ("delay>=1.50", "delay >= 1.5"),
            (" Dep Delay <> -3 ", "Dep Delay != -3"),
            ("city == New York", "city = 'New York'"),
            ("zip = '007'", "zip = '007'"),
            ("url=/a?b=c", "url = '/a?b=c'"),
            ("\"a<b\" = \"x = y\"", "a<b = 'x = y'"),
            ("note !=", "note != ''"),
            ("at < 2024-03-01", "at < '2024-03-01'"),
        ] {
            assert_eq!(text.parse::<Condition>().unwrap().to_string(), shown);
        }
        for text in
            ["", "delay", "= 1", "a => 1", "a ! 1", "a > 1 and b < 2", "a = 'x' or 'y'", "a > 1,5"]
        {
            assert!(text.parse::<Condition>().is_err(), "{text}");
        }
    }
}
