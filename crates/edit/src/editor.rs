//! The steps and states of the savepoint to be.

use std::any::TypeId;
use std::ffi::OsStr;
use std::sync::Arc;

use holdpoint_calendar::Grid;
use holdpoint_codec::{Shapes, Span, Value};
use holdpoint_core::{Section, StatePart};
use holdpoint_state_files::{Role, StateKind};
use holdpoint_storage::Storage;

use crate::changes::{Action, Cause, Change, Changes};
use crate::error::{Error, Result, listed};
use crate::origin::{KEYED, Origin, Part, damaged, open_location};
use crate::sorter::SORT_BYTES;
use crate::types::Type;
use crate::windows;

/// The states that every keyed step has.
pub(crate) const TIMERS: [&str; 2] = ["event-timers", "processing-timers"];
/// What the names of the sections that hold a step's lists start with.
pub(crate) const LIST: &str = "state.";
pub(crate) const OPERATOR: &str = "operator";
pub(crate) const SOURCE: &str = "source";

const MAX_NAME_BYTES: usize = 256;
const MAX_STATES: usize = u16::MAX as usize;

/// Gathers the changes that make a new savepoint.
///
/// They apply in the order in which they are made, so after a rename the new name counts.
#[derive(Debug)]
pub struct Editor {
    /// Tells its handles from those of another.
    pub(crate) id: u64,
    pub(crate) origin: Origin,
    /// Steps and states keep their indexes, also once they are dropped.
    pub(crate) steps: Vec<Step>,
    pub(crate) states: Vec<KeyedState>,
    pub(crate) changes: Changes,
    pub(crate) sort_bytes: usize,
    pub(crate) refuses_repeats: bool,
    /// How many entries were set or added to.
    pub(crate) set: u64,
    /// Those of the values that come with their types.
    pub(crate) shapes: Shapes,
    pub(crate) buffers: [Vec<u8>; 2],
}

#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) name: String,
    pub(crate) kind: String,
    /// In the order of their workers. There is at least one.
    pub(crate) parts: Vec<Part>,
    /// Whether its files must be written anew.
    pub(crate) is_changed: bool,
    pub(crate) is_dropped: bool,
    /// The Rust type that its handles have for its keys.
    pub(crate) key: Option<(TypeId, &'static str)>,
    pub(crate) default_key_type: Option<Type>,
    /// Its windows, once they have been looked for.
    grid: Option<Option<Grid>>,
}

#[derive(Debug)]
pub(crate) struct KeyedState {
    pub(crate) step: usize,
    pub(crate) name: String,
    /// Its name in the origin, if it is there.
    pub(crate) saved_as: Option<String>,
    pub(crate) kind: StateKind,
    pub(crate) version: u32,
    /// Whether it has a time to live, if that is known.
    pub(crate) expires: Option<bool>,
    pub(crate) is_dropped: bool,
    pub(crate) default_type: Option<Type>,
}

impl Default for Editor {
    fn default() -> Self {
        Self::new()
    }
}

#[allow(clippy::missing_errors_doc, reason = "they refuse a name that is unknown or taken")]
impl Editor {
    /// Starts from nothing, to give a new job its first state.
    pub fn new() -> Self {
        Self::of(Origin::empty())
    }

