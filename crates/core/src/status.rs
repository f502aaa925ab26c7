/// How a job ended. With the retention policy, it decides which checkpoints are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JobStatus {
    /// All input was read and all output published.
    Finished,
    /// The user ended the job.
    Canceled,
    /// An error ended the job.
    Failed,
    /// The job stopped here, and another leader may carry on.
    Suspended,
}
