use std::io;

/// Why this process cannot join the others.
#[derive(Debug, thiserror::Error)]
pub enum MeshError {
    /// The settings are wrong.
    #[error("{0}")]
    Usage(String),
    /// The machine refused a socket or a thread.
    #[error("cannot {doing}: {cause}")]
    System {
        /// What was tried.
        doing: String,
        /// What the machine said.
        cause: io::Error,
    },
    /// A peer has another secret, or runs another job.
    #[error("{0}")]
    Refused(String),
}
