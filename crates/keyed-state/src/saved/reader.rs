use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use holdpoint_core::{FileHandle, Section, StatePart};
use holdpoint_storage::{BlockReader, Bytes, Format, Storage, StorageError};
use serde::Deserialize;

use super::Chain;
use super::chain::Link;
use super::floors::Floors;
use super::layout::{
    BlockInfo, FILE_FORMAT, KEYED, KeyedSection, SECTION_VERSION, StateSection, decode_index,
    from_cbor, unpack,
};
use crate::span::Span;
use holdpoint_codec::Dictionary;

type Result<T> = std::result::Result<T, StorageError>;

/// One request reads about this much.
const READ_BYTES: u64 = if cfg!(test) { 512 } else { 2 << 20 };
const READS_AHEAD: usize = 4;
const INDEXES_AT_ONCE: usize = 16;
/// Leaves room to count on.
const MAX_SEQUENCE: u64 = 1 << 62;

/// One worker's part of a checkpoint, as far as it lies in some span.
#[derive(Debug)]
pub(crate) struct SavedPart {
    section: KeyedSection,
    /// The part's span within the one that was asked for.
    pub(crate) span: Span,
    /// Only the blocks that count in `span`.
    links: Vec<Link>,
}

/// A block, ready to be decoded.
#[derive(Debug)]
pub(crate) struct OpenBlock<'a> {
    pub(crate) file: &'a str,
    pub(crate) state: &'a str,
    pub(crate) version: u32,
    pub(crate) span: Span,
    /// The parts of `span` whose records count, in order.
    live: Vec<Span>,
    pub(crate) dictionary: Dictionary,
    pub(crate) records: Bytes,
}

impl OpenBlock<'_> {
    #[inline]
    pub(crate) fn is_live(&self, hash: u64) -> bool {
        self.live.iter().any(|span| span.contains(hash))
    }
}

/// Blocks of one file, as they were read.
#[derive(Debug)]
pub(crate) struct Fetched {
    file: String,
    within: Span,
    blocks: Vec<(BlockInfo, Bytes)>,
}

impl SavedPart {
    /// Reads a part's section, and the indexes of the files that reach into `within`.
    pub(crate) async fn open(
        storage: &Arc<dyn Storage>,
        part: &StatePart,
        within: Span,
    ) -> Result<Self> {
        let name = format!("the keyed state of step `{}` on worker {}", part.step, part.worker);
        let section = read_section(&**storage, part, &name).await?;
        let span = section.span.intersection(within);
        let mut opening = Vec::new();
        for &(index, start, end) in &section.files {
            let missing =
                || StorageError::damaged(&name, "it refers to a file that it does not name");
            let file = part.shared.get(index as usize).ok_or_else(missing)?;
            let span = Span { start, end }.intersection(span);
            if !span.is_empty() {
                opening.push(open_link(storage.clone(), file.clone(), span).boxed());
            }
        }
        let links: BoxStream<'_, _> = stream::iter(opening).buffered(INDEXES_AT_ONCE).boxed();
        let mut links: Vec<Link> = links.try_collect().await?;
        let mut saved = Self { section, span, links: Vec::new() };
        for link in &mut links {
            link.blocks.retain(|block| !saved.live(block, link.span).is_empty());
        }
        saved.links = links;
        Ok(saved)
    }

    pub(crate) fn states(&self) -> &[StateSection] {
        &self.section.states
    }

    pub(crate) fn sequence(&self) -> u64 {
        self.section.sequence
    }

    fn state(&self, name: &str) -> Option<&StateSection> {
        self.states().iter().find(|state| *state.name == *name)
    }

    fn live(&self, block: &BlockInfo, within: Span) -> Vec<Span> {
        let floors = self.state(&block.state).map(|state| &state.floors);
        let mut live: Vec<Span> = Vec::new();
        for piece in floors
            .into_iter()
            .flat_map(|floors| floors.live(block.span.intersection(within), block.sequence))
        {
            match live.last_mut() {
                Some(last) if last.end == piece.start => last.end = piece.end,
                _ => live.push(piece),
            }
        }
        live
    }

