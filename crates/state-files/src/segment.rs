//! A segment: the groups of one run that lie in one file, and the two levels of index over them.
//!
//! ```text
//! | page | page | index | page | page | index | root |
//!   \___ a group ______/ \___ a group _______/
//! ```
//! The root lists the groups. A group's index lists its pages, and has its filter. Both are read when
//! they are first needed.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use holdpoint_codec::Dictionary;
use holdpoint_storage::{Block, Bytes};
use sbbf_rs_safe::Filter;

use crate::error::Result;
use crate::file::StateFile;
use crate::group::filter_hash;
use crate::rank::Rank;

/// A segment with more groups than this may fill only three quarters of the budget. Every lookup
/// passes the small, new ones, so they should always find room.
const FEW_GROUPS: usize = 16;

/// The memory for the roots and indexes of one step on one worker.
///
/// Keys in the order of their hashes have no locality, so no index is worth more than another, and
/// none is evicted. Those that came first stay until their segment is merged away.
#[derive(Debug)]
pub struct IndexBudget {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
}

impl IndexBudget {
    /// Roots are kept even beyond the limit.
    pub fn new(limit_bytes: usize) -> Arc<Self> {
        Arc::new(Self { limit_bytes, used_bytes: AtomicUsize::new(0) })
    }

    /// How much is in use.
    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }
}

/// What a root says of one group.
#[derive(Debug)]
pub(crate) struct GroupPlace {
    pub(crate) first: Rank,
    /// Where its first page is. The pages end at the index.
    pub(crate) offset: u64,
    pub(crate) index: Block,
    pub(crate) cached: OnceLock<Box<Index>>,
}

#[derive(Debug)]
pub(crate) struct Root {
    pub(crate) dictionary: Arc<Dictionary>,
    pub(crate) groups: Vec<GroupPlace>,
}

/// Takes a little-endian number of `N` bytes off the front.
fn number<const N: usize>(bytes: &mut &[u8]) -> Option<u128> {
    let mut wide = [0; 16];
    wide[..N].copy_from_slice(bytes.split_off(..N)?);
    Some(u128::from_le_bytes(wide))
}

fn put_number<const N: usize>(out: &mut Vec<u8>, number: impl Into<u128>) {
    out.extend_from_slice(&number.into().to_le_bytes()[..N]);
}

impl Root {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let (mut out, dictionary) = (Vec::new(), self.dictionary.encoded());
        put_number::<4>(&mut out, dictionary.len() as u64);
        out.extend_from_slice(dictionary);
        for group in &self.groups {
            put_number::<12>(&mut out, group.first);
            put_number::<8>(&mut out, group.offset);
            put_number::<8>(&mut out, group.index.offset());
            put_number::<4>(&mut out, group.index.payload_bytes());
        }
        out
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let length = number::<4>(&mut bytes)? as usize;
        let dictionary = Arc::new(Dictionary::decode(bytes.split_off(..length)?).ok()?);
        let mut groups = Vec::with_capacity(bytes.len() / 32);
        while !bytes.is_empty() {
            let (first, offset) = (number::<12>(&mut bytes)?, number::<8>(&mut bytes)? as u64);
            let index =
                Block::new(number::<8>(&mut bytes)? as u64, number::<4>(&mut bytes)? as u32);
            groups.push(GroupPlace { first, offset, index, cached: OnceLock::new() });
        }
        let ascends =
            groups.is_sorted_by(|a, b| a.first < b.first && a.index.range().end == b.offset);
        let has_pages = groups.iter().all(|group| group.offset < group.index.offset());
        (ascends && has_pages && !groups.is_empty()).then_some(Self { dictionary, groups })
    }

    /// The group that would have `rank`, or else the first.
    #[inline]
    pub(crate) fn group_at(&self, rank: Rank) -> usize {
        self.groups.partition_point(|group| group.first <= rank).saturating_sub(1)
    }

    fn memory_bytes(&self) -> usize {
        size_of_val(&*self.groups)
    }
}

/// The pages and the filter of one group.
#[derive(Clone, Debug)]
pub(crate) struct Index {
    filter: Option<Filter>,
    /// Each page's first rank, and the length of its payload, which needs no more than 32 bits. So
    /// they share a number.
    pages: Box<[u128]>,
}

impl Index {
    pub(crate) fn encode(pages: &[(Rank, Block)], filter: Option<&Filter>) -> Vec<u8> {
        let mut out = Vec::new();
        put_number::<4>(&mut out, pages.len() as u64);
        for &(first, page) in pages {
            put_number::<12>(&mut out, first);
            put_number::<4>(&mut out, page.payload_bytes());
        }
        out.extend_from_slice(filter.map_or(&[], Filter::as_bytes));
        out
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let count = Some(number::<4>(&mut bytes)?).filter(|count| *count > 0)?;
        let page = |_| Some(number::<12>(&mut bytes)? << 32 | number::<4>(&mut bytes)?);
        let pages: Box<[_]> = (0..count).map(page).collect::<Option<_>>()?;
        let filter = if bytes.is_empty() { None } else { Some(Filter::from_bytes(bytes)?) };
        pages.is_sorted().then_some(Self { filter, pages })
    }

