//! Tells a step's gauges of its inputs, often enough for people and seldom enough to cost nothing.

use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::Timestamp;
use holdpoint_gauges::{InputReport, InputState, InputStatus, LISTED_INPUTS, StepGauges};
use holdpoint_records::Mark;

use crate::inputs::{Inputs, TimeRules};

const REPORT_EVERY: Duration = Duration::from_millis(250);

/// Reports the inputs of one step on one worker.
#[derive(Debug)]
pub struct Reporter {
    gauges: Arc<StepGauges>,
    worker: usize,
    rules: TimeRules,
    opened_at: Duration,
    /// The earliest time for the next report.
    due: Duration,
    has_news: bool,
}

impl Reporter {
    /// For a step that opens at `now`.
    pub fn new(gauges: Arc<StepGauges>, worker: usize, rules: TimeRules, now: Duration) -> Self {
        Self { gauges, worker, rules, opened_at: now, due: now, has_news: true }
    }

    /// Notes that the inputs may have changed.
    pub fn note_read(&mut self) {
        self.has_news = true;
    }

    /// Reports the `inputs` of a step that has reached `mark`, or says how long the news must wait.
    pub fn poll(&mut self, inputs: &mut Inputs, mark: Mark, now: Duration) -> Option<Duration> {
        if self.has_news && now < self.due && mark != Mark::END {
            return Some(self.due - now);
        }
        if std::mem::take(&mut self.has_news) {
            self.due = now + REPORT_EVERY;
            self.gauges.report_inputs(self.report(inputs, mark, now), now);
        }
        None
    }

    fn report(&self, inputs: &mut Inputs, mark: Mark, now: Duration) -> InputReport {
        let TimeRules { lateness, idle_after, .. } = self.rules;
        let Mark { watermark, idle: is_idle } = mark;
        let mut report =
            InputReport { lateness, idle_after, watermark, is_idle, ..InputReport::default() };
        if lateness.is_none() || mark == Mark::END {
            return report;
        }
        let all = inputs.survey(now, self.opened_at);
        report.open = all.iter().filter(|it| it.state != InputState::Missing).count();
        report.furthest = all.iter().map(|it| it.watermark).max().filter(|it| *it > Timestamp::MIN);
        let (idle, waited_for): (Vec<_>, _) =
            all.into_iter().partition(|it| it.state == InputState::Idle);
        report.idle = idle.len();
        for mut some in [waited_for, idle] {
            if some.len() > LISTED_INPUTS {
                some.select_nth_unstable_by_key(LISTED_INPUTS, |it| (it.watermark, it.name));
                some.truncate(LISTED_INPUTS);
            }
            report.listed.extend(some.into_iter().map(|it| {
                let name = it.name.filter(|name| !name.is_empty());
                let name = name.map_or_else(|| format!("worker {}", self.worker), str::to_owned);
                InputStatus::new(name, it.state, it.watermark, now.saturating_sub(it.moved_at))
            }));
        }
        // A reader without an input holds time back too, while it cannot tell that nothing waits.
        if report.listed.is_empty() && !is_idle {
            let (name, since) = (format!("worker {}", self.worker), now - self.opened_at);
            report.listed.push(InputStatus::new(name, InputState::Active, watermark, since));
        }
        report.tidy();
        report
    }
}

#[cfg(test)]
mod tests {
    use holdpoint_gauges::{Gauges, StepKind};

    use super::*;

    #[test]
    fn the_last_news_is_reported_though_no_read_follows() {
        let at = Duration::from_millis;
        let gauges = Gauges::new([("input", StepKind::Source, Vec::new())], 1);
        let rules =
            TimeRules { lateness: Some(at(10)), idle_after: Some(at(900)), ..TimeRules::default() };
        let mut inputs = Inputs::new(rules, Default::default(), Default::default());
        let mut reporter = Reporter::new(gauges.of(0, 0), 0, rules, at(0));
        let ids: Vec<_> = (0..40).map(|number| inputs.add(&format!("{number:02}"))).collect();
        let mut read = |now, input: usize, time| {
            inputs.select(ids[input]);
            inputs.observe([Some(Timestamp::from_millis(time))].into_iter(), &mut Vec::new());
            let mark = inputs.after_read(at(now), true);
            reporter.note_read();
            if let Some(wait) = reporter.poll(&mut inputs, mark, at(now)) {
                assert_eq!(reporter.poll(&mut inputs, mark, at(now) + wait), None);
            }
            gauges.inputs(at(1000)).remove(0).unwrap()
        };
        read(0, 0, 100);
        let report = read(100, 1, 500);
        assert_eq!((report.open, report.listed.len()), (40, LISTED_INPUTS));
        assert_eq!(report.furthest, Some(Timestamp::from_millis(490)));
        let silent = InputStatus::new("02".into(), InputState::Active, Timestamp::MIN, at(1000));
        assert_eq!(report.listed[0], silent);

        let report = read(1000, 1, 600);
        assert_eq!((report.idle, report.watermark.as_millis()), (39, 590));
        assert_eq!((&*report.listed[0].name, report.listed[0].stalled_for), ("01", at(0)));
    }
}
