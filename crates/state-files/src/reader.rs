//! Reads one worker's part of a checkpoint.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use holdpoint_codec::{Dictionary, Span};
use holdpoint_core::{FileHandle, Section, StatePart};
use holdpoint_storage::{Bytes, Format, Storage, StorageError};
use serde::Deserialize;

use crate::block::unpack;
use crate::file::{StateFile, read_payloads};
use crate::layout::{BlockInfo, KEYED, KeyedSection, SECTION_VERSION, StateSection, from_cbor};
use crate::sizes::Sizes;

type Result<T> = std::result::Result<T, StorageError>;

const READS_AHEAD: usize = 4;
const INDEXES_AT_ONCE: usize = 16;
/// Leaves room to count on.
const MAX_SEQUENCE: u64 = 1 << 62;

/// One worker's part of a checkpoint, as far as it lies in some span.
#[derive(Debug)]
pub struct SavedPart {
    pub(crate) section: KeyedSection,
    /// The part's span within the one that was asked for.
    pub span: Span,
    /// Only the blocks that count in `span`.
    pub(crate) files: Vec<StateFile>,
    sizes: Sizes,
}

/// A block, ready to be decoded.
#[derive(Debug)]
pub struct OpenBlock<'a> {
    /// Names its file in errors.
    pub file: &'a str,
    /// The state's name.
    pub state: &'a str,
    /// The version of the state's type.
    pub version: u32,
    /// Covers the keys of all its records.
    pub span: Span,
    /// The parts of `span` whose records count, in order.
    live: Vec<Span>,
    /// The names in the records.
    pub dictionary: Dictionary,
    /// In the order in which they apply.
    pub records: Bytes,
}

impl OpenBlock<'_> {
    /// Whether its records count for a key with this hash.
    #[inline]
    pub fn is_live(&self, hash: u64) -> bool {
        self.live.iter().any(|span| span.contains(hash))
    }
}

/// Blocks of one file, as they were read.
#[derive(Debug)]
pub struct Fetched {
    file: String,
    within: Span,
    blocks: Vec<(BlockInfo, Bytes)>,
}

impl SavedPart {
    /// Reads a part's section, and the indexes of the files that reach into `within`.
    pub async fn open(
        storage: &Arc<dyn Storage>,
        part: &StatePart,
        within: Span,
        sizes: Sizes,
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
                opening.push(StateFile::open(storage.clone(), file.clone(), span).boxed());
            }
        }
        let files: BoxStream<'_, _> = stream::iter(opening).buffered(INDEXES_AT_ONCE).boxed();
        let mut files: Vec<StateFile> = files.try_collect().await?;
        let mut saved = Self { section, span, files: Vec::new(), sizes };
        for file in &mut files {
            file.blocks.retain(|block| !saved.live(block, file.span).is_empty());
        }
        saved.files = files;
        Ok(saved)
    }

    /// The states that it holds.
    pub fn states(&self) -> &[StateSection] {
        &self.section.states
    }

    /// The sequence number of its barrier.
    pub fn sequence(&self) -> u64 {
        self.section.sequence
    }

    pub(crate) fn state(&self, name: &str) -> Option<&StateSection> {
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
    pub(crate) fn stored_bytes(&self, state: &str) -> u64 {
        let blocks =
            self.files.iter().flat_map(|file| &file.blocks).filter(|block| *block.state == *state);
        blocks.map(|block| u64::from(block.place.payload_bytes())).sum()
    }

    /// Reads, oldest first and a few requests ahead, the blocks of `wanted` states in `within`.
    pub fn fetch(
        &self,
        storage: &Arc<dyn Storage>,
        within: Span,
        wanted: impl Fn(&str) -> bool,
    ) -> BoxStream<'static, Result<Fetched>> {
        let mut reads: Vec<BoxFuture<'static, _>> = Vec::new();
        for file in &self.files {
            let within = file.span.intersection(within);
            let is_needed =
                |block: &&BlockInfo| wanted(&block.state) && !self.live(block, within).is_empty();
            let blocks: Vec<_> = file.blocks.iter().filter(is_needed).cloned().collect();
            let window = |block: &BlockInfo| block.place.offset() / self.sizes.read_bytes;
            for blocks in blocks.chunk_by(|a, b| window(a) == window(b)) {
                let (storage, file, blocks) =
                    (storage.clone(), file.handle.clone(), blocks.to_vec());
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
    pub fn unpack<'a>(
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
    let is_sound = |state: &StateSection| state.floors.is_ordered() && state.rewrite_due >= 0.0;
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
