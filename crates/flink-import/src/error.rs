use std::fmt::Display;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Result<T, E = ImportError> = std::result::Result<T, E>;

/// Why an import wrote nothing, sorted by what to do next.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    /// Flink's savepoint cannot be read, or lacks what was named.
    #[error(transparent)]
    Read(#[from] holdpoint_flink::Error),
    /// A state cannot be carried over in the way that was asked for.
    #[error("operator {operator}: {reason}")]
    #[non_exhaustive]
    Refused {
        /// The uid of Flink's operator.
        operator: String,
        /// Why not, and the way out.
        reason: String,
    },
    /// An entry does not fit its type, its conversion or its windows. Mend those.
    #[error("operator {operator}, state `{state}`{}: {cause}", of_key(key.as_deref()))]
    #[non_exhaustive]
    Unfit {
        /// The uid of Flink's operator.
        operator: String,
        /// Its state.
        state: String,
        /// The entry's key as JSON, if that is known.
        key: Option<String>,
        /// What is wrong.
        cause: String,
    },
    /// Nothing takes some of Flink's state. Import it, or leave it behind by name.
    #[error(
        "state would be left behind; import it, or name it with `leave` or `leave_rest`: {}",
        parts.join(". ")
    )]
    #[non_exhaustive]
    LeftBehind {
        /// Each part, with the way out if it cannot be imported.
        parts: Vec<String>,
    },
    /// The new savepoint cannot be made.
    #[error(transparent)]
    Write(#[from] holdpoint_edit::Error),
}

fn of_key(key: Option<&str>) -> String {
    key.map(|key| format!(", key {key:.200}")).unwrap_or_default()
}

impl ImportError {
    pub(crate) fn refused(operator: &str, reason: impl Display) -> Self {
        Self::Refused { operator: operator.to_owned(), reason: reason.to_string() }
    }
}
