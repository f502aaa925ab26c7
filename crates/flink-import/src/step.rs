//! Says what one of Flink's operators gives one of our steps.

use std::fmt;
use std::time::Duration;

use holdpoint_edit::{Editor, State};
use holdpoint_flink::StateKind;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::feed::{Feed, Read, read_as};
use crate::plan::{Fate, Plan, Taker};
use crate::takers::{Data, Items, Keyed, Keys, Lists, Maps, Table, Timers, Unkeyed, Values};
use crate::windows::{FixedWindows, Open, Windows};

const WINDOW_CONTENTS: &str = "window-contents";
const SESSIONS: &str = "merging-window-set";
const VALUES: [StateKind; 3] = [StateKind::Value, StateKind::Reducing, StateKind::Aggregating];

/// One of Flink's operators, and the step with keys of the type `K` that it feeds.
///
/// # Errors of its methods
/// [`ImportError::Refused`](crate::ImportError::Refused) if the operator has no such state, or it is
/// of another kind, cannot be read or is taken already. Entries are read only when the import is saved.
pub struct StepImport<'a, K> {
    pub(crate) target: Target<'a>,
    pub(crate) keys: Keys<K>,
}

/// The part of it that knows no user's type.
pub(crate) struct Target<'a> {
    pub(crate) plan: &'a mut Plan,
    pub(crate) editor: &'a mut Editor,
    pub(crate) step: String,
}

impl<K> fmt::Debug for StepImport<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StepImport").field("step", &self.target.step).finish_non_exhaustive()
    }
}

impl Target<'_> {
    /// The index of a state that can be read, and is of one of these kinds.
    fn readable(&self, name: &str, kinds: &[StateKind]) -> Result<usize> {
        let index = self.plan.find(name)?;
        match &self.plan.operator.states[index] {
            state if !kinds.contains(&state.kind) => Err(self
                .plan
                .refused(format_args!("`{name}` is {} state, not {} state", state.kind, kinds[0]))),
            state => {
                state.refusal.as_ref().map_or(Ok(index), |refusal| Err(self.plan.refused(refusal)))
            }
        }
    }

    /// Likewise, for a state outside of windows.
    fn plain(
        &self,
        name: &str,
        kinds: &[StateKind],
        time_to_live: Option<Duration>,
    ) -> Result<usize> {
        let index = self.readable(name, kinds)?;
        let state = &self.plan.operator.states[index];
        let reason = if state.is_windowed {
            "is kept for each window; only the contents of windows carry over, with `windows`"
        } else if state.has_time_to_live && time_to_live.is_none() {
            "has a time to live, whose length is not in a savepoint; give it with `Feed::time_to_live`"
        } else {
            return Ok(index);
        };
        Err(self.plan.refused(format_args!("state `{name}` {reason}")))
    }

    fn add(&mut self, states: &[usize], time_to_live: Option<Duration>, taker: Box<dyn Taker>) {
        let fate = Fate::Taken(self.plan.takers.len(), time_to_live);
        states.iter().for_each(|state| self.plan.fates[*state] = fate);
        self.plan.takers.push(taker);
    }

    fn timers_of(&self, kind: StateKind) -> Vec<String> {
        let states = self.plan.operator.states.iter().filter(|state| state.kind == kind);
        states.map(|state| state.name.clone()).collect()
    }

    /// The indexes of the contents of windows, and of all their timers.
    fn windows(&self) -> Result<Vec<usize>> {
        let contents =
            self.readable(WINDOW_CONTENTS, &[&VALUES[..], &[StateKind::List]].concat())?;
        let states = &self.plan.operator.states;
        let sort = match (states[contents].is_windowed, self.plan.operator.state(SESSIONS)) {
            (false, _) => "global windows, as those by count are",
            (_, Some(_)) => "sessions",
            _ => {
                let timers = [StateKind::EventTimers, StateKind::ProcessingTimers];
                let names = timers.into_iter().flat_map(|kind| self.timers_of(kind));
                return [Ok(contents)]
                    .into_iter()
                    .chain(names.map(|it| self.readable(&it, &timers)))
                    .collect();
            }
        };
        Err(self.plan.refused(format_args!(
            "its windows are {sort}, and only tumbling and sliding ones carry over; stop the job when they \
             have closed, or leave them behind"
        )))
    }

    fn unkeyed<T, C: Default>(&self, feed: Feed<T>) -> Unkeyed<T, C> {
        Unkeyed { step: self.step.clone(), name: feed.to, read: feed.read, gathered: C::default() }
    }
}

