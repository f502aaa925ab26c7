//! What readers report of their inputs' watermarks, and how reports add up.

use std::collections::BTreeSet;
use std::time::Duration;

use holdpoint_core::Timestamp;
use serde::{Deserialize, Serialize};

/// How many inputs that are waited for a report names, and how many idle ones.
pub const LISTED_INPUTS: usize = 16;

/// Whether event time waits for an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum InputState {
    /// It does.
    Active,
    /// It does, since the input was open at the restored checkpoint, but no reader has it now.
    Missing,
    /// It does not, since the input has had nothing to read for too long.
    Idle,
}

/// One input of a source, such as a file or a partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InputStatus {
    /// Its reader's name for it, or else `worker N`.
    pub name: String,
    /// Whether event time waits for it.
    pub state: InputState,
    /// Its watermark, unless it has given no record with a time.
    pub watermark: Option<Timestamp>,
    /// For how long that has not moved.
    pub stalled_for: Duration,
}

impl InputStatus {
    #[doc(hidden)]
    pub fn new(
        name: String,
        state: InputState,
        watermark: Timestamp,
        stalled_for: Duration,
    ) -> Self {
        Self { name, state, watermark: known(watermark), stalled_for }
    }
}

/// `None` before the first record, and after the last.
pub(crate) fn known(watermark: Timestamp) -> Option<Timestamp> {
    (watermark != Timestamp::MIN && watermark != Timestamp::MAX).then_some(watermark)
}

/// The inputs of one step, on one worker or on several.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputReport {
    /// The step's rule.
    pub lateness: Option<Duration>,
    /// The step's rule.
    pub idle_after: Option<Duration>,
    /// The watermark that the workers pass on together.
    pub watermark: Timestamp,
    /// Whether they are idle.
    pub is_idle: bool,
    /// The highest watermark of any open input.
    pub furthest: Option<Timestamp>,
    /// How many inputs are open.
    pub open: usize,
    /// How many of them are idle.
    pub idle: usize,
    /// The slowest of those that are waited for, and then of the idle ones.
    pub listed: Vec<InputStatus>,
}

impl InputReport {
    /// As it is `later`, if nothing has moved.
    #[must_use]
    pub fn aged(mut self, later: Duration) -> Self {
        self.listed.iter_mut().for_each(|it| it.stalled_for = it.stalled_for.saturating_add(later));
        self
    }

    /// Of both together.
    #[must_use]
    pub fn merge(mut self, mut other: Self) -> Self {
        let is_waited_for = |it: &Self| !it.is_idle && it.watermark != Timestamp::MAX;
        let both = || [&self, &other].into_iter();
        let slowest = both().filter(|it| is_waited_for(it)).map(|it| it.watermark).min();
        let fastest_idle = both().filter(|it| it.is_idle).map(|it| it.watermark).max();
        self.watermark = slowest.or(fastest_idle).unwrap_or(Timestamp::MAX);
        self.is_idle = slowest.is_none() && fastest_idle.is_some();
        self.furthest = self.furthest.max(other.furthest);
        (self.open, self.idle) = (self.open + other.open, self.idle + other.idle);
        self.listed.append(&mut other.listed);
        self.tidy();
        self
    }

    /// Puts the list in order, and cuts it short.
    pub fn tidy(&mut self) {
        fn rank(it: &InputStatus) -> impl Ord {
            (it.state == InputState::Idle, it.watermark, &it.name, it.state)
        }
        self.listed.sort_by(|a, b| rank(a).cmp(&rank(b)));
        // Every worker waits for a missing input, and so reports it.
        let (mut names, mut counts) = (BTreeSet::new(), [0, 0]);
        self.listed.retain(|it| {
            let count = &mut counts[usize::from(it.state == InputState::Idle)];
            let is_kept = *count < LISTED_INPUTS && names.insert(it.name.clone());
            *count += usize::from(is_kept);
            is_kept
        });
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Of a worker with one input.
    pub(crate) fn report(name: &str, millis: i64, is_idle: bool) -> InputReport {
        let watermark = Timestamp::from_millis(millis);
        let state = if is_idle { InputState::Idle } else { InputState::Active };
        let input = InputStatus::new(name.to_owned(), state, watermark, Duration::ZERO);
        InputReport {
            lateness: Some(Duration::ZERO),
            idle_after: None,
            watermark,
            is_idle,
            furthest: known(watermark),
            open: 1,
            idle: is_idle.into(),
            listed: Vec::from_iter((watermark != Timestamp::MAX).then_some(input)),
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn reports_add_up_to_the_slowest_inputs(
            inputs in prop::collection::vec((0..30i64, any::<bool>()), 1..60),
        ) {
            let each = inputs.iter().enumerate().map(|(at, it)| report(&at.to_string(), it.0, it.1));
            let all = each.reduce(InputReport::merge).unwrap();
            let times = |idle| {
                let mut times = Vec::from_iter(inputs.iter().filter(|it| it.1 == idle).map(|it| it.0));
                times.sort();
                times
            };
            let (active, idle) = (times(false), times(true));
            prop_assert_eq!(Some(&all.watermark.as_millis()), active.first().or(idle.last()));
            prop_assert_eq!((all.open, all.idle), (inputs.len(), idle.len()));
            let listed = all.listed.iter().map(|it| it.watermark.unwrap().as_millis());
            let expected = active.iter().take(LISTED_INPUTS).chain(idle.iter().take(LISTED_INPUTS));
            prop_assert_eq!(Vec::from_iter(listed), Vec::from_iter(expected.copied()));
        }
    }
}
