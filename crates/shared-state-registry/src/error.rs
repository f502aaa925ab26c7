/// Why a file cannot be registered. The checkpoint that names it must not complete; the job can
/// go on, and upload that state again under a new name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegistryError {
    /// The file was released, or a placeholder names one that was never registered.
    #[error("the shared file {path} is no longer in use, and may have been deleted")]
    #[non_exhaustive]
    Released {
        /// The file's path.
        path: String,
    },
    /// Two different files have one path.
    #[error("{path} is registered with {registered_bytes} bytes, not {named_bytes}")]
    #[non_exhaustive]
    Conflict {
        /// The path.
        path: String,
        /// The size of the file that has it, and stays registered.
        registered_bytes: u64,
        /// The size of the other.
        named_bytes: u64,
    },
}

impl RegistryError {
    pub(crate) fn released(path: &str) -> Self {
        Self::Released { path: path.to_owned() }
    }
}