    /// Starts from a savepoint, or from the newest checkpoint of a job, which may be running.
    /// `location` is a folder's path or a URL.
    ///
    /// All but a savepoint in a folder is first copied to a temporary folder.
    ///
    /// # Errors
    /// [`Error::Refused`] if there is neither; [`Error::Storage`] if it cannot be read.
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        Self::in_storage(open_location(location.as_ref())?)
    }

    /// Like [`open`](Self::open), with storage of your own.
    pub fn in_storage(storage: Arc<dyn Storage>) -> Result<Self> {
        let mut editor = Self::of(Origin::open(storage)?);
        for part in std::mem::take(&mut editor.origin.checkpoint.parts) {
            let step = match editor.step(&part.step) {
                Ok(step) => step,
                Err(_) => editor.push_step(&part.step, &part.kind),
            };
            let has_keys = part.sections.contains_key(KEYED);
            let keyed = has_keys.then(|| editor.origin.open_keyed(&part)).transpose()?;
            for (keyed, saved) in
                keyed.iter().flat_map(|it| it.states().into_iter().map(move |state| (it, state)))
            {
                if editor.find_state(step, saved.name).is_none() {
                    let state = editor.push_state(step, saved.name, saved.kind)?;
                    let state = &mut editor.states[state];
                    (state.saved_as, state.version) = (Some(saved.name.to_owned()), saved.version);
                    let tree = keyed.tree(saved.name, Role::Keys);
                    state.expires = tree.map(|tree| tree.summary.expires).or(state.expires);
                }
            }
            editor.steps[step].parts.push(Part { part, keyed });
        }
        for step in &mut editor.steps {
            step.parts.sort_by_key(|it| it.part.worker);
            let adjoin = |end, it: &Part| (it.span().start == end).then_some(it.span().end);
            if step.kind == KEYED && step.parts.iter().try_fold(0, adjoin) != Some(Span::ALL.end) {
                return Err(damaged(&step.name, "it does not have one part from each worker"));
            }
        }
        Ok(editor)
    }

    fn of(origin: Origin) -> Self {
        let (steps, states, refuses_repeats, set, shapes, buffers) = Default::default();
        let sort_bytes = if cfg!(test) { 4 << 10 } else { SORT_BYTES };
        let (id, changes) = (fastrand::u64(..), Changes::new(sort_bytes));
        Self {
            id,
            origin,
            steps,
            states,
            changes,
            sort_bytes,
            refuses_repeats,
            set,
            shapes,
            buffers,
        }
    }

    /// Like [`new`](Self::new), for state that is read from `home`, into which nothing may be saved.
    #[doc(hidden)]
    pub fn beside(home: Arc<dyn Storage>) -> Self {
        let mut editor = Self::new();
        editor.origin.home = home;
        editor
    }

    /// Whether [`save`](Self::save) fails if two changes set the same key, or the same item of a map.
    /// By default the later one counts.
    pub fn refuse_repeats(&mut self, refuse_repeats: bool) {
        self.refuses_repeats = refuse_repeats;
    }

    /// The name of the job that took the checkpoint.
    pub fn job(&self) -> &str {
        &self.origin.checkpoint.job
    }

    /// One of the job's settings. A job refuses a savepoint whose settings are not its own.
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.origin.checkpoint.settings.get(name).map(String::as_str)
    }

    /// Gives a setting this value, or takes it away.
    pub fn set_setting(&mut self, name: &str, value: Option<&str>) {
        let settings = &mut self.origin.checkpoint.settings;
        match value {
            Some(value) => settings.insert(name.to_owned(), value.to_owned()),
            None => settings.remove(name),
        };
    }

    /// Whether there is a step with this name.
    pub fn has_step(&self, name: &str) -> bool {
        self.step(name).is_ok()
    }

    /// Adds a step that works on a keyed stream.
    pub fn add_keyed_step(&mut self, name: &str) -> Result<()> {
        self.add_step(name, KEYED).map(drop)
    }

    /// Adds a step that is an `Operator`, and so has only [lists](Self::set_items).
    pub fn add_operator_step(&mut self, name: &str) -> Result<()> {
        self.add_step(name, OPERATOR).map(drop)
    }

    /// Adds a source, to give it [positions](Self::set_positions).
    pub fn add_source_step(&mut self, name: &str) -> Result<()> {
        self.add_step(name, SOURCE).map(drop)
    }

    /// Leaves a step out, with all its state. A source then starts as it does in a new job.
    ///
    /// A sink is refused while the checkpoint holds output of it that may not be published.
    pub fn drop_step(&mut self, name: &str) -> Result<()> {
        let step = self.step(name)?;
        self.check_published(step)?;
        self.steps[step].is_dropped = true;
        self.states.iter_mut().filter(|it| it.step == step).for_each(|it| it.is_dropped = true);
        Ok(())
    }

    /// Gives a step's state to the step that is named `to`. A sink is refused as for a drop.
    pub fn rename_step(&mut self, name: &str, to: &str) -> Result<()> {
        let step = self.step(name)?;
        self.check_step_name(to)?;
        self.check_published(step)?;
        self.steps[step].name = to.to_owned();
        Ok(())
    }

    /// Leaves one of a step's states or lists out. Its timers are only cancelled.
    pub fn drop_state(&mut self, step: &str, name: &str) -> Result<()> {
        let step = self.step(step)?;
        if let Some(state) = self.find_state(step, name) {
            self.states[state].is_dropped = true;
            if TIMERS.contains(&name) {
                self.push_state(step, name, StateKind::Timers)?;
            }
        } else {
            self.check_list(step, name)?;
            self.move_list(step, name, None);
        }
        self.steps[step].is_changed = true;
        Ok(())
    }

    /// Gives one of a step's states or lists another name.
    pub fn rename_state(&mut self, step: &str, name: &str, to: &str) -> Result<()> {
        let step = self.step(step)?;
        self.check_state_name(step, to)?;
        match self.find_state(step, name) {
            Some(_) if TIMERS.contains(&name) => {
                return Err(Error::refused(format_args!(
                    "`{name}` is the name of a step's timers"
                )));
            }
            Some(state) => self.states[state].name = to.to_owned(),
            None => self.check_list(step, name).map(|()| self.move_list(step, name, Some(to)))?,
        }
        self.steps[step].is_changed = true;
        Ok(())
    }
}

