//! Changes as JSON lines, in the form in which `holdpoint state` prints entries.

mod known;
mod line;
mod list;

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use holdpoint_codec::{Value, ValueWriter, saved_key_hash, saved_key_identity};
use holdpoint_state_files::{SavedEntry, StateKind};

use self::known::{Known, ambiguous, misfit};
use self::line::{Line, needed};
use self::list::List;
use crate::changes::{Action, Change};
use crate::editor::{Editor, OPERATOR, SOURCE};
use crate::error::{Error, Result};
use crate::origin::KEYED;
use crate::schema::least_type;
use crate::types::{self, Reading};
use crate::windows::SHAPE;

const MAX_LINE_BYTES: u64 = 1 << 30;
const KINDS: [StateKind; 3] = [StateKind::Value, StateKind::List, StateKind::Map];

impl Editor {
    /// Makes the changes that `input` has as JSON Lines. A line is an entry as `holdpoint state`
    /// prints it, or one with `"remove": true`, or a [`Declaration`](crate::Declaration).
    /// `docs/editing.md` describes them.
    ///
    /// JSON does not say which types its values have. They are learned from the saved entries, so each
    /// step that a line names is read once. A line that fits them in no way or in several is refused.
    ///
    /// # Errors
    /// [`Error::Line`] for the first line that is wrong, cannot be read or has more than 1 GiB;
    /// [`Error::Storage`] if a file is missing or damaged. The editor is gone then, so half of the
    /// input cannot be saved.
    pub fn apply_lines(mut self, mut input: impl BufRead) -> Result<Self> {
        let (keys, values, lists) = Default::default();
        Lines { editor: &mut self, keys, values, lists }.read(&mut input)?;
        Ok(self)
    }
}

struct Lines<'a> {
    editor: &'a mut Editor,
    /// By step, and by state.
    keys: BTreeMap<usize, Known>,
    values: BTreeMap<usize, Known>,
    lists: BTreeMap<(usize, String), List>,
}

