use std::any::Any;
use std::fmt::{self, Write};
use std::sync::Arc;

use holdpoint_core::CheckpointId;
use holdpoint_keyed_state::StateError;
use holdpoint_operator_async_snapshot::SnapshotError;
use holdpoint_storage::StorageError;

/// Any error of a source, an operator or a sink.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Marks an error that a restart cannot mend, such as a bad row, so that none is tried.
///
/// It shows as the error that it wraps.
#[derive(Debug)]
pub struct Permanent(BoxError);

impl Permanent {
    /// Wraps `error`.
    pub fn new(error: impl Into<BoxError>) -> Self {
        Self(error.into())
    }
}

impl fmt::Display for Permanent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Permanent {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}

/// What went wrong, sorted by what to do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option or the job's steps are wrong. Change the program or its options.
    Usage,
    /// The saved state or a peer belongs to another job, other settings or other types.
    Incompatible,
    /// A stored file is missing or damaged. Restore it, or step back on purpose.
    Damaged,
    /// Another run took over the checkpoint location. Leave it to that one.
    Replaced,
    /// A source, an operator or a sink returned an error or panicked.
    Step,
    /// Checkpoints could not be read or written. The last committed one is intact.
    Checkpoint,
    /// The machine refused a thread, a socket or room on the state disk.
    System,
    /// The request needs a running job, or the process that coordinates it.
    NotRunning,
}

/// Why a job, or a request to one, failed. It shows as one line that includes every cause.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    outlook: Outlook,
    original: Option<Arc<dyn std::error::Error + Send + Sync>>,
    unpublished: Option<CheckpointId>,
    changed_settings: Vec<String>,
}

/// Whether a restart can help. The later is the worse.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outlook {
    MayPass,
    /// Storage said no. At a first start that is a mistake in the options; later it is more likely
    /// a volume that went read-only, or credentials that are being changed.
    Refused,
    Permanent,
}

/// A sink's failure to publish output that a restored checkpoint holds.
#[derive(Debug)]
pub(crate) struct Unpublished {
    pub(crate) checkpoint: CheckpointId,
    pub(crate) cause: BoxError,
}

impl fmt::Display for Unpublished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl std::error::Error for Unpublished {}

/// How holdpoint's own crates make an [`Error`]. It is a trait so that users cannot reach it.
pub trait Classify: Sized {
    /// An error of that kind.
    fn new(kind: ErrorKind, message: impl Into<String>) -> Self;

    /// A mistake in the options or the steps.
    fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// The machine refused something.
    fn system(doing: &str, cause: &std::io::Error) -> Self {
        Self::new(ErrorKind::System, format!("cannot {doing}: {cause}"))
    }

    /// Code in `place` panicked.
    fn panicked(place: &str, payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Self::new(ErrorKind::Step, format!("{place} panicked: {text}"))
    }

    /// A failure to read what a checkpoint names, so a file that is not there is damage.
    fn storage(error: &StorageError) -> Self;

    /// A failure of keyed state.
    fn state(error: &StateError) -> Self;

    /// A failure to recover or to coordinate.
    fn driver(error: &holdpoint_driver::Error) -> Self;

    /// The failure of `step`. One of our own errors that passed through the step keeps its kind.
    fn in_step(step: &str, error: BoxError) -> Self;

    /// Says where it happened.
    fn within(self, place: &str) -> Self;

    /// Adds to damage what can be done about it.
    fn with_way_back(self) -> Self;

    /// Marks it as one that no restart mends.
    fn permanent(self) -> Self;

    /// Whether a restart may help, given whether the job `has_run` on its checkpoints before.
    fn may_pass(&self, has_run: bool) -> bool;
}

