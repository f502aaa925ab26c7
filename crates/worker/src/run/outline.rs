use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Classify, Error};

const MAX_NAME_BYTES: usize = 256;

/// What a named step is. Saved state fits only a step of the kind that saved it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// A [`Source`](crate::api::Source).
    Source,
    /// An [`Operator`](crate::api::Operator).
    #[default]
    Operator,
    /// Any step on a `KeyedStream`.
    Keyed,
    /// A [`Sink`](crate::api::Sink).
    Sink,
}

/// As checkpoints hold it.
impl fmt::Display for StepKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Source => "source",
            Self::Operator => "operator",
            Self::Keyed => "keyed",
            Self::Sink => "sink",
        })
    }
}

/// What a graph looks like, which must be the same on every worker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    /// The steps that have a name and state.
    pub steps: Vec<(String, StepKind)>,
    /// Every node, in order.
    pub shape: Vec<String>,
    mistake: Option<String>,
}

impl Outline {
    pub(crate) fn add_step(&mut self, name: &str, kind: StepKind) -> usize {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            self.refuse(format!("a step's name must have 1 to {MAX_NAME_BYTES} bytes: `{name}`"));
        }
        if self.steps.iter().any(|(other, _)| other == name) {
            self.refuse(format!("two steps are named `{name}`, but state is matched by name"));
        }
        self.steps.push((name.to_owned(), kind));
        self.steps.len() - 1
    }

    /// Notes a mistake, for which the job will refuse to start.
    pub fn refuse(&mut self, mistake: String) {
        self.mistake.get_or_insert(mistake);
    }

    pub(crate) fn sources(&self) -> usize {
        self.steps.iter().filter(|(_, kind)| *kind == StepKind::Source).count()
    }

    /// Fails for the first mistake.
    pub fn check(&self) -> Result<(), Error> {
        match &self.mistake {
            Some(mistake) => Err(Error::usage(mistake)),
            None if self.sources() == 0 => Err(Error::usage("the job has no source")),
            None => Ok(()),
        }
    }
}
