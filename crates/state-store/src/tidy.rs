//! Keeps the layers small in memory and few, however long the next checkpoint takes to come.

use std::ops::Range;
use std::sync::Arc;

use futures_lite::future::yield_now;
use holdpoint_state_files::{FileWriter, Piece, Purpose, Ranks, Run, Scan, Scratch, StateFile};

use crate::Result;
use crate::schedule::first_to_merge;
use crate::settings::Settings;
use crate::state::{Shared, State};
use crate::tree::{Layer, Status, Tree};

/// More layers than this are merged.
const MOST_LAYERS: usize = if cfg!(test) { 2 } else { 8 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    None,
    Due,
    /// The worker must help.
    Urgent,
}

enum Job {
    Spill { tree: usize, layer: u64, pieces: Vec<Piece> },
    Merge { tree: usize, ids: Vec<u64>, runs: Vec<Run>, has_filters: bool },
}

/// Whether an upload is about to take the layer.
fn is_claimed(state: &State, layer: &Layer) -> bool {
    state.uploads.keys().next().is_some_and(|first| layer.generation <= *first)
}

fn spill_need(state: &State, settings: &Settings) -> Need {
    if settings.scratch.is_none() {
        return Need::None;
    }
    let (limit, all) = (settings.sizes.held_bytes, state.held_bytes(|_| true));
    if all > 2 * limit {
        Need::Urgent
    } else if all > limit + limit / 2
        || state.held_bytes(|layer| !is_claimed(state, layer)) > limit / 4
    {
        Need::Due
    } else {
        Need::None
    }
}

/// The most layers of a tree that may be merged with each other.
///
/// No checkpoint may come between them, and a generation that is still being captured must be the last.
fn mergeable(state: &State, tree: &Tree) -> Range<usize> {
    let class = |layer: &Layer| {
        let upload =
            state.uploads.range(layer.generation..).next().map(|(generation, _)| *generation);
        (upload, layer.generation.max(state.captured + 1), layer.status)
    };
    let (mut start, mut most) = (0, 0..0);
    for layers in tree.layers().chunk_by(|a, b| class(a) == class(b)) {
        if layers.len() > most.len()
            && layers[0].status == Status::Open
            && !is_claimed(state, &layers[0])
        {
            most = start..start + layers.len();
        }
        start += layers.len();
    }
    most
}

fn merge_need(layers: usize) -> Need {
    match layers {
        ..=MOST_LAYERS => Need::None,
        _ if layers <= 3 * MOST_LAYERS => Need::Due,
        _ => Need::Urgent,
    }
}

pub(crate) fn need(state: &State, settings: &Settings) -> Need {
    let crowded = state.trees.iter().filter(|tree| tree.layers().len() > MOST_LAYERS);
    crowded
        .map(|tree| merge_need(mergeable(state, tree).len()))
        .fold(spill_need(state, settings), Need::max)
}

/// Begins the next job that is needed more than `bearable`.
fn begin(state: &mut State, settings: &Settings, bearable: Need) -> Option<Job> {
    if state.is_closed {
        return None;
    }
    if spill_need(state, settings) > bearable {
        let is_pressed = state.held_bytes(|_| true) > settings.sizes.held_bytes;
        let layers = state
            .trees
            .iter()
            .enumerate()
            .flat_map(|(tree, it)| (0..).zip(it.layers()).map(move |it| (tree, it)));
        let layers = layers.filter(|(_, (_, layer))| is_pressed || !is_claimed(state, layer));
        let (tree, (index, layer)) = layers.max_by_key(|(_, (_, layer))| layer.held_bytes())?;
        return Some(Job::Spill {
            tree,
            layer: layer.id,
            // While they are written they take twice their memory, and no longer count as held.
            pieces: state.trees[tree].begin_spill(index, settings.sizes.held_bytes / 4),
        });
    }
    let layers = state.trees.iter().map(|tree| mergeable(state, tree)).enumerate();
    let (index, layers) = layers
        .max_by_key(|(_, layers)| layers.len())
        .filter(|it| merge_need(it.1.len()) > bearable)?;
    let tree = &mut state.trees[index];
    let first = first_to_merge(&Vec::from_iter(
        tree.layers()[layers.clone()].iter().map(|it| it.run.bytes()),
    ));
    let (runs, ids) = tree.begin_merge(layers.start + first..layers.end);
    Some(Job::Merge { tree: index, ids, runs, has_filters: tree.has_filters() })
}

/// Works until what is left is `bearable`.
pub(crate) async fn until(shared: &Shared, bearable: Need) -> Result<()> {
    loop {
        let Some(job) = begin(&mut shared.state.lock(), &shared.settings, bearable) else {
            return Ok(());
        };
        run(shared, job).await?;
    }
}

pub(crate) async fn in_background(shared: Arc<Shared>) {
    let result = until(&shared, Need::None).await;
    let state = &mut *shared.state.lock();
    state.is_tidying = false;
    result.unwrap_or_else(|error| state.fail(error));
}

async fn run(shared: &Shared, job: Job) -> Result<()> {
    let settings = &shared.settings;
    match job {
        Job::Spill { tree, layer, pieces } => {
            let scratch = settings.scratch.as_ref().expect("only a store with a disk spills");
            let ranks = Ranks::from(pieces[0].ranks.start);
            let piece =
                write(settings, scratch, &pieces)?.within(ranks).expect("it has the first piece");
            shared.state.lock().trees[tree].end_spill(layer, &piece);
        }
        Job::Merge { tree, ids, runs, has_filters } => {
            let purpose = Purpose { is_bottom: false, has_filters };
            let mut scan = Scan::new(&runs, Ranks::ALL, purpose, settings.sizes);
            let (mut pieces, mut held, mut held_bytes) = (Vec::new(), Vec::new(), 0);
            while !scan.is_done() && !shared.state.lock().is_closed {
                if let Some(group) = scan.next(usize::MAX).await? {
                    held_bytes += group.bytes();
                    held.push(Piece::held(group));
                }
                if let Some(scratch) = &settings.scratch
                    && held_bytes > 0
                    && (held_bytes >= settings.sizes.held_bytes / 4 || scan.is_done())
                {
                    pieces.push(write(settings, scratch, &held)?);
                    (held, held_bytes) = (Vec::new(), 0);
                }
                yield_now().await;
            }
            if scan.is_done() {
                let state = &mut *shared.state.lock();
                pieces.extend(held);
                state.trees[tree].end_merge(&ids, pieces);
                state.wake_upload();
                state.resume_worker();
            }
        }
    }
    Ok(())
}

/// Writes groups to the disk. They are soon merged again, so compressing them would not pay.
fn write(settings: &Settings, scratch: &Arc<Scratch>, pieces: &[Piece]) -> Result<Piece> {
    let groups = || pieces.iter().filter_map(Piece::group);
    let mut writer = FileWriter::new(groups().map(|group| group.bytes()).sum(), false);
    groups().for_each(|group| writer.push(group));
    let written = writer.end_segment().expect("there are groups");
    Ok(written.into_piece(&StateFile::local(scratch, &writer.finish())?, &settings.indexes))
}
