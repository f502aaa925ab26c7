//! Reads one subtask's keyed state, in the canonical format.
//!
//! ```text
//! key group = (state's number, record...)..., 0xffff
//! record    = length, key group, key, namespace, [map key], length, value
//! timer     = length, key group, time, key, namespace, length 0
//! ```
//! The top bit of a record's key group marks the last record of a state. A list is one record with
//! commas between its items, and a map has a record for each item.

use std::ops::Range;
use std::vec;

use holdpoint_flink_values::{Input, Parsed, Type, Value};

use crate::entry::{Entry, Namespace};
use crate::error::Error;
use crate::folder::Folder;
use crate::header::{Header, Layout};
use crate::metadata::{Extent, KeyedPart};
use crate::stream::Stream;
use crate::summary::StateKind;

const END_OF_GROUP: u16 = 0xffff;

/// Steps from record to record.
struct Records {
    stream: Stream,
    groups: vec::IntoIter<(usize, Range<u64>)>,
    /// None between key groups.
    group: Option<usize>,
    has_wide_groups: bool,
    /// The current state's place in the header. None behind its last record.
    state: Option<usize>,
}

impl Records {
    /// The state of the next record.
    #[inline]
    fn advance(&mut self, states: usize) -> Result<Option<usize>, Error> {
        while self.state.is_none() {
            if self.group.is_none() {
                let Some((group, section)) = self.groups.next() else { return Ok(None) };
                self.stream.next_section(section);
                self.group = Some(group);
            }
            match self.stream.parse(|input| input.short())? {
                END_OF_GROUP => {
                    self.stream.end()?;
                    self.group = None;
                }
                state if usize::from(state) < states => self.state = Some(state.into()),
                state => {
                    return Err(self.stream.damaged(format_args!("there is no state {state}")));
                }
            }
        }
        Ok(self.state)
    }

    /// Reads the first half of a record, from behind its key group.
    #[inline]
    fn key<T>(&mut self, mut read: impl FnMut(&mut Input<'_>) -> Parsed<T>) -> Result<T, Error> {
        let (is_last, found) = self.stream.parse(|input| {
            let length = input.count()?;
            input.frame(length, |input| {
                let first = input.byte()?;
                let mut group = usize::from(first & 0x7f);
                if self.has_wide_groups {
                    group = group << 8 | usize::from(input.byte()?);
                }
                if Some(group) != self.group {
                    return Err(
                        input.fault(format_args!("a record of key group {group} lies in another"))
                    );
                }
                Ok((first >= 0x80, read(input)?))
            })
        })?;
        if is_last {
            self.state = None;
        }
        Ok(found)
    }

    fn skip(&mut self) -> Result<(), Error> {
        self.key(|input| {
            input.skip_rest();
            Ok(())
        })?;
        let length = self.stream.parse(|input| input.count())?;
        self.stream.skip(length)
    }
}

/// A list whose items are being read.
struct OpenList {
    state: usize,
    key: Option<Value>,
    namespace: Namespace,
    left_bytes: usize,
    is_first: bool,
}

pub(crate) struct KeyedReader {
    records: Records,
    header: Header,
    subtask: u32,
    list: Option<OpenList>,
    /// The state, and the bytes of the key and the namespace, of the last item of a map.
    last_map: (usize, Vec<u8>),
}

impl KeyedReader {
    pub(crate) fn open(folder: &Folder, part: KeyedPart, key_groups: u32) -> Result<Self, Error> {
        let header = pollster::block_on(Header::of_keyed(folder, &part))?;
        let start = part.header.range.end;
        let range = start..part.groups.last().map_or(start, |(_, last)| last.end);
        let stream =
            folder.stream(&Extent { file: part.header.file, range }, header.is_compressed)?;
        let records = Records {
            stream,
            groups: part.groups.into_iter(),
            group: None,
            has_wide_groups: key_groups > 128,
            state: None,
        };
        Ok(Self {
            records,
            header,
            subtask: part.subtask,
            list: None,
            last_map: Default::default(),
        })
    }

    pub(crate) fn header(&self) -> &Header {
        &self.header
    }

    /// The number of records of each state in the header.
    pub(crate) fn count(&mut self) -> Result<Vec<u64>, Error> {
        let mut counts = vec![0; self.header.states.len()];
        while let Some(state) = self.records.advance(counts.len())? {
            self.records.skip()?;
            counts[state] += 1;
        }
        Ok(counts)
    }

