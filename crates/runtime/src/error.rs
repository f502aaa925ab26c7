use std::any::Any;
use std::fmt::{self, Write};
use std::sync::Arc;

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
    permanent: bool,
    original: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        use ErrorKind::{Damaged, Incompatible, Replaced, Usage};
        let permanent = matches!(kind, Usage | Incompatible | Damaged | Replaced);
        Self { kind, message: message.into(), permanent, original: None }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn system(doing: &str, cause: &std::io::Error) -> Self {
        Self::new(ErrorKind::System, format!("cannot {doing}: {cause}"))
    }

    /// A failure to read what a checkpoint names, so a file that is not there is damage.
    pub(crate) fn storage(error: &StorageError) -> Self {
        let message = describe(error);
        match error {
            StorageError::NotFound { .. } | StorageError::Damaged { .. } => {
                Self::new(ErrorKind::Damaged, message)
            }
            StorageError::NewerVersion { .. } => Self::new(ErrorKind::Incompatible, message),
            _ => Self::new(ErrorKind::Checkpoint, message).permanent_if(!error.is_retriable()),
        }
    }

    pub(crate) fn state(error: &StateError) -> Self {
        match error {
            StateError::Storage(error) => Self::storage(error),
            StateError::Disk { .. } => Self::new(ErrorKind::System, describe(error)),
            StateError::Invalid { .. } => Self::usage(describe(error)),
            _ => Self::new(ErrorKind::Incompatible, describe(error)),
        }
    }

    pub(crate) fn driver(error: &holdpoint_driver::Error) -> Self {
        let message = describe(error);
        let kind = if error.is_replaced() {
            ErrorKind::Replaced
        } else if error.is_damaged() {
            ErrorKind::Damaged
        } else if error.is_usage() {
            ErrorKind::Incompatible
        } else {
            ErrorKind::Checkpoint
        };
        Self::new(kind, message).permanent_if(!error.is_retriable())
    }

    /// The failure of `step`. One of our own errors that passed through the step keeps its kind.
    pub(crate) fn in_step(step: &str, error: BoxError) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(own) => return own.within(&format!("step `{step}`")),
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
        let permanent = causes(&*original).any(|cause| cause.is::<Permanent>());
        Self { kind: ErrorKind::Step, message, permanent, original: Some(original) }
    }

    pub(crate) fn panicked(place: &str, payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Self::new(ErrorKind::Step, format!("{place} panicked: {text}"))
    }

    pub(crate) fn within(self, place: &str) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// Adds to damage what can be done about it.
    pub(crate) fn with_way_back(mut self) -> Self {
        if self.kind == ErrorKind::Damaged {
            self.message += "; put the file back, or step back on purpose to an older checkpoint \
                             (`step_back_to`), after which all output that was published since \
                             that one appears again";
        }
        self
    }

    pub(crate) fn permanent_if(self, permanent: bool) -> Self {
        Self { permanent: self.permanent || permanent, ..self }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether running the job again, unchanged, would fail in the same way.
    pub fn is_permanent(&self) -> bool {
        self.permanent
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
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = error.to_string();
    for cause in causes(error).skip(1).map(ToString::to_string) {
        if !line.contains(&cause) {
            let _ = write!(line, ": {cause}");
        }
    }
    line
}
