//! The partitions that one worker reads, kept in line with what the cluster says of them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use holdpoint_kafka_client::Fetcher;
use holdpoint_runtime::{InputId, SourceOutput};
use rdkafka::error::KafkaResult;

use super::options::Options;
use super::position::{Gap, Position};
use super::survey::{OffsetRange, Survey};
use crate::error::KafkaError;

/// A fetch is repeated within a second, so errors further apart than this are not one spell.
const SPELL_OF_ERRORS: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fetching {
    Wanted,
    Running,
    /// Its event time has run ahead of the inputs that it is aligned with.
    Paused,
    /// The broker does not hold the position. The next survey to begin says why.
    Halted {
        since: Instant,
        cut_at: Option<i64>,
    },
    Ended,
    /// Its topic was made again with fewer partitions.
    Gone,
}

#[derive(Debug)]
pub(super) struct Partition {
    pub(super) position: Position,
    pub(super) input: InputId,
    pub(super) fetching: Fetching,
    /// When the present spell of failed fetches began, its last failure, and the offset then.
    failing: Option<(Instant, Instant, i64)>,
}

impl Partition {
    /// Moves to `offset`, which follows a record with this leader epoch. Says whether that ends it.
    #[inline]
    pub(super) fn advance(&mut self, offset: i64, leader_epoch: Option<i32>) -> bool {
        let position = &mut self.position;
        match position.end {
            Some(end) if offset > end => (position.offset, position.leader_epoch) = (end, None),
            _ => (position.offset, position.leader_epoch) = (offset, leader_epoch),
        }
        position.has_ended()
    }

    /// Notes a failed fetch, and says for how long fetches have been failing.
    pub(super) fn note_failure(&mut self) -> Duration {
        let (now, offset) = (Instant::now(), self.position.offset);
        let spell =
            self.failing.filter(|&(_, last, at)| at == offset && now - last < SPELL_OF_ERRORS);
        let since = spell.map_or(now, |(since, ..)| since);
        self.failing = Some((since, now, offset));
        now - since
    }

