//! What all processes of one simulation share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use holdpoint_core::{CheckpointId, Clock, Epoch, ManualClock, Sleep};
use holdpoint_storage::testing::SimFileSystem;
use parking_lot::Mutex;

use crate::dice::{Dice, Trace};
use crate::workload::Workload;

pub(crate) const CHECKPOINTS: &str = "/job";
pub(crate) const OUTPUT: &str = "/out";

/// What can go wrong, or be asked of the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hazard {
    Crash,
    PowerCut,
    DiskError,
    FailedRequest,
    LostReply,
    LateWrite,
    Outage,
    Stall,
    SecondStart,
    LostMessage,
    SlowMessage,
    HookError,
    UserRequest,
    Refusal,
    HungRequest,
    CutLink,
    Unmounted,
    OutputTaken,
    CheckpointsMoved,
}

/// Each hazard's highest chance, at each point where it can strike.
const CHANCES: [(Hazard, f64); 19] = [
    (Hazard::Crash, 0.003),
    (Hazard::PowerCut, 0.003),
    (Hazard::DiskError, 0.004),
    (Hazard::FailedRequest, 0.05),
    (Hazard::LostReply, 0.1),
    (Hazard::LateWrite, 0.1),
    (Hazard::Outage, 0.005),
    (Hazard::Stall, 0.04),
    (Hazard::SecondStart, 0.001),
    (Hazard::LostMessage, 0.15),
    (Hazard::SlowMessage, 0.3),
    (Hazard::HookError, 0.15),
    (Hazard::UserRequest, 0.002),
    (Hazard::Refusal, 0.5),
    (Hazard::HungRequest, 0.005),
    (Hazard::CutLink, 0.04),
    (Hazard::Unmounted, 0.4),
    (Hazard::OutputTaken, 0.02),
    (Hazard::CheckpointsMoved, 0.0004),
];

/// How often things happened, to show what the seeds have covered.
pub(crate) type Counts = BTreeMap<&'static str, u64>;

/// What processes leave for the checks to look at.
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    pub(crate) checkpoints_changed: bool,
    pub(crate) output_changed: bool,
    /// The highest checkpoint that any worker was told is committed.
    pub(crate) announced: Option<CheckpointId>,
    /// The highest epoch whose workers have started.
    pub(crate) epoch: Option<Epoch>,
    /// Whether its run could not remove all stale output, which then only a later start does: it
    /// had the wrong folder, or a replaced run has staged more.
    pub(crate) may_leave_staged: bool,
    /// While the checkpoint folder is moved away, where its path leads.
    pub(crate) checkpoints_lead_to: Option<PathBuf>,
    pub(crate) new_savepoints: Vec<String>,
    pub(crate) violation: Option<String>,
    pub(crate) counts: Counts,
}

#[derive(Debug)]
pub(crate) struct World {
    pub(crate) dice: Dice,
    pub(crate) trace: Trace,
    pub(crate) clock: ManualClock,
    pub(crate) disk: SimFileSystem,
    pub(crate) workload: Workload,
    /// After how many steps the faults stop.
    pub(crate) storm_steps: u64,
    pub(crate) evidence: Mutex<Evidence>,
    /// Empty once the faults have stopped.
    chances: Mutex<BTreeMap<Hazard, f64>>,
}

impl World {
    pub(crate) fn new(seed: u64, print: bool) -> Arc<Self> {
        let (dice, clock) = (Dice::new(seed), ManualClock::default());
        // Each seed has a few hazards of its own. With all at once, no run would get far.
        let mut chances = BTreeMap::new();
        for (hazard, highest) in CHANCES {
            if dice.chance(0.4) {
                chances.insert(hazard, highest / dice.number(1..=4) as f64);
            }
        }
        let scale = if dice.chance(0.04) { 6 } else { 1 };
        Arc::new(Self {
            trace: Trace::new(clock.clone(), print),
            workload: Workload::new(&dice, scale),
            storm_steps: dice.number(400..5000 * scale),
            disk: SimFileSystem::default(),
            evidence: Mutex::default(),
            chances: Mutex::new(chances),
            dice,
            clock,
        })
    }

    pub(crate) fn strikes(&self, hazard: Hazard) -> bool {
        self.chances.lock().get(&hazard).is_some_and(|&chance| self.dice.chance(chance))
    }

    pub(crate) fn calm_down(&self) {
        self.chances.lock().clear();
    }

    /// The time that any piece of work takes, which is what interleaves the tasks.
    pub(crate) fn pause(&self) -> Sleep {
        self.clock.sleep(self.dice.millis(0..=3))
    }

    pub(crate) fn count(&self, what: &'static str) {
        self.trace.note(format_args!("-- {what}"));
        *self.evidence.lock().counts.entry(what).or_default() += 1;
    }

    pub(crate) fn violate(&self, violation: String) {
        self.evidence.lock().violation.get_or_insert(violation);
    }
}
