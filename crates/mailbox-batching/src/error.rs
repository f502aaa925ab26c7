use std::error::Error;
use std::fmt;

/// Why running mail stopped early. The mail that has not run stays queued, in order.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MailError {
    /// A mail or a callback returned this error.
    #[error(transparent)]
    Failed(Box<dyn Error + Send + Sync>),
    /// Too many callbacks are yielding inside one another. Return, and submit the rest anew.
    #[error("{limit} mails are already yielding inside one another")]
    #[non_exhaustive]
    TooDeep {
        /// The mailbox's limit.
        limit: usize,
    },
    /// The mailbox is closed and empty, so a yield would wait for ever.
    #[error("the mailbox is closed and empty")]
    Closed,
}

impl MailError {
    /// The failure of a mail or a callback.
    pub fn failed(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Failed(cause.into())
    }
}

/// A mail or callback that was not taken, handed back.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Refused<F> {
    /// The mailbox will never take another.
    #[error("the mailbox is closed")]
    Closed(F),
    /// The mailbox is at its capacity. It takes more once it is drained.
    #[error("the mailbox is full")]
    Full(F),
}

impl<F> Refused<F> {
    /// The closure, which has not run.
    pub fn into_inner(self) -> F {
        match self {
            Self::Closed(closure) | Self::Full(closure) => closure,
        }
    }
}

impl<F> fmt::Debug for Refused<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed(_) => "Closed(..)",
            Self::Full(_) => "Full(..)",
        })
    }
}
