use std::collections::BTreeMap;
use std::time::Duration;

use holdpoint_core::Timestamp;
use holdpoint_gauges::InputState;

use crate::awaited::{Awaited, SavedInputs, Unnamed};
use crate::quiet::Quiet;
use holdpoint_records::{Mark, Stamp};

/// Names an input that a reader has declared with `SourceOutput::add_input`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InputId(usize);

/// The options of an `EventTime`.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeRules {
    /// How far a watermark is behind the highest time. Without it, there are no watermarks.
    pub lateness: Option<Duration>,
    /// How long an input may have nothing to read before it is idle.
    pub idle_after: Option<Duration>,
    /// How far ahead of the clock a time may be and still move a watermark.
    pub max_ahead: Option<Duration>,
    /// How far a watermark may be ahead of the slowest aligned one.
    pub max_drift: Option<Duration>,
    /// Whether time goes on while all inputs are idle.
    pub follows_clock: bool,
}

/// The watermarks of one reader's inputs.
#[derive(Debug)]
pub struct Inputs {
    rules: TimeRules,
    /// The highest times in the restored checkpoint, of all workers' inputs.
    saved: BTreeMap<String, Timestamp>,
    /// Those of them that are not awaited. Until the first read, any may turn out to be ours.
    unclaimed: Vec<(String, Timestamp)>,
    awaited: Awaited,
    /// The awaited inputs that were declared here, of which the other workers have yet to hear.
    declared: Vec<Option<String>>,
    all: Vec<Input>,
    /// The indexes of those that have not ended.
    open: Vec<usize>,
    /// The indexes of those that were removed, which new ones take.
    free: Vec<usize>,
    /// The highest time of any that was removed.
    removed_highest: Timestamp,
    selected: Option<usize>,
    /// A later time moves no watermark.
    latest: Timestamp,
    /// An input with a later watermark has run ahead of those that it is aligned with.
    pub furthest: Timestamp,
    /// What the read under way has seen.
    seen: Seen,
}

/// The times of one read that may need a warning.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Seen {
    /// The highest watermark of an input that was read.
    pub watermark: Option<Timestamp>,
    /// A time beyond the bound.
    pub too_far_ahead: Option<Timestamp>,
}

#[derive(Debug)]
struct Input {
    /// `None` for the input of a reader that declares none.
    name: Option<String>,
    highest: Timestamp,
    /// In the read under way.
    caught_up: bool,
    quiet: Quiet,
    /// The highest time at the last survey, and the first survey that saw it.
    moved: Option<(Timestamp, Duration)>,
}

/// An input as a survey finds it.
pub(crate) struct Surveyed<'a> {
    pub(crate) name: Option<&'a str>,
    pub(crate) state: InputState,
    pub(crate) watermark: Timestamp,
    pub(crate) moved_at: Duration,
}

impl Inputs {
    /// `saved` is what all the old workers saved.
    pub fn new(rules: TimeRules, saved: BTreeMap<u32, SavedInputs>, awaited: Awaited) -> Self {
        // A worker that had not read yet saved the older times of other workers' inputs.
        let mut highest = BTreeMap::new();
        for (name, time) in saved.into_values().flat_map(|inputs| inputs.highest) {
            let highest = highest.entry(name).or_insert(time);
            *highest = time.max(*highest);
        }
        let unclaimed = highest.iter().filter(|(name, _)| !awaited.contains(name));
        let unclaimed = unclaimed.map(|(name, time)| (name.clone(), *time)).collect();
        let (declared, all, open, selected, seen) = Default::default();
        let (saved, latest, furthest) = (highest, Timestamp::MAX, Timestamp::MAX);
        Self {
            rules,
            saved,
            unclaimed,
            awaited,
            declared,
            all,
            open,
            free: Vec::new(),
            removed_highest: Timestamp::MIN,
            selected,
            latest,
            furthest,
            seen,
        }
    }

