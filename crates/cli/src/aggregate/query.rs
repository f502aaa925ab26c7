//! What is asked: the keys, the measures and the conditions, each with its place among a row's fields.

use clap::Args;
use holdpoint::file::{BadRow, Row};

use super::condition::Condition;
use crate::failure::Usage;

#[derive(Debug, Args)]
#[command(next_help_heading = "What is computed; each may be repeated")]
pub(super) struct QueryOptions {
    /// A field to group by; in JSON, a dotted path [default: all rows are one group]
    #[arg(long, value_name = "FIELD")]
    pub(super) key: Vec<String>,

    /// A field to add up, exactly
    #[arg(long, value_name = "FIELD")]
    sum: Vec<String>,

    /// A field whose lowest number is wanted
    #[arg(long, value_name = "FIELD")]
    min: Vec<String>,

    /// A field whose highest number is wanted
    #[arg(long, value_name = "FIELD")]
    max: Vec<String>,

    /// A field to average
    #[arg(long, value_name = "FIELD")]
    mean: Vec<String>,

    /// A field whose different values are counted, exactly
    #[arg(long, value_name = "FIELD")]
    pub(super) distinct: Vec<String>,

    /// Take only the rows for which this holds; OP is =, !=, <, <=, > or >=
    #[arg(long = "where", value_name = "'FIELD OP VALUE'")]
    conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Function {
    Sum,
    Min,
    Max,
    Mean,
    Distinct,
}

/// A column of the results, beside the key, the window and the count.
pub(super) struct Measure {
    pub(super) function: Function,
    pub(super) field: usize,
    pub(super) column: String,
}

pub(super) struct Query {
    /// Each once, the keys first.
    pub(super) fields: Vec<String>,
    pub(super) keys: Vec<usize>,
    pub(super) measures: Vec<Measure>,
    pub(super) time: Option<usize>,
    conditions: Vec<(usize, Condition)>,
}

impl QueryOptions {
    fn functions(&self) -> [(Function, &'static str, &[String]); 5] {
        [
            (Function::Sum, "--sum", &self.sum),
            (Function::Min, "--min", &self.min),
            (Function::Max, "--max", &self.max),
            (Function::Mean, "--mean", &self.mean),
            (Function::Distinct, "--distinct", &self.distinct),
        ]
    }

    pub(super) fn check(&self) -> Result<(), Usage> {
        for (_, option, fields) in self.functions() {
            if let Some(at) = (0..fields.len()).find(|&at| fields[..at].contains(&fields[at])) {
                return Err(Usage(format!("{option} {} is given twice", fields[at])));
            }
        }
        Ok(())
    }

    pub(super) fn settings(&self) -> impl Iterator<Item = (&'static str, Option<String>)> {
        let conditions = Vec::from_iter(self.conditions.iter().map(Condition::to_string));
        let functions = self.functions().map(|(_, option, fields)| (option, listed(fields)));
        [("--key", listed(&self.key)), ("--where", listed(&conditions))]
            .into_iter()
            .chain(functions)
    }

    pub(super) fn query(&self, time: Option<&str>) -> Query {
        let mut fields = Vec::<String>::new();
        let mut place = |name: &str| {
            fields.iter().position(|field| field == name).unwrap_or_else(|| {
                fields.push(name.to_owned());
                fields.len() - 1
            })
        };
        let keys = self.key.iter().map(|key| place(key)).collect();
        let mut measures = Vec::new();
        for (function, option, names) in self.functions() {
            for name in names {
                let column = match (function, measures.len()) {
                    (Function::Sum, 0) => "sum".to_owned(),
                    _ => format!("{}_{name}", option.trim_start_matches('-')),
                };
                measures.push(Measure { function, field: place(name), column });
            }
        }
        let time = time.map(&mut place);
        let conditions = self.conditions.iter().map(|it| (place(&it.field), it.clone())).collect();
        Query { fields, keys, measures, time, conditions }
    }
}

/// A repeatable option as a setting.
pub(super) fn listed(values: &[String]) -> Option<String> {
    match values {
        [] => None,
        [one] => Some(one.clone()),
        several => Some(serde_json::Value::from(several).to_string()),
    }
}

impl Query {
    /// Whether it has one key, and at most a sum.
    pub(super) fn is_one_sum(&self) -> bool {
        self.keys.len() == 1
            && matches!(self.measures[..], [] | [Measure { function: Function::Sum, .. }])
    }

    /// Whether `row` meets every condition. Those after one that fails are not looked at.
    #[inline(always)]
    pub(super) fn takes(&self, row: &Row<'_>) -> Result<bool, BadRow> {
        for (field, condition) in &self.conditions {
            if !condition.holds(row, *field)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
