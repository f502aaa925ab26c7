//! The offsets of a `KafkaSource`: its readers' splits, and the partitions that its enumerator knows.

use std::collections::BTreeMap;

use holdpoint_flink_values::{Input, Parsed};
use serde::Serialize;

/// The state in which the readers of every source keep their splits.
pub(crate) const SPLITS: &str = "SourceReaderState";

/// How far a `KafkaSource` had read one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct KafkaOffset {
    /// The topic.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// Where reading would go on.
    pub next: KafkaStart,
    /// The offset before which a bounded source stops.
    pub stop: Option<i64>,
}

/// Where a `KafkaSource` would go on in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KafkaStart {
    /// At the start, since it had read nothing.
    Earliest,
    /// At the end, since it had read nothing.
    Latest,
    /// At its group's committed offset, since it had read nothing.
    Committed,
    /// Where the job's settings say, since no reader had been given the partition.
    Unassigned,
    /// Nowhere: a bounded source had read it to its stop.
    Finished,
    /// At this offset.
    #[serde(untagged)]
    Offset(i64),
}

fn split(input: &mut Input<'_>) -> Parsed<KafkaOffset> {
    let (topic, partition) = (input.name()?, input.count()? as i32);
    let next = match input.long()? {
        offset @ 0.. => KafkaStart::Offset(offset),
        -1 => KafkaStart::Latest,
        -2 => KafkaStart::Earliest,
        -3 => KafkaStart::Committed,
        i64::MIN => KafkaStart::Unassigned,
        offset => return Err(input.fault(format_args!("a Kafka offset is {offset}"))),
    };
    let stop = Some(input.long()?).filter(|stop| *stop != i64::MIN);
    Ok(KafkaOffset { topic, partition, next, stop })
}

/// The whole of `input` is a version, a length and that many bytes.
fn versioned<T>(
    input: &mut Input<'_>,
    known: &[i32],
    read: impl FnOnce(&mut Input<'_>, i32) -> Parsed<T>,
) -> Parsed<T> {
    let (version, length) = (input.expect("the version of Kafka's state", known)?, input.count()?);
    let found = input.frame(length, |input| read(input, version))?;
    input.end().map(|()| found)
}

/// Reads one item of [`SPLITS`].
pub(crate) fn reader_split(bytes: &[u8]) -> Parsed<KafkaOffset> {
    versioned(&mut Input::new(bytes), &[0], |input, _| split(input))
}

/// Each partition as it stands unless a reader holds it.
pub(crate) fn enumerator(bytes: &[u8]) -> Parsed<Vec<KafkaOffset>> {
    let mut input = Input::new(bytes);
    input.expect("the version of a source's coordinator", &[1])?;
    versioned(&mut input, &[2, 3], |input, version| {
        let count = input.count()?;
        if version == 3 {
            input.expect("the version of Kafka's splits", &[0])?;
        }
        let partition = |_| {
            let mut offset = if version == 3 {
                let length = input.count()?;
                input.frame(length, split)?
            } else {
                KafkaOffset {
                    topic: input.name()?,
                    partition: input.count()? as i32,
                    next: KafkaStart::Unassigned,
                    stop: None,
                }
            };
            if input.expect("a partition's status", &[0, 1])? == 0 {
                offset.next = KafkaStart::Finished;
            }
            Ok(offset)
        };
        let partitions = (0..count).map(partition).collect::<Parsed<_>>()?;
        input.boolean().map(|_| partitions)
    })
}

/// Fails unless each of `held` is a different one of the partitions that the enumerator has assigned.
pub(crate) fn merge(
    known: Vec<KafkaOffset>,
    held: Vec<KafkaOffset>,
) -> Result<Vec<KafkaOffset>, String> {
    let mut all: BTreeMap<_, _> =
        known.into_iter().map(|it| ((it.topic.clone(), it.partition), it)).collect();
    for split in held {
        match all.get_mut(&(split.topic.clone(), split.partition)) {
            Some(known) if known.next == KafkaStart::Finished => *known = split,
            _ => {
                return Err(format!(
                    "partition {} of {} is held twice, or was never assigned",
                    split.partition, split.topic
                ));
            }
        }
    }
    Ok(all.into_values().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn framed(version: i32, bytes: &[u8]) -> Vec<u8> {
        [&version.to_be_bytes(), &(bytes.len() as i32).to_be_bytes(), bytes].concat()
    }

    fn split_bytes(partition: i32, offset: i64) -> Vec<u8> {
        [&b"\0\x01t"[..], &partition.to_be_bytes(), &offset.to_be_bytes(), &90_i64.to_be_bytes()]
            .concat()
    }

    #[test]
    fn a_partition_that_no_reader_holds_is_finished_or_keeps_its_start() {
        let mut state = [3_i32.to_be_bytes(), [0; 4]].concat();
        for (partition, status) in [(0, 0_i32), (1, 0), (2, 1)] {
            state.extend(
                [&framed(0, &split_bytes(partition, -2))[4..], &status.to_be_bytes()].concat(),
            );
        }
        state.push(1);
        let known = enumerator(&[&1_i32.to_be_bytes(), &framed(3, &state)[..]].concat()).unwrap();
        let held = reader_split(&framed(0, &split_bytes(0, 17))).unwrap();

        let all = merge(known.clone(), vec![held.clone()]).unwrap();
        let starts = Vec::from_iter(all.iter().map(|it| it.next));
        assert_eq!(starts, [KafkaStart::Offset(17), KafkaStart::Finished, KafkaStart::Earliest]);
        assert_eq!(all[0].stop, Some(90));
        assert!(merge(known, vec![held.clone(), held]).is_err());
    }
}
