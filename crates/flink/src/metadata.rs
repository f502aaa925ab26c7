//! Reads `_metadata`: the operators, and where the state of each subtask lies.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use holdpoint_flink_values::{Input, Parsed};

use crate::error::Error;
use crate::stream::Stream;
use crate::summary::SnapshotKind;

pub(crate) const METADATA: &str = "_metadata";
/// Flink's own limit on key groups, and so on subtasks.
const MAX_KEY_GROUPS: usize = 1 << 15;
const MAX_OPERATORS: usize = 100_000;
/// For all that is not inline state. What is kept of it takes a few times as much memory.
const MAX_LISTING_BYTES: u64 = 256 << 20;

#[derive(Debug)]
pub(crate) struct Metadata {
    pub(crate) version: u32,
    pub(crate) checkpoint_id: u64,
    pub(crate) kind: SnapshotKind,
    pub(crate) operators: Vec<StoredOperator>,
    pub(crate) files: Vec<NamedFile>,
}

#[derive(Debug)]
pub(crate) struct NamedFile {
    pub(crate) path: String,
    pub(crate) is_relative: bool,
    pub(crate) size_bytes: u64,
    /// Several checkpoints append to such a file, so it may be longer.
    pub(crate) is_merged: bool,
    /// Where `_metadata` first names it.
    pub(crate) named_at: u64,
}

/// Bytes of one of [`Metadata::files`], or else of `_metadata` itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Extent {
    pub(crate) file: Option<usize>,
    pub(crate) range: Range<u64>,
}

impl Extent {
    pub(crate) fn size_bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// `part` counts from the extent's start, and lies inside it.
    pub(crate) fn part(&self, part: Range<u64>) -> Self {
        Self { file: self.file, range: self.range.start + part.start..self.range.start + part.end }
    }
}

#[derive(Debug, Default)]
pub(crate) struct StoredOperator {
    pub(crate) id: [u8; 16],
    pub(crate) uid: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) parallelism: u32,
    pub(crate) max_parallelism: u32,
    pub(crate) is_finished: bool,
    pub(crate) is_native: bool,
    pub(crate) has_raw_state: bool,
    pub(crate) has_in_flight_data: bool,
    pub(crate) coordinator: Option<Extent>,
    pub(crate) unkeyed: Vec<UnkeyedPart>,
    pub(crate) keyed: Vec<KeyedPart>,
    /// All that it stores.
    pub(crate) extents: HashSet<Extent>,
}

/// One subtask's lists and broadcast state.
#[derive(Clone, Debug)]
pub(crate) struct UnkeyedPart {
    pub(crate) subtask: u32,
    pub(crate) header: Extent,
    pub(crate) states: Vec<UnkeyedState>,
}

#[derive(Clone, Debug)]
pub(crate) struct UnkeyedState {
    pub(crate) name: String,
    /// Broadcast state is one item.
    pub(crate) items: usize,
    pub(crate) extent: Extent,
}

/// One subtask's keyed state. In a native snapshot only the header can be read.
#[derive(Clone, Debug)]
pub(crate) struct KeyedPart {
    pub(crate) subtask: u32,
    pub(crate) header: Extent,
    /// The key groups that hold something, and their bytes. These follow the header without gaps.
    pub(crate) groups: Vec<(usize, Range<u64>)>,
}

struct Reader {
    stream: Stream,
    version: i32,
    files: Vec<NamedFile>,
    by_path: HashMap<String, usize>,
    inline_bytes: u64,
    operator: StoredOperator,
    subtask: u32,
}

