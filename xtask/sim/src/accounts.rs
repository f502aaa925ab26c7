//! The job's keyed step, on the real keyed state.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_core::Checkpoint;
use holdpoint_keyed_state::{
    Backend, KeyCursor, KeyedState, ListState, StateError, ValueState, key_hash,
};
use holdpoint_storage::Storage;

use crate::parts::ACCOUNTS;
use crate::workload::{Account, Record, update_line};

pub(crate) struct Accounts {
    pub(crate) state: KeyedState<u32>,
    sum: ValueState<u64>,
    amounts: ListState<u64>,
    ballast: ValueState<Arc<str>>,
}

impl Accounts {
    pub(crate) async fn restore(
        (worker, workers): (u32, u32),
        storage: &Arc<dyn Storage>,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Self, StateError> {
        let mut state = KeyedState::new(ACCOUNTS, worker, workers, &Backend::Memory)?;
        let sum = state.declare_value("sum")?;
        let amounts = state.declare_list("amounts")?;
        let ballast = state.declare_value("ballast")?;
        let parts = checkpoint.iter().flat_map(|checkpoint| &checkpoint.parts);
        let parts: Vec<_> = parts.filter(|part| part.step == ACCOUNTS).collect();
        state.restore(storage, parts).await?;
        Ok(Self { state, sum, amounts, ballast })
    }

    /// Returns the record's line of output.
    pub(crate) fn apply(&mut self, record: &Record) -> Result<String, StateError> {
        let (state, key, hash) = (&mut self.state, &record.key, key_hash(&record.key));
        if record.amount == 0 {
            self.sum.remove(state, hash, key)?;
            self.amounts.clear(state, hash, key)?;
            self.ballast.remove(state, hash, key)?;
            return Ok(update_line(record, 0, 0));
        }
        if let Some(ballast) = &record.ballast {
            self.ballast.set(state, hash, key, ballast.clone())?;
        }
        self.amounts.push(state, hash, key, record.amount)?;
        let amounts = self.amounts.get(state, hash, key)?.len();
        let sum = self.sum.get_or_default(state, hash, key)?;
        *sum += record.amount;
        Ok(update_line(record, *sum, amounts))
    }

    pub(crate) fn all(&mut self) -> Result<BTreeMap<u32, Account>, StateError> {
        let (state, mut cursor, mut keys) = (&mut self.state, KeyCursor::default(), Vec::new());
        while state.next_keys(&mut cursor, &mut keys)? {}
        let account = |(hash, key)| {
            let sum = self.sum.get(state, hash, &key)?.copied().unwrap_or_default();
            let amounts = self.amounts.get(state, hash, &key)?.to_vec();
            let ballast = self.ballast.get(state, hash, &key)?.cloned();
            Ok((key, Account { sum, amounts, ballast }))
        };
        keys.into_iter().map(account).collect()
    }
}
