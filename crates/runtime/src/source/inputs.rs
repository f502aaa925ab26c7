use std::collections::BTreeMap;
use std::time::Duration;

use holdpoint_core::Timestamp;

use crate::flow::{Mark, Stamp};

/// Names an input that a reader has [declared](crate::SourceOutput::add_input).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InputId(usize);

/// The watermarks of one reader's inputs.
pub(super) struct Inputs {
    lateness: Option<Duration>,
    idle_after: Option<Duration>,
    /// The highest times in the restored checkpoint, of all workers' inputs.
    saved: BTreeMap<String, Timestamp>,
    all: Vec<Input>,
    /// The indexes of those that have not ended.
    open: Vec<usize>,
    selected: Option<usize>,
    has_read: bool,
}

struct Input {
    /// `None` for the input of a reader that declares none, which is not the same after a rescale.
    name: Option<String>,
    highest: Timestamp,
    /// In the read under way.
    caught_up: bool,
    quiet_since: Option<Duration>,
    idle: bool,
}

impl Inputs {
    pub(super) fn new(
        lateness: Option<Duration>,
        idle_after: Option<Duration>,
        saved: impl IntoIterator<Item = (String, Timestamp)>,
    ) -> Self {
        // A worker that had not read yet saved the older times of other workers' inputs.
        let mut highest = BTreeMap::new();
        for (name, time) in saved {
            let highest = highest.entry(name).or_insert(time);
            *highest = time.max(*highest);
        }
        let (saved, all, open) = (highest, Vec::new(), Vec::new());
        Self { lateness, idle_after, saved, all, open, selected: None, has_read: false }
    }

    pub(super) fn add(&mut self, name: &str) -> InputId {
        InputId(self.insert(Some(name.to_owned())))
    }

    fn insert(&mut self, name: Option<String>) -> usize {
        let saved = name.as_ref().and_then(|name| self.saved.get(name));
        let highest = saved.copied().unwrap_or(Timestamp::MIN);
        self.open.push(self.all.len());
        self.all.push(Input { name, highest, caught_up: false, quiet_since: None, idle: false });
        self.all.len() - 1
    }

    pub(super) fn select(&mut self, input: InputId) {
        self.selected = Some(input.0);
    }

    pub(super) fn caught_up(&mut self, input: InputId) {
        self.all[input.0].caught_up = true;
    }

    pub(super) fn end(&mut self, input: InputId) {
        if let Ok(place) = self.open.binary_search(&input.0) {
            self.open.remove(place);
        }
    }

    /// Notes records of the selected input by their `times`, and adds a stamp for each.
    #[inline]
    pub(super) fn observe(
        &mut self,
        times: impl Iterator<Item = Option<Timestamp>>,
        stamps: &mut Vec<Stamp>,
    ) {
        let Some(lateness) = self.lateness else {
            return stamps.extend(times.map(|time| time.map_or(Stamp::NONE, Stamp::at)));
        };
        // Only the end of input may bring the watermark to its last value.
        let ceiling = Timestamp::MAX - Duration::from_millis(1);
        let mut highest = self.selected.map_or(Timestamp::MIN, |index| self.all[index].highest);
        let mut any_timed = false;
        let lateness_millis = (Timestamp::default() + lateness).as_millis();
        stamps.extend(times.map(|time| {
            let Some(time) = time else { return Stamp::NONE };
            (highest, any_timed) = (highest.max(time).min(ceiling), true);
            let watermark = highest.as_millis().saturating_sub(lateness_millis);
            Stamp::new(time, Timestamp::from_millis(watermark))
        }));
        if any_timed {
            let selected = self.selected.unwrap_or_else(|| self.insert(None));
            self.selected = Some(selected);
            let input = &mut self.all[selected];
            (input.highest, input.quiet_since, input.idle) = (highest, None, false);
        }
    }

