//! One tree's runs: those of the newest checkpoint, and the layers of changes on top. It does no I/O.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use holdpoint_state_files::{Piece, Rank, Ranks, Role, Run};

use crate::schedule::{RunId, Schedule};

/// What a group in memory is taken to use beside its pages.
const GROUP_BYTES: u64 = 256;

/// A run of changes that are in no checkpoint yet. It grows at its end, and loses its start.
#[derive(Debug)]
pub(crate) struct Layer {
    pub(crate) id: u64,
    pub(crate) generation: u64,
    pub(crate) run: Run,
    /// Nothing may be added below this.
    end: Rank,
    /// Its groups below this are on the disk, or on their way there.
    pub(crate) spilled_below: Rank,
    pub(crate) status: Status,
    /// The run of the base that has the start of it.
    saved_as: Option<RunId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Open,
    /// It is being merged with its neighbours.
    Merging,
    /// It is empty, and holds the place of that merge's result. It has lost all below its end.
    Awaited,
}

impl Layer {
    /// Its groups in memory that are not on their way to the disk.
    pub(crate) fn held(&self) -> &[Piece] {
        let pieces = self.run.pieces();
        let is_held =
            |piece: &Piece| piece.group().is_some() && piece.ranks.start >= self.spilled_below;
        &pieces[pieces.partition_point(|piece| !is_held(piece))..]
    }

    pub(crate) fn held_bytes(&self) -> u64 {
        self.held().iter().filter_map(Piece::group).map(|group| group.bytes() + GROUP_BYTES).sum()
    }

    /// Whether all of it can go into a file as it is.
    pub(crate) fn is_all_held(&self) -> bool {
        self.status == Status::Open && self.held().len() == self.run.pieces().len()
    }
}

/// Which layers a change is about.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Layers {
    None,
    One(u64),
    /// Those of this generation and earlier ones.
    UpTo(u64),
}

impl Layers {
    pub(crate) fn include(self, layer: &Layer) -> bool {
        match self {
            Self::None => false,
            Self::One(id) => layer.id == id,
            Self::UpTo(generation) => layer.generation <= generation,
        }
    }
}

/// What a new piece of the base stands for.
#[derive(Clone, Debug)]
pub(crate) struct Replaced {
    pub(crate) runs: RangeInclusive<RunId>,
    /// They have nothing below the piece's ranks.
    pub(crate) layers: Layers,
    /// The run that gets the piece. It is made if it is not there.
    pub(crate) target: RunId,
}

#[derive(Debug)]
pub(crate) struct Tree {
    pub(crate) role: Role,
    /// Oldest first. All pieces are in storage.
    base: Vec<(RunId, Run)>,
    /// Oldest first.
    layers: Vec<Layer>,
    /// By generation, the rank below which older records no longer count. They stay until an upload
    /// gets that far, since earlier checkpoints need them.
    voids: BTreeMap<u64, Rank>,
    /// All runs as a read sees them, until the next change.
    view: Option<Arc<[Run]>>,
    /// Counts the changes to the base.
    pub(crate) version: u64,
    pub(crate) schedule: Schedule,
    /// The generations whose checkpoints are to need no earlier file.
    pub(crate) rewrites: Vec<u64>,
    ids: u64,
}

impl Tree {
    pub(crate) fn new(role: Role) -> Self {
        let (base, layers, voids, schedule) = Default::default();
        Self {
            role,
            base,
            layers,
            voids,
            view: None,
            version: 0,
            schedule,
            rewrites: Vec::new(),
            ids: 0,
        }
    }

    pub(crate) fn base(&self) -> &[(RunId, Run)] {
        &self.base
    }

    pub(crate) fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The base and the schedule, to plan merges.
    pub(crate) fn planning(&mut self) -> (&[(RunId, Run)], &mut Schedule) {
        (&self.base, &mut self.schedule)
    }