    /// Stops fetching it, and leaves it in the state `next`.
    pub(super) fn stop(&mut self, fetcher: &mut Fetcher, next: Fetching) -> KafkaResult<()> {
        match std::mem::replace(&mut self.fetching, next) {
            Fetching::Running | Fetching::Paused | Fetching::Halted { .. } => {
                fetcher.stop(&self.position.topic, self.position.partition)
            }
            _ => Ok(()),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Partitions {
    all: Vec<Partition>,
    by_name: BTreeMap<Vec<u8>, BTreeMap<i32, usize>>,
    /// Messages come in long runs from one partition.
    last_found: usize,
}

impl Partitions {
    pub(super) fn add<T>(&mut self, position: Position, out: &mut SourceOutput<T>) {
        let input = out.add_input(&format!("{}/{}", position.topic, position.partition));
        let of_topic = self.by_name.entry(position.topic.clone().into()).or_default();
        of_topic.insert(position.partition, self.all.len());
        self.all.push(Partition { position, input, fetching: Fetching::Wanted, failing: None });
    }

    #[inline]
    pub(super) fn find(&mut self, topic: &[u8], partition: i32) -> Option<&mut Partition> {
        let is_it = |own: &Partition| {
            own.position.partition == partition
                && own.position.topic.as_bytes() == topic
                && own.fetching != Fetching::Gone
        };
        if !self.all.get(self.last_found).is_some_and(is_it) {
            self.last_found = *self.by_name.get(topic)?.get(&partition)?;
        }
        Some(&mut self.all[self.last_found]).filter(|own| own.fetching != Fetching::Gone)
    }

    pub(super) fn positions(&self) -> impl Iterator<Item = &Position> {
        self.all.iter().filter(|own| own.fetching != Fetching::Gone).map(|own| &own.position)
    }

    /// Starts those that wait to be read, and ends those that have nothing left.
    pub(super) fn start_wanted<T>(
        &mut self,
        fetcher: &mut Fetcher,
        out: &mut SourceOutput<T>,
    ) -> KafkaResult<()> {
        for own in self.all.iter_mut().filter(|own| own.fetching == Fetching::Wanted) {
            let Position { topic, partition, offset, leader_epoch, .. } = &own.position;
            if own.position.has_ended() {
                out.end_input(own.input);
                own.fetching = Fetching::Ended;
            } else {
                fetcher.start(topic, *partition, *offset, *leader_epoch)?;
                own.fetching = Fetching::Running;
            }
        }
        Ok(())
    }

    /// Pauses those that have run ahead, and resumes those that no longer are.
    pub(super) fn align<T>(
        &mut self,
        fetcher: &mut Fetcher,
        out: &SourceOutput<T>,
    ) -> KafkaResult<()> {
        for own in &mut self.all {
            let Position { topic, partition, offset, leader_epoch, .. } = &own.position;
            match (own.fetching, out.is_ahead(own.input)) {
                (Fetching::Running, true) => {
                    fetcher.pause(topic, *partition)?;
                    own.fetching = Fetching::Paused;
                }
                (Fetching::Paused, false) => {
                    fetcher.resume(topic, *partition, *offset, *leader_epoch)?;
                    own.fetching = Fetching::Running;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes in new partitions, crosses or reports gaps, and tells `out` which have nothing to read.
    pub(super) fn apply<T>(
        &mut self,
        survey: &Survey,
        options: &Options,
        fetcher: &mut Fetcher,
        out: &mut SourceOutput<T>,
    ) -> Result<(), KafkaError> {
        self.drop_lost(survey, options, fetcher, out)?;
        let (mut left, mut read) = (0, 0);
        for range in &survey.ranges {
            let Some(own) = self.find(range.topic.as_bytes(), range.partition) else {
                if !options.until_end {
                    tracing::info!(topic = range.topic, range.partition, "found a new partition");
                    self.add(Position::of_new_partition(range), out);
                }
                continue;
            };
            if let Some(gap) = gap_in(own, range, survey.began) {
                own.position.cross(gap, range, options.skip_gaps)?;
                // Only a partition that is not being fetched cannot be stopped.
                let _ = own.stop(fetcher, Fetching::Wanted);
            }
            let offset = own.position.offset;
            // Only the broker knows that nothing waits: the consumer also gives nothing during an
            // outage, or while other partitions fill its queue.
            if offset >= range.end {
                out.caught_up(own.input);
            }
            read += offset.saturating_sub(range.first).max(0) as u64;
            left += own.position.end.unwrap_or(range.end).saturating_sub(offset).max(0) as u64;
        }
        if options.until_end {
            out.set_progress(read, read + left);
        }
        Ok(())
    }

    fn drop_lost<T>(
        &mut self,
        survey: &Survey,
        options: &Options,
        fetcher: &mut Fetcher,
        out: &mut SourceOutput<T>,
    ) -> Result<(), KafkaError> {
        for own in self
            .all
            .iter_mut()
            .filter(|own| !matches!(own.fetching, Fetching::Ended | Fetching::Gone))
        {
            let Position { topic, partition, .. } = own.position.clone();
            match survey.topic(&topic) {
                // One broker may not know the topic yet, so its position is kept.
                None if !options.until_end => out.caught_up(own.input),
                Some(found)
                    if partition < found.partitions
                        || !own.position.is_of_other_topic(found.id.as_ref()) => {}
                _ => {
                    let empty = OffsetRange { topic, topic_id: None, partition, first: 0, end: 0 };
                    own.position.cross(Gap::Replaced, &empty, options.skip_gaps)?;
                    let _ = own.stop(fetcher, Fetching::Gone);
                    out.end_input(own.input);
                }
            }
        }
        Ok(())
    }
}

fn gap_in(own: &Partition, range: &OffsetRange, surveyed: Instant) -> Option<Gap> {
    match own.fetching {
        // If the offset is in range again, the log has grown back, and other records lie there now.
        Fetching::Halted { since, cut_at } if surveyed >= since => {
            own.position.gap(range, cut_at).or(Some(Gap::CutAt(own.position.offset)))
        }
        // The consumer may already hold records that the broker has deleted, so offsets prove nothing.
        Fetching::Running | Fetching::Paused => {
            own.position.gap(range, None).filter(|gap| *gap == Gap::Replaced)
        }
        _ => None,
    }
}
