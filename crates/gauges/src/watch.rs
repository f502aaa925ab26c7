//! Follows the watermarks of a whole job over time, to say which input holds them back.

use std::time::Duration;

use holdpoint_core::Timestamp;

use crate::inputs::{InputReport, InputState, InputStatus, known};
use crate::status::StepStatus;

/// The event time of one source, or of another step that gives records their time, in all processes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WatermarkStatus {
    /// The step's name.
    pub step: String,
    /// How far a watermark is behind its input's highest time. Without it there are no watermarks, and
    /// windows close when the input ends.
    pub lateness: Option<Duration>,
    /// How long an input may have nothing to read before it is idle.
    pub idle_after: Option<Duration>,
    /// The watermark of its inputs together, unless one has given no record yet or all have ended.
    pub watermark: Option<Timestamp>,
    /// Whether all its inputs have ended.
    pub has_ended: bool,
    /// For how long the watermark has not moved, or there has been none. It is zero without a
    /// lateness, and once the input has ended.
    pub stalled_for: Duration,
    /// Its input that holds the others back, if it has that input.
    pub held_back_by: Option<Straggler>,
    /// How many of its inputs have not ended.
    pub open_inputs: usize,
    /// How many of those are idle.
    pub idle_inputs: usize,
    /// The 16 slowest inputs that are waited for, slowest first, and then up to 16 idle ones.
    pub inputs: Vec<InputStatus>,
}

/// The slowest input that is waited for, among those of all sources whose streams meet, while some
/// other input is ahead of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Straggler {
    /// Its name.
    pub input: String,
    /// For how long it has been that input.
    pub held_for: Duration,
    /// The watermark of the input that is furthest ahead.
    pub furthest: Timestamp,
}

/// What was seen of each step at the last look. Times are as exact as looks are frequent.
#[derive(Debug, Default)]
pub struct Watch(Vec<Seen>);

#[derive(Debug, Default)]
struct Seen {
    step: String,
    /// The same for steps that streams connect.
    group: usize,
    /// The watermark, and when it last rose.
    moved: Option<(Timestamp, Duration)>,
    /// Its name, and since when it is that.
    straggler: Option<(String, Duration)>,
}

impl Watch {
    /// `steps` has each step after those that feed it.
    pub fn new(steps: &[StepStatus]) -> Self {
        let mut all = Vec::<Seen>::new();
        for (group, step) in steps.iter().enumerate() {
            let feeders = all.iter().filter(|seen| step.fed_by.contains(&seen.step));
            let joined: Vec<_> = feeders.map(|seen| seen.group).collect();
            all.iter_mut().filter(|it| joined.contains(&it.group)).for_each(|it| it.group = group);
            all.push(Seen { step: step.name.clone(), group, ..Seen::default() });
        }
        Self(all)
    }

    /// Takes the whole job's report for each step that has one.
    pub fn look(&mut self, now: Duration, reports: &[Option<InputReport>]) -> Vec<WatermarkStatus> {
        let groups: Vec<_> = self.0.iter().map(|seen| seen.group).collect();
        let mut all = Vec::new();
        for (step, (seen, report)) in self.0.iter_mut().zip(reports).enumerate() {
            let Some(report) = report else { continue };
            let rose_at = seen.moved.filter(|(before, _)| report.watermark <= *before);
            let rose_at = rose_at.map_or(now, |(_, at)| at);
            seen.moved = Some((report.watermark, rose_at));

            let group = reports.iter().enumerate().filter(|(at, _)| groups[*at] == seen.group);
            let group = group.filter_map(|(at, report)| Some((at, report.as_ref()?)));
            let straggler = straggler(group).filter(|(at, ..)| *at == step);
            let before = seen.straggler.take();
            let held_back_by = straggler.map(|(_, input, furthest)| {
                let since = before.filter(|(name, _)| name == input).map_or(now, |(_, at)| at);
                seen.straggler = Some((input.to_owned(), since));
                Straggler { input: input.to_owned(), held_for: now.saturating_sub(since), furthest }
            });
            let has_ended = report.watermark == Timestamp::MAX;
            let can_move = !has_ended && report.lateness.is_some();
            all.push(WatermarkStatus {
                step: seen.step.clone(),
                lateness: report.lateness,
                idle_after: report.idle_after,
                watermark: known(report.watermark),
                has_ended,
                stalled_for: if can_move { now.saturating_sub(rose_at) } else { Duration::ZERO },
                held_back_by,
                open_inputs: report.open,
                idle_inputs: report.idle,
                inputs: report.listed.clone(),
            });
        }
        all
    }
}

/// Its step, its name, and the furthest watermark.
fn straggler<'a>(
    group: impl Iterator<Item = (usize, &'a InputReport)> + Clone,
) -> Option<(usize, &'a str, Timestamp)> {
    let furthest = group.clone().filter_map(|(_, report)| report.furthest).max()?;
    let firsts = group.filter_map(|(step, report)| Some((step, report.listed.first()?)));
    let waited_for = firsts.filter(|(_, input)| input.state != InputState::Idle);
    let (step, slowest) = waited_for.min_by_key(|(_, input)| input.watermark)?;
    (slowest.watermark < Some(furthest)).then_some((step, &slowest.name, furthest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::tests::report;

    #[test]
    fn an_input_holds_back_only_those_that_it_meets() {
        let steps = [("a", ""), ("b", ""), ("apart", ""), ("join", "a b")].map(|(name, fed_by)| {
            let fed_by = fed_by.split_whitespace().map(str::to_owned).collect();
            StepStatus { name: name.to_owned(), fed_by, ..StepStatus::default() }
        });
        let mut watch = Watch::new(&steps);
        let mut look = |second, a, is_idle, b| {
            let reports = [report("a1", a, is_idle), report("b1", b, false), report("c", 0, false)];
            let seen = watch.look(Duration::from_secs(second), &reports.map(Some));
            let held =
                |it: &WatermarkStatus| it.held_back_by.as_ref().map(|it| it.held_for.as_secs());
            Vec::from_iter(seen.iter().map(|it| (it.stalled_for.as_secs(), held(it))))
        };
        assert_eq!(look(1, i64::MIN, false, 50), [(0, Some(0)), (0, None), (0, None)]);
        assert_eq!(look(4, i64::MIN, false, 60), [(3, Some(3)), (0, None), (3, None)]);
        assert_eq!(look(5, 10, false, 60), [(0, Some(4)), (1, None), (4, None)]);
        assert_eq!(look(6, 10, true, 60), [(1, None), (2, None), (5, None)]);
        assert_eq!(look(7, 70, false, 60), [(0, None), (3, Some(0)), (6, None)]);
        assert_eq!(look(9, i64::MAX, false, 60), [(0, None), (5, None), (8, None)]);
    }
}
