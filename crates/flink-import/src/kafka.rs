use std::collections::BTreeMap;

use holdpoint_flink::{KafkaOffset, KafkaStart};
use serde::Serialize;

/// The state in which the readers of Flink's source keep their offsets.
pub(crate) const SPLITS: &str = "SourceReaderState";

/// A position of our Kafka source, as `docs/format.md` has it.
#[derive(Serialize)]
pub(crate) struct Position {
    topic: String,
    partition: i32,
    offset: i64,
    end: Option<i64>,
}

impl Position {
    /// `given` has the offsets that the user has chosen. The error says why there is none.
    pub(crate) fn new(
        saved: KafkaOffset,
        given: &BTreeMap<(String, i32), i64>,
    ) -> Result<Self, String> {
        let KafkaOffset { topic, partition, next, stop: end, .. } = saved;
        let offset = match (given.get(&(topic.clone(), partition)), next) {
            (Some(&offset), _) | (None, KafkaStart::Offset(offset)) => offset,
            // Not the first that is left by then, so that records that were deleted unread show as a gap.
            (None, KafkaStart::Earliest) => 0,
            (None, other) => {
                let why = match other {
                    KafkaStart::Finished => "had been read to its end",
                    _ => "had not been read yet, and was not to be read from its start",
                };
                return Err(format!(
                    "partition {partition} of `{topic}` {why}, so the savepoint has no offset for it; \
                     give it one with `start_partition_at` first"
                ));
            }
        };
        Ok(Self { topic, partition, offset, end })
    }
}
