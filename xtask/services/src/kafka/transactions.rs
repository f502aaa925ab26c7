//! The transaction coordinator: one producer for each transactional id, fenced by its epoch.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{io, mem};

use super::Shared;
use super::log::{Batch, Topics};
use super::wire::{self, Outcome, Reader, Writer};

#[derive(Default)]
pub(super) struct Transactions {
    producers: BTreeMap<String, Producer>,
    last_id: i64,
}

#[derive(Default)]
struct Producer {
    id: i64,
    epoch: i16,
    timeout: Duration,
    partitions: BTreeSet<(String, i32)>,
    /// When the open transaction, if there is one, is aborted.
    deadline: Option<Instant>,
    /// Whether the last transaction committed, so that a repeated request gets the same answer.
    outcome: Option<bool>,
}

impl Producer {
    fn end(&mut self, topics: &mut Topics, commit: bool) {
        for (topic, partition) in mem::take(&mut self.partitions) {
            if let Ok(log) = topics.log(&topic, partition) {
                log.end_transaction(self.id, self.epoch, commit);
            }
        }
        (self.deadline, self.outcome) = (None, Some(commit));
    }

    fn fence(&mut self, topics: &mut Topics) {
        self.epoch += 1;
        self.end(topics, false);
        self.outcome = None;
    }
}

impl Transactions {
    fn current(&mut self, name: &str, id: i64, epoch: i16) -> Outcome<&mut Producer> {
        match self.producers.get_mut(name).filter(|producer| producer.id == id) {
            Some(producer) if producer.epoch == epoch => Ok(producer),
            Some(_) => Err(wire::INVALID_PRODUCER_EPOCH),
            None => Err(wire::INVALID_PRODUCER_ID_MAPPING),
        }
    }

    /// Whether `batch` belongs to an open transaction that has named this partition.
    pub(super) fn admit(&mut self, name: &str, batch: &Batch, to: (&str, i32)) -> Outcome<()> {
        let producer = self.current(name, batch.producer, batch.epoch)?;
        let is_named = producer.partitions.contains(&(to.0.to_owned(), to.1));
        if is_named { Ok(()) } else { Err(wire::INVALID_TXN_STATE) }
    }

    pub(super) fn abort_overdue(&mut self, topics: &mut Topics) {
        for producer in self.producers.values_mut() {
            if producer.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                producer.fence(topics);
            }
        }
    }

    pub(super) fn forget_all(&mut self, topics: &mut Topics) {
        mem::take(&mut self.producers).values_mut().for_each(|producer| producer.fence(topics));
    }

    pub(super) fn open(&self) -> usize {
        self.producers.values().filter(|producer| producer.deadline.is_some()).count()
    }
}

pub(super) fn init_producer(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    let (name, timeout_ms) = (request.string()?, request.count()?);
    let state = &mut *shared.lock();
    let Transactions { producers, last_id } = &mut state.transactions;
    *last_id += 1;
    let mut fresh = Producer { id: *last_id, ..Producer::default() };
    let producer = match name {
        "" => &mut fresh,
        _ => producers
            .entry(name.into())
            .and_modify(|old| old.fence(&mut state.topics))
            .or_insert(fresh),
    };
    producer.timeout = Duration::from_millis(timeout_ms as u64);
    reply.not_throttled().i16(wire::NO_ERROR).i64(producer.id).i16(producer.epoch);
    Ok(())
}

pub(super) fn add_partitions(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    let (name, id, epoch) = (request.string()?, request.i64()?, request.i16()?);
    let mut state = shared.lock();
    wire::each_partition(request, reply.not_throttled(), |topic, partition, _, reply| {
        let added = state.transactions.current(name, id, epoch).map(|producer| {
            producer.partitions.insert((topic.to_owned(), partition));
            producer.deadline.get_or_insert(Instant::now() + producer.timeout);
        });
        reply.i16(wire::code(&added));
        Ok(())
    })
}

pub(super) fn end(shared: &Shared, request: &mut Reader<'_>, reply: &mut Writer) -> io::Result<()> {
    let (name, id, epoch) = (request.string()?, request.i64()?, request.i16()?);
    let commit = request.flag()?;
    let state = &mut *shared.lock();
    let ended = state.transactions.current(name, id, epoch).and_then(|producer| {
        if producer.deadline.is_some() {
            producer.end(&mut state.topics, commit);
        }
        if producer.outcome == Some(commit) { Ok(()) } else { Err(wire::INVALID_TXN_STATE) }
    });
    reply.not_throttled().i16(wire::code(&ended));
    Ok(())
}