    /// Declares an input, with its saved time if it has one.
    pub fn add(&mut self, name: &str) -> InputId {
        self.awaited.take_unnamed();
        if self.awaited.remove(name) {
            self.declared.push(Some(name.to_owned()));
        }
        let highest = self.saved.get(name).copied().unwrap_or(Timestamp::MIN);
        InputId(self.insert(Some(name.to_owned()), highest))
    }

    fn insert(&mut self, name: Option<String>, highest: Timestamp) -> usize {
        let input = Input { name, highest, caught_up: false, quiet: Quiet::default(), moved: None };
        let index = self.free.pop().unwrap_or(self.all.len());
        match self.all.get_mut(index) {
            Some(free) => *free = input,
            None => self.all.push(input),
        }
        self.open.insert(self.open.partition_point(|open| *open < index), index);
        index
    }

    /// Stops waiting for restored inputs.
    pub fn all_declared(&mut self) {
        self.awaited = Awaited::default();
    }

    /// What to tell the other workers.
    pub fn take_declared(&mut self) -> Vec<Option<String>> {
        std::mem::take(&mut self.declared)
    }

    /// Some worker, perhaps this one, has declared `inputs`.
    pub fn heard_of(&mut self, inputs: &[Option<String>]) {
        for input in inputs {
            match input {
                Some(name) => _ = self.awaited.remove(name),
                None => self.awaited.heard_of_unnamed(),
            }
        }
    }

    /// The awaited input that holds the watermark back, if there is one: its name, if it has one.
    pub fn held_by(&self) -> Option<Option<&str>> {
        self.awaited.slowest().filter(|_| !self.awaited.quiet.is_idle).map(|(_, name)| name)
    }

    /// Makes `input` the one whose records are observed.
    pub fn select(&mut self, input: InputId) {
        self.selected = Some(input.0);
    }

    /// Notes that `input` has nothing waiting in the read under way.
    pub fn caught_up(&mut self, input: InputId) {
        self.all[input.0].caught_up = true;
    }

    /// Whether `input` is live and beyond [`furthest`](Self::furthest).
    pub fn is_ahead(&self, input: InputId) -> bool {
        let Input { highest, quiet, .. } = self.all[input.0];
        !quiet.is_idle && highest - self.rules.lateness.unwrap_or_default() > self.furthest
    }

    /// Notes that `input` will give no more records.
    pub fn end(&mut self, input: InputId) {
        if let Ok(place) = self.open.binary_search(&input.0) {
            self.open.remove(place);
        }
    }

    /// Ends `input` and forgets it, so that it is in no later checkpoint.
    pub fn remove(&mut self, input: InputId) {
        self.end(input);
        let Input { name, highest, .. } = &mut self.all[input.0];
        let Some(name) = name.take() else { return };
        self.saved.remove(&name);
        self.removed_highest = std::mem::replace(highest, Timestamp::MIN).max(self.removed_highest);
        self.selected.take_if(|selected| *selected == input.0);
        self.free.push(input.0);
    }

    /// Call before each read, with a way to learn the time of day.
    pub fn before_read(&mut self, now: impl FnOnce() -> Timestamp) {
        self.latest = self.rules.max_ahead.map_or(Timestamp::MAX, |ahead| now() + ahead);
    }

