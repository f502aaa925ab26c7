/// The error of a task or a back end.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a controller stopped. It runs nothing afterwards, since a key's later records must not see
/// the state that a failed one left: restore from the last checkpoint.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A task returned this error.
    #[error(transparent)]
    Task(BoxError),
    /// The back end failed a batch, or gave the wrong number of answers.
    #[error("the state back end failed")]
    Backend(#[source] BoxError),
    /// Tasks start follow-up work faster than they finish it.
    #[error("more than {limit} follow-up tasks are waiting")]
    #[non_exhaustive]
    TooManyFollowUps {
        /// The controller's limit.
        limit: usize,
    },
    /// An earlier call failed or panicked.
    #[error("the controller stopped at an earlier failure")]
    Stopped,
}
