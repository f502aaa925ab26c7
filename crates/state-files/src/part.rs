//! One worker's part of a checkpoint, in any version, and the records of its states.

use std::sync::Arc;

use futures::TryStreamExt;
use holdpoint_codec::{
    CodecError, Decoder, Dictionary, EncodedKey, Encoder, Shapes, Span, key_hash, tag,
};
use holdpoint_core::StatePart;

use crate::error::{Error, Result};
use crate::kind::StateKind;
use crate::lookup::{Candidates, Found, Probe, find};
use crate::page::Record;
use crate::rank::{Rank, Ranks, rank};
use crate::record::{Change, Head, next_item, open_collection};
use crate::run::Run;
use crate::scan::{Purpose, Scan};
use crate::section::{Opener, RawSection, Role, SavedTree};
use crate::sizes::Sizes;
use crate::version_1;
use holdpoint_storage::StorageError;

/// What names one chunk of a large map: the position of the map's key, and the chunk's number.
pub type ChunkKey = (u32, u64);

/// The rank of a chunk's records. A map's chunks are spread over all ranks, as keys are, and still
/// show which worker owns them.
pub fn chunk_rank(key: ChunkKey) -> Rank {
    rank(key_hash(&key) >> 32, u64::from(key.0) << 32)
}

/// One worker's part of a checkpoint, as far as it lies in some span.
#[derive(Debug)]
pub struct SavedPart {
    /// The part's span within the one that was asked for.
    pub span: Span,
    pub(crate) name: String,
    pub(crate) content: Content,
    pub(crate) sizes: Sizes,
}

#[derive(Debug)]
pub(crate) enum Content {
    Blocks(version_1::Part),
    Trees(Vec<SavedTree>),
}

/// What a part says of one state.
#[derive(Clone, Copy, Debug)]
pub struct SavedState<'a> {
    /// Its name.
    pub name: &'a str,
    /// What it holds for each key.
    pub kind: StateKind,
    /// The version of its type.
    pub version: u32,
}

impl SavedPart {
    /// Reads a part's section. Of version 1, it also reads the indexes of the files that reach into `within`.
    pub async fn open(
        opener: &mut Opener,
        part: &StatePart,
        within: Span,
        sizes: Sizes,
    ) -> Result<Self, StorageError> {
        let raw = RawSection::read(&*opener.storage, part).await?;
        let (whole, content) = if raw.version <= 1 {
            let part = version_1::Part::open(&opener.storage, &raw, part, within, sizes).await?;
            (part.whole_span(), Content::Blocks(part))
        } else {
            opener.trees(&raw, part, within).map(|(span, trees)| (span, Content::Trees(trees)))?
        };
        Ok(Self { span: whole.intersection(within), name: raw.name, content, sizes })
    }

    /// The states that it holds.
    pub fn states(&self) -> Vec<SavedState<'_>> {
        match &self.content {
            Content::Blocks(part) => {
                let states = part.states().iter();
                states
                    .map(|it| SavedState { name: &it.name, kind: it.kind, version: it.version })
                    .collect()
            }
            Content::Trees(trees) => {
                let states =
                    trees.iter().map(|tree| &tree.summary).filter(|it| it.role == Role::Keys);
                states
                    .map(|it| SavedState { name: &it.state, kind: it.kind, version: it.version })
                    .collect()
            }
        }
    }

    /// One of a state's trees. Version 1 has none, and must be [replayed](Self::replay).
    pub fn tree(&self, state: &str, role: Role) -> Option<&SavedTree> {
        let Content::Trees(trees) = &self.content else { return None };
        trees.iter().find(|tree| *tree.summary.state == *state && tree.summary.role == role)
    }

    pub(crate) fn runs(&self, state: &str, role: Role) -> &[Run] {
        self.tree(state, role).map_or(&[], |tree| &tree.runs)
    }

    #[cold]
    pub(crate) fn damaged(&self, cause: CodecError) -> Error {
        StorageError::damaged(&self.name, cause).into()
    }

    /// Gives `apply` the changes that make a state from nothing, in order and in bounded memory.
    pub async fn replay<E: From<Error>>(
        &self,
        state: SavedState<'_>,
        apply: &mut (dyn FnMut(Change<'_>) -> Result<(), E> + Send),
    ) -> Result<(), E> {
        if let Content::Blocks(part) = &self.content {
            let mut reads = part.fetch(Span::ALL, state.name);
            while let Some(fetched) = reads.try_next().await.map_err(Error::from)? {
                for block in part.unpack(&fetched) {
                    let block = block.map_err(Error::from)?;
                    block
                        .changes(state.kind)
                        .try_for_each(|change| apply(change.map_err(Error::from)?))?;
                }
            }
            return Ok(());
        }
        let mut scan =
            Scan::new(self.runs(state.name, Role::Keys), Ranks::ALL, Purpose::READING, self.sizes);
        while let Some(group) = scan.next(usize::MAX).await? {
            let records: Vec<_> = group.records().collect();
            for record in records {
                self.replay_record(state, record, &group.dictionary, apply).await?;
            }
        }
        Ok(())
    }

    /// A map in chunks becomes an empty map, and then a patch for each chunk.
    pub(crate) async fn replay_record<E: From<Error>>(
        &self,
        state: SavedState<'_>,
        record: Record<'_>,
        dictionary: &Arc<Dictionary>,
        apply: &mut (dyn FnMut(Change<'_>) -> Result<(), E> + Send),
    ) -> Result<(), E> {
        let split = |body, dictionary| {
            let decoder = &mut Decoder::new(body, dictionary);
            let head = Head::read(decoder).map_err(|error| self.damaged(error))?;
            Ok::<_, Error>((head, body.len() - decoder.input.rest().len()))
        };
        let (head, start) = split(record.body(), dictionary)?;
        let (position, key) = (record.rank as u64, EncodedKey(record.key(), dictionary));
        let whole = Change {
            position,
            key,
            head: Some(head),
            content: &record.body()[start..],
            dictionary,
        };
        if head.length.is_none() || state.kind == StateKind::List {
            return apply(whole);
        }
        let head = Head { length: None, ..head };
        apply(Change { head: Some(head), content: &[tag::MAP, tag::END], ..whole })?;
        for number in chunk_numbers(whole).map_err(|error| self.damaged(error))? {
            let chunk = self.chunk(state.name, (position as u32, number)).await?;
            let (head, dictionary) = (Some(Head { is_patch: true, ..head }), &*chunk.dictionary);
            apply(Change { head, content: &chunk.body, dictionary, ..whole })?;
        }
        Ok(())
    }

    async fn chunk(&self, state: &str, key: ChunkKey) -> Result<Found> {
        let (mut bytes, mut shapes) = (Vec::new(), Shapes::default());
        Encoder::new(&mut bytes, &mut shapes).put(&key).expect("two numbers can be written");
        let probe = Probe {
            rank: chunk_rank(key),
            key: EncodedKey(&bytes, shapes.dictionary()),
            is_shallow: false,
        };
        let found = find(self.runs(state, Role::Chunks), Candidates::ALL, probe).await?;
        found.ok_or_else(|| self.damaged(CodecError::new("a chunk of a map is missing")))
    }
}

fn chunk_numbers(directory: Change<'_>) -> Result<Vec<u64>, CodecError> {
    let (decoder, mut numbers) =
        (&mut Decoder::new(directory.content, directory.dictionary), Vec::new());
    open_collection(decoder, tag::MAP)?;
    while let Some((_, number)) = next_item(decoder)? {
        numbers.push(Decoder::new(number, directory.dictionary).take()?);
    }
    Ok(numbers)
}