pub(crate) fn read(mut stream: Stream, size_bytes: u64) -> Result<Metadata, Error> {
    let (version, checkpoint_id) = stream.parse(|input| {
        if input.clone().int()? != 0x4960_672d {
            return Err(input.fault("this is not the _metadata of a Flink checkpoint or savepoint"));
        }
        input.int()?;
        Ok((input.expect("the version of _metadata", &[3, 4, 5, 6])?, input.size()?))
    })?;
    let (files, by_path, operator) = Default::default();
    let mut reader =
        Reader { stream, version, files, by_path, inline_bytes: 0, operator, subtask: 0 };
    // What hooks on the job manager saved.
    for _ in 0..reader.count()? {
        reader.parse(|input| {
            input.expect("the mark of a hook's state", &[0xc96b_1696_u32.cast_signed()])
        })?;
        reader.inline()?;
    }
    let (mut operators, mut ids) = (Vec::new(), HashSet::new());
    for _ in 0..reader.count_up_to(MAX_OPERATORS, "operators")? {
        reader.read_operator()?;
        if !ids.insert(reader.operator.id) {
            return Err(reader.stream.damaged("two operators have the same id"));
        }
        operators.push(std::mem::take(&mut reader.operator));
    }
    let rest = usize::try_from(size_bytes - reader.stream.position()).unwrap_or(usize::MAX);
    let kind = if version == 3 {
        SnapshotKind::Unknown
    } else {
        reader.parse(|input| properties(input, rest))?
    };
    reader.stream.end()?;
    Ok(Metadata {
        version: version.cast_unsigned(),
        checkpoint_id,
        kind,
        operators,
        files: reader.files,
    })
}

/// The properties are a serialized Java object. Its last field is an enum's constant, which tells the kind.
fn properties(input: &mut Input<'_>, count: usize) -> Parsed<SnapshotKind> {
    const ENDINGS: [(&[u8], SnapshotKind); 7] = [
        (b"\xac\xed\0\x05p", SnapshotKind::Unknown),
        (b"t\0\x04NONE", SnapshotKind::Savepoint),
        (b"t\0\x07SUSPEND", SnapshotKind::Stop),
        (b"t\0\x09TERMINATE", SnapshotKind::Drain),
        (b"t\0\x10FORWARD_BACKWARD", SnapshotKind::Checkpoint),
        (b"t\0\x07FORWARD", SnapshotKind::Checkpoint),
        (b"t\0\x0aNO_SHARING", SnapshotKind::Checkpoint),
    ];
    input.expect("the mark of the snapshot's properties", &[0xaced_0005_u32.cast_signed()])?;
    let bytes = [b"\xac\xed\0\x05", input.take(count.saturating_sub(4).min(64 << 10))?].concat();
    let found = ENDINGS.iter().find(|(ending, _)| bytes.ends_with(ending));
    found
        .map(|it| it.1)
        .ok_or_else(|| input.fault("the snapshot's properties are cut short or damaged"))
}