    #[inline]
    pub(crate) fn may_have(&self, rank: Rank) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.contains_hash(filter_hash(rank)))
    }

    /// The page that would have `rank`, or else the first.
    pub(crate) fn page_at(&self, group: &GroupPlace, rank: Rank) -> Block {
        let later = self.pages[1..].iter().take_while(|page| **page >> 32 <= rank);
        let first = Block::new(group.offset, self.pages[0] as u32);
        later.fold(first, |before, page| Block::new(before.range().end, *page as u32))
    }

    fn memory_bytes(&self) -> usize {
        let filter_bytes = self.filter.as_ref().map_or(0, |filter| filter.as_bytes().len());
        size_of::<Self>() + size_of_val(&*self.pages) + filter_bytes
    }
}

/// Sorted records in a file.
#[derive(Debug)]
pub struct Segment {
    /// The file.
    pub file: Arc<StateFile>,
    pub(crate) place: Block,
    root: OnceLock<Root>,
    budget: Arc<IndexBudget>,
}

impl Segment {
    /// The segment whose root is at `place`.
    pub(crate) fn new(file: Arc<StateFile>, place: Block, budget: Arc<IndexBudget>) -> Self {
        Self { file, place, root: OnceLock::new(), budget }
    }

    pub(crate) fn keep_root(&self, root: Root) -> &Root {
        self.root.get_or_init(|| {
            self.budget.used_bytes.fetch_add(root.memory_bytes(), Relaxed);
            root
        })
    }

    #[inline]
    pub(crate) fn known_root(&self) -> Option<&Root> {
        self.root.get()
    }

    pub(crate) async fn root(&self) -> Result<&Root> {
        if let Some(root) = self.root.get() {
            return Ok(root);
        }
        let root = Root::decode(&self.file.payload(self.place).await?);
        Ok(self.keep_root(root.ok_or_else(|| self.file.damaged("its index is impossible"))?))
    }

    /// The index of one of its groups. It is kept if it `may_stay` and there is room.
    pub(crate) async fn index<'a>(
        &self,
        group: &'a GroupPlace,
        may_stay: bool,
    ) -> Result<Cow<'a, Index>> {
        if let Some(index) = group.cached.get() {
            return Ok(Cow::Borrowed(index));
        }
        let index = Index::decode(&self.file.payload(group.index).await?);
        let index = index.ok_or_else(|| self.file.damaged("its index is impossible"))?;
        let IndexBudget { limit_bytes, used_bytes } = &*self.budget;
        let is_small = self.known_root().is_some_and(|root| root.groups.len() <= FEW_GROUPS);
        let room_bytes = if is_small { *limit_bytes } else { limit_bytes / 4 * 3 };
        if !may_stay || used_bytes.load(Relaxed) + index.memory_bytes() > room_bytes {
            return Ok(Cow::Owned(index));
        }
        Ok(Cow::Borrowed(group.cached.get_or_init(|| {
            used_bytes.fetch_add(index.memory_bytes(), Relaxed);
            Box::new(index)
        })))
    }

    /// The checked payloads of the pages of `group` from the one at `offset` on, out of `bytes` that
    /// were read from `start` on.
    pub(crate) fn pages(
        &self,
        group: &GroupPlace,
        mut offset: u64,
        (start, bytes): (u64, &Bytes),
        mut take: impl FnMut(Bytes),
    ) -> Result<()> {
        let impossible = || self.file.damaged(format_args!("a page's length is wrong"));
        while offset < group.index.offset() {
            let at = (offset - start) as usize;
            let length = bytes.get(at..).and_then(<[u8]>::first_chunk).ok_or_else(impossible)?;
            let page = Block::new(offset, u32::from_le_bytes(*length));
            offset = Some(page.range().end)
                .filter(|end| *end <= group.index.offset())
                .ok_or_else(impossible)?;
            take(self.file.check(page, &bytes.slice(at..(offset - start) as usize))?);
        }
        Ok(())
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        let Some(root) = self.root.get() else { return };
        let indexes = root.groups.iter().filter_map(|group| group.cached.get());
        let bytes = root.memory_bytes() + indexes.map(|index| index.memory_bytes()).sum::<usize>();
        self.budget.used_bytes.fetch_sub(bytes, Relaxed);
    }
}
