//! The requests that write and read records and offsets.

use std::io;
use std::time::{Duration, Instant};

use super::log::Batch;
use super::wire::{self, Outcome, Reader, Writer};
use super::{Shared, State};

pub(super) fn produce(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    let (name, _acks, _timeout_ms) = (request.string()?, request.i16()?, request.i32()?);
    let mut state = shared.lock();
    wire::each_partition(request, reply, |topic, partition, request, reply| {
        let offset = append(&mut state, name, (topic, partition), Batch::parse(request.bytes()?)?);
        reply.i16(wire::code(&offset)).i64(offset.unwrap_or(-1)).i64(-1).i64(0);
        Ok(())
    })?;
    reply.not_throttled();
    Ok(())
}

fn append(state: &mut State, name: &str, to: (&str, i32), batch: Batch) -> Outcome<i64> {
    let limit = state.topics.topic(to.0)?.settings["max.message.bytes"].parse();
    if limit.is_ok_and(|limit: usize| batch.bytes.len() > limit) {
        return Err(wire::MESSAGE_TOO_LARGE);
    }
    if batch.is_transactional {
        state.transactions.admit(name, &batch, to)?;
    }
    state.topics.log(to.0, to.1)?.append(batch)
}

pub(super) fn fetch(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    let (_replica, wait_ms) = (request.i32()?, request.count()?);
    let (_min_bytes, _max_bytes, committed_only) =
        (request.i32()?, request.i32()?, request.flag()?);
    let (_session, _session_epoch) = (request.i32()?, request.i32()?);
    reply.not_throttled().i16(wire::NO_ERROR).i32(0);

    let deadline = Instant::now() + Duration::from_millis(wait_ms as u64);
    let mut state = shared.lock();
    loop {
        let (mut topics, mut has_news) = (Writer::default(), false);
        wire::each_partition(
            &mut request.clone(),
            &mut topics,
            |topic, partition, request, reply| {
                let (_leader_epoch, offset) = (request.i32()?, request.i64()?);
                let (_start, max_bytes) = (request.i64()?, request.count()?);
                let log = state.topics.log(topic, partition).map(|log| &*log);
                let read = log.and_then(|log| log.read(offset, max_bytes, committed_only));
                has_news |= !read.as_ref().is_ok_and(|(bytes, _)| bytes.is_empty());
                reply.i16(wire::code(&read));
                for offset in log.map_or([-1; 3], |log| [log.end(false), log.end(true), log.start])
                {
                    reply.i64(offset);
                }
                let (bytes, aborted) = read.unwrap_or_default();
                reply.count(aborted.len());
                for transaction in aborted {
                    reply.i64(transaction.producer).i64(transaction.first);
                }
                reply.bytes(&bytes);
                Ok(())
            },
        )?;
        let left = deadline.saturating_duration_since(Instant::now());
        if has_news || left.is_zero() {
            reply.raw(&topics.0);
            return Ok(());
        }
        state = shared.changed.wait_timeout(state, left).expect("a handler panicked").0;
    }
}

pub(super) fn list_offsets(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    let (_replica, committed_only) = (request.i32()?, request.flag()?);
    let mut state = shared.lock();
    wire::each_partition(request, reply.not_throttled(), |topic, partition, request, reply| {
        let time_ms = request.i64()?;
        let offset = state.topics.log(topic, partition).map(|log| match time_ms {
            -2 => log.start,
            -1 => log.end(committed_only),
            _ => log.offset_at(time_ms).filter(|at| *at < log.end(committed_only)).unwrap_or(-1),
        });
        reply.i16(wire::code(&offset)).i64(-1).i64(offset.unwrap_or(-1));
        Ok(())
    })
}

pub(super) fn commit_offsets(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    let (group, _generation) = (request.string()?, request.i32()?);
    let (_member, _retention_ms) = (request.string()?, request.i64()?);
    let mut state = shared.lock();
    wire::each_partition(request, reply, |topic, partition, request, reply| {
        let (offset, _metadata) = (request.i64()?, request.string()?);
        state.group_offsets.insert((group.into(), topic.into(), partition), offset);
        reply.i16(wire::NO_ERROR);
        Ok(())
    })
}

pub(super) fn fetch_offsets(
    shared: &Shared,
    request: &mut Reader<'_>,
    reply: &mut Writer,
) -> io::Result<()> {
    let group = request.string()?;
    let state = shared.lock();
    wire::each_partition(request, reply, |topic, partition, _, reply| {
        let offset = state.group_offsets.get(&(group.into(), topic.into(), partition));
        reply.i64(offset.copied().unwrap_or(-1)).string("").i16(wire::NO_ERROR);
        Ok(())
    })
}
