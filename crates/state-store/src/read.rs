//! Reads a tree as it is now, on any thread.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, StreamExt};
use holdpoint_state_files::{
    Candidates, Found, Group, Piece, Probe, Purpose, READS_AT_ONCE, Rank, Ranks, Run, Scan, find,
    read_indexes,
};

use crate::Result;
use crate::store::Store;

/// A tree's runs at one moment, and the version of its base.
#[derive(Debug)]
struct View(Arc<[Run]>, u64);

impl Store {
    fn view(&self, tree: usize) -> View {
        let tree = &mut self.0.state.lock().trees[tree];
        View(tree.view(), tree.version)
    }

    /// Whether the base has changed, so that a file of `view` may have been deleted.
    fn has_moved_on(&self, tree: usize, view: &View) -> bool {
        self.0.state.lock().trees[tree].version != view.1
    }

    /// Whether a read of a tree may go to a bucket.
    pub fn is_remote(&self, tree: usize) -> bool {
        let View(runs, _) = self.view(tree);
        runs.iter().flat_map(Run::pieces).filter_map(Piece::file).any(|file| file.is_remote())
    }

    /// What a key has.
    pub async fn find(&self, tree: usize, probe: Probe<'_>) -> Result<Option<Found>> {
        loop {
            let view = self.view(tree);
            match find(&view.0, Candidates::ALL, probe).await {
                Err(_) if self.has_moved_on(tree, &view) => {}
                found => return found,
            }
        }
    }

    /// Gives `take` what each key has, in order and until it returns false. The probes' ranks ascend.
    /// A bucket is asked for many at once.
    pub async fn find_all(
        &self,
        tree: usize,
        probes: &[Probe<'_>],
        mut take: impl FnMut(Option<Found>) -> bool,
    ) -> Result<()> {
        let view = self.view(tree);
        if !self.is_remote(tree) {
            for (&probe, among) in probes.iter().zip(Candidates::of(&view.0, probes)) {
                let found = match find(&view.0, among, probe).await {
                    Ok(found) => found,
                    Err(_) => self.find(tree, probe).await?,
                };
                if !take(found) {
                    break;
                }
            }
            return Ok(());
        }
        // The lookups meet any error again.
        let _ = read_indexes(&view.0, &Vec::from_iter(probes.iter().map(|probe| probe.rank))).await;
        let lookups: Vec<BoxFuture<'_, _>> =
            probes.iter().map(|&probe| self.find(tree, probe).boxed()).collect();
        let mut lookups = stream::iter(lookups).buffered(READS_AT_ONCE).boxed();
        while let Some(found) = lookups.next().await
            && take(found?)
        {}
        Ok(())
    }

    /// Prepares to read what the keys in `ranks` have. A scan `is_brief` if it will not go far.
    pub fn scan(&self, tree: usize, ranks: Ranks, is_brief: bool) -> LiveScan {
        let view = self.view(tree);
        let scan = Scan::new(&view.0, ranks, Purpose::READING, self.settings().sizes);
        let scan = if is_brief { scan.briefly() } else { scan };
        LiveScan { store: self.clone(), tree, end: ranks.end, is_brief, view, scan }
    }
}

/// A scan that outlasts merges. Of a key that changes meanwhile it may give any version since its start.
#[derive(Debug)]
pub struct LiveScan {
    store: Store,
    tree: usize,
    end: Rank,
    is_brief: bool,
    view: View,
    scan: Scan,
}

impl LiveScan {
    /// All records below this rank have been given.
    pub fn position(&self) -> Rank {
        self.scan.position()
    }

    /// The next records, if there are any: a whole group, or about `most_records` if that is less.
    pub async fn next(&mut self, most_records: usize) -> Result<Option<Group>> {
        loop {
            let left = Ranks { start: self.position(), end: self.end };
            match self.scan.next(most_records).await {
                Err(_) if self.store.has_moved_on(self.tree, &self.view) => {
                    *self = self.store.scan(self.tree, left, self.is_brief);
                }
                group => return group,
            }
        }
    }
}
