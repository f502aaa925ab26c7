//! The lines for a step's list. They stand for its items in turn, so none is lost by being left out.

use holdpoint_codec::{Value, ValueWriter};

use super::known::{Known, ambiguous, misfit};
use crate::editor::{Editor, LIST};
use crate::error::{Error, Result};
use crate::types::{self, Reading, Type};

pub(super) struct List {
    pub(super) holds: Known,
    /// Each with the index of the part that has it.
    saved: Vec<(usize, Value)>,
    /// What the lines so far have made of those, and the items that they have added.
    given: Vec<Option<Value>>,
    last_line: u64,
}

impl List {
    pub(super) fn new(saved: Vec<(usize, Value)>) -> Self {
        let mut learned = Type::default();
        saved.iter().for_each(|(_, item)| learned.learn(item));
        Self { holds: Known::new(learned), saved, given: Vec::new(), last_line: 0 }
    }

    /// Takes the line for the next item: its value, or `None` to remove it.
    pub(super) fn take(&mut self, line: u64, json: Option<&str>) -> Result<()> {
        let saved = self.saved.get(self.given.len()).map(|(_, item)| item);
        self.last_line = line;
        self.given.push(match json.map(|json| types::value(json, self.holds.get(None), saved)) {
            None if saved.is_none() => {
                return Err(Error::refused("it has no more items to remove"));
            }
            None => None,
            Some(Reading::One(item)) => Some(item),
            Some(Reading::Several((), cause)) => return Err(ambiguous("value", &cause)),
            Some(Reading::None(cause)) => return Err(misfit("value", &cause)),
        });
        Ok(())
    }

    /// Whether each saved item has had its line.
    pub(super) fn is_whole(&self) -> bool {
        self.given.len() >= self.saved.len()
    }

    /// Gives the editor the list as the lines so far leave it.
    pub(super) fn store(&self, editor: &mut Editor, step: usize, name: &str) -> Result<()> {
        let (saved, given) = (self.saved.len(), self.given.len());
        let refused = |reason: &dyn std::fmt::Display| {
            let label = format!("state `{name}` of step `{}`", editor.steps[step].name);
            Error::refused(reason).about(label).at_line(self.last_line)
        };
        if given == 0
            || self.given.iter().map(Option::as_ref).eq(self.saved.iter().map(|it| Some(&it.1)))
        {
            return Ok(());
        } else if given < saved {
            return Err(refused(&format_args!(
                "it has {saved} items and no keys, so it needs a line for each, in order; there are {given}"
            )));
        }
        let mut parts = vec![Vec::new(); editor.steps[step].parts.len()];
        for (index, item) in self.given.iter().cloned().enumerate() {
            parts[self.saved.get(index).or(self.saved.last()).map_or(0, |it| it.0)].extend(item);
        }
        let encode = |items: Vec<Value>| {
            (!items.is_empty())
                .then(|| ValueWriter::standalone(&Value::Sequence(items)))
                .transpose()
        };
        let sections = parts.into_iter().map(encode).collect::<Result<_, _>>();
        let sections = sections.map_err(|error| refused(&error))?;
        editor.set_sections(step, &format!("{LIST}{name}"), sections);
        Ok(())
    }
}
