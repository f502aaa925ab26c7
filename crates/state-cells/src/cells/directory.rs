use std::collections::{BTreeMap, BTreeSet};

use holdpoint_codec::{CodecError, Decoder, Encoder, tag};
use holdpoint_state_files::record::open_collection;

use super::cell::ItemReader;
use crate::spec::{Data, Key};

/// Says which chunk of a large map has which items.
///
/// Invariant: it has a chunk, and no chunk is empty. An item is in the last chunk whose bound is not
/// above it, or else in the first.
pub struct Directory<M> {
    /// Each chunk's number, by its bound.
    chunks: BTreeMap<M, u64>,
    /// The bounds that were set or removed since it was saved; `None` if it must be saved whole.
    changed: Option<BTreeSet<M>>,
    /// How many items all chunks have.
    pub len: u64,
}

impl<M: Key + Ord> Directory<M> {
    pub fn new(bound: M, chunk: u64, len: u64) -> Self {
        Self { chunks: BTreeMap::from([(bound, chunk)]), changed: None, len }
    }

    pub fn chunks(&self) -> &BTreeMap<M, u64> {
        &self.chunks
    }

    /// The bound and number of the first chunk.
    pub fn first(&self) -> (&M, u64) {
        self.chunks.first_key_value().map(|(bound, chunk)| (bound, *chunk)).expect("it has a chunk")
    }

    /// Those of the last.
    pub fn last(&self) -> (&M, u64) {
        self.chunks.last_key_value().map(|(bound, chunk)| (bound, *chunk)).expect("it has a chunk")
    }

    /// Those of the one that has, or would get, this item.
    #[inline]
    pub fn chunk_of(&self, item: &M) -> (&M, u64) {
        // Most large maps are by time, and are used at their end.
        match self.last() {
            last if last.0 <= item => last,
            _ => self
                .chunks
                .range(..=item)
                .next_back()
                .map_or_else(|| self.first(), |(bound, chunk)| (bound, *chunk)),
        }
    }

    /// The chunk before the one with this bound, or else after it.
    pub fn neighbour(&self, bound: &M, is_before: bool) -> Option<u64> {
        let before = || self.chunks.range(..bound).next_back();
        let after = || self.chunks.range(bound..).nth(1);
        if is_before { before() } else { after() }.map(|(_, chunk)| *chunk)
    }

    /// Gives a bound this chunk, or takes it away.
    pub fn set(&mut self, bound: M, chunk: Option<u64>) {
        match &mut self.changed {
            Some(changed) if changed.len() < self.chunks.len() => {
                changed.insert(bound.clone());
            }
            changed => *changed = None,
        }
        match chunk {
            Some(chunk) => self.chunks.insert(bound, chunk),
            None => self.chunks.remove(&bound),
        };
    }

    pub fn has_patch(&self) -> bool {
        self.changed.is_some()
    }

    pub fn write(&self, encoder: &mut Encoder<'_>, is_patch: bool) -> Result<(), CodecError> {
        encoder.tag(tag::MAP);
        let mut write = |bound: &M, chunk: Option<&u64>| {
            encoder.put(bound)?;
            match chunk {
                Some(chunk) => encoder.put(chunk)?,
                None => encoder.tag(tag::REMOVED),
            }
            Ok(())
        };
        match self.changed.as_ref().filter(|_| is_patch) {
            Some(changed) => {
                changed.iter().try_for_each(|bound| write(bound, self.chunks.get(bound)))?
            }
            None => self.chunks.iter().try_for_each(|(bound, chunk)| write(bound, Some(chunk)))?,
        }
        encoder.tag(tag::END);
        Ok(())
    }

    pub fn mark_saved(&mut self) {
        self.changed = Some(BTreeSet::new());
    }

    pub fn read<V: Data>(
        len: u64,
        decoder: &mut Decoder<'_>,
        items: &mut ItemReader<'_, V>,
    ) -> Result<Self, CodecError> {
        open_collection(decoder, tag::MAP)?;
        let chunks = BTreeMap::from_iter(
            decoder.until_end(|decoder| Ok((items.key(decoder)?, decoder.take()?)))?,
        );
        if chunks.is_empty() || len < chunks.len() as u64 {
            return Err(CodecError::new("a map's directory is impossible"));
        }
        Ok(Self { chunks, changed: Some(BTreeSet::new()), len })
    }
}