#[allow(clippy::missing_errors_doc, reason = "they all have the errors that `StepImport` lists")]
impl<K: Serialize + DeserializeOwned + 'static> StepImport<'_, K> {
    /// Carries a `ValueState`, a `ReducingState` or the accumulator of an `AggregatingState` over, as value state.
    pub fn value<V>(self, feed: impl Into<Feed<V>>) -> Result<Self>
    where
        V: Serialize + DeserializeOwned + 'static,
    {
        self.keyed(feed.into(), &VALUES, Editor::add_value, |keyed| Box::new(Values(keyed)))
    }

    /// Carries a key's `ListState` over.
    pub fn list<V>(self, feed: impl Into<Feed<V>>) -> Result<Self>
    where
        V: Serialize + DeserializeOwned + 'static,
    {
        self.keyed(feed.into(), &[StateKind::List], Editor::add_list, |keyed| {
            Box::new(Lists(keyed))
        })
    }

    /// Carries a `MapState` over.
    pub fn map<M, V>(self, feed: impl Into<Feed<(M, V)>>) -> Result<Self>
    where
        M: Serialize + DeserializeOwned + Ord + 'static,
        V: Serialize + DeserializeOwned + 'static,
    {
        self.keyed(feed.into(), &[StateKind::Map], Editor::add_map, |keyed| Box::new(Maps(keyed)))
    }

    /// Carries all timers over, so that they fire when they would have in Flink.
    ///
    /// Our watermarks are a millisecond ahead of Flink's, so a timer of event time is set a millisecond
    /// later. That later time is what `on_timer` sees.
    pub fn timers(self) -> Result<Self> {
        self.shifted_timers(Duration::from_millis(1))
    }

    /// Carries all timers over with the times that they have. One of event time may then fire while
    /// records of exactly its time can still come.
    pub fn unshifted_timers(self) -> Result<Self> {
        self.shifted_timers(Duration::ZERO)
    }

    /// Carries open tumbling or sliding windows over, with their timers. `V` is what our step folds into.
    /// It is read from the value of `reduce`, the accumulator of `aggregate`, or else the list of the
    /// window's records.
    pub fn windows<V>(self, windows: FixedWindows) -> Result<Self>
    where
        V: Serialize + DeserializeOwned + 'static,
    {
        self.read_windows(windows, read_as::<V, V>(Ok))
    }

    /// Like [`windows`](Self::windows). It reads each window as `Old`, and converts that.
    pub fn converted_windows<Old: DeserializeOwned, V>(
        self,
        windows: FixedWindows,
        convert: impl Fn(Old) -> V + 'static,
    ) -> Result<Self>
    where
        V: Serialize + DeserializeOwned + 'static,
    {
        self.read_windows(windows, read_as(move |old| Ok(convert(old))))
    }

    /// Carries a `BroadcastState` over, as a list whose one item is the map. For `process` on a stream
    /// `with_broadcast`, [name](Feed::named) it `table`, and let the table be a map from `M` to `V`.
    pub fn broadcast<M, V>(mut self, feed: impl Into<Feed<(M, V)>>) -> Result<Self>
    where
        M: Serialize + Ord + 'static,
        V: Serialize + 'static,
    {
        let feed = feed.into();
        let state = self.claim_list(&feed.from, &feed.to, &[StateKind::Broadcast])?;
        self.target.add(&[state], None, Box::new(Table(self.target.unkeyed(feed))));
        Ok(self)
    }

