//! Finds one key in the runs of a tree, newest first. Most runs cost a look at a filter, and one costs
//! a page.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, StreamExt, TryStreamExt};
use holdpoint_codec::{CodecError, Dictionary, EncodedKey, Renumbering};
use holdpoint_storage::Bytes;

use crate::error::Result;
use crate::page::{Records, unpack};
use crate::rank::Rank;
use crate::record::{REMOVAL, combine, is_patch};
use crate::run::{Piece, Run, Source};
use crate::segment::Root;

/// How many requests one batch of lookups has under way.
pub const READS_AT_ONCE: usize = 64;

/// A key to look for.
#[derive(Clone, Copy, Debug)]
pub struct Probe<'a> {
    /// The rank of its records.
    pub rank: Rank,
    /// The key.
    pub key: EncodedKey<'a>,
    /// Whether the newest record is enough, even if it is a patch.
    pub is_shallow: bool,
}

/// The body of what a key has.
#[derive(Debug)]
pub struct Found {
    /// It may keep a whole page in memory.
    pub body: Bytes,
    /// The names in it.
    pub dictionary: Arc<Dictionary>,
    /// How many records it was put together from.
    pub records: usize,
}

/// The records of the page that may have `rank`, if there is one.
async fn page(piece: &Piece, rank: Rank) -> Result<Option<(Bytes, &Arc<Dictionary>)>> {
    let (payload, dictionary) = match &piece.source {
        Source::Held(group) => (
            group.may_have(rank).then(|| group.payloads_from(rank).next()).flatten(),
            &group.dictionary,
        ),
        Source::Stored(segment) => {
            let root = segment.root().await?;
            let group = &root.groups[root.group_at(rank)];
            let index = segment.index(group, true).await?;
            if !index.may_have(rank) {
                return Ok(None);
            }
            (Some(segment.file.payload(index.page_at(group, rank)).await?), &root.dictionary)
        }
    };
    payload.map(|payload| Ok((piece.source.blame(unpack(payload))?, dictionary))).transpose()
}

/// Whether what is in memory shows that `piece` has no record of this rank.
#[inline]
fn is_ruled_out(piece: &Piece, rank: Rank, group_in: impl FnOnce(&Root) -> usize) -> bool {
    match &piece.source {
        Source::Held(group) => !group.may_have(rank),
        Source::Stored(segment) => {
            let index =
                segment.known_root().and_then(|root| root.groups[group_in(root)].cached.get());
            index.is_some_and(|index| !index.may_have(rank))
        }
    }
}

/// The runs that may have a key: a bit for each, the newest lowest. Any beyond the last bit may too.
#[derive(Clone, Copy, Debug)]
pub struct Candidates(u64);

impl Candidates {
    /// All runs.
    pub const ALL: Self = Self(u64::MAX);

