use holdpoint_core::Timestamp;
use serde::{Deserialize, Serialize};

use crate::inputs::InputReport;
use crate::status::StepStatus;

/// One process's figures, as it tells them to the others about once a second.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Share {
    /// When the process built the job, by its own clock.
    pub started_at: Timestamp,
    /// When the figures were taken, by the same clock.
    pub taken_at: Timestamp,
    /// Each step over its workers.
    pub steps: Vec<StepStatus>,
    /// For each step, its inputs.
    pub inputs: Vec<Option<InputReport>>,
    /// Whether each of its readers has read, and so has said how much input it has.
    pub has_read: bool,
    /// The time and the cause of its last incident.
    pub incident: Option<(Timestamp, String)>,
}
