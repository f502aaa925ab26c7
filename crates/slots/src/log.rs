use std::mem::take;

use holdpoint_codec::Span;

/// Below this many records, a general sort is quicker than buckets.
const FEW_RECORDS: usize = 32;

/// Encoded records of one shard, in the order in which they were written.
#[derive(Debug, Default)]
pub struct Log {
    /// The records, one after the other.
    pub bytes: Vec<u8>,
    records: Vec<Logged>,
}

/// Where one record is in a [`Log`], and what it is sorted by.
#[derive(Clone, Copy, Debug)]
pub struct Logged {
    /// The position of its key.
    pub position: u32,
    /// What orders records of one position.
    pub within: u32,
    /// Where it starts among the bytes.
    pub start: usize,
    /// How long its key is, which comes first.
    pub key_bytes: u32,
    /// How long it is.
    pub bytes: u32,
}

impl Log {
    /// Takes note of a record that has been appended to the bytes.
    #[inline]
    pub fn note(&mut self, record: Logged) {
        self.records.push(record);
    }

    /// Whether it has no record.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Drops its records, and keeps its room.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.records.clear();
    }

    /// Goes on in the room of an `empty` log, which spares growing its own.
    pub fn move_into(&mut self, mut empty: Self) {
        empty.bytes.extend_from_slice(&self.bytes);
        empty.records.extend_from_slice(&self.records);
        *self = empty;
    }

    /// The memory that it has taken.
    pub fn memory_bytes(&self) -> usize {
        self.bytes.capacity() + self.records.capacity() * size_of::<Logged>()
    }

    /// Its records by position and then by `within`. Equal ones keep their order. Their positions
    /// all lie in `span`, and `order` is room to work in.
    pub fn sorted<'a>(
        &'a self,
        span: Span,
        order: &'a mut Vec<u64>,
    ) -> impl Iterator<Item = (&'a Logged, &'a [u8])> {
        let key =
            |(index, record): (usize, &Logged)| u64::from(record.position) << 32 | index as u64;
        order.clear();
        if self.records.len() < FEW_RECORDS || self.records.iter().any(|it| it.within != 0) {
            order.extend(self.records.iter().enumerate().map(key));
            order.sort_by_key(|&key| (key >> 32, self.records[key as u32 as usize].within));
        } else {
            sort_spread(self.records.iter().enumerate().map(key), span, order);
        }
        order.iter().map(|&key| {
            let record = &self.records[key as u32 as usize];
            (record, &self.bytes[record.start..][..record.bytes as usize])
        })
    }

    /// Takes out the records of the positions `from` on, or all.
    pub(crate) fn split_off(&mut self, from: Option<u64>) -> Self {
        let (all, mut upper) = (take(self), Self::default());
        let Some(from) = from else { return all };
        for record in all.records {
            let half = if u64::from(record.position) < from { &mut *self } else { &mut upper };
            half.note(Logged { start: half.bytes.len(), ..record });
            half.bytes.extend_from_slice(&all.bytes[record.start..][..record.bytes as usize]);
        }
        upper
    }
}

/// Sorts numbers whose upper halves are spread evenly over `span`, in linear time: it deals them into
/// more buckets than there are numbers, and then moves the few that share one.
fn sort_spread(keys: impl ExactSizeIterator<Item = u64> + Clone, span: Span, out: &mut Vec<u64>) {
    let buckets = 2 * keys.len();
    let scale = ((buckets as u64) << 32) / span.len();
    let bucket = |key: u64| ((((key >> 32) - span.start) * scale) >> 32) as usize;
    let mut starts = vec![0_u32; buckets];
    keys.clone().for_each(|key| starts[bucket(key)] += 1);
    starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    out.resize(keys.len(), 0);
    for key in keys {
        let start = &mut starts[bucket(key)];
        out[*start as usize] = key;
        *start += 1;
    }
    // Most buckets that are shared have two, and a pass without branches puts those right.
    let mut highest = out[0];
    for at in 1..out.len() {
        (out[at - 1], highest) = (highest.min(out[at]), highest.max(out[at]));
    }
    *out.last_mut().expect("there are many") = highest;
    for mut at in 1..out.len() {
        while at > 0 && out[at - 1] > out[at] {
            out.swap(at - 1, at);
            at -= 1;
        }
    }
}