    /// Notes records of the selected input by their `times`, and adds a stamp for each.
    #[inline]
    pub fn observe(
        &mut self,
        times: impl Iterator<Item = Option<Timestamp>>,
        stamps: &mut Vec<Stamp>,
    ) {
        let Some(lateness) = self.rules.lateness else {
            return stamps.extend(times.map(|time| time.map_or(Stamp::NONE, Stamp::at)));
        };
        // Only the end of input may bring the watermark to its last value.
        let (ceiling, latest) = (Timestamp::MAX - Duration::from_millis(1), self.latest);
        let selected = self.selected.map(|index| self.all[index].highest);
        let mut highest = selected.or(self.awaited.own_unnamed()).unwrap_or(Timestamp::MIN);
        let (mut any_timed, mut too_far_ahead) = (false, None);
        let lateness_millis = (Timestamp::default() + lateness).as_millis();
        stamps.extend(times.map(|time| {
            let Some(time) = time else { return Stamp::NONE };
            any_timed = true;
            if time <= latest {
                highest = highest.max(time).min(ceiling);
            } else {
                too_far_ahead = Some(time);
            }
            let watermark = highest.as_millis().saturating_sub(lateness_millis);
            Stamp::new(time, Timestamp::from_millis(watermark))
        }));
        if any_timed {
            let selected = self.selected.unwrap_or_else(|| self.add_unnamed());
            self.selected = Some(selected);
            (self.all[selected].highest, self.all[selected].quiet) = (highest, Quiet::default());
            self.seen.watermark = self.seen.watermark.max(Some(highest - lateness));
            self.seen.too_far_ahead = self.seen.too_far_ahead.max(too_far_ahead);
        }
    }

    fn add_unnamed(&mut self) -> usize {
        if self.awaited.take_unnamed().is_some_and(|it| it.readers.is_some()) {
            self.declared.push(None);
        }
        self.insert(None, Timestamp::MIN)
    }

    /// What has been seen since the last call.
    pub fn take_seen(&mut self) -> Seen {
        std::mem::take(&mut self.seen)
    }

    /// The reader's mark after a read at `now`, in which it may have found `nothing_waiting`.
    pub fn after_read(&mut self, now: Duration, nothing_waiting: bool) -> Mark {
        self.unclaimed.clear();
        let TimeRules { lateness: Some(lateness), idle_after, .. } = self.rules else {
            return Mark::START;
        };
        let awaited = self.awaited.slowest().map(|(highest, _)| highest).map(|highest| {
            if nothing_waiting {
                self.awaited.quiet.found_nothing(now, idle_after);
            }
            Mark { watermark: highest - lateness, idle: self.awaited.quiet.is_idle }
        });
        if self.open.is_empty() && awaited.is_none() {
            // A reader with nothing of its own must not hold the others back.
            let all = self.all.iter().map(|input| input.highest);
            let highest = all.fold(self.removed_highest, Timestamp::max);
            return Mark { watermark: highest - lateness, idle: nothing_waiting };
        }
        let open = self.open.iter().map(|&index| {
            let input = &mut self.all[index];
            if std::mem::take(&mut input.caught_up) || nothing_waiting {
                input.quiet.found_nothing(now, idle_after);
            }
            Mark { watermark: input.highest - lateness, idle: input.quiet.is_idle }
        });
        Mark::combine(open.chain(awaited))
    }

    /// What `mark` would be if the inputs that have ended were yet to go on, as they may in a later
    /// run. [`Mark::END`] says that all have.
    pub fn as_if_open(&self, mark: Mark) -> Mark {
        let Some(lateness) = self.rules.lateness else { return Mark::START };
        let has_ended = |index| mark == Mark::END || self.open.binary_search(&index).is_err();
        let ended = self.all.iter().enumerate().filter(|(index, input)| {
            let is_removed = input.name.is_none() && input.highest == Timestamp::MIN;
            !is_removed && has_ended(*index)
        });
        match ended.map(|(_, input)| input.highest - lateness).min() {
            Some(slowest) => Mark { watermark: mark.watermark.min(slowest), idle: false },
            None if mark == Mark::END => Mark { watermark: Timestamp::MIN, idle: true },
            None => mark,
        }
    }

    /// How long after `now` another look could find an input idle.
    pub fn next_idle(&self, now: Duration) -> Option<Duration> {
        let after = self.rules.idle_after?;
        let awaited = self.awaited.slowest().map(|_| self.awaited.quiet);
        let all = self.open.iter().map(|&index| self.all[index].quiet).chain(awaited);
        all.filter_map(|quiet| quiet.until_idle(now, after)).min()
    }

