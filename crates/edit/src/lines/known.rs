use crate::error::{Error, Result};
use crate::schema::{parse, preferred};
use crate::types::Type;

/// The type of a step's keys, or of a state's values.
#[derive(Default)]
pub(super) struct Known {
    /// What the saved entries have.
    learned: Type,
    /// What lines are read by. It is fixed by the first that declares or uses it, and can only grow.
    chosen: Option<Type>,
}

impl Known {
    pub(super) fn new(learned: Type) -> Self {
        Self { learned, chosen: None }
    }

    pub(super) fn get(&mut self, default: Option<&Type>) -> &Type {
        self.chosen.get_or_insert_with(|| preferred(&self.learned, default))
    }

    /// Takes the `text` of a line's `field`.
    pub(super) fn declare(&mut self, field: &str, text: &str) -> Result<&Type> {
        let declared = parse(field, text)?;
        let earlier =
            [("the saved entries", Some(&self.learned)), ("earlier lines", self.chosen.as_ref())];
        for (whose, holds) in earlier {
            if let Some(holds) = holds.filter(|holds| !declared.covers(holds)) {
                let holds = holds.to_string();
                let reason =
                    format_args!("`{field}` does not admit {holds:.1000}, which {whose} have");
                return Err(Error::refused(reason));
            }
        }
        Ok(self.chosen.insert(declared))
    }
}

/// What to say of JSON in a line's `field`, `key` or `value`, that does not fit its type.
pub(super) fn misfit(field: &str, cause: &str) -> Error {
    Error::refused(format_args!(
        "its {field} does not fit: {cause} (if the job's type does admit it, declare `{field}_type` first)"
    ))
}

/// Likewise, of JSON that fits in several ways.
pub(super) fn ambiguous(field: &str, cause: &str) -> Error {
    Error::refused(format_args!(
        "its {field} is ambiguous: {cause}; make this change in the library, with the job's types"
    ))
}
