//! The types of a savepoint's entries, as far as the entries show them.

use std::collections::BTreeMap;

use holdpoint_codec::{CodecError, Decoder, Value, tag};
use holdpoint_state_files::StateKind;
use holdpoint_state_files::record::{Change, open_collection};
use serde::Serialize;

use crate::editor::{Editor, LIST, OPERATOR};
use crate::error::{Error, Result};
use crate::origin::{KEYED, damaged};
use crate::types::{Form, Type};

/// What the names of the lists start with in which a connector only notes its own options.
const OPTIONS: &str = "holdpoint.";

/// A setting, or the types of a state. As JSON it is a line that [`Editor::apply_lines`] takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Declaration {
    /// One of the job's settings.
    #[non_exhaustive]
    Setting {
        /// Its name.
        setting: String,
        /// Its value.
        value: String,
    },
    /// A keyed state, or a step's list.
    #[non_exhaustive]
    State {
        /// The step's name.
        step: String,
        /// For a list, the kind of its step, unless that is `operator`.
        #[serde(skip_serializing_if = "Option::is_none")]
        step_kind: Option<String>,
        /// The state's name.
        state: String,
        /// `value`, `list`, `map` or `timers` for keyed state, and otherwise `operator`.
        kind: String,
        /// The type of its keys, if it has any.
        #[serde(skip_serializing_if = "Option::is_none")]
        key_type: Option<String>,
        /// The type of an entry's `value`.
        value_type: String,
        /// The version of that type, unless it is 1.
        #[serde(skip_serializing_if = "Option::is_none")]
        version: Option<u32>,
    },
}

/// The types that a step's saved entries have.
#[derive(Default)]
pub(crate) struct Learned {
    pub(crate) key: Type,
    pub(crate) states: BTreeMap<usize, Type>,
}

/// The type of a state that has shown nothing.
pub(crate) fn least_type(kind: StateKind) -> Type {
    match kind {
        StateKind::List => Type::of(Form::List(Type::default())),
        StateKind::Map => Type::of(Form::Map(Type::default(), Type::default())),
        StateKind::Timers => Type::times(),
        _ => Type::default(),
    }
}

/// The type that was given as a default, unless the saved entries contradict it.
pub(crate) fn preferred(learned: &Type, default: Option<&Type>) -> Type {
    default.filter(|default| default.covers(learned)).unwrap_or(learned).clone()
}

pub(crate) fn parse(field: &str, text: &str) -> Result<Type> {
    text.parse().map_err(|cause| Error::refused(format_args!("cannot read `{field}`: {cause}")))
}

impl Editor {
    /// The job's settings and the types of all states, which is what [`Editor::new`] needs before
    /// it can take their entries as lines. It reads every saved entry.
    ///
    /// # Errors
    /// [`Error::Storage`] if a file is missing or damaged.
    pub fn declarations(&self) -> Result<Vec<Declaration>> {
        let settings = self.origin.checkpoint.settings.clone().into_iter();
        let mut all = Vec::from_iter(
            settings.map(|(setting, value)| Declaration::Setting { setting, value }),
        );
        for (index, step) in self.steps.iter().enumerate().filter(|(_, step)| !step.is_dropped) {
            let learned = self.learn(index)?;
            let key_type = preferred(&learned.key, step.default_key_type.as_ref()).to_string();
            for (state, holds) in learned.states {
                let state = &self.states[state];
                all.push(Declaration::State {
                    step: step.name.clone(),
                    step_kind: None,
                    state: state.name.clone(),
                    kind: state.kind.to_string(),
                    key_type: Some(key_type.clone()),
                    value_type: preferred(&holds, state.default_type.as_ref()).to_string(),
                    version: Some(state.version).filter(|version| *version != 1),
                });
            }
            for name in self.lists_of(index).into_iter().filter(|it| !it.starts_with(OPTIONS)) {
                let mut holds = Type::default();
                self.list_items(index, name)?.iter().for_each(|(_, item)| holds.learn(item));
                all.push(Declaration::State {
                    step: step.name.clone(),
                    step_kind: Some(step.kind.clone()).filter(|kind| kind != OPERATOR),
                    state: name.to_owned(),
                    kind: OPERATOR.to_owned(),
                    key_type: None,
                    value_type: holds.to_string(),
                    version: None,
                });
            }
        }
        Ok(all)
    }

    /// For a program that knows the job: says which types [lines](Self::apply_lines) have, in the
    /// notation of their `key_type` and `value_type`. It has no effect if there is no such state, or if
    /// the saved entries have other types.
    ///
    /// # Errors
    /// [`Error::Refused`] if a type cannot be read.
    pub fn default_types(&mut self, step: &str, state: &str, key: &str, value: &str) -> Result<()> {
        let (key, value) = (parse("key_type", key)?, parse("value_type", value)?);
        if let Some(state) = self.step(step).ok().and_then(|step| self.find_state(step, state)) {
            self.steps[self.states[state].step].default_key_type = Some(key);
            self.states[state].default_type = Some(value);
        }
        Ok(())
    }

    /// The items of a list, each with the index of the part that has it.
    pub(crate) fn list_items(&self, step: usize, name: &str) -> Result<Vec<(usize, Value)>> {
        let mut all = Vec::new();
        for (part, bytes) in self.sections(step, &format!("{LIST}{name}"))?.iter().enumerate() {
            match bytes.as_deref().map(Value::decode) {
                None => {}
                Some(Ok(Value::Sequence(items))) => {
                    all.extend(items.into_iter().map(|it| (part, it)))
                }
                Some(_) => {
                    return Err(damaged(
                        &self.steps[step].name,
                        format_args!("`{name}` is no list"),
                    ));
                }
            }
        }
        Ok(all)
    }

    /// Reads all of a step's keyed state.
    pub(crate) fn learn(&self, step: usize) -> Result<Learned> {
        let (mut learned, name) = (Learned::default(), &self.steps[step].name);
        for index in self.states_of(step).filter(|_| self.steps[step].kind == KEYED) {
            let state = &self.states[index];
            let mut holds = least_type(state.kind);
            let mut learn = |change: Change<'_>| {
                learn_change(change, state.kind, &mut learned.key, &mut holds)
                    .map_err(|it| damaged(name, it))
            };
            if let Some(saved_as) = &state.saved_as {
                self.steps[step]
                    .parts
                    .iter()
                    .try_for_each(|part| part.replay(saved_as, &mut learn))?;
            }
            learned.states.insert(index, holds);
        }
        Ok(learned)
    }
}

/// It goes through a collection item by item, since that may be large.
fn learn_change(
    change: Change<'_>,
    kind: StateKind,
    key: &mut Type,
    holds: &mut Type,
) -> Result<(), CodecError> {
    key.learn(&Value::read(&mut Decoder::new(change.key.0, change.key.1))?);
    let decoder = &mut Decoder::new(change.content, change.dictionary);
    match (kind, &mut holds.0[..]) {
        _ if change.head.is_none() => {}
        (StateKind::Value, _) => holds.learn(&Value::read(decoder)?),
        (StateKind::List, [Form::List(items)]) => {
            open_collection(decoder, tag::SEQUENCE)?;
            decoder.until_end(|decoder| Value::read(decoder).map(|item| items.learn(&item)))?;
        }
        (StateKind::Map, [Form::Map(keys, values)]) => {
            open_collection(decoder, tag::MAP)?;
            while !decoder.input.eat(tag::END) {
                keys.learn(&Value::read(decoder)?);
                if !decoder.input.eat(tag::REMOVED) {
                    values.learn(&Value::read(decoder)?);
                }
            }
        }
        _ => {}
    }
    Ok(())
}
