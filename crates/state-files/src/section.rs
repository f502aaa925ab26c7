//! The section `keyed`, which says what one worker's state consists of.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdpoint_codec::Span;
use holdpoint_core::{Section, StatePart};
use holdpoint_storage::{Block, Bytes, Storage, StorageError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::file::StateFile;
use crate::kind::StateKind;
use crate::large_section::read_section;
use crate::rank::{Rank, Ranks};
use crate::run::{Piece, Run, Source};
use crate::segment::{IndexBudget, Segment};

const VERSION: u16 = 2;
/// The part's kind, and the name of its section.
pub(crate) const KEYED: &str = "keyed";

/// What a tree holds of its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// What each key has, by position.
    Keys,
    /// The items of large maps.
    Chunks,
    /// Timers by time.
    Queue,
}

/// What a checkpoint says of one tree on one worker, beside its runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TreeSummary {
    /// The state's name.
    pub state: Arc<str>,
    /// What the tree holds of it.
    pub role: Role,
    /// What the state holds for each key.
    pub kind: StateKind,
    /// The version of its type.
    pub version: u32,
    /// How many keys the tree has.
    pub keys: u64,
    /// Whether its records have a time of expiry.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expires: bool,
    /// When it is worth looking for keys that have expired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_expiry: Option<i64>,
    /// Stands for the program and the types that can read all of its records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<u64>,
    /// The lowest number that a new chunk may have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_chunk: Option<u64>,
}

/// How far the merging of all of a tree's runs has come, and how many bytes of it are due.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Turn {
    /// Where it goes on.
    pub next: Rank,
    /// How much it is to write.
    pub due_bytes: u64,
}

/// One tree of one worker's part.
#[derive(Clone, Debug)]
pub struct SavedTree {
    /// What it is.
    pub summary: TreeSummary,
    /// Oldest first.
    pub runs: Vec<Run>,
    /// See [`Turn`].
    pub turn: Turn,
}

/// A file's index among the part's shared ones; the offset and length of a root; the start and end of
/// its ranks, and of its positions; about how many bytes and records it has.
type PieceRow = (u32, u64, u32, Rank, Rank, u64, u64, u64, u64);

#[derive(Serialize, Deserialize)]
struct TreeRow {
    about: TreeSummary,
    turn: Turn,
    runs: Vec<Vec<PieceRow>>,
}

#[derive(Serialize, Deserialize)]
struct KeyedSection {
    version: u16,
    span: Span,
    trees: Vec<TreeRow>,
}

/// Makes `part` describe the `trees` of the worker that owns `span`. All their pieces are in storage.
pub fn describe(part: &mut StatePart, span: Span, trees: Vec<SavedTree>) {
    let keyed = trees.iter().filter(|tree| tree.summary.role == Role::Keys);
    part.entries = keyed.map(|tree| tree.summary.keys).sum();
    let mut indexes = BTreeMap::new();
    let mut row = |piece: &Piece| {
        let Source::Stored(segment) = &piece.source else {
            unreachable!("a part names only files")
        };
        let handle = segment.file.handle().expect("a part names only what is durable");
        let index = *indexes.entry(handle.clone()).or_insert_with(|| {
            part.shared.push(handle.clone());
            part.shared.len() as u32 - 1
        });
        let (root, ranks, owned) = (segment.place, piece.ranks, piece.owned.intersection(span));
        let (offset, length) = (root.offset(), root.payload_bytes());
        (
            index,
            offset,
            length,
            ranks.start,
            ranks.end,
            owned.start,
            owned.end,
            piece.bytes,
            piece.records,
        )
    };
    let trees = trees.into_iter().filter(|it| it.summary.role == Role::Keys || !it.runs.is_empty());
    let trees = trees.map(|SavedTree { summary, runs, turn }| {
        let runs = runs.iter().map(|run| run.pieces().iter().map(&mut row).collect()).collect();
        TreeRow { about: summary, turn, runs }
    });
    let (section, mut bytes) =
        (KeyedSection { version: VERSION, span, trees: trees.collect() }, Vec::new());
    ciborium::into_writer(&section, &mut bytes).expect("plain data can be written to memory");
    part.kind = KEYED.to_owned();
    part.sections.insert(KEYED.to_owned(), Section::Inline(bytes));
}

/// The section of a part, in any version.
#[derive(Debug)]
pub(crate) struct RawSection {
    /// Names it in errors.
    pub(crate) name: String,
    pub(crate) version: u16,
    bytes: Bytes,
}

