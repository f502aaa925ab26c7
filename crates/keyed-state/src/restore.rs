//! Makes a step's tables go on from a checkpoint.
//!
//! There are three ways to take a saved state, and the first that applies is used:
//!
//! | Way | When | Reads |
//! |---|---|---|
//! | adopt | an engine restarts the program that saved it | nothing; the files are used as they are |
//! | check, then adopt | the declaration is the same, and the program may not be | every record |
//! | replay | it is of version 1, needs a migration, or failed that check mildly | every record, and saves it anew |

use std::sync::Arc;

use holdpoint_codec::Span;
use holdpoint_core::{StatePart, Timestamp};
use holdpoint_state_files::{
    self as files, Mirror, Opener, Piece, Ranks, Role, SavedPart, SavedTree,
};
use holdpoint_storage::Storage;

use crate::cells::Check;
use crate::error::{Result, StateError, from_files};
use crate::kinds::times_of;
use crate::spec::Key;
use crate::state::KeyedState;
use crate::timer_queue::TimeDomain;

/// The disk back end reads all of its state in if the files are no more than one part in this many of
/// its cache.
const FILLED_SHARE: u64 = 4;

/// One of a state's trees, from each part that has it.
fn trees<'a>(parts: &'a [SavedPart], state: &str, role: Role) -> Vec<&'a SavedTree> {
    parts.iter().filter_map(|part| part.tree(state, role)).collect()
}

/// An error of a replay.
struct Failure(StateError);

impl From<files::Error> for Failure {
    fn from(error: files::Error) -> Self {
        Self(from_files(error))
    }
}

impl<K: Key> KeyedState<K> {
    /// Whether a restore drops saved states that nothing declares. By default they are an error.
    pub fn allow_dropped_state(&mut self, allow_dropped_state: bool) {
        self.may_drop_state = allow_dropped_state;
    }

    /// Whether a restore refuses saved fields that a state's type does not read, as after a field
    /// was renamed without an alias. By default it logs a warning that names them, and drops them.
    pub fn strict_state(&mut self, strict_state: bool) {
        self.is_strict = strict_state;
    }