impl Lines<'_> {
    fn read(mut self, input: &mut dyn BufRead) -> Result<()> {
        let mut bytes = Vec::new();
        for number in 1.. {
            bytes.clear();
            let taken = match input.take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut bytes) {
                Ok(0) => break,
                Ok(length) if length as u64 <= MAX_LINE_BYTES => self.take(number, &bytes),
                Ok(_) => Err(Error::refused("it has more than 1 GiB")),
                Err(cause) => Err(Error::refused(format_args!("it cannot be read: {cause}"))),
            };
            taken.map_err(|error| error.at_line(number))?;
        }
        self.lists
            .into_iter()
            .try_for_each(|((step, name), list)| list.store(self.editor, step, &name))
    }

    fn take(&mut self, number: u64, bytes: &[u8]) -> Result<()> {
        let Some(line) = Line::parse(bytes)? else { return Ok(()) };
        if let Some(setting) = &line.setting {
            line.has_only("a setting", &["value", "remove"])?;
            let text = || {
                serde_json::from_str::<String>(needed(line.value, "value")?)
                    .map_err(|_| Error::refused("the value of a setting is a text"))
            };
            self.editor.set_setting(setting, (!line.remove).then(text).transpose()?.as_deref());
            return Ok(());
        } else if line.is_declaration() {
            return self.declare(&line);
        }
        line.has_only(
            "an entry",
            &["step", "state", "kind", "key", "value", "expires_at", "remove"],
        )?;
        let step = self.editor.step(needed(line.step.as_deref(), "step")?)?;
        if let (None, Some(key), true) = (&line.state, line.key, line.remove) {
            line.has_only("the removal of a key from all states", &["step", "key", "remove"])?;
            let name = self.editor.steps[step].name.clone();
            return self
                .remove_everywhere(step, key)
                .map_err(|it| it.about(format_args!("step `{name}`")));
        }
        let name = needed(line.state.as_deref(), "state")?;
        let value = (!line.remove).then(|| needed(line.value, "value")).transpose()?;
        if line.key.is_none() && line.kind.as_ref().is_none_or(|kind| kind == OPERATOR) {
            line.has_only("an item of a list", &["step", "state", "kind", "value", "remove"])?;
            if !self.lists.contains_key(&(step, name.to_owned())) {
                self.editor.check_list(step, name)?;
            }
            let label = format!("state `{name}` of step `{}`", self.editor.steps[step].name);
            self.list(step, name)?.take(number, value).map_err(|error| error.about(label))?;
            // The windows that follow get their timers by it.
            let shape = self.lists.get(&(step, SHAPE.to_owned())).filter(|_| name == SHAPE);
            let mut shape = shape.into_iter().filter(|list| list.is_whole());
            return shape.try_for_each(|list| list.store(self.editor, step, name));
        }
        let state = self.editor.state(step, name)?;
        line.kind.iter().try_for_each(|kind| self.editor.check_kind(state, kind))?;
        let changed = self.change(state, needed(line.key, "key")?, value, line.expires_at);
        changed.map_err(|error| error.about(self.editor.label(state)))
    }

    fn list(&mut self, step: usize, name: &str) -> Result<&mut List> {
        use std::collections::btree_map::Entry;
        Ok(match self.lists.entry((step, name.to_owned())) {
            Entry::Occupied(list) => list.into_mut(),
            Entry::Vacant(place) => place.insert(List::new(self.editor.list_items(step, name)?)),
        })
    }

    fn declare(&mut self, line: &Line<'_>) -> Result<()> {
        let (step, name) =
            (needed(line.step.as_deref(), "step")?, needed(line.state.as_deref(), "state")?);
        let is_list = match &line.kind {
            Some(kind) => kind == OPERATOR,
            None => {
                self.editor.step(step).is_ok_and(|step| self.editor.check_list(step, name).is_ok())
            }
        };
        let (kind, more): (_, &[_]) = match is_list {
            true => (line.step_kind.as_deref().unwrap_or(OPERATOR), &["step_kind"]),
            false => (KEYED, &["key_type", "version"]),
        };
        line.has_only(
            "this declaration",
            &[&["step", "state", "kind", "value_type"], more].concat(),
        )?;
        if ![KEYED, OPERATOR, SOURCE, "sink"].contains(&kind) {
            return Err(Error::refused("`step_kind` is keyed, operator, source or sink"));
        }
        // Only a declaration with a `kind` makes anything, so a slip in a name is found in all others.
        let step = match self.editor.step(step) {
            Err(_) if line.kind.is_some() => self.editor.add_step(step, kind)?,
            found => found?,
        };
        if is_list {
            let text = needed(line.value_type.as_deref(), "value_type")?;
            if self.editor.find_state(step, name).is_some() {
                self.editor.check_list(step, name)?;
            }
            return self.list(step, name)?.holds.declare("value_type", text).map(drop);
        }
        self.learn(step)?;
        let state = match (self.editor.state(step, name), &line.kind) {
            (Err(_), Some(kind)) => {
                let kind = KINDS.into_iter().find(|it| it.to_string() == *kind);
                let unknown =
                    || Error::refused("the `kind` of a new state is value, list, map or operator");
                self.editor.add_state(step, name, kind.ok_or_else(unknown)?)?
            }
            (found, _) => found?,
        };
        line.kind.iter().try_for_each(|kind| self.editor.check_kind(state, kind))?;
        line.version.into_iter().try_for_each(|version| self.editor.set_version(state, version))?;
        if let Some(text) = &line.key_type {
            self.keys.entry(step).or_default().declare("key_type", text)?;
        }
        let kind = self.editor.states[state].kind;
        let known = self.values.entry(state).or_insert_with(|| Known::new(least_type(kind)));
        if let Some(text) = &line.value_type {
            let declared = known.declare("value_type", text)?;
            let is_right = match kind {
                StateKind::Timers => declared.to_string() == least_type(kind).to_string(),
                _ => kind == StateKind::Value || declared.0.len() == 1,
            };
            if !is_right {
                let least = least_type(kind);
                return Err(Error::refused(format_args!(
                    "the `value_type` of {kind} state is {least}"
                )));
            }
        }
        Ok(())
    }

    fn learn(&mut self, step: usize) -> Result<()> {
        if !self.keys.contains_key(&step) {
            let learned = self.editor.learn(step)?;
            self.keys.insert(step, Known::new(learned.key));
            self.values
                .extend(learned.states.into_iter().map(|(state, it)| (state, Known::new(it))));
        }
        Ok(())
    }

    /// What the states of `step` have saved for `key`.
    fn saved(&self, step: usize, key: &Value) -> Result<Vec<SavedEntry>> {
        let mut near =
            self.editor.origin.near(&self.editor.steps[step].parts, saved_key_hash(key))?;
        near.retain(|entry| saved_key_identity(&entry.key) == saved_key_identity(key));
        Ok(near)
    }

    /// Of several readings of a key, it takes the one that is saved, if only one is.
    fn key(&mut self, step: usize, json: &str) -> Result<Value> {
        self.learn(step)?;
        let default = self.editor.steps[step].default_key_type.as_ref();
        let (readings, cause) =
            match types::keys(json, self.keys.entry(step).or_default().get(default)) {
                Reading::One(key) => return Ok(key),
                Reading::Several(readings, cause) => (readings, cause),
                Reading::None(cause) => return Err(misfit("key", &cause)),
            };
        let mut saved = BTreeMap::new();
        for reading in readings {
            let found = self.saved(step, &reading)?.pop();
            saved.extend(found.map(|entry| (saved_key_identity(&entry.key), entry.key)));
        }
        match (saved.pop_first(), saved.is_empty()) {
            (Some((_, key)), true) => Ok(key),
            _ => Err(ambiguous("key", &cause)),
        }
    }

    fn value(&mut self, state: usize, key: &Value, json: &str) -> Result<Value> {
        let about = &self.editor.states[state];
        let known = self.values.entry(state).or_insert_with(|| Known::new(least_type(about.kind)));
        let holds = known.get(about.default_type.as_ref());
        let mut reading = types::value(json, holds, None);
        if let Reading::Several(..) = reading {
            let holds = holds.clone();
            let saved = self.saved(about.step, key)?;
            let saved = saved.iter().find(|entry| Some(&entry.state) == about.saved_as.as_ref());
            reading = types::value(json, &holds, saved.map(|entry| &entry.value));
        }
        match reading {
            Reading::One(value) => Ok(value),
            Reading::Several((), cause) => Err(ambiguous("value", &cause)),
            Reading::None(cause) => Err(misfit("value", &cause)),
        }
    }

    fn change(
        &mut self,
        state: usize,
        key: &str,
        value: Option<&str>,
        expires_ms: Option<i64>,
    ) -> Result<()> {
        let key = self.key(self.editor.states[state].step, key)?;
        let value = value.map(|json| self.value(state, &key, json)).transpose()?;
        self.apply(state, &key, value.as_ref(), expires_ms)
    }

    fn remove_everywhere(&mut self, step: usize, key: &str) -> Result<()> {
        if self.editor.steps[step].kind != KEYED {
            return Err(Error::refused("it has no keys"));
        }
        let (key, states) = (self.key(step, key)?, Vec::from_iter(self.editor.states_of(step)));
        states.into_iter().try_for_each(|state| self.apply(state, &key, None, None))
    }

    fn apply(
        &mut self,
        state: usize,
        key: &Value,
        value: Option<&Value>,
        expires_ms: Option<i64>,
    ) -> Result<()> {
        let (mut bytes, hash) = (Vec::new(), saved_key_hash(key));
        let mut put = |value| {
            let written =
                ValueWriter::new(&mut bytes, &mut self.editor.changes.dictionary).put(value);
            written.map(|()| bytes.len()).map_err(Error::codec)
        };
        let key_bytes = put(key)?;
        let action = value.map(put).transpose()?.map_or(Action::Remove, |_| Action::Set);
        let ((key, content), expires_ms) = (bytes.split_at(key_bytes), value.and(expires_ms));
        self.editor.apply(Change { state, hash, key, action, expires_ms, content })
    }
}
