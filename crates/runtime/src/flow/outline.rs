use crate::Error;

const MAX_NAME_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StepKind {
    Source,
    Operator,
    Keyed,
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
