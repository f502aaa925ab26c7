use crate::cell::{Cell, Kind};
use crate::value::{self, Marks, NumberEvidence, TimeEvidence, TimeHint};
use crate::{ReadOptions, TimeFormat};

/// How the fields of one file are named and spelled.
#[derive(Clone, Debug)]
pub(crate) struct Context {
    pub(crate) fields: Vec<FieldContext>,
    pub(crate) time_format: TimeFormat,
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
#[derive(Debug)]
pub(crate) struct Evidence {
    fields: Vec<(NumberEvidence, TimeEvidence)>,
    /// Whether something other than the fields themselves points to decimal commas.
    pub(crate) commas_likely: bool,
}

impl Evidence {
    pub(crate) fn new(fields: usize) -> Self {
        Self { fields: vec![Default::default(); fields], commas_likely: false }
    }

    pub(crate) fn observe(&mut self, row: &[u8], cells: &[Cell]) {
        for ((number, time), cell) in self.fields.iter_mut().zip(cells) {
            let Ok(bytes) = cell.unescaped(row) else { continue };
            let bytes = value::trim(&bytes);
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
        let fields = names.into_iter().zip(&self.fields).map(field).collect();
        Context { fields, time_format: options.time_format.clone() }
    }
}