    pub(crate) fn new_id(&mut self) -> u64 {
        self.ids += 1;
        self.ids
    }

    /// Timers are only ever read in order.
    pub(crate) fn has_filters(&self) -> bool {
        self.role != Role::Queue
    }

    /// Drops all that it has, and goes on from the `runs` of a checkpoint.
    pub(crate) fn reset(&mut self, runs: Vec<Run>) {
        *self = Self { version: self.version + 1, ids: self.ids, ..Self::new(self.role) };
        self.base = runs.into_iter().map(|run| (self.new_id(), run)).collect();
    }

    /// A run of `generation`, or of the base if that is 0, as the generations up to `newest` leave it.
    fn voided(&self, run: &Run, generation: u64, newest: u64) -> Run {
        let voids = self.voids.range(generation + 1..).take_while(|(later, _)| **later <= newest);
        run.above(voids.map(|(_, rank)| *rank).max().unwrap_or(0))
    }

    pub(crate) fn view(&mut self) -> Arc<[Run]> {
        let view = self.view.take().unwrap_or_else(|| {
            let layers = self.layers.iter().map(|layer| (&layer.run, layer.generation));
            let all = self.base.iter().map(|(_, run)| (run, 0)).chain(layers);
            all.map(|(run, generation)| self.voided(run, generation, u64::MAX)).collect()
        });
        self.view.insert(view).clone()
    }

    /// Adds changes, which are newer than all others of their generation.
    pub(crate) fn add(&mut self, generation: u64, piece: Piece) {
        self.view = None;
        let top = self.layers.partition_point(|layer| layer.generation <= generation);
        let may_pass = |layer: &Layer| {
            layer.generation == generation
                && layer.status == Status::Open
                && !layer.run.overlaps(piece.ranks)
        };
        let passed = (0..top).rev().take_while(|&index| may_pass(&self.layers[index]));
        let lowest = passed.filter(|&index| self.layers[index].end <= piece.ranks.start).last();
        let index = lowest.unwrap_or_else(|| self.insert_layer(top, generation, Status::Open));
        self.layers[index].end = piece.ranks.end;
        self.layers[index].run.insert(piece);
    }

    fn insert_layer(&mut self, index: usize, generation: u64, status: Status) -> usize {
        let (id, run) = (self.new_id(), Run::default());
        self.layers.insert(
            index,
            Layer { id, generation, run, end: 0, spilled_below: 0, status, saved_as: None },
        );
        index
    }

    /// Makes `generation`, the newest, void all records so far that lie below `rank`.
    pub(crate) fn void(&mut self, generation: u64, rank: Rank) {
        let floor = self.voids.entry(generation).or_default();
        *floor = rank.max(*floor);
        self.trim(|layer| layer.generation == generation, rank);
    }

    /// Drops what the generations up to this one have voided. No earlier one may be added to or saved
    /// any more.
    pub(crate) fn apply_voids(&mut self, up_to: u64) {
        while let Some(first) = self.voids.first_entry().filter(|first| *first.key() <= up_to) {
            let (generation, rank) = first.remove_entry();
            self.trim(|layer| layer.generation < generation, rank);
            self.cut_base(&(0..=RunId::MAX), Ranks::below(rank));
        }
    }

    /// Drops what the `chosen` layers have below `rank`.
    pub(crate) fn trim(&mut self, chosen: impl Fn(&Layer) -> bool, rank: Rank) {
        self.view = None;
        for layer in self.layers.iter_mut().filter(|layer| chosen(layer)) {
            layer.run.cut(Ranks::below(rank));
            layer.end = layer.end.max(rank);
        }
        let stays = |layer: &Layer| {
            layer.status == Status::Awaited || layer.saved_as.is_some() && layer.end < Ranks::END
        };
        self.layers.retain(|layer| !layer.run.is_empty() || stays(layer));
    }