    /// The size in storage of a state's blocks that count.
    pub(super) fn stored_bytes(&self, state: &str) -> u64 {
        let blocks =
            self.links.iter().flat_map(|link| &link.blocks).filter(|block| *block.state == *state);
        blocks.map(|block| u64::from(block.place.payload_bytes())).sum()
    }

    /// Reads, oldest first and a few requests ahead, the blocks of `wanted` states in `within`.
    pub(crate) fn fetch(
        &self,
        storage: &Arc<dyn Storage>,
        within: Span,
        wanted: impl Fn(&str) -> bool,
    ) -> BoxStream<'static, Result<Fetched>> {
        let mut reads: Vec<BoxFuture<'static, _>> = Vec::new();
        for link in &self.links {
            let within = link.span.intersection(within);
            let is_needed =
                |block: &&BlockInfo| wanted(&block.state) && !self.live(block, within).is_empty();
            let blocks: Vec<_> = link.blocks.iter().filter(is_needed).cloned().collect();
            let window = |block: &BlockInfo| block.place.offset() / READ_BYTES;
            for blocks in blocks.chunk_by(|a, b| window(a) == window(b)) {
                let (storage, file, blocks) = (storage.clone(), link.file.clone(), blocks.to_vec());
                reads.push(Box::pin(async move {
                    let payloads = read_payloads(&*storage, &file, &blocks).await?;
                    let blocks = blocks.into_iter().zip(payloads).collect();
                    Ok(Fetched { file: storage.describe(file.path()), within, blocks })
                }));
            }
        }
        stream::iter(reads).buffered(READS_AHEAD).boxed()
    }

    /// Decompresses what [`fetch`](Self::fetch) gave, one block at a time.
    pub(crate) fn unpack<'a>(
        &'a self,
        fetched: &'a Fetched,
    ) -> impl Iterator<Item = Result<OpenBlock<'a>>> {
        fetched.blocks.iter().map(|(block, payload)| {
            let state = self.state(&block.state).expect("a block that counts has a state");
            let (dictionary, records) = unpack(&fetched.file, payload)?;
            let (file, live) = (&*fetched.file, self.live(block, fetched.within));
            Ok(OpenBlock {
                file,
                state: &state.name,
                version: state.version,
                span: block.span,
                live,
                dictionary,
                records,
            })
        })
    }
}

async fn read_section(storage: &dyn Storage, part: &StatePart, name: &str) -> Result<KeyedSection> {
    #[derive(Deserialize)]
    struct Head {
        version: u16,
    }

    let missing = || StorageError::damaged(name, "it has no `keyed` section");
    let bytes = match part.sections.get(KEYED) {
        Some(Section::Inline(bytes)) => Bytes::copy_from_slice(bytes),
        Some(Section::Private(index)) => {
            let file = part.private.get(*index as usize).ok_or_else(missing)?;
            Format::SECTION.read(storage, file.path()).await?.payload
        }
        _ => return Err(missing()),
    };
    let Head { version } = from_cbor(name, &bytes)?;
    if version > SECTION_VERSION {
        return Err(StorageError::newer_version(name, version, SECTION_VERSION));
    }
    let section: KeyedSection = from_cbor(name, &bytes)?;
    let is_sound = |state: &StateSection| state.floors.is_ordered() && state.debt >= 0.0;
    let has_span = Span::ALL.covers(section.span) && !section.span.is_empty();
    let is_sound = section.sequence < MAX_SEQUENCE && section.states.iter().all(is_sound);
    if has_span && is_sound && !repeats_itself(&section, part) {
        Ok(section)
    } else {
        Err(StorageError::damaged(name, "its section is impossible"))
    }
}

