//! How far a partition has been read, and what to do when its log no longer fits that.

use serde::{Deserialize, Serialize};

use super::survey::OffsetRange;
use crate::error::KafkaError;

/// How far one partition has been read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub(super) topic: String,
    pub(super) partition: i32,
    /// The next offset to read.
    pub(super) offset: i64,
    /// The offset to stop before, if the source is to end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) end: Option<i64>,
    /// That of the record just before `offset`, if it was seen. A broker can tell from the two
    /// whether its log still is the one that was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) leader_epoch: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) topic_id: Option<String>,
}

/// A way in which a partition does not hold the next record to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gap {
    /// Retention has passed the position.
    Deleted,
    /// The log has lost its records from this offset on, some of which were read.
    CutAt(i64),
    /// It is another topic of the same name.
    Replaced,
    /// It ends before the position, which is too old to say whether it was cut or replaced.
    Shorter,
}

impl Position {
    /// Offset 0 and not the first that is left, so that records deleted unread show as a gap.
    pub(super) fn of_new_partition(range: &OffsetRange) -> Self {
        let OffsetRange { topic, topic_id, partition, .. } = range.clone();
        Self { topic, partition, offset: 0, end: None, leader_epoch: None, topic_id }
    }

    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        self.end.is_some_and(|end| self.offset >= end)
    }

    pub(super) fn is_of_other_topic(&self, id: Option<&String>) -> bool {
        self.topic_id.as_ref().zip(id).is_some_and(|(ours, theirs)| ours != theirs)
    }

    /// `cut_at` is the broker's answer about the leader epoch, if it found fault with it.
    pub(super) fn gap(&self, range: &OffsetRange, cut_at: Option<i64>) -> Option<Gap> {
        if self.is_of_other_topic(range.topic_id.as_ref()) {
            Some(Gap::Replaced)
        } else if let Some(offset) = cut_at.filter(|offset| *offset < self.offset) {
            Some(Gap::CutAt(offset))
        } else if self.offset < range.first {
            Some(Gap::Deleted)
        } else if self.offset <= range.end {
            None
        } else if self.topic_id.is_some() {
            Some(Gap::CutAt(range.end))
        } else {
            Some(Gap::Shorter)
        }
    }

    /// Moves to the first record that has not been read, or fails unless gaps may be skipped.
    pub(super) fn cross(
        &mut self,
        gap: Gap,
        range: &OffsetRange,
        may_skip: bool,
    ) -> Result<(), KafkaError> {
        let OffsetRange { partition, first, end, .. } = *range;
        let (cause, resume_at) = match gap {
            Gap::Deleted => ("records were deleted unread".into(), first),
            Gap::CutAt(at) => (format!("it was cut back to offset {at}"), at.max(first)),
            Gap::Replaced => ("the topic was deleted and made again".into(), first),
            Gap::Shorter => ("it was cut back or made again".into(), first),
        };
        let (topic, offset) = (self.topic.clone(), self.offset);
        if !may_skip {
            return Err(KafkaError::Gap { topic, partition, offset, first, end, cause });
        }
        tracing::warn!(topic, partition, offset, resume_at, "skipping a gap, as {cause}");
        // The log may never grow back to where a bounded job was to end.
        self.end = self.end.map(|own| own.min(end));
        (self.offset, self.leader_epoch, self.topic_id) = (resume_at, None, range.topic_id.clone());
        Ok(())
    }
}

#[cfg(test)]
mod kafka_tests {
    use super::*;

    #[test]
    fn positions_of_version_1_mean_the_same() {
        let stored = r#"[{"topic": "t", "partition": 1, "offset": 2, "end": 3},
            {"topic": "t", "partition": 1, "offset": 2}]"#;
        let range = |first, end| OffsetRange {
            topic: "t".into(),
            topic_id: Some("a".into()),
            partition: 1,
            first,
            end,
        };
        let position = |end| Position {
            offset: 2,
            end,
            topic_id: None,
            ..Position::of_new_partition(&range(0, 0))
        };
        let positions: Vec<Position> = serde_json::from_str(stored).unwrap();
        assert_eq!(positions, [position(Some(3)), position(None)]);
        let gaps =
            [(0, 2), (3, 5), (0, 1)].map(|(first, end)| positions[0].gap(&range(first, end), None));
        assert_eq!(gaps, [None, Some(Gap::Deleted), Some(Gap::Shorter)]);
    }

    /// A renamed field would read as absent, and gaps would go unnoticed.
    #[test]
    fn a_position_of_release_2_means_the_same() {
        let stored =
            r#"{"topic": "t", "partition": 1, "offset": 2, "leader_epoch": 3, "topic_id": "ab"}"#;
        let position: Position = serde_json::from_str(stored).unwrap();
        assert_eq!((position.leader_epoch, position.topic_id.as_deref()), (Some(3), Some("ab")));
    }
}