    /// Those for each of the `probes`, whose ranks ascend. It takes one run at a time, so that it needs
    /// no search for each key, and the waits for the filters' memory overlap.
    pub fn of(runs: &[Run], probes: &[Probe<'_>]) -> Vec<Self> {
        let mut all = vec![Self(0); probes.len()];
        for (bit, run) in (0..u64::BITS).zip(runs.iter().rev()) {
            let mut end = 0;
            for piece in run.pieces() {
                let below = |rank| end + probes[end..].partition_point(|probe| probe.rank < rank);
                let within = below(piece.ranks.start)..below(piece.ranks.end);
                end = within.end;
                let mut group = 0;
                for (probe, Self(runs)) in probes[within.clone()].iter().zip(&mut all[within]) {
                    let is_out = is_ruled_out(piece, probe.rank, |root| {
                        group += root.groups[group + 1..]
                            .iter()
                            .take_while(|it| it.first <= probe.rank)
                            .count();
                        group
                    });
                    *runs |= u64::from(!is_out) << bit;
                }
            }
        }
        all
    }

    fn has(self, age: usize) -> bool {
        age >= u64::BITS as usize || self.0 >> age & 1 == 1
    }
}

/// What a key has in `runs`, which are oldest first.
pub async fn find(runs: &[Run], among: Candidates, probe: Probe<'_>) -> Result<Option<Found>> {
    // The newest first. All are patches, until the one that ends the search.
    let (mut found, mut last_source) = (Vec::new(), None);
    let runs = runs.iter().rev().enumerate().filter(|(age, _)| among.has(*age));
    for piece in runs.filter_map(|(_, run)| run.piece_at(probe.rank)) {
        if is_ruled_out(piece, probe.rank, |root| root.group_at(probe.rank)) {
            continue;
        }
        let Some((page, dictionary)) = page(piece, probe.rank).await? else { continue };
        last_source = Some(&piece.source);
        if piece.source.blame(collect(&page, dictionary, probe, &mut found))? {
            break;
        }
    }
    match last_source {
        Some(source) if found.len() > 1 => source.blame(combined(found)).map(Some),
        _ => Ok(found.pop().filter(|found| found.body != REMOVAL)),
    }
}

/// Appends the key's records in a page, newest first, and returns whether no older ones are needed.
fn collect(
    page: &Bytes,
    dictionary: &Arc<Dictionary>,
    probe: Probe<'_>,
    found: &mut Vec<Found>,
) -> Result<bool, CodecError> {
    let (newer, mut is_enough) = (found.len(), false);
    for record in Records::new(page) {
        let record = record?;
        if record.rank > probe.rank {
            break;
        }
        if record.rank == probe.rank && probe.key.equals(EncodedKey(record.key(), dictionary))? {
            if probe.is_shallow || !is_patch(record.body(), dictionary)? {
                found.truncate(newer);
                is_enough = true;
            }
            found.insert(
                newer,
                Found {
                    body: page.slice_ref(record.body()),
                    dictionary: dictionary.clone(),
                    records: 1,
                },
            );
        }
    }
    Ok(is_enough)
}

fn combined(newest_first: Vec<Found>) -> Result<Found, CodecError> {
    let (mut dictionary, mut bodies, mut body) = (Arc::default(), Vec::new(), Vec::new());
    for found in newest_first.into_iter().rev() {
        let mut copy = Vec::new();
        bodies.push(match Renumbering::between(&found.dictionary, &mut dictionary) {
            Some(numbers) => numbers.copy(&found.body, &mut copy).map(|()| copy.into())?,
            None => found.body,
        });
    }
    combine(&Vec::from_iter(bodies.iter().map(|body| &**body)), &dictionary, &mut body)?;
    Ok(Found { body: body.into(), dictionary, records: bodies.len() })
}

/// Reads side by side the roots, and then the indexes, that lookups of these ascending `ranks` would
/// ask a bucket for one after the other.
pub async fn read_indexes(runs: &[Run], ranks: &[Rank]) -> Result<()> {
    let mut needed = Vec::new();
    for run in runs {
        for &rank in ranks {
            if let Some(Source::Stored(segment)) = run.piece_at(rank).map(|piece| &piece.source)
                && segment.file.is_remote()
            {
                needed.push((segment, rank));
            }
        }
    }
    let by_segment = || needed.chunk_by(|a, b| Arc::ptr_eq(a.0, b.0));
    all(by_segment().map(|same| same[0].0.root().map(|root| root.map(drop)).boxed()).collect())
        .await?;
    let mut reads = Vec::new();
    for same in by_segment() {
        let (segment, root) = (same[0].0, same[0].0.root().await?);
        let mut groups = Vec::from_iter(same.iter().map(|&(_, rank)| root.group_at(rank)));
        groups.dedup();
        let read = |group: usize| {
            segment.index(&root.groups[group], true).map(|index| index.map(drop)).boxed()
        };
        reads.extend(groups.into_iter().map(read));
    }
    all(reads).await
}

fn all(reads: Vec<BoxFuture<'_, Result<()>>>) -> BoxFuture<'_, Result<()>> {
    stream::iter(reads).buffer_unordered(READS_AT_ONCE).try_collect().boxed()
}