    /// Restores this worker's keys from the step's `parts`, one from each worker of a checkpoint.
    ///
    /// It reads and checks the files that reach into this worker's range. Later checkpoints go on
    /// sharing them. Declare the states and [set the time](Self::set_time) first.
    ///
    /// # Errors
    /// [`StateError::Storage`] names a file that is missing or damaged. [`StateError::Undeclared`]
    /// and [`StateError::Incompatible`] name saved state that does not fit. [`StateError::Invalid`]
    /// if a part is missing or the state has been used. Also those of an access. After an error the
    /// state is incomplete, and must be dropped.
    pub fn restore<'a>(
        &'a mut self,
        storage: &'a Arc<dyn Storage>,
        parts: impl IntoIterator<Item = &'a StatePart>,
    ) -> impl Future<Output = Result<()>> + Send + 'a {
        self.restore_parts(storage, parts.into_iter().collect())
    }

    async fn restore_parts(
        &mut self,
        storage: &Arc<dyn Storage>,
        parts: Vec<&StatePart>,
    ) -> Result<()> {
        if self.barriers.generation != 1 || self.entries() > 0 {
            return Err(StateError::invalid(
                &self.context.step,
                "only an unused state can be restored",
            ));
        }
        if parts.is_empty() {
            return Ok(());
        }
        let (saved, store) = (self.open(storage, parts).await?, self.context.store.clone());
        let names = Vec::from_iter(self.tables.iter().map(|table| table.name().state.clone()));
        let roles = [Role::Keys, Role::Chunks, Role::Queue];
        let all =
            names.iter().flat_map(|name| roles.map(|role| trees(&saved, name, role))).flatten();
        let bytes = store.distrust(Vec::from_iter(all).into_iter());
        let fills = self
            .context
            .budget
            .as_ref()
            .is_none_or(|it| bytes <= it.cache_bytes() as u64 / FILLED_SHARE);
        let is_same_program = |(table, name): (usize, &Arc<str>)| {
            self.is_as_declared(table, &saved)
                && trees(&saved, name, Role::Keys)
                    .iter()
                    .all(|it| self.tables[table].is_own(&it.summary))
        };
        let is_lazy = store.settings().spawn.is_some()
            && bytes > store.settings().sizes.small_state_bytes
            && names.iter().enumerate().all(is_same_program);
        if !is_lazy {
            store.scrub().await.map_err(from_files)?;
        }
        for (table, name) in names.iter().enumerate() {
            let mut check = Check::default();
            check.needs_replay = !self.is_as_declared(table, &saved);
            if !check.needs_replay {
                self.tables[table].adopt(
                    &trees(&saved, name, Role::Keys),
                    &trees(&saved, name, Role::Chunks),
                    fills,
                );
                if !is_lazy {
                    self.check(table, &mut check).await?;
                }
            }
            if check.needs_replay {
                self.replay(table, &saved, &mut check).await?;
            } else if let Some(queue) = self.timers.get_mut(table) {
                queue.adopt(&trees(&saved, name, Role::Queue)).await?;
            }
            self.report(table, &check)?;
        }
        // From a bucket, the reads for the first records would queue behind it. So it then begins
        // once those have come, or at the first barrier.
        let mut trees = self.tables.iter().flat_map(|table| table.trees());
        if !trees.any(|(_, tree)| store.is_remote(tree)) {
            self.fill_in_background();
        }
        store.scrub_in_background();
        Ok(())
    }

    /// Starts to read in the tables that are to be all in memory, unless that has begun.
    pub(crate) fn fill_in_background(&mut self) {
        self.tables.iter_mut().for_each(|table| table.fill_in_background());
    }

    /// The parts that reach into this worker's range, in order.
    async fn open(
        &mut self,
        storage: &Arc<dyn Storage>,
        parts: Vec<&StatePart>,
    ) -> Result<Vec<SavedPart>> {
        let (span, settings) = (self.context.range.span(), self.context.store.settings().clone());
        let (mut opener, mut saved) = (Opener::new(storage.clone(), settings.indexes), Vec::new());
        for part in parts {
            let part = SavedPart::open(&mut opener, part, span, settings.sizes).await?;
            self.check_declared(&part)?;
            saved.push(part);
        }
        saved.retain(|part| !part.span.is_empty());
        saved.sort_by_key(|part| part.span.start);
        let adjoin = |end, part: &SavedPart| (part.span.start == end).then_some(part.span.end);
        if saved.iter().try_fold(span.start, adjoin) != Some(span.end) {
            return Err(StateError::invalid(
                &self.context.step,
                "the checkpoint does not have one part from each worker",
            ));
        }
        Ok(saved)
    }

    fn check_declared(&self, part: &SavedPart) -> Result<()> {
        let declared = |name: &str| self.tables.iter().find(|table| *table.name().state == *name);
        part.states().into_iter().try_for_each(|saved| match declared(saved.name) {
            Some(table) => table.accepts(saved),
            None if self.may_drop_state => Ok(()),
            None => Err(crate::error::undeclared(&self.context.step, saved.name)),
        })
    }

    /// Whether every part that has a table's state has it in the form that the table would write.
    fn is_as_declared(&self, table: usize, saved: &[SavedPart]) -> bool {
        let (table, name) = (&self.tables[table], &*self.tables[table].name().state);
        saved.iter().all(|part| match part.tree(name, Role::Keys) {
            Some(tree) => table.writes_as(&tree.summary),
            None => part.states().iter().all(|state| state.name != name),
        })
    }

    /// Reads every record that a table has adopted.
    async fn check(&mut self, table: usize, check: &mut Check) -> Result<()> {
        // Chunks come first, since the check of a map looks at its chunks.
        for (role, tree) in self.tables[table].trees() {
            let (mut scan, mut keys) = (self.context.store.scan(tree, Ranks::ALL, false), 0);
            while scan.position() < Ranks::END {
                let group = scan.next(usize::MAX).await.map_err(from_files)?;
                keys += self.tables[table].check(role, group.as_ref(), scan.position(), check)?;
                self.evict()?;
            }
            self.tables[table].set_keys(role, keys);
        }
        check.needs_replay |= !check.unread.is_empty();
        Ok(())
    }

    /// Makes a table anew from the saved records, so that the next checkpoint has all of it in its
    /// present form. Otherwise old files would have to be migrated at every restore, and a field that
    /// was dropped would come back from them if a later type had its name again.
    async fn replay(&mut self, table: usize, saved: &[SavedPart], check: &mut Check) -> Result<()> {
        self.tables[table].adopt(&[], &[], false);
        let (name, now) = (self.tables[table].name().state.clone(), self.now);
        let read_bytes = self.context.store.settings().sizes.read_bytes;
        let chunks = trees(saved, &name, Role::Chunks).into_iter().flat_map(|tree| &tree.runs);
        // Chunks are looked up one by one, which is too slow in a bucket.
        for file in Vec::from_iter(chunks.flat_map(|run| run.pieces()).filter_map(Piece::file)) {
            if file.is_remote() {
                file.scrub(&Mirror::Memory, read_bytes).await.map_err(from_files)?;
            }
        }
        for part in saved {
            let Some(state) = part.states().into_iter().find(|state| *state.name == *name) else {
                continue;
            };
            let mut apply = |change: files::record::Change<'_>| {
                self.tables[table]
                    .replay(change, state.version, now, check)
                    .and_then(|()| self.evict())
                    .map_err(Failure)
            };
            part.replay(state, &mut apply).await.map_err(|Failure(error)| error)?;
        }
        if table < TimeDomain::ALL.len() { self.queue_timers(table) } else { Ok(()) }
    }

    /// Queues the timers that a replay has put in their table.
    fn queue_timers(&mut self, table: usize) -> Result<()> {
        let (mut span, mut keys) = (self.context.range.span(), Vec::new());
        while !span.is_empty() {
            let end = self.tables[table].read_slice(span)?;
            self.tables[table].collect_keys(Span { end, ..span }, Timestamp::MIN, &mut keys);
            for (hash, key) in keys.drain(..) {
                for at in times_of(self, table, hash, &key)? {
                    self.timers[table].insert((at, hash), &key)?;
                }
            }
            span.start = end;
        }
        Ok(())
    }

    /// Warns of, or refuses, the saved fields that a table's type did not read.
    fn report(&self, table: usize, Check { unread, .. }: &Check) -> Result<()> {
        let name = self.tables[table].name();
        if self.is_strict && !unread.is_empty() {
            return Err(name.incompatible(unread.refusal()));
        } else if !unread.is_empty() {
            tracing::warn!(step = &*name.step, state = &*name.state, "{}", unread.warning());
        }
        Ok(())
    }
}