    /// Carries an operator's list or union list over, with the items of all subtasks. The step reads it
    /// with `restored` or `restored_all`.
    pub fn items<T: Serialize + 'static>(mut self, feed: impl Into<Feed<T>>) -> Result<Self> {
        let (feed, kinds) = (feed.into(), [StateKind::OperatorList, StateKind::OperatorUnion]);
        let state = self.claim_list(&feed.from, &feed.to, &kinds)?;
        self.target.add(&[state], None, Box::new(Items(self.target.unkeyed(feed))));
        Ok(self)
    }

    fn claim_list(&mut self, from: &str, to: &str, kinds: &[StateKind]) -> Result<usize> {
        let state = self.target.plain(from, kinds, None)?;
        let Target { plan, editor, step } = &mut self.target;
        if editor.items::<()>(step, to).is_ok() {
            return Err(plan.refused(format_args!("step `{step}` has a list `{to}` already")));
        }
        Ok(editor.set_items::<()>(step, to, &[]).map(|()| state)?)
    }

    fn keyed<V: Data, T>(
        mut self,
        feed: Feed<T>,
        kinds: &[StateKind],
        add: Add<K, V>,
        taker: fn(Keyed<K, V, T>) -> Box<dyn Taker>,
    ) -> Result<Self> {
        let from = self.target.plain(&feed.from, kinds, feed.time_to_live)?;
        let state = self.add_state(add, &feed.to, feed.version)?;
        let keyed = Keyed { keys: self.keys.clone(), state, read: feed.read };
        self.target.add(&[from], feed.time_to_live, taker(keyed));
        Ok(self)
    }

    fn add_state<V: Data>(
        &mut self,
        add: Add<K, V>,
        name: &str,
        version: u32,
    ) -> Result<State<K, V>> {
        let state = add(self.target.editor, &self.target.step, name)?;
        Ok(state.set_version(self.target.editor, version).map(|()| state)?)
    }

    fn shifted_timers(mut self, later_by: Duration) -> Result<Self> {
        let Target { editor, step, .. } = &mut self.target;
        for (kind, state, later_by) in [
            (StateKind::EventTimers, editor.event_timers(step)?, later_by),
            (StateKind::ProcessingTimers, editor.processing_timers(step)?, Duration::ZERO),
        ] {
            for name in self.target.timers_of(kind) {
                let from = self.target.plain(&name, &[kind], None)?;
                self.target.add(
                    &[from],
                    None,
                    Box::new(Timers { keys: self.keys.clone(), state, later_by }),
                );
            }
        }
        Ok(self)
    }

    fn read_windows<V: Data>(mut self, windows: FixedWindows, read: Read<V>) -> Result<Self> {
        let states = self.target.windows()?;
        let Target { editor, step, .. } = &mut self.target;
        editor.set_items(step, "shape", &[windows.shape()])?;
        let (own_timers, timers) = match windows.by_clock {
            true => (StateKind::ProcessingTimers, editor.processing_timers(step)?),
            false => (StateKind::EventTimers, editor.event_timers(step)?),
        };
        let open = match windows.has_panes() {
            true => Open::Panes(self.add_state(Editor::add_map, "panes", windows.version)?, timers),
            false => Open::Windows(self.add_state(Editor::add_map, "windows", windows.version)?),
        };
        let kind = |state: usize| self.target.plan.operator.states[state].kind;
        let taker = Windows {
            windows,
            keys: self.keys.clone(),
            open,
            read,
            contents: states[0],
            timers: states.iter().copied().find(|state| kind(*state) == own_timers),
            holds_lists: kind(states[0]) == StateKind::List,
            list: None,
            counts: [0; 2],
        };
        self.target.add(&states, None, Box::new(taker));
        Ok(self)
    }
}

/// One of the editor's methods that add a state.
type Add<K, V> = fn(&mut Editor, &str, &str) -> Result<State<K, V>, holdpoint_edit::Error>;
