use std::collections::BTreeSet;

use holdpoint_gauges::{Gauges, StepKind};

use crate::error::{Classify, Error};

const MAX_NAME_BYTES: usize = 256;

/// The indexes of the named steps whose records make up a stream.
pub type Feeders = BTreeSet<usize>;

/// What a graph looks like, which must be the same on every worker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    /// The steps that have a name and state.
    pub steps: Vec<(String, StepKind)>,
    /// Every node, in order.
    pub shape: Vec<String>,
    /// For each step.
    feeders: Vec<Feeders>,
    mistake: Option<String>,
}

impl Outline {
    pub(crate) fn add_step(&mut self, name: &str, kind: StepKind, feeders: Feeders) -> usize {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            self.refuse(format!("a step's name must have 1 to {MAX_NAME_BYTES} bytes: `{name}`"));
        }
        if self.steps.iter().any(|(other, _)| other == name) {
            self.refuse(format!("two steps are named `{name}`, but state is matched by name"));
        }
        self.steps.push((name.to_owned(), kind));
        self.feeders.push(feeders);
        self.steps.len() - 1
    }

    pub(crate) fn gauges(&self, workers: usize) -> Gauges {
        let steps = self.steps.iter().zip(&self.feeders).map(|((name, kind), feeders)| {
            (&**name, *kind, feeders.iter().map(|&step| self.steps[step].0.clone()).collect())
        });
        Gauges::new(steps, workers)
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