impl Editor {
    pub(crate) fn step(&self, name: &str) -> Result<usize> {
        self.steps.iter().position(|step| !step.is_dropped && step.name == name).ok_or_else(|| {
            let names = listed(self.steps.iter().filter(|it| !it.is_dropped).map(|it| &*it.name));
            Error::refused(format_args!("there is no step `{name}`; there are: {names}"))
        })
    }

    pub(crate) fn states_of(&self, step: usize) -> impl Iterator<Item = usize> {
        let is_there = move |state: &KeyedState| state.step == step && !state.is_dropped;
        (0..self.states.len()).filter(move |state| is_there(&self.states[*state]))
    }

    pub(crate) fn find_state(&self, step: usize, name: &str) -> Option<usize> {
        self.states_of(step).find(|state| self.states[*state].name == name)
    }

    pub(crate) fn state(&self, step: usize, name: &str) -> Result<usize> {
        self.find_state(step, name).ok_or_else(|| self.no_such_state(step, name))
    }

    pub(crate) fn lists_of(&self, step: usize) -> std::collections::BTreeSet<&str> {
        let sections = self.steps[step].parts.iter().flat_map(|it| it.part.sections.keys());
        sections.filter_map(|name| name.strip_prefix(LIST)).collect()
    }

    pub(crate) fn check_list(&self, step: usize, name: &str) -> Result<()> {
        if self.lists_of(step).contains(name) {
            Ok(())
        } else {
            Err(self.no_such_state(step, name))
        }
    }

    fn no_such_state(&self, step: usize, name: &str) -> Error {
        let (keyed, lists) = (self.find_state(step, name).is_some(), self.lists_of(step));
        let names = self.states_of(step).map(|state| &*self.states[state].name);
        let step = &self.steps[step].name;
        Error::refused(match (keyed, lists.contains(name)) {
            (true, _) => format!("state `{name}` of step `{step}` has keys"),
            (_, true) => format!("state `{name}` of step `{step}` has no keys"),
            _ => format!(
                "step `{step}` has no state `{name}`; it has: {}",
                listed(names.chain(lists))
            ),
        })
    }

    /// Names a state in an error.
    pub(crate) fn label(&self, state: usize) -> String {
        let state = &self.states[state];
        format!("state `{}` of step `{}`", state.name, self.steps[state.step].name)
    }

