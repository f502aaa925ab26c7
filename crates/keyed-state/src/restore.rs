//! Fills a step's tables from a checkpoint.

use std::sync::Arc;

use futures::TryStreamExt;
use holdpoint_codec::{Span, UnreadFields};
use holdpoint_core::{StatePart, Timestamp};
use holdpoint_state_files::{FileChain, SavedPart};
use holdpoint_storage::Storage;

use crate::cells::TimersCell;
use crate::error::{Result, StateError};
use crate::spec::Key;
use crate::state::KeyedState;
use crate::timer_queue::TimeDomain;
use crate::upload::FILE_SIZES;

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
    /// It reads only the blocks that reach into this worker's range. Later checkpoints go on
    /// sharing the files. Declare the states and [set the time](Self::set_time) first.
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
        let (span, mut saved) = (self.context.range.span(), Vec::new());
        for part in parts {
            let part = SavedPart::open(storage, part, span, FILE_SIZES).await?;
            self.check_declared(&part)?;
            saved.push(part);
        }
        let generation = saved.iter().map(SavedPart::sequence).max().unwrap_or(0) + 1;
        saved.retain(|part| !part.span.is_empty());
        saved.sort_by_key(|part| part.span.start);
        let adjoin = |end, part: &SavedPart| (part.span.start == end).then_some(part.span.end);
        if saved.iter().try_fold(span.start, adjoin) != Some(span.end) {
            return Err(StateError::invalid(
                &self.context.step,
                "the checkpoint does not have one part from each worker",
            ));
        }

        let names: Vec<_> = self.tables.iter().map(|table| &*table.name().state).collect();
        let mut chain = FileChain::new(FILE_SIZES);
        let resumed = chain.resume(&saved, span, &names);
        self.barriers.resume(generation, chain);
        self.tables
            .iter_mut()
            .zip(resumed)
            .for_each(|(table, resumed)| table.begin_restore(generation, resumed));
        let mut unread: Vec<_> = self.tables.iter().map(|_| UnreadFields::default()).collect();
        for part in &saved {
            let mut reads = part.fetch(storage, Span::ALL, |name| self.table_named(name).is_some());
            while let Some(fetched) = reads.try_next().await? {
                for block in part.unpack(&fetched) {
                    let block = block?;
                    let index =
                        self.table_named(block.state).expect("only declared states are read");
                    self.tables[index].restore_block(&block, self.now, &mut unread[index])?;
                    self.evict(usize::MAX)?;
                }
            }
        }
        self.report(&unread)?;
        self.queue_restored_timers()
    }

    /// Warns of, or refuses, the saved fields that each table's type did not read.
    fn report(&self, unread: &[UnreadFields]) -> Result<()> {
        for (table, fields) in self.tables.iter().zip(unread).filter(|it| !it.1.is_empty()) {
            let name = table.name();
            if self.is_strict {
                return Err(name.incompatible(fields.refusal()));
            }
            tracing::warn!(step = &*name.step, state = &*name.state, "{}", fields.warning());
        }
        Ok(())
    }

    fn table_named(&self, name: &str) -> Option<usize> {
        self.tables.iter().position(|table| *table.name().state == *name)
    }

    fn check_declared(&self, part: &SavedPart) -> Result<()> {
        part.states().iter().try_for_each(|saved| match self.table_named(&saved.name) {
            Some(index) => self.tables[index].accepts(saved),
            None if self.may_drop_state => Ok(()),
            None => Err(StateError::Undeclared {
                step: self.context.step.to_string(),
                state: saved.name.to_string(),
            }),
        })
    }

    /// Queues the timers that a restore has put in their tables.
    fn queue_restored_timers(&mut self) -> Result<()> {
        let (span, mut keys) = (self.context.range.span(), Vec::new());
        for index in TimeDomain::ALL.map(|domain| domain as usize) {
            let mut start = span.start;
            while start < span.end {
                let end = self.tables[index].end_of_slice(start)?;
                self.tables[index].collect_keys(Span { start, end }, Timestamp::MIN, &mut keys)?;
                for (hash, key) in keys.drain(..) {
                    let (table, now) = self.table::<TimersCell>(index)?;
                    let times = table.get(hash, &key, now)?.into_iter().flat_map(TimersCell::iter);
                    for at in times.map(|(&at, ())| at).collect::<Vec<_>>() {
                        self.timers[index].insert((at, hash), &key)?;
                    }
                }
                start = end;
            }
        }
        Ok(())
    }
}
