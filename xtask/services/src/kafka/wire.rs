//! Kafka's big-endian encoding, as it was before tagged fields.

use std::io;

pub(super) const NO_ERROR: i16 = 0;
pub(super) const OFFSET_OUT_OF_RANGE: i16 = 1;
pub(super) const UNKNOWN_TOPIC_OR_PARTITION: i16 = 3;
pub(super) const MESSAGE_TOO_LARGE: i16 = 10;
pub(super) const TOPIC_ALREADY_EXISTS: i16 = 36;
pub(super) const OUT_OF_ORDER_SEQUENCE_NUMBER: i16 = 45;
pub(super) const INVALID_PRODUCER_EPOCH: i16 = 47;
pub(super) const INVALID_TXN_STATE: i16 = 48;
pub(super) const INVALID_PRODUCER_ID_MAPPING: i16 = 49;
pub(super) const SASL_AUTHENTICATION_FAILED: i16 = 58;

/// A value, or one of the error codes above.
pub(super) type Outcome<T> = Result<T, i16>;

pub(super) fn code<T>(outcome: &Outcome<T>) -> i16 {
    outcome.as_ref().err().copied().unwrap_or(NO_ERROR)
}

/// Reads null strings, byte strings and arrays as empty ones.
#[derive(Clone)]
pub(super) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub(super) fn take(&mut self, length: usize) -> io::Result<&'a [u8]> {
        Ok(self.0.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?)
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        self.take(N)?.try_into().map_err(io::Error::other)
    }

    pub(super) fn flag(&mut self) -> io::Result<bool> {
        Ok(self.array()? != [0])
    }

    pub(super) fn i16(&mut self) -> io::Result<i16> {
        self.array().map(i16::from_be_bytes)
    }

    pub(super) fn i32(&mut self) -> io::Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub(super) fn i64(&mut self) -> io::Result<i64> {
        self.array().map(i64::from_be_bytes)
    }

    pub(super) fn count(&mut self) -> io::Result<usize> {
        Ok(self.i32()?.max(0) as usize)
    }

    pub(super) fn bytes(&mut self) -> io::Result<&'a [u8]> {
        let length = self.count()?;
        self.take(length)
    }

    pub(super) fn string(&mut self) -> io::Result<&'a str> {
        let length = self.i16()?.max(0) as usize;
        str::from_utf8(self.take(length)?).map_err(io::Error::other)
    }
}

#[derive(Default)]
pub(super) struct Writer(pub(super) Vec<u8>);

impl Writer {
    pub(super) fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub(super) fn i16(&mut self, number: i16) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    pub(super) fn i32(&mut self, number: i32) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    pub(super) fn i64(&mut self, number: i64) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    pub(super) fn count(&mut self, count: usize) -> &mut Self {
        self.i32(count as i32)
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.count(bytes.len()).raw(bytes)
    }

    pub(super) fn string(&mut self, text: &str) -> &mut Self {
        self.i16(text.len() as i16).raw(text.as_bytes())
    }

    pub(super) fn null_string(&mut self) -> &mut Self {
        self.i16(-1)
    }

    pub(super) fn not_throttled(&mut self) -> &mut Self {
        self.i32(0)
    }
}

/// Answers an array of topics with one of the same names. `answer` handles what follows each name.
pub(super) fn each_topic<'a>(
    request: &mut Reader<'a>,
    reply: &mut Writer,
    mut answer: impl FnMut(&'a str, &mut Reader<'a>, &mut Writer) -> io::Result<()>,
) -> io::Result<()> {
    let topics = request.count()?;
    reply.count(topics);
    (0..topics).try_for_each(|_| {
        let topic = request.string()?;
        answer(topic, request, reply.string(topic))
    })
}

/// Like [`each_topic`], for topics that each hold an array of numbered partitions.
pub(super) fn each_partition<'a>(
    request: &mut Reader<'a>,
    reply: &mut Writer,
    mut answer: impl FnMut(&'a str, i32, &mut Reader<'a>, &mut Writer) -> io::Result<()>,
) -> io::Result<()> {
    each_topic(request, reply, |topic, request, reply| {
        let partitions = request.count()?;
        reply.count(partitions);
        (0..partitions).try_for_each(|_| {
            let partition = request.i32()?;
            answer(topic, partition, request, reply.i32(partition))
        })
    })
}
