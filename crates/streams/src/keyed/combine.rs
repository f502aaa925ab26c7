//! Folds records where they were read, so that few cross to the owners of their keys.
//!
//! Invariant: what is held here is in no checkpoint, so it all leaves before each barrier.

use std::hash::{BuildHasher, Hash};
use std::mem;

use foldhash::quality::FixedState;
use holdpoint_codec::WorkerRange;
use holdpoint_slots::Slots;
use holdpoint_worker::{Batch, Element, Mark, Next, Node, NodeResult, Pipe, Scope, Unopened};

/// How many keys a worker may hold. A barrier waits for as many records to be merged.
const MAX_KEYS: usize = 200_000;
/// When most keys came only once, this many records pass one by one before the next try.
const SKIPPED_RECORDS: usize = 32 * MAX_KEYS;
const BATCH_RECORDS: usize = 1024;
/// How many records ahead a key's slot is fetched.
const PREFETCH_RECORDS: usize = 12;

/// A node that turns records into partial values, for the step with the index `step` to merge.
pub(super) fn combine<K: Hash + Eq + 'static, T: 'static, S: Default + 'static>(
    input: Pipe<(K, T)>,
    output: Pipe<(K, S)>,
    step: usize,
    add: impl FnMut(&mut S, T) + 'static,
) -> Unopened {
    Unopened::new(move |_, _| {
        Ok(Combine { input, output, add, step, values: no_values(), held: 0, skip: 0 })
    })
}

fn no_values<K: Eq, S>() -> Slots<K, S> {
    Slots::new(WorkerRange { worker: 0, workers: 1 }, 1, false)
}

struct Combine<K, T, S, F> {
    input: Pipe<(K, T)>,
    output: Pipe<(K, S)>,
    add: F,
    step: usize,
    /// By a hash that is quicker than that of keyed state, since it is never stored.
    values: Slots<K, S>,
    /// How many records are folded into `values`.
    held: usize,
    skip: usize,
}

impl<K: Hash + Eq, T, S: Default, F: FnMut(&mut S, T)> Combine<K, T, S, F> {
    fn keys(&self) -> usize {
        self.values.len() as usize
    }

    fn take(&mut self, records: Vec<(K, T)>, scope: &Scope) {
        let (count, keys) = (records.len(), self.keys());
        if self.skip > 0 {
            self.skip = self.skip.saturating_sub(count);
            let alone = Batch { records, stamps: Vec::new() }.map(|(key, record)| {
                let mut value = S::default();
                (self.add)(&mut value, record);
                (key, value)
            });
            return self.output.push(Element::Records(alone));
        }
        let hashes: Vec<_> =
            records.iter().map(|(key, _)| FixedState::default().hash_one(key)).collect();
        for (at, (key, record)) in records.into_iter().enumerate() {
            if let Some(&ahead) = hashes.get(at + PREFETCH_RECORDS) {
                self.values.prefetch(ahead);
            }
            let (shard, slot) = self.values.find_or_insert(hashes[at], key, S::default);
            (self.add)(&mut self.values[shard].entry_mut(slot).cell, record);
        }
        self.held += count;
        // The step counts each value that reaches it as one record.
        scope.count_input(self.step, count - (self.keys() - keys));
        if self.keys() >= MAX_KEYS {
            self.skip = if self.held < 2 * MAX_KEYS { SKIPPED_RECORDS } else { 0 };
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.held = 0;
        let entries = mem::replace(&mut self.values, no_values()).into_entries();
        let mut values = entries.map(|entry| (entry.key, entry.cell)).peekable();
        while values.peek().is_some() {
            let records = values.by_ref().take(BATCH_RECORDS).collect();
            self.output.push(Element::Records(Batch { records, stamps: Vec::new() }));
        }
    }
}

impl<K: Hash + Eq, T, S: Default, F: FnMut(&mut S, T)> Node for Combine<K, T, S, F> {
    fn run(&mut self, scope: &mut Scope) -> NodeResult<Next> {
        let mut next = Next::Idle;
        while let Some(element) = self.input.pop(self.output.has_room()) {
            match element {
                Element::Records(batch) => self.take(batch.records, scope),
                Element::Mark(mark) => {
                    if mark == Mark::END {
                        self.flush();
                    }
                    self.output.push(Element::Mark(mark));
                }
                Element::Barrier(barrier) => {
                    self.flush();
                    self.output.push(Element::Barrier(barrier));
                }
            }
            next = Next::Again;
        }
        Ok(next)
    }
}
