use crate::ReadOptions;
use crate::cell::{Cell, Kind};
use crate::dialect::Dialect;
use crate::error::quoted;
use crate::options::Nulls;
use crate::value::{self, Marks, NumberEvidence, TimeEvidence, TimeHint, TimeRules};
use crate::warning::Warning;

/// How the fields of one file are named and spelled.
#[derive(Clone, Debug)]
pub(crate) struct Context {
    /// For warnings. It is empty if it is not known.
    pub(crate) file: String,
    pub(crate) fields: Vec<FieldContext>,
    pub(crate) dialect: Dialect,
    pub(crate) nulls: Nulls,
    pub(crate) time: TimeRules,
}

#[derive(Clone, Debug)]
pub(crate) struct FieldContext {
    pub(crate) name: String,
    pub(crate) marks: Marks,
    pub(crate) time: TimeHint,
}

/// What the first rows of a file show about its fields.
///
/// Invariant: every worker and every restart looks at the same rows, and so reads a value alike.
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    fields: Vec<(NumberEvidence, TimeEvidence)>,
    pub(crate) file: String,
    pub(crate) dialect: Dialect,
    /// Whether something other than the fields themselves points to decimal commas.
    pub(crate) commas_likely: bool,
}

impl Evidence {
    pub(crate) fn new(fields: usize) -> Self {
        Self { fields: vec![Default::default(); fields], ..Self::default() }
    }

    pub(crate) fn observe(&mut self, row: &[u8], cells: &[Cell], nulls: &Nulls) {
        for ((number, time), cell) in self.fields.iter_mut().zip(cells) {
            let Ok(bytes) = cell.unescaped(row, &self.dialect) else { continue };
            let (whole, bytes) = (&bytes[..], value::trim(&bytes));
            if bytes.len() < whole.len() && !bytes.is_empty() && !value::is_number(bytes) {
                Warning::Spaces
                    .give(&self.file, || format!("{} keeps the spaces around it", quoted(whole)));
            }
            if nulls.has(bytes) {
                continue;
            }
            if cell.kind != Kind::JsonNumber {
                number.observe(bytes);
            }
            time.observe(bytes);
        }
    }

    pub(crate) fn conclude(self, names: Vec<String>, options: &ReadOptions) -> Context {
        let field = |(name, (number, time)): (String, &(NumberEvidence, TimeEvidence))| {
            let seen = number.marks(self.commas_likely);
            FieldContext {
                name,
                marks: options.decimal_mark.map_or(seen, Marks::Known),
                time: time.hint(),
            }
        };
        Context {
            fields: names.into_iter().zip(&self.fields).map(field).collect(),
            file: self.file,
            dialect: self.dialect,
            nulls: options.nulls.clone(),
            time: TimeRules {
                format: options.time_format.clone(),
                zone: options.time_zone.clone(),
            },
        }
    }
}
