use std::num::NonZeroU32;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use holdpoint_core::{CheckpointId, Clock, Timestamp};
use holdpoint_gauges::Gauges;
use holdpoint_keyed_state::{Backend, Host};
use holdpoint_lookups::Lookups;

use super::Outline;

/// What one process's workers are to do. It stays the same across restarts.
pub struct Assignment {
    /// The steps that every worker must build.
    pub outline: Outline,
    /// What those steps need to know.
    pub options: StepOptions,
    /// How many workers all processes have together.
    pub workers: NonZeroU32,
    /// The indexes of this process's workers.
    pub local: Range<usize>,
    /// The only source of time.
    pub clock: Arc<dyn Clock>,
    /// Where the workers keep their figures.
    pub gauges: Arc<Gauges>,
}

impl Assignment {
    /// For the process with the workers `local`.
    pub fn new(
        outline: Outline,
        options: StepOptions,
        workers: NonZeroU32,
        local: Range<usize>,
        clock: Arc<dyn Clock>,
    ) -> Arc<Self> {
        let gauges = Arc::new(outline.gauges(local.len()));
        Arc::new(Self { outline, options, workers, local, clock, gauges })
    }
}

/// The few of a job's options that its steps act on. `JobBuilder` describes them.
#[derive(Clone, Debug, Default)]
pub struct StepOptions {
    /// The job's name.
    pub job: String,
    /// Where keyed state lives.
    pub backend: Backend,
    /// What it is lent, but for the executor of each run.
    pub host: Host,
    /// Whether saved state that nothing declares is dropped.
    pub allow_dropped_state: bool,
    /// Whether a saved field that nothing reads is an error.
    pub strict_state: bool,
    /// The time to which saved watermarks are lowered, once.
    pub reset_watermarks: Option<Timestamp>,
    /// How many workers take turns on one core, if it is more than one.
    pub workers_per_core: u32,
    /// Whether time goes no further when inputs end.
    pub keep_windows_open: bool,
    /// Where this process's callers wait for keys' values.
    pub lookups: Arc<Lookups>,
    /// Where output goes that sinks refuse.
    pub set_aside: Option<SetAside>,
}

/// The user's leave to give up output that a sink refuses.
#[derive(Clone, Debug)]
pub struct SetAside {
    /// It holds only for a start from this checkpoint.
    pub checkpoint: CheckpointId,
    /// Where that output is kept.
    pub folder: PathBuf,
}