    fn check_step_name(&self, name: &str) -> Result<()> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(Error::refused(format_args!(
                "a step's name has 1 to {MAX_NAME_BYTES} bytes"
            )));
        } else if self.has_step(name) {
            return Err(Error::refused(format_args!("there is a step `{name}` already")));
        }
        Ok(())
    }

    fn check_state_name(&self, step: usize, name: &str) -> Result<()> {
        if self.find_state(step, name).is_some() || self.lists_of(step).contains(name) {
            let step = &self.steps[step].name;
            return Err(Error::refused(format_args!("step `{step}` has a state `{name}` already")));
        }
        Ok(())
    }

    fn check_published(&self, step: usize) -> Result<()> {
        let Step { name, parts, .. } = &self.steps[step];
        for Part { part, .. } in parts.iter().filter(|_| !self.origin.is_published) {
            let Some(commits) = part.sections.get("commits") else { continue };
            let commits = Value::decode(&self.origin.section(part, commits)?);
            if commits.ok() != Some(Value::Sequence(Vec::new())) {
                return Err(Error::refused(format_args!(
                    "the sink `{name}` has output that may not be published; stop the job with a \
                     savepoint, which publishes it, and edit that"
                )));
            }
        }
        Ok(())
    }

    fn push_step(&mut self, name: &str, kind: &str) -> usize {
        let (name, kind) = (name.to_owned(), kind.to_owned());
        let (parts, is_changed, is_dropped, key, default_key_type, grid) = Default::default();
        self.steps.push(Step {
            name,
            kind,
            parts,
            is_changed,
            is_dropped,
            key,
            default_key_type,
            grid,
        });
        self.steps.len() - 1
    }

    pub(crate) fn add_step(&mut self, name: &str, kind: &str) -> Result<usize> {
        self.check_step_name(name)?;
        let (step, mut part) = (self.push_step(name, kind), StatePart::new(name, 0));
        part.kind = kind.to_owned();
        self.steps[step].parts.push(Part { part, keyed: None });
        self.steps[step].is_changed = true;
        for timers in TIMERS.into_iter().filter(|_| kind == KEYED) {
            self.push_state(step, timers, StateKind::Timers)?;
        }
        Ok(step)
    }

    fn push_state(&mut self, step: usize, name: &str, kind: StateKind) -> Result<usize> {
        if self.states.len() == MAX_STATES {
            return Err(Error::refused(format_args!("there are more than {MAX_STATES} states")));
        }
        self.states.push(KeyedState {
            step,
            name: name.to_owned(),
            saved_as: None,
            kind,
            version: 1,
            expires: (kind == StateKind::Timers).then_some(false),
            is_dropped: false,
            default_type: None,
        });
        Ok(self.states.len() - 1)
    }

    pub(crate) fn add_state(&mut self, step: usize, name: &str, kind: StateKind) -> Result<usize> {
        let Step { name: step_name, kind: step_kind, .. } = &self.steps[step];
        if step_kind != KEYED {
            return Err(Error::refused(format_args!("the {step_kind} `{step_name}` has no keys")));
        }
        self.check_state_name(step, name)?;
        self.steps[step].is_changed = true;
        self.push_state(step, name, kind)
    }

    pub(crate) fn check_kind(&self, state: usize, kind: impl ToString) -> Result<()> {
        let (is, given) = (self.states[state].kind, kind.to_string());
        if is.to_string() == given {
            return Ok(());
        }
        Err(Error::refused(format_args!("{} is {is} state, not {given} state", self.label(state))))
    }

    pub(crate) fn set_version(&mut self, state: usize, version: u32) -> Result<()> {
        let KeyedState { saved_as, version: saved, kind, .. } = &self.states[state];
        if *saved != version && (saved_as.is_some() || *kind == StateKind::Timers) {
            let reason = format_args!("it is at version {saved}; to replace it, drop it first");
            return Err(Error::refused(reason).about(self.label(state)));
        }
        self.states[state].version = version;
        Ok(())
    }

    fn move_list(&mut self, step: usize, name: &str, to: Option<&str>) {
        self.steps[step].grid = None;
        for Part { part, .. } in &mut self.steps[step].parts {
            let section = part.sections.remove(&format!("{LIST}{name}"));
            part.sections.extend(to.map(|to| format!("{LIST}{to}")).zip(section));
        }
    }

    /// What each part of a step has in a section, if anything.
    pub(crate) fn sections(&self, step: usize, name: &str) -> Result<Vec<Option<Vec<u8>>>> {
        let read = |Part { part, .. }: &Part| {
            part.sections.get(name).map(|it| Ok(self.origin.section(part, it)?.into())).transpose()
        };
        self.steps[step].parts.iter().map(read).collect()
    }

    /// Gives the first parts of a step these sections, and takes the section from the others.
    pub(crate) fn set_sections(&mut self, step: usize, name: &str, each: Vec<Option<Vec<u8>>>) {
        let (step, mut each) = (&mut self.steps[step], each.into_iter());
        (step.is_changed, step.grid) = (true, None);
        for Part { part, .. } in &mut step.parts {
            match each.next().flatten() {
                Some(bytes) => part.sections.insert(name.to_owned(), Section::Inline(bytes)),
                None => part.sections.remove(name),
            };
        }
    }

    /// Makes an edit of keyed state.
    pub(crate) fn apply(&mut self, change: Change<'_>) -> Result<()> {
        let KeyedState { step, kind, expires, is_dropped, .. } = &mut self.states[change.state];
        let (step, kind, has_expiry) = (*step, *kind, change.expires_ms.is_some());
        if *is_dropped {
            return Err(Error::refused("it has been dropped"));
        } else if change.action == Action::Remove {
            self.steps[step].is_changed = true;
            return self.changes.push(change, kind, Cause::Edit);
        } else if *expires.get_or_insert(has_expiry) != has_expiry {
            return Err(Error::refused(match has_expiry {
                true => "it has no time to live, so an entry cannot expire",
                false => "it has a time to live, so an entry needs the time at which it expires",
            }));
        }
        if kind == StateKind::Map && self.states[change.state].name == windows::WINDOWS {
            self.set_closing_timers(step, change)?;
        }
        self.steps[step].is_changed = true;
        self.set += 1;
        self.changes.push(change, kind, Cause::Edit)
    }

    fn set_closing_timers(&mut self, step: usize, change: Change<'_>) -> Result<()> {
        if self.steps[step].grid.is_none() {
            let shapes = self.sections(step, &format!("{LIST}{}", windows::SHAPE))?;
            let grid = shapes.into_iter().flatten().next().map(|shape| windows::grid(&shape));
            self.steps[step].grid = Some(grid.transpose().map_err(Error::refused)?.flatten());
        }
        let Some(Some(grid)) = &self.steps[step].grid else { return Ok(()) };
        let times = windows::closing_times(grid, change.content, &self.changes.dictionary);
        let state = self.state(step, TIMERS[usize::from(grid.by_clock)])?;
        let content = &times.map_err(Error::codec)?;
        let timers = Change { state, action: Action::Add, expires_ms: None, content, ..change };
        self.changes.push(timers, StateKind::Timers, Cause::Consequence)
    }
}