#[doc(hidden)]
impl Classify for Error {
    fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        use ErrorKind::{Damaged, Incompatible, Replaced, Usage};
        let outlook = match kind {
            Usage | Incompatible | Damaged | Replaced => Outlook::Permanent,
            _ => Outlook::MayPass,
        };
        let (message, changed_settings) = (message.into(), Vec::new());
        Self { kind, message, outlook, original: None, unpublished: None, changed_settings }
    }

    fn storage(error: &StorageError) -> Self {
        let message = describe(error);
        match error {
            StorageError::NotFound { .. } | StorageError::Damaged { .. } => {
                Self::new(ErrorKind::Damaged, message)
            }
            StorageError::NewerVersion { .. } => Self::new(ErrorKind::Incompatible, message),
            _ if error.is_retriable() => Self::new(ErrorKind::Checkpoint, message),
            _ => Self::new(ErrorKind::Checkpoint, message).at_best(Outlook::Refused),
        }
    }

    fn state(error: &StateError) -> Self {
        match error {
            StateError::Storage(error) => Self::storage(error),
            StateError::Disk { .. } => Self::new(ErrorKind::System, describe(error)),
            StateError::Invalid { .. } => Self::usage(describe(error)),
            _ => Self::new(ErrorKind::Incompatible, describe(error)),
        }
    }

    fn driver(error: &holdpoint_driver::Error) -> Self {
        let kind = if error.is_replaced() {
            ErrorKind::Replaced
        } else if error.is_damaged() {
            ErrorKind::Damaged
        } else if error.is_usage() {
            ErrorKind::Incompatible
        } else {
            ErrorKind::Checkpoint
        };
        let outlook = if error.is_retriable() {
            Outlook::MayPass
        } else if error.is_refused() {
            Outlook::Refused
        } else {
            Outlook::Permanent
        };
        let changed_settings = match error {
            holdpoint_driver::Error::Mismatch { settings, .. } => settings.clone(),
            _ => Vec::new(),
        };
        Self { changed_settings, ..Self::new(kind, describe(error)).at_best(outlook) }
    }

    fn in_step(step: &str, error: BoxError) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(own) => return own.within(&format!("step `{step}`")),
            Err(error) => error,
        };
        let error = match error.downcast::<Unpublished>() {
            Ok(unpublished) => {
                let Unpublished { checkpoint, cause } = *unpublished;
                let mut error = Self::in_step(step, cause);
                let _ = write!(
                    error.message,
                    "; this is output of checkpoint {checkpoint}, which can be set aside if it is \
                     refused for good"
                );
                return Self { unpublished: Some(checkpoint), ..error };
            }
            Err(error) => error,
        };
        let message = format!("step `{step}` failed: {}", describe(&*error));
        if let Some(own) = error.downcast_ref() {
            return Self { message, ..Self::state(own) };
        }
        let original = match error.downcast_ref() {
            Some(SnapshotError::Fatal { cause, .. }) => Arc::clone(cause),
            _ => error.into(),
        };
        let is_permanent = causes(&*original).any(|cause| cause.is::<Permanent>());
        let error = Self { original: Some(original), ..Self::new(ErrorKind::Step, message) };
        if is_permanent { error.permanent() } else { error }
    }

    fn within(self, place: &str) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    fn with_way_back(mut self) -> Self {
        if self.kind == ErrorKind::Damaged {
            self.message += "; put the file back, or step back on purpose to an older checkpoint \
                             (`step_back_to`), after which all output that was published since \
                             that one appears again";
        }
        self
    }

    fn permanent(self) -> Self {
        self.at_best(Outlook::Permanent)
    }

    fn may_pass(&self, has_run: bool) -> bool {
        self.outlook == Outlook::MayPass || self.outlook == Outlook::Refused && has_run
    }
}

impl Error {
    fn at_best(self, outlook: Outlook) -> Self {
        Self { outlook: self.outlook.max(outlook), ..self }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether running the job again, unchanged, would fail in the same way.
    pub fn is_permanent(&self) -> bool {
        self.outlook != Outlook::MayPass
    }

    /// The checkpoint whose output a sink of this process failed to publish at the start. If that
    /// output is refused for good, this is what `JobBuilder::set_aside` takes.
    pub fn unpublished_checkpoint(&self) -> Option<CheckpointId> {
        self.unpublished
    }

    /// The names of the settings that differ from the saved ones, if this process was refused for that.
    pub fn changed_settings(&self) -> &[String] {
        &self.changed_settings
    }

    /// The error that a step or its hook returned in this process, for downcasting.
    pub fn step_error(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        let original = self.original.as_deref()?;
        Some(original.downcast_ref().map_or(original, |Permanent(marked)| &**marked))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Readable, since this is what `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// An error and its causes on one line, leaving out causes that a message already repeats.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = error.to_string();
    for cause in causes(error).skip(1).map(ToString::to_string) {
        if !line.contains(&cause) {
            let _ = write!(line, ": {cause}");
        }
    }
    line
}