impl RawSection {
    pub(crate) async fn read(
        storage: &dyn Storage,
        part: &StatePart,
    ) -> Result<Self, StorageError> {
        #[derive(Deserialize)]
        struct Head {
            version: u16,
        }

        let name = format!("the keyed state of step `{}` on worker {}", part.step, part.worker);
        let missing = || StorageError::damaged(&name, "it has no `keyed` section");
        let section = part.sections.get(KEYED).ok_or_else(missing)?;
        let bytes = read_section(storage, part, section).await?.ok_or_else(missing)?;
        let section = Self { name, version: 0, bytes };
        match section.decode::<Head>()?.version {
            version @ ..=VERSION => Ok(Self { version, ..section }),
            version => Err(StorageError::newer_version(section.name, version, VERSION)),
        }
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T, StorageError> {
        ciborium::from_reader(&*self.bytes)
            .map_err(|error| StorageError::damaged(&self.name, error))
    }

    pub(crate) fn impossible(&self) -> StorageError {
        StorageError::damaged(&self.name, "its section is impossible")
    }
}

/// Opens the parts of one checkpoint, so that what they share is opened once.
#[derive(Debug)]
pub struct Opener {
    pub(crate) storage: Arc<dyn Storage>,
    budget: Arc<IndexBudget>,
    files: BTreeMap<String, Arc<StateFile>>,
    segments: BTreeMap<(String, Block), Arc<Segment>>,
}

impl Opener {
    /// For the files in `storage`, whose indexes will count against `budget`.
    pub fn new(storage: Arc<dyn Storage>, budget: Arc<IndexBudget>) -> Self {
        Self { storage, budget, files: BTreeMap::new(), segments: BTreeMap::new() }
    }

    /// The part's whole span, and its trees as far as they lie in `within`. It reads no file.
    pub(crate) fn trees(
        &mut self,
        raw: &RawSection,
        part: &StatePart,
        within: Span,
    ) -> Result<(Span, Vec<SavedTree>), StorageError> {
        let KeyedSection { span, trees, .. } = raw.decode()?;
        let mut names = BTreeSet::new();
        let is_sound = |tree: &TreeRow| {
            names.insert((tree.about.state.clone(), tree.about.role))
                && tree.about.next_chunk < Some(1 << 62)
                && tree.turn.next <= Ranks::END
        };
        if !Span::ALL.covers(span) || span.is_empty() || !trees.iter().all(is_sound) {
            return Err(raw.impossible());
        }
        let (within, mut saved) = (span.intersection(within), Vec::new());
        for TreeRow { about, turn, runs } in trees {
            let runs = runs.iter().map(|rows| self.run(rows, part, within, about.role));
            let mut runs: Vec<_> = runs.collect::<Option<_>>().ok_or_else(|| raw.impossible())?;
            runs.retain(|run| !run.is_empty());
            let share = within.len() as f64 / span.len() as f64;
            let keys =
                if runs.is_empty() { 0 } else { (about.keys.min(1 << 48) as f64 * share) as u64 };
            saved.push(SavedTree { summary: TreeSummary { keys, ..about }, runs, turn });
        }
        Ok((span, saved))
    }

    fn run(
        &mut self,
        rows: &[PieceRow],
        part: &StatePart,
        within: Span,
        role: Role,
    ) -> Option<Run> {
        let (mut run, mut floor) = (Run::default(), 0);
        let highest = if role == Role::Keys { Span::ALL.end.into() } else { Ranks::END };
        for &(index, offset, length, start, end, owned_start, owned_end, bytes, records) in rows {
            let handle = part.shared.get(index as usize)?;
            let (root, ranks) = (Block::new(offset, length), Ranks { start, end });
            if ranks.is_empty()
                || start < floor
                || end > highest
                || root.range().end > handle.size_bytes()
            {
                return None;
            }
            floor = end;
            let all_owned = Span { start: owned_start, end: owned_end };
            let owned = all_owned.intersection(within);
            let ranks_here = if role == Role::Keys { Ranks::of(owned) } else { Ranks::ALL };
            if owned.is_empty() || ranks.intersection(ranks_here).is_empty() {
                continue;
            }
            let segment =
                self.segments.entry((handle.path().to_owned(), root)).or_insert_with(|| {
                    let new_file = || StateFile::saved(self.storage.clone(), handle.clone());
                    let file = self.files.entry(handle.path().to_owned()).or_insert_with(new_file);
                    Arc::new(Segment::new(file.clone(), root, self.budget.clone()))
                });
            let bytes = bytes.min(handle.size_bytes());
            let (source, records) =
                (Source::Stored(segment.clone()), records.min(bytes.saturating_mul(32)));
            let piece = Piece { source, ranks, owned, bytes, records };
            run.insert(match role {
                Role::Keys => piece.within(ranks_here)?,
                _ => piece.scaled(owned.len() as f64 / all_owned.len() as f64),
            });
        }
        Some(run)
    }
}