    /// The open inputs at `now`, and the slowest of those that are awaited since `restored_at`.
    pub(crate) fn survey(&mut self, now: Duration, restored_at: Duration) -> Vec<Surveyed<'_>> {
        for &index in &self.open {
            let Input { highest, moved, .. } = &mut self.all[index];
            *moved = moved.filter(|(before, _)| before == highest).or(Some((*highest, now)));
        }
        let lateness = self.rules.lateness.unwrap_or_default();
        let open = self.open.iter().map(|&index| &self.all[index]).map(|input| Surveyed {
            name: input.name.as_deref(),
            state: if input.quiet.is_idle { InputState::Idle } else { InputState::Active },
            watermark: input.highest - lateness,
            moved_at: input.moved.map_or(now, |(_, at)| at),
        });
        let awaited = self.awaited.slowest().filter(|_| !self.awaited.quiet.is_idle);
        let awaited = awaited.map(|(highest, name)| Surveyed {
            name,
            state: InputState::Missing,
            watermark: highest - lateness,
            moved_at: restored_at,
        });
        open.chain(awaited).collect()
    }

    /// What a checkpoint keeps.
    pub fn saved(&self) -> SavedInputs {
        let mut saved = self.awaited.saved();
        let mut ended = self.unclaimed.clone();
        for (index, Input { name, highest, .. }) in self.all.iter().enumerate() {
            match name {
                _ if *highest == Timestamp::MIN => {}
                None => saved.open.unnamed = Some(Unnamed { highest: *highest, readers: None }),
                Some(name) if self.open.binary_search(&index).is_ok() => {
                    saved.highest.push((name.clone(), *highest));
                    saved.open.open += 1;
                }
                Some(name) => ended.push((name.clone(), *highest)),
            }
        }
        saved.highest.append(&mut ended);
        saved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millis(millis)
    }

    fn start(lateness: Duration, saved: &[SavedInputs], worker: u32, workers: usize) -> Inputs {
        let rules = TimeRules {
            lateness: Some(lateness),
            idle_after: Some(SECOND),
            ..TimeRules::default()
        };
        let saved: BTreeMap<_, _> = (0..).zip(saved.iter().cloned()).collect();
        let awaited = Awaited::new(&saved, (saved.len() == workers).then_some(worker), workers);
        Inputs::new(rules, saved, awaited)
    }

    fn observe(inputs: &mut Inputs, millis: i64) -> Stamp {
        let mut stamps = Vec::new();
        inputs.observe([Some(at(millis))].into_iter(), &mut stamps);
        stamps[0]
    }

    #[test]
    fn each_record_gets_the_watermark_of_the_records_up_to_it() {
        let (mut inputs, mut stamps) = (start(SECOND, &[], 0, 1), Vec::new());
        let times = [Some(3000), None, Some(1500), Some(5000)];
        inputs.observe(times.into_iter().map(|time| time.map(at)), &mut stamps);
        let stamp = |time, watermark| Stamp::new(at(time), at(watermark));
        assert_eq!(stamps, [stamp(3000, 2000), Stamp::NONE, stamp(1500, 2000), stamp(5000, 4000)]);
        assert_eq!(observe(&mut inputs, 100), stamp(100, 4000));
    }

    #[test]
    fn a_removed_input_leaves_nothing_but_its_time() {
        let mut inputs = start(Duration::ZERO, &[], 0, 1);
        let stays = inputs.add("stays");
        inputs.select(stays);
        observe(&mut inputs, 5);
        for time in 10..100 {
            let input = inputs.add(&format!("goes at {time}"));
            assert_eq!(inputs.after_read(SECOND, false).watermark, Timestamp::MIN);
            inputs.select(input);
            observe(&mut inputs, time);
            inputs.remove(input);
            assert_eq!(inputs.after_read(SECOND, false).watermark, at(5));
        }
        assert_eq!(inputs.saved().highest, [("stays".to_owned(), at(5))]);
        assert_eq!(inputs.all.len(), 2);
        inputs.remove(stays);
        assert_eq!(inputs.after_read(SECOND, false).watermark, at(99));
    }

    #[test]
    fn f25_time_spent_blocked_does_not_make_an_input_idle() {
        let mut inputs = start(Duration::ZERO, &[], 0, 1);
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
        let saved = [2000, 5000, 1000].map(|millis| SavedInputs {
            highest: vec![("a".to_owned(), at(millis))],
            ..SavedInputs::default()
        });
        let mut inputs = start(SECOND, &saved, 0, 1);
        assert_eq!(inputs.saved().highest, [("a".to_owned(), at(5000))]);
        let input = inputs.add("a");
        inputs.select(input);
        assert_eq!(observe(&mut inputs, 100), Stamp::new(at(100), at(4000)));
    }

    #[test]
    fn an_input_that_never_comes_back_turns_idle_or_is_let_go() {
        let mut before = start(Duration::ZERO, &[], 0, 1);
        let gone = before.add("gone");
        before.select(gone);
        observe(&mut before, 10);
        for is_told in [false, true] {
            let mut inputs = start(Duration::ZERO, &[before.saved()], 0, 1);
            let new = inputs.add("new");
            inputs.select(new);
            observe(&mut inputs, 500);
            assert_eq!(inputs.after_read(Duration::ZERO, true).watermark, at(10));
            assert_eq!(inputs.held_by(), Some(Some("gone")));
            observe(&mut inputs, 600);
            if is_told {
                inputs.all_declared();
            }
            let now = if is_told { Duration::ZERO } else { SECOND };
            assert_eq!(inputs.after_read(now, true), Mark { watermark: at(600), idle: false });
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            cases: 512,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        /// Readers declare each input at its first record since the start. Through any restores,
        /// rescales and slow news, time is exactly where the slowest input that was ever read is.
        #[test]
        fn time_waits_for_every_input_that_a_checkpoint_knows(
            steps in proptest::collection::vec((0..10u8, 0..4usize, 1..4usize), 0..60),
        ) {
            let (mut workers, mut highest) = (vec![start(Duration::ZERO, &[], 0, 1)], BTreeMap::new());
            let (mut declared, mut news) = (BTreeMap::new(), Vec::new());
            for (action, input, count) in steps {
                match action {
                    0 | 1 => {
                        let saved: Vec<_> = workers.iter().map(Inputs::saved).collect();
                        let restore = |at| start(Duration::ZERO, &saved, at as u32, count);
                        workers = (0..count).map(restore).collect();
                        (declared, news) = Default::default();
                    }
                    2 => workers.iter_mut().for_each(|worker| worker.heard_of(&news)),
                    _ => {
                        let owner = input % workers.len();
                        let worker = &mut workers[owner];
                        let id = *declared.entry(input).or_insert_with(|| worker.add(&input.to_string()));
                        let time: &mut i64 = highest.entry(input).or_default();
                        *time += count as i64;
                        worker.select(id);
                        observe(worker, *time);
                        worker.after_read(Duration::ZERO, true);
                        news.extend(worker.take_declared());
                    }
                }
            }
            let slowest = |workers: &mut [Inputs]| {
                Mark::combine(workers.iter_mut().map(|it| it.after_read(Duration::ZERO, true))).watermark
            };
            let expected = highest.values().min().map_or(Timestamp::MIN, |time| at(*time));
            proptest::prop_assert!(slowest(&mut workers) <= expected);
            workers.iter_mut().for_each(|worker| worker.heard_of(&news));
            proptest::prop_assert_eq!(slowest(&mut workers), expected);
        }
    }
}
