//! What a snapshot holds, short of its entries.

use std::fmt;

use serde::Serialize;

use crate::error::Error;
use crate::refusal::Refusal;

/// A Flink checkpoint or savepoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Flink's number for it.
    pub checkpoint_id: u64,
    /// How it was taken.
    pub kind: SnapshotKind,
    /// The version of the format of `_metadata`.
    pub metadata_version: u32,
    /// The size of `_metadata` and of the files that it names.
    pub size_bytes: u64,
    /// The operators, including those without state.
    pub operators: Vec<Operator>,
    /// The files that `_metadata` names.
    pub files: Vec<StateFile>,
    /// An error for each file that is missing or damaged. The states in such a file are not listed.
    pub problems: Vec<String>,
}

impl Summary {
    /// The operator with this uid, or with these 32 digits as its id.
    ///
    /// # Errors
    /// [`Error::NotFound`].
    pub fn operator(&self, uid: &str) -> Result<&Operator, Error> {
        let hash = murmur3::murmur3_x64_128(&mut uid.as_bytes(), 0).expect("a slice can be read");
        let id = format!("{:032x}", hash.swap_bytes());
        let find = |is_it: &dyn Fn(&Operator) -> bool| self.operators.iter().find(|it| is_it(it));
        find(&|it| it.id == id)
            .or_else(|| find(&|it| it.label() == uid || it.id == uid))
            .ok_or_else(|| {
                let known = Vec::from_iter(
                    self.operators.iter().filter(|it| !it.states.is_empty()).map(Operator::label),
                );
                Error::NotFound {
                    what: format!(
                        "no operator has the uid `{uid}`; those with state are {}",
                        known.join(", ")
                    ),
                }
            })
    }
}

/// How a snapshot was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SnapshotKind {
    /// By Flink itself.
    Checkpoint,
    /// With `flink savepoint`. The job went on.
    Savepoint,
    /// With `flink stop`.
    Stop,
    /// With `flink stop --drain`, which first closes all windows and fires all timers of event time.
    Drain,
    /// It does not say, as when the State Processor API wrote it.
    Unknown,
}

/// One of a Flink job's operators.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Operator {
    /// 32 hexadecimal digits: the hash of its uid, if it has one.
    pub id: String,
    /// Its uid. Snapshots have that from Flink 2.0 on.
    pub uid: Option<String>,
    /// Its name, also from Flink 2.0 on.
    pub name: Option<String>,
    /// Its number of subtasks.
    pub parallelism: u32,
    /// Its number of key groups.
    pub max_parallelism: u32,
    /// The size of its state, as stored.
    pub size_bytes: u64,
    /// Whether all of its subtasks had finished.
    pub is_finished: bool,
    /// Whether it is a `KafkaSource`.
    pub is_kafka_source: bool,
    /// The type of its keys, for people.
    pub key_type: Option<String>,
    /// Its states, by name. Flink also lists those that hold nothing.
    pub states: Vec<State>,
    /// What cannot be carried over, other than single states.
    pub refusals: Vec<Refusal>,
}

impl Operator {
    /// Its uid, or else its id.
    pub fn label(&self) -> &str {
        self.uid.as_deref().unwrap_or(&self.id)
    }

    /// Its state of this name.
    pub fn state(&self, name: &str) -> Option<&State> {
        self.states.iter().find(|state| state.name == name)
    }
}

/// One of an operator's states.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct State {
    /// The name in its descriptor.
    pub name: String,
    /// Its kind.
    pub kind: StateKind,
    /// The type of its values, for people. For a map, that of its keys comes first.
    pub value_type: String,
    /// Whether its items expire. A snapshot does not say after how long.
    pub has_time_to_live: bool,
    /// Whether each key has it once for each window of time.
    pub is_windowed: bool,
    /// Why it cannot be read, if so.
    pub refusal: Option<Refusal>,
}

/// The kinds of Flink's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StateKind {
    /// `ValueState`.
    Value,
    /// A key's `ListState`.
    List,
    /// `MapState`.
    Map,
    /// `ReducingState`.
    Reducing,
    /// `AggregatingState`. Its value is the accumulator.
    Aggregating,
    /// Timers of event time.
    EventTimers,
    /// Timers of processing time.
    ProcessingTimers,
    /// An operator's list, whose items a restore deals out.
    OperatorList,
    /// An operator's list, of which a restore gives every subtask all items.
    OperatorUnion,
    /// `BroadcastState`.
    Broadcast,
}

impl StateKind {
    /// Whether each key has its own.
    pub fn is_keyed(self) -> bool {
        !matches!(self, Self::OperatorList | Self::OperatorUnion | Self::Broadcast)
    }
}

impl fmt::Display for StateKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Value => "value",
            Self::List => "list",
            Self::Map => "map",
            Self::Reducing => "reducing",
            Self::Aggregating => "aggregating",
            Self::EventTimers => "event timers",
            Self::ProcessingTimers => "processing timers",
            Self::OperatorList => "operator list",
            Self::OperatorUnion => "union list",
            Self::Broadcast => "broadcast",
        })
    }
}

/// A file that `_metadata` names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StateFile {
    /// As `_metadata` has it.
    pub path: String,
    /// The size that it should have.
    pub size_bytes: u64,
    /// Whether it is there.
    pub status: FileStatus,
}

/// Whether a [`StateFile`] is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileStatus {
    /// It is, with the right size.
    Present,
    /// It is not.
    Missing,
    /// It is, with another size.
    WrongSize,
    /// Its path leads out of the snapshot's folder, and was not followed.
    Outside,
}