    /// The reader's mark after a read at `now`, in which it may have found `nothing_waiting`.
    pub(super) fn after_read(&mut self, now: Duration, nothing_waiting: bool) -> Mark {
        self.has_read = true;
        let Some(lateness) = self.lateness else { return Mark::START };
        if self.open.is_empty() {
            // A reader with nothing of its own must not hold the others back.
            let highest = self.all.iter().map(|input| input.highest).max();
            return Mark {
                watermark: highest.unwrap_or(Timestamp::MIN) - lateness,
                idle: nothing_waiting,
            };
        }
        Mark::combine(self.open.iter().map(|&index| {
            let input = &mut self.all[index];
            if std::mem::take(&mut input.caught_up) || nothing_waiting {
                let quiet = now - *input.quiet_since.get_or_insert(now);
                input.idle = self.idle_after.is_some_and(|after| quiet >= after);
            }
            Mark { watermark: input.highest - lateness, idle: input.idle }
        }))
    }

    /// How long after `now` another look could find an input idle.
    pub(super) fn next_idle(&self, now: Duration) -> Option<Duration> {
        let after = self.idle_after?;
        let awake = self.open.iter().map(|&index| &self.all[index]).filter(|input| !input.idle);
        awake.filter_map(|input| Some(after.saturating_sub(now - input.quiet_since?))).min()
    }

    /// What a checkpoint keeps. Before the first read nobody knows whose inputs are whose.
    pub(super) fn highest_times(&self) -> Vec<(&str, Timestamp)> {
        if !self.has_read {
            return self.saved.iter().map(|(name, time)| (name.as_str(), *time)).collect();
        }
        let timed = self.all.iter().filter(|input| input.highest > Timestamp::MIN);
        timed.filter_map(|input| Some((input.name.as_deref()?, input.highest))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millis(millis)
    }

    fn observe(inputs: &mut Inputs, millis: i64) -> Stamp {
        let mut stamps = Vec::new();
        inputs.observe([Some(at(millis))].into_iter(), &mut stamps);
        stamps[0]
    }

    #[test]
    fn each_record_gets_the_watermark_of_the_records_up_to_it() {
        let (mut inputs, mut stamps) = (Inputs::new(Some(SECOND), None, []), Vec::new());
        let times = [Some(3000), None, Some(1500), Some(5000)];
        inputs.observe(times.into_iter().map(|time| time.map(at)), &mut stamps);
        let stamp = |time, watermark| Stamp::new(at(time), at(watermark));
        assert_eq!(stamps, [stamp(3000, 2000), Stamp::NONE, stamp(1500, 2000), stamp(5000, 4000)]);
        assert_eq!(observe(&mut inputs, 100), stamp(100, 4000));
    }

    #[test]
    fn f25_time_spent_blocked_does_not_make_an_input_idle() {
        let mut inputs = Inputs::new(Some(Duration::ZERO), Some(SECOND), []);
        let (busy, waiting) = (inputs.add("busy"), inputs.add("waiting"));
        inputs.select(waiting);
        observe(&mut inputs, 10);
        inputs.caught_up(waiting);
        inputs.select(busy);
        observe(&mut inputs, 500);
        assert_eq!(inputs.after_read(Duration::ZERO, false).watermark, at(10));

        // A minute later, the reader has not yet come round to the data that waits.
        observe(&mut inputs, 600);
        assert_eq!(inputs.after_read(60 * SECOND, false), Mark { watermark: at(10), idle: false });

        inputs.caught_up(waiting);
        assert_eq!(inputs.after_read(61 * SECOND, false), Mark { watermark: at(600), idle: false });
    }

    #[test]
    fn a_restored_input_judges_lateness_by_its_highest_saved_time() {
        let saved = [2000, 5000, 1000].map(|millis| ("a".to_owned(), at(millis)));
        let mut inputs = Inputs::new(Some(SECOND), None, saved);
        assert_eq!(inputs.highest_times(), [("a", at(5000))]);
        let input = inputs.add("a");
        inputs.select(input);
        assert_eq!(observe(&mut inputs, 100), Stamp::new(at(100), at(4000)));
    }
}
