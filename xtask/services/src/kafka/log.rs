//! Topics as lists of record batches, which are stored and served without being opened.

use std::collections::{BTreeMap, HashMap};
use std::io;

use super::wire::{self, Outcome, Reader, Writer};

#[derive(Default)]
pub(super) struct Topics(pub(super) BTreeMap<String, Topic>);

pub(super) struct Topic {
    pub(super) partitions: Vec<Log>,
    pub(super) settings: BTreeMap<String, String>,
}

const DEFAULT_SETTINGS: [(&str, &str); 3] =
    [("cleanup.policy", "delete"), ("max.message.bytes", "1048588"), ("retention.ms", "604800000")];

impl Topic {
    pub(super) fn new(partitions: usize) -> Self {
        Self {
            partitions: (0..partitions).map(|_| Log::default()).collect(),
            settings: DEFAULT_SETTINGS.map(|(key, value)| (key.into(), value.into())).into(),
        }
    }
}

impl Topics {
    pub(super) fn topic(&mut self, topic: &str) -> Outcome<&mut Topic> {
        self.0.get_mut(topic).ok_or(wire::UNKNOWN_TOPIC_OR_PARTITION)
    }

    pub(super) fn log(&mut self, topic: &str, partition: i32) -> Outcome<&mut Log> {
        let log = self.topic(topic)?.partitions.get_mut(partition as usize);
        log.ok_or(wire::UNKNOWN_TOPIC_OR_PARTITION)
    }
}

const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;

pub(super) struct Batch {
    pub(super) bytes: Vec<u8>,
    pub(super) producer: i64,
    pub(super) epoch: i16,
    pub(super) is_transactional: bool,
    sequence: i32,
    records: i32,
    newest_ms: i64,
    offset: i64,
}

impl Batch {
    pub(super) fn parse(bytes: &[u8]) -> io::Result<Self> {
        let mut header = Reader::new(bytes);
        header.take(21)?; // Offset, length, leader epoch, magic number and checksum.
        let (attributes, last_offset_delta) = (header.i16()?, header.i32()?);
        let (_first_ms, newest_ms) = (header.i64()?, header.i64()?);
        Ok(Self {
            bytes: bytes.to_vec(),
            producer: header.i64()?,
            epoch: header.i16()?,
            sequence: header.i32()?,
            is_transactional: attributes & TRANSACTIONAL != 0,
            records: last_offset_delta + 1,
            newest_ms,
            offset: 0,
        })
    }

    /// The record that ends a producer's transaction in a partition.
    fn control(producer: i64, epoch: i16, commit: bool) -> Self {
        // Zigzag varints: 16 bytes follow; no attributes or deltas; a 4-byte key; a 6-byte value.
        let record = [32, 0, 0, 0, 8, 0, 0, 0, u8::from(commit), 12, 0, 0, 0, 0, 0, 0, 0];
        let mut checked = Writer::default();
        checked.i16(TRANSACTIONAL | CONTROL).i32(0).i64(0).i64(0);
        checked.i64(producer).i16(epoch).i32(-1).count(1).raw(&record);
        let mut batch = Writer::default();
        batch.i64(0).count(9 + checked.0.len()).i32(-1).raw(&[2]);
        batch.raw(&crc32c(&checked.0).to_be_bytes()).raw(&checked.0);
        Self::parse(&batch.0).expect("the header is whole")
    }

    fn end(&self) -> i64 {
        self.offset + i64::from(self.records)
    }
}

fn crc32c(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ (0x82F6_3B78 * (crc & 1));
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
}

pub(super) struct Aborted {
    pub(super) producer: i64,
    pub(super) first: i64,
    last: i64,
}

/// One partition.
#[derive(Default)]
pub(super) struct Log {
    pub(super) start: i64,
    batches: Vec<Batch>,
    /// The first offset of each producer's open transaction.
    open: HashMap<i64, i64>,
    aborted: Vec<Aborted>,
}

impl Log {
    /// The offset that a reader may read up to.
    pub(super) fn end(&self, committed_only: bool) -> i64 {
        let first_open = self.open.values().copied().min().filter(|_| committed_only);
        first_open.unwrap_or(self.batches.last().map_or(0, Batch::end)).max(self.start)
    }

    /// Gives the batch's offset. A producer's retry gets that of its first attempt.
    pub(super) fn append(&mut self, batch: Batch) -> Outcome<i64> {
        if batch.producer >= 0 {
            let sent = self.batches.iter().rev().filter(|old| {
                (old.producer, old.epoch) == (batch.producer, batch.epoch) && old.sequence >= 0
            });
            let recent: Vec<_> = sent.take(5).collect();
            if let Some(same) = recent.iter().find(|old| old.sequence == batch.sequence) {
                return Ok(same.offset);
            }
            if batch.sequence != recent.first().map_or(0, |last| last.sequence + last.records) {
                return Err(wire::OUT_OF_ORDER_SEQUENCE_NUMBER);
            }
        }
        if batch.is_transactional {
            let offset = self.end(false);
            self.open.entry(batch.producer).or_insert(offset);
        }
        Ok(self.push(batch))
    }

    pub(super) fn end_transaction(&mut self, producer: i64, epoch: i16, commit: bool) {
        let last = self.push(Batch::control(producer, epoch, commit));
        if let (Some(first), false) = (self.open.remove(&producer), commit) {
            self.aborted.push(Aborted { producer, first, last });
        }
    }

    fn push(&mut self, mut batch: Batch) -> i64 {
        let offset = self.end(false);
        batch.offset = offset;
        batch.bytes[..8].copy_from_slice(&offset.to_be_bytes());
        self.batches.push(batch);
        offset
    }

    /// The batches from the one that holds `offset`, and the aborted transactions among them,
    /// which it is the client's task to skip.
    pub(super) fn read(
        &self,
        offset: i64,
        max_bytes: usize,
        committed_only: bool,
    ) -> Outcome<(Vec<u8>, Vec<&Aborted>)> {
        if !(self.start..=self.end(false)).contains(&offset) {
            return Err(wire::OFFSET_OUT_OF_RANGE);
        }
        let (limit, mut bytes, mut end) = (self.end(committed_only), Vec::new(), offset);
        for batch in &self.batches[self.batches.partition_point(|batch| batch.end() <= offset)..] {
            let fits = bytes.is_empty() || bytes.len() + batch.bytes.len() <= max_bytes;
            if batch.offset >= limit || !fits {
                break;
            }
            bytes.extend_from_slice(&batch.bytes);
            end = batch.end();
        }
        let among = |old: &&Aborted| committed_only && old.last >= offset && old.first < end;
        Ok((bytes, self.aborted.iter().filter(among).collect()))
    }

    /// The first batch with a record at or after this time. A real broker names the record.
    pub(super) fn offset_at(&self, time_ms: i64) -> Option<i64> {
        let kept = self.batches.iter().filter(|batch| batch.end() > self.start);
        kept.filter(|batch| batch.newest_ms >= time_ms)
            .map(|batch| batch.offset.max(self.start))
            .next()
    }
}