    /// `wanted` has, for each state in the header, the number to give its entries. Others are passed over.
    pub(crate) fn next(&mut self, wanted: &[Option<usize>]) -> Result<Option<Entry>, Error> {
        loop {
            let state = match &self.list {
                Some(list) => list.state,
                None => match self.records.advance(wanted.len())? {
                    Some(state) => state,
                    None => return Ok(None),
                },
            };
            let entry = match wanted[state] {
                Some(number) => self.read(state, number),
                None => self.records.skip().map(|()| None),
            };
            match entry {
                Ok(None) => {}
                Ok(entry) => return Ok(entry),
                Err(error) => return Err(error.in_state(&self.header.states[state].name)),
            }
        }
    }

    /// Gives no entry when it only opens a list.
    #[inline]
    fn read(&mut self, state: usize, number: usize) -> Result<Option<Entry>, Error> {
        let (declared, records) = (&self.header.states[state], &mut self.records);
        let (Ok(layout), Some(key_type)) = (&declared.layout, &self.header.key) else {
            return Err(records.stream.damaged("the file has changed since it was opened"));
        };
        let mut entry = Entry {
            state: number,
            subtask: self.subtask,
            key: None,
            namespace: Namespace::None,
            map_key: None,
            value: Value::Null,
            last_access: None,
            is_first: true,
        };
        if let Some(list) = &mut self.list {
            let before = records.stream.position();
            records.stream.parse_within(list.left_bytes, |input| {
                if !list.is_first && input.byte()? != b',' {
                    return Err(input.fault("a list's items have no comma between them"));
                }
                read_value(layout, input, &mut entry)
            })?;
            list.left_bytes -= (records.stream.position() - before) as usize;
            (entry.key, entry.namespace) = (list.key.clone(), list.namespace);
            entry.is_first = std::mem::take(&mut list.is_first);
            self.list.take_if(|list| list.left_bytes == 0);
            return Ok(Some(entry));
        }

        let is_timer = matches!(layout.value, Type::Timer(_));
        let last_map = &mut self.last_map;
        records.key(|input| {
            if is_timer {
                // With its sign flipped, so that timers sort as bytes.
                entry.value = Value::Integer(input.long()? ^ i64::MIN);
            }
            let bytes = input.rest();
            entry.key = Some(key_type.read(input)?);
            entry.namespace = match layout.namespace {
                Namespace::Window { .. } => {
                    Namespace::Window { start: input.long()?, end: input.long()? }
                }
                other => input.byte().map(|_| other)?,
            };
            if let Some(map_key) = &layout.map_key {
                let owner = &bytes[..bytes.len() - input.rest().len()];
                entry.is_first = last_map.0 != state || last_map.1 != owner;
                if entry.is_first {
                    last_map.0 = state;
                    owner.clone_into(&mut last_map.1);
                }
                entry.map_key = Some(map_key.read(input)?);
            }
            Ok(())
        })?;
        if declared.kind == StateKind::List {
            let left_bytes = records.stream.parse(|input| input.count())?;
            let list = OpenList {
                state,
                key: entry.key,
                namespace: entry.namespace,
                left_bytes,
                is_first: true,
            };
            self.list = Some(list).filter(|list| list.left_bytes > 0);
            return Ok(None);
        }
        records.stream.parse(|input| {
            let length = input.count()?;
            input.frame(length, |input| {
                if is_timer {
                    return Ok(());
                }
                if layout.map_key.is_some() && input.boolean()? {
                    // The heap back end writes the null out as well.
                    return if input.rest().is_empty() {
                        Ok(())
                    } else {
                        expect_null(layout, input)
                    };
                }
                read_value(layout, input, &mut entry)
            })
        })?;
        Ok(Some(entry))
    }
}

fn expect_null(layout: &Layout, input: &mut Input<'_>) -> Parsed<()> {
    match layout.value.read(input)? {
        Value::Null => Ok(()),
        _ => Err(input.fault("a map's value is marked as null, and is not")),
    }
}

#[inline]
fn read_value(layout: &Layout, input: &mut Input<'_>, entry: &mut Entry) -> Parsed<()> {
    if layout.is_expiring {
        entry.last_access = Some(input.long()?);
    }
    entry.value = layout.value.read(input)?;
    Ok(())
}