/// Whether a state, or a position of a file, comes twice. Its patches would be applied twice.
fn repeats_itself(section: &KeyedSection, part: &StatePart) -> bool {
    let mut names = BTreeSet::new();
    let path = |index: u32| part.shared.get(index as usize).map(FileHandle::path);
    let pieces = section.files.iter().filter(|(_, start, end)| start < end);
    let mut pieces: Vec<_> = pieces.map(|&(index, start, end)| (path(index), start, end)).collect();
    pieces.sort_unstable();
    !section.states.iter().all(|state| names.insert(&state.name))
        || !pieces.is_sorted_by(|a, b| a.0 != b.0 || a.2 <= b.1)
}

async fn open_link(storage: Arc<dyn Storage>, file: FileHandle, span: Span) -> Result<Link> {
    let reader = BlockReader::open(storage, file.clone(), FILE_FORMAT).await?;
    let index = reader
        .last_block()
        .ok_or_else(|| StorageError::damaged(reader.name(), "it has no index"))?;
    let blocks = decode_index(reader.name(), file.size_bytes(), &reader.read(index).await?)?;
    Ok(Link { file, span, blocks })
}

/// The checked payloads of `blocks`. Each run of adjacent blocks costs one request.
pub(super) async fn read_payloads(
    storage: &dyn Storage,
    file: &FileHandle,
    blocks: &[BlockInfo],
) -> Result<Vec<Bytes>> {
    let (name, mut payloads) = (storage.describe(file.path()), Vec::new());
    let runs: Vec<_> = blocks.chunk_by(|a, b| a.place.range().end == b.place.offset()).collect();
    for run in runs {
        let range = run[0].place.offset()..run[run.len() - 1].place.range().end;
        let mut bytes = storage.get_range(file.path(), range).await?;
        for BlockInfo { place, .. } in run {
            let stored = bytes.split_to((place.range().end - place.offset()) as usize);
            payloads.push(place.decode(&name, &stored)?);
        }
    }
    Ok(payloads)
}

/// What a table carries on from.
#[derive(Debug)]
pub(crate) struct Resumed {
    /// About how many keys it will have.
    pub(crate) keys: u64,
    /// Whether every old worker had the state.
    pub(crate) is_complete: bool,
    /// The position that was rewritten longest ago.
    pub(crate) stalest_position: u64,
    pub(crate) debt: f64,
    pub(crate) live_bytes: u64,
}

/// Joins the parts, which tile `span`, into the chain that later checkpoints extend.
pub(crate) fn resume(
    parts: &[SavedPart],
    span: Span,
    names: &[&str],
) -> (Chain, Vec<Option<Resumed>>) {
    let mut chain = Chain::default();
    chain.links = parts.iter().flat_map(|part| part.links.iter().cloned()).collect();
    let resume_state = |&name: &&str| {
        let saved: Vec<_> =
            parts.iter().filter_map(|part| Some((part, part.state(name)?))).collect();
        let is_complete = saved.len() == parts.len();
        let (mut floors, mut keys, mut live_bytes, mut debt) = (Floors::default(), 0, 0_u64, 0_f64);
        for (part, state) in saved {
            state.floors.within(part.span).for_each(|(piece, floor)| floors.set(piece, floor));
            let share = part.span.len() as f64 / part.section.span.len() as f64;
            // The count only sizes the table, and must not size it past what the files can hold.
            keys += ((state.keys as f64 * share) as u64).min(part.stored_bytes(name));
            live_bytes = live_bytes.saturating_add((state.live_bytes as f64 * share) as u64);
            debt = debt.max(state.debt);
        }
        let stalest_position = floors.within(span).min_by_key(|&(_, floor)| floor)?.0.start;
        chain.floors.insert(name.into(), floors);
        Some(Resumed { keys, is_complete, stalest_position, debt, live_bytes })
    };
    let resumed = names.iter().map(resume_state).collect();
    (chain, resumed)
}
