use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Error;

const MAX_NAME_BYTES: usize = 256;

/// What a named step is. Saved state fits only a step of the kind that saved it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// A [`Source`](crate::Source).
    Source,
    /// An [`Operator`](crate::Operator).
    #[default]
    Operator,
    /// Any step on a [`KeyedStream`](crate::KeyedStream).
    Keyed,
    /// A [`Sink`](crate::Sink).
    Sink,
}

impl StepKind {
    /// As checkpoints hold it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Operator => "operator",
            Self::Keyed => "keyed",
            Self::Sink => "sink",
        }
    }
}

impl fmt::Display for StepKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What a graph looks like, which must be the same on every worker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Outline {
    /// The steps that have a name and state.
    pub(crate) steps: Vec<(String, StepKind)>,
    /// Every node, in order.
    pub(crate) shape: Vec<String>,
    mistake: Option<String>,
}

impl Outline {
    pub(super) fn add_step(&mut self, name: &str, kind: StepKind) -> usize {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            self.refuse(format!("a step's name must have 1 to {MAX_NAME_BYTES} bytes: `{name}`"));
        }
        if self.steps.iter().any(|(other, _)| other == name) {
            self.refuse(format!("two steps are named `{name}`, but state is matched by name"));
        }
        self.steps.push((name.to_owned(), kind));
        self.steps.len() - 1
    }

    pub(super) fn refuse(&mut self, mistake: String) {
        self.mistake.get_or_insert(mistake);
    }

    pub(crate) fn sources(&self) -> usize {
        self.steps.iter().filter(|(_, kind)| *kind == StepKind::Source).count()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        match &self.mistake {
            Some(mistake) => Err(Error::usage(mistake)),
            None if self.sources() == 0 => Err(Error::usage("the job has no source")),
            None => Ok(()),
        }
    }
}
