//! Where each partition is read from.

use serde::{Deserialize, Serialize};

use super::survey::{Share, Survey};
use super::{Options, Start};
use crate::KafkaError;
use crate::scout::Scout;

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
}

impl Position {
    /// Offset 0 and not the first that is left, so that records deleted unread show as a gap.
    pub(super) fn of_new_partition(topic: &str, partition: i32) -> Self {
        Self { topic: topic.to_owned(), partition, offset: 0, end: None }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.end.is_some_and(|end| self.offset >= end)
    }
}

/// The positions that one worker starts from, given those that all workers saved.
pub(super) fn starting_positions(
    scout: &Scout,
    options: &Options,
    share: Share,
    saved: &[Position],
) -> Result<Vec<Position>, KafkaError> {
    let topic = &options.topic;
    let refuse = |cause| Err(scout.listener().refused(&format!("resume topic `{topic}`"), cause));
    if let Some(other) = saved.iter().find(|position| position.topic != *topic) {
        return refuse(format!(
            "the saved offsets are of topic `{}`; to read another, give the source another name",
            other.topic
        ));
    }
    let survey = Survey::take(scout, topic, share)?;
    if let Some(lost) = saved.iter().find(|position| position.partition >= survey.partitions) {
        let cause = format!("partition {} is gone, so the topic was made anew", lost.partition);
        if !options.skip_gaps {
            return refuse(cause + "; choose to skip gaps to go on without it");
        }
        tracing::warn!(topic, "{cause}");
    }

    // The ends were asked for first, so a record that arrived since then is not passed over.
    let numbers: Vec<i32> = survey.spans.iter().map(|span| span.partition).collect();
    let by_time = match options.start {
        Start::Time(time) if saved.is_empty() => {
            scout.offsets_at(topic, &numbers, time.as_millis())?
        }
        _ => vec![None; numbers.len()],
    };
    let end_is_fixed = options.until_end && saved.iter().any(|position| position.end.is_some());
    let mut positions = Vec::new();
    for (span, by_time) in survey.spans.iter().zip(by_time) {
        let known = saved.iter().find(|position| position.partition == span.partition);
        let mut position = Position::of_new_partition(topic, span.partition);
        match (known, options.start.clone()) {
            (Some(known), _) => position = known.clone(),
            (None, _) if end_is_fixed => continue,
            (None, _) if !saved.is_empty() => {}
            (None, Start::Earliest) => position.offset = span.first,
            (None, Start::Latest | Start::Time(_)) => position.offset = by_time.unwrap_or(span.end),
        }
        position.end = options.until_end.then(|| position.end.unwrap_or(span.end));
        // A first start has no gap, though an offset found by time may lie past the surveyed end.
        let is_done = options.until_end && known.is_some_and(Position::has_ended);
        if !saved.is_empty() && !is_done {
            span.check(&mut position, options.skip_gaps)?;
        }
        positions.push(position);
    }
    Ok(positions)
}

#[cfg(test)]
mod kafka_tests {
    use super::*;

    #[test]
    fn positions_of_version_1_mean_the_same() {
        let stored = r#"[{"topic": "t", "partition": 1, "offset": 2, "end": 3},
            {"topic": "t", "partition": 1, "offset": 2}]"#;
        let position = |end| Position { topic: "t".to_owned(), partition: 1, offset: 2, end };
        let positions: Vec<Position> = serde_json::from_str(stored).unwrap();
        assert_eq!(positions, [position(Some(3)), position(None)]);
    }
}