    fn cut_base(&mut self, ids: &RangeInclusive<RunId>, ranks: Ranks) {
        (self.view, self.version) = (None, self.version + 1);
        self.base.iter_mut().filter(|(id, _)| ids.contains(id)).for_each(|(_, run)| run.cut(ranks));
        self.base.retain(|(_, run)| !run.is_empty());
    }

    /// The run of the base that a layer is to go into, which is newer than all others.
    pub(crate) fn target_of(&mut self, layer: usize) -> RunId {
        let is_newest = |id: &RunId| self.base.last().is_none_or(|(newest, _)| id >= newest);
        let target = self.layers[layer].saved_as.filter(is_newest).unwrap_or_else(|| self.new_id());
        *self.layers[layer].saved_as.insert(target)
    }

    /// Puts a durable `piece`, or nothing, in the place of what was merged in `ranks`.
    pub(crate) fn replace(&mut self, replaced: &Replaced, ranks: Ranks, piece: Option<Piece>) {
        self.cut_base(&replaced.runs, ranks);
        self.trim(|layer| replaced.layers.include(layer), ranks.end);
        let Some(piece) = piece.and_then(|piece| piece.within(ranks)) else { return };
        let index = self.base.binary_search_by_key(&replaced.target, |(id, _)| *id).unwrap_or_else(
            |index| {
                self.base.insert(index, (replaced.target, Run::default()));
                index
            },
        );
        self.base[index].1.insert(piece);
    }

    /// Takes a layer's first groups in memory, about `most_bytes` of them, to go to the disk.
    pub(crate) fn begin_spill(&mut self, layer: usize, most_bytes: u64) -> Vec<Piece> {
        let (layer, mut bytes) = (&mut self.layers[layer], 0);
        let fits = |piece: &&Piece| {
            let before_bytes = bytes;
            bytes += piece.group().map_or(0, |group| group.bytes());
            before_bytes < most_bytes
        };
        let pieces = Vec::from_iter(layer.held().iter().take_while(fits).cloned());
        layer.spilled_below = pieces.last().map_or(layer.spilled_below, |last| last.ranks.end);
        pieces
    }

    /// Puts `piece` in the place of those groups, as far as the layer still has them.
    pub(crate) fn end_spill(&mut self, id: u64, piece: &Piece) {
        self.view = None;
        if let Some(layer) =
            self.layers.iter_mut().find(|layer| layer.id == id && !layer.run.is_empty())
            && let Some(piece) = piece.within(Ranks::from(layer.run.ranks().start))
        {
            layer.run.cut(piece.ranks);
            layer.run.insert(piece);
        }
    }

    /// Begins to merge some layers. It gives their runs and ids, and last the id of the result.
    pub(crate) fn begin_merge(&mut self, layers: Range<usize>) -> (Vec<Run>, Vec<u64>) {
        let newest = self.layers[layers.end - 1].generation;
        let runs = self.layers[layers.clone()]
            .iter()
            .map(|it| self.voided(&it.run, it.generation, newest))
            .collect();
        self.layers[layers.clone()].iter_mut().for_each(|layer| layer.status = Status::Merging);
        self.insert_layer(layers.end, newest, Status::Awaited);
        (runs, self.layers[layers.start..=layers.end].iter().map(|layer| layer.id).collect())
    }

    /// Puts the result of that merge in the place of its layers.
    pub(crate) fn end_merge(&mut self, ids: &[u64], pieces: Vec<Piece>) {
        self.view = None;
        if let Some(result) = self.layers.iter_mut().find(|layer| Some(&layer.id) == ids.last()) {
            let kept = Ranks::from(result.end);
            pieces
                .iter()
                .filter_map(|piece| piece.within(kept))
                .for_each(|piece| result.run.insert(piece));
            (result.status, result.end) = (Status::Open, result.end.max(result.run.ranks().end));
        }
        self.layers
            .retain(|it| !ids.contains(&it.id) || it.status == Status::Open && !it.run.is_empty());
    }
}
