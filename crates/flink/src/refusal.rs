//! What cannot be carried over, and the way out of each case.

use std::fmt;

use holdpoint_flink_values::{Type, Unreadable};
use serde::Serialize;

/// A part of a snapshot that cannot be carried over to holdpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Refusal {
    /// Which case it is.
    pub cause: RefusalCause,
    /// The part, by name.
    pub what: String,
    /// What to do about it.
    pub way_out: String,
}

/// The cases of a [`Refusal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RefusalCause {
    /// Kryo wrote the state.
    Kryo,
    /// A serializer that holdpoint does not know wrote the state.
    CustomSerializer,
    /// The state is a SQL or Table API operator's.
    Sql,
    /// The state is in a back end's own format, as in checkpoints and native savepoints.
    Native,
    /// An unaligned checkpoint holds records that were on their way.
    InFlight,
    /// The operator wrote bytes of its own, outside of any state.
    RawState,
    /// A sink holds output that was not yet published when the snapshot was taken.
    PendingCommits,
    /// The state is the position of a source other than Kafka's.
    OtherSource,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.what, self.way_out)
    }
}

impl Refusal {
    /// For a whole operator.
    pub(crate) fn of(cause: RefusalCause) -> Self {
        let what = match cause {
            RefusalCause::Kryo => "Kryo wrote its state",
            RefusalCause::CustomSerializer => "a custom serializer wrote its state",
            RefusalCause::Sql => "it is a SQL operator, whose state is in the planner's own form",
            RefusalCause::Native => {
                "its state is in a back end's own format, as in a checkpoint or a native savepoint, full or incremental"
            }
            RefusalCause::InFlight => "it holds in-flight records of an unaligned checkpoint",
            RefusalCause::RawState => "it holds raw state, which only its own code can read",
            RefusalCause::PendingCommits => "it holds a sink's pending commits or unfinished files",
            RefusalCause::OtherSource => "it holds the position of a source other than KafkaSource",
        };
        Self { cause, what: what.to_owned(), way_out: way_out(cause).to_owned() }
    }

    /// `part` is the part of `state` that the serializer writes: its keys or its values.
    pub(crate) fn of_serializer(state: &str, part: &str, unreadable: &Unreadable) -> Self {
        let Unreadable { class, is_kryo, fields } = unreadable;
        let (cause, how) = if class.starts_with("org.apache.flink.table.") {
            (RefusalCause::Sql, "in SQL's internal form".to_owned())
        } else if class.contains(".TwoPhaseCommitSinkFunction$") {
            (RefusalCause::PendingCommits, "a sink's pending transactions".to_owned())
        } else if *is_kryo {
            (RefusalCause::Kryo, format!("written by Kryo, as {class}"))
        } else {
            (RefusalCause::CustomSerializer, format!("written by the custom serializer of {class}"))
        };
        let what = match &fields[..] {
            [] => format!("the {part} of state `{state}` are {how}"),
            _ => format!(
                "the field `{}` in the {part} of state `{state}` is {how}",
                fields.join(".")
            ),
        };
        let way_out = if class.ends_with(".KafkaTopicPartition") {
            "this is FlinkKafkaConsumer: move the Flink job to KafkaSource first, or start from its group's committed offsets"
        } else {
            way_out(cause)
        };
        Self { cause, what, way_out: way_out.to_owned() }
    }

    pub(crate) fn of_namespace(state: &str, namespace: &Type) -> Self {
        let what =
            format!("state `{state}` has namespaces of the type {namespace}, which is no window");
        let way_out = "leave it behind, or copy it into state without namespaces in the Flink job";
        Self { cause: RefusalCause::CustomSerializer, what, way_out: way_out.to_owned() }
    }

    /// Whether the operator's states cannot even be read.
    pub(crate) fn stops_reading(&self) -> bool {
        matches!(self.cause, RefusalCause::Native | RefusalCause::Sql)
    }
}

fn way_out(cause: RefusalCause) -> &'static str {
    match cause {
        RefusalCause::Kryo | RefusalCause::CustomSerializer => {
            "copy it into a state of POJOs, tuples or Avro, in the Flink job or with the State Processor API, \
             and take a new savepoint"
        }
        RefusalCause::Sql => {
            "rebuild it by reading its input again, or from the table that it wrote"
        }
        RefusalCause::Native | RefusalCause::InFlight => {
            "take a canonical savepoint with `flink stop --type canonical`, after restoring the job if it has ended"
        }
        RefusalCause::RawState => {
            "move it into keyed or operator state in the Flink job, and take a new savepoint"
        }
        RefusalCause::PendingCommits => {
            "stop the job with `flink stop`, which commits after the savepoint, check that the output has arrived, \
             and then leave this state behind"
        }
        RefusalCause::OtherSource => {
            "leave it behind, and start holdpoint's source where Flink's stopped"
        }
    }
}