impl Reader {
    fn parse<T>(&mut self, read: impl FnMut(&mut Input<'_>) -> Parsed<T>) -> Result<T, Error> {
        if self.stream.position() - self.inline_bytes > MAX_LISTING_BYTES {
            return Err(self
                .stream
                .damaged("the lists of operators and files are longer than 256 MiB"));
        }
        self.stream.parse(read)
    }

    fn byte(&mut self) -> Result<u8, Error> {
        self.parse(|input| input.byte())
    }

    fn count(&mut self) -> Result<usize, Error> {
        self.parse(|input| input.count())
    }

    fn count_up_to(&mut self, most: usize, what: &str) -> Result<usize, Error> {
        self.parse(|input| match input.count()? {
            count if count <= most => Ok(count),
            count => {
                Err(input
                    .fault(format_args!("there are {count} {what}, and can be {most} at most")))
            }
        })
    }

    fn name(&mut self) -> Result<String, Error> {
        self.parse(|input| input.name())
    }

    fn skip(&mut self, count: usize) -> Result<(), Error> {
        self.stream.skip(count)
    }

    fn unknown(&self, what: &str, code: u8) -> Error {
        self.stream.damaged(format_args!("Flink 1.18 to 2.3 have no {what} of type {code}"))
    }

    /// Passes over bytes behind their length.
    fn inline(&mut self) -> Result<Extent, Error> {
        let (count, start) = (self.count()?, self.stream.position());
        self.skip(count)?;
        self.inline_bytes += count as u64;
        Ok(Extent { file: None, range: start..start + count as u64 })
    }

    fn read_operator(&mut self) -> Result<(), Error> {
        if self.version >= 5 {
            self.operator.name = Some(self.name()?).filter(|name| !name.is_empty());
            self.operator.uid = Some(self.name()?).filter(|uid| !uid.is_empty());
        }
        self.operator.id = self.parse(|input| input.array())?;
        self.operator.parallelism = self.count_up_to(MAX_KEY_GROUPS, "subtasks")? as u32;
        self.operator.max_parallelism = self.count_up_to(MAX_KEY_GROUPS, "key groups")? as u32;
        self.operator.coordinator = self.extent()?;
        let subtasks = self.parse(|input| input.int())?;
        self.operator.is_finished = subtasks == -1;
        if !(-1..=self.operator.parallelism.cast_signed()).contains(&subtasks) {
            return Err(self
                .stream
                .damaged(format_args!("an operator cannot have {subtasks} subtasks")));
        }
        for _ in 0..subtasks {
            // A subtask that has finished has a negative index, and nothing else.
            if let Ok(subtask) = self.parse(|input| input.int())?.try_into() {
                self.subtask = subtask;
                self.read_subtask()?;
            }
        }
        Ok(())
    }

    fn read_subtask(&mut self) -> Result<(), Error> {
        let managed = self.unkeyed()?;
        self.operator.unkeyed.extend(managed);
        let raw = self.unkeyed()?;
        self.operator.has_raw_state |= raw.is_some();
        let kind = self.byte()?;
        self.operator.is_native |= !matches!(kind, 0 | 7);
        self.keyed(kind, true)?;
        let (kind, managed) = (self.byte()?, self.operator.keyed.len());
        self.operator.has_raw_state |= kind != 0;
        self.keyed(kind, false)?;
        self.operator.keyed.truncate(managed);
        // Inputs, and then outputs.
        for _ in 0..2 {
            for _ in 0..self.count()? {
                self.operator.has_in_flight_data = true;
                self.channel()?;
            }
        }
        Ok(())
    }

    fn channel(&mut self) -> Result<(), Error> {
        match if self.version >= 6 { self.byte()? } else { 1 } {
            1 | 2 => {
                self.skip(12)?;
                let offsets = self.count()?;
                self.skip(offsets.saturating_add(1).saturating_mul(8))?;
                self.extent().map(drop)
            }
            3 | 4 => {
                self.skip(12)?;
                self.extent()?;
                self.inline().map(drop)
            }
            code => Err(self.unknown("in-flight data", code)),
        }
    }

    fn unkeyed(&mut self) -> Result<Option<UnkeyedPart>, Error> {
        if self.parse(|input| input.expect("the number of a subtask's handles", &[0, 1]))? == 0 {
            return Ok(None);
        }
        let is_merged = match self.byte()? {
            0 => return Ok(None),
            code @ (4 | 17) => code == 17,
            code => return Err(self.unknown("operator state", code)),
        };
        // Each item has an offset. Only a state's first is needed, and in Flink 1.18 only that is right.
        let mut states = Vec::new();
        for _ in 0..self.count_up_to(u16::MAX.into(), "states")? {
            let (name, _mode, items) = (self.name()?, self.byte()?, self.count()?);
            let start = if items > 0 { Some(self.parse(|input| input.size())?) } else { None };
            self.skip(items.saturating_sub(1).saturating_mul(8))?;
            states.push((start, name, items));
        }
        if is_merged {
            self.parse(|input| Ok((input.name()?, input.name()?, input.boolean()?)))?;
        }
        let Some(whole) = self.extent()? else {
            return if states.iter().all(|it| it.2 == 0) {
                Ok(None)
            } else {
                Err(self.stream.damaged("a state has no bytes"))
            };
        };
        states.sort();
        let (mut end, mut found) = (whole.size_bytes(), Vec::new());
        for (start, name, items) in states.into_iter().rev() {
            let start = start.unwrap_or(end);
            if start > end {
                return Err(self
                    .stream
                    .damaged(format_args!("state `{name}` starts behind the end of its file")));
            }
            found.push(UnkeyedState { name, items, extent: whole.part(start..end) });
            end = start;
        }
        found.reverse();
        Ok(Some(UnkeyedPart { subtask: self.subtask, header: whole.part(0..end), states: found }))
    }

    /// `may_nest` is false inside a changelog's handle, which holds others.
    fn keyed(&mut self, kind: u8, may_nest: bool) -> Result<(), Error> {
        match kind {
            0 => {}
            3 | 7 | 12 => {
                let part = self.key_groups()?;
                self.operator.keyed.push(part);
                if kind == 12 {
                    self.name()?;
                }
            }
            // RocksDB's or ForSt's files.
            5 | 11 => {
                self.skip(8)?;
                self.name()?;
                self.skip(if kind == 11 { 16 } else { 8 })?;
                let (subtask, header) = (self.subtask, self.extent()?);
                self.operator.keyed.extend(header.map(|header| KeyedPart {
                    subtask,
                    header,
                    groups: Vec::new(),
                }));
                // Shared files, and then private ones.
                for _ in 0..2 {
                    for _ in 0..self.count()? {
                        self.name()?;
                        self.extent()?;
                    }
                }
                if kind == 11 {
                    self.name()?;
                }
            }
            // A changelog: full snapshots, and then changes.
            8 | 14 if may_nest => {
                self.skip(16)?;
                for _ in 0..2 {
                    for _ in 0..self.count()? {
                        let kind = self.byte()?;
                        self.keyed(kind, false)?;
                    }
                }
                self.skip(if kind == 14 { 16 } else { 8 })?;
                self.name()?;
            }
            // Changes that are inline.
            9 => {
                self.skip(24)?;
                for _ in 0..self.count()? {
                    self.skip(4)?;
                    self.inline()?;
                }
                self.name()?;
            }
            // Changes in files.
            10 | 13 => {
                self.skip(8)?;
                for _ in 0..self.count()? {
                    self.skip(8)?;
                    self.extent()?;
                }
                self.skip(16)?;
                self.name()?;
                if kind == 13 {
                    self.name()?;
                }
            }
            code => return Err(self.unknown("keyed state", code)),
        }
        Ok(())
    }

    fn key_groups(&mut self) -> Result<KeyedPart, Error> {
        let all = self.operator.max_parallelism as usize;
        let first = self.count_up_to(all, "key groups before these")?;
        let count = self.count_up_to(all - first, "key groups")?;
        let offsets =
            self.parse(|input| (0..count).map(|_| input.size()).collect::<Parsed<Vec<_>>>())?;
        let whole =
            self.extent()?.ok_or_else(|| self.stream.damaged("keyed state has no bytes"))?;
        let (mut end, mut groups) = (whole.size_bytes(), Vec::new());
        // An empty key group has the offset 0.
        for (group, start) in (first..first + count).zip(offsets).rev().filter(|it| it.1 != 0) {
            if start > end {
                return Err(self
                    .stream
                    .damaged(format_args!("key group {group} starts behind its own end")));
            }
            groups.push((group, whole.part(start..end).range));
            end = start;
        }
        groups.reverse();
        Ok(KeyedPart { subtask: self.subtask, header: whole.part(0..end), groups })
    }

    fn extent(&mut self) -> Result<Option<Extent>, Error> {
        let extent = match self.byte()? {
            0 | 16 => return Ok(None),
            1 => {
                self.name()?;
                self.inline()?
            }
            2 => {
                let (size, path) = self.parse(|input| Ok((input.size()?, input.name()?)))?;
                self.file(path, false, false, 0..size)?
            }
            6 => {
                let (path, size) = self.parse(|input| Ok((input.name()?, input.size()?)))?;
                self.file(path, true, false, 0..size)?
            }
            15 => {
                let (start, size, _scope, path, _id) = self.parse(|input| {
                    Ok((input.size()?, input.size()?, input.int()?, input.name()?, input.name()?))
                })?;
                self.operator.is_native = true;
                self.file(path, false, true, start..start + size)?
            }
            code => return Err(self.unknown("file handle", code)),
        };
        self.operator.extents.insert(extent.clone());
        Ok(Some(extent))
    }

    fn file(
        &mut self,
        path: String,
        is_relative: bool,
        is_merged: bool,
        range: Range<u64>,
    ) -> Result<Extent, Error> {
        let (size_bytes, named_at) = (range.end, self.stream.position());
        let at = *self.by_path.entry(path).or_insert_with_key(|path| {
            self.files.push(NamedFile {
                path: path.clone(),
                is_relative,
                size_bytes,
                is_merged,
                named_at,
            });
            self.files.len() - 1
        });
        let file = &mut self.files[at];
        if !is_merged && file.size_bytes != size_bytes {
            return Err(self.stream.damaged(format_args!("{} is given two sizes", file.path)));
        }
        file.size_bytes = file.size_bytes.max(size_bytes);
        Ok(Extent { file: Some(at), range })
    }
}
