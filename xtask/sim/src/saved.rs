//! Reads what the job has saved in a checkpoint, for the checks.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use holdpoint_core::{Checkpoint, Section};
use holdpoint_keyed_state::{Backend, KeyCursor, KeyedState};
use holdpoint_storage::Storage;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::job::{ACCOUNTS, Position, SINK, SOURCE};
use crate::workload::{Account, Reach};

/// The items of one step's list, from all workers.
fn items<T: DeserializeOwned>(checkpoint: &Checkpoint, step: &str, name: &str) -> Result<Vec<T>> {
    let mut items = Vec::new();
    for part in checkpoint.parts.iter().filter(|part| part.step == step) {
        let Some(Section::Inline(bytes)) = part.sections.get(name) else {
            bail!("worker {} has saved no `{name}`", part.worker)
        };
        items.extend(holdpoint_codec::decode::<Vec<T>>(bytes)?);
    }
    Ok(items)
}

pub(crate) fn reach(checkpoint: &Checkpoint) -> Result<Reach> {
    let mut positions: Vec<Position> = items(checkpoint, SOURCE, "positions")?;
    positions.sort_unstable();
    let read = positions.into_iter().map(|(_, read)| read).collect();
    Ok(Reach { read, has_finished: checkpoint.finished })
}

/// The names of the output files that it has yet to publish.
pub(crate) fn unpublished(checkpoint: &Checkpoint) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Commit {
        name: String,
    }

    Ok(items::<Commit>(checkpoint, SINK, "commits")?.into_iter().map(|it| it.name).collect())
}

pub(crate) async fn accounts(
    storage: &Arc<dyn Storage>,
    checkpoint: &Checkpoint,
) -> Result<BTreeMap<u32, Account>> {
    let state = &mut KeyedState::<u32>::new(ACCOUNTS, 0, 1, &Backend::Memory)?;
    let (sum, amounts) = (state.declare_value("sum")?, state.declare_list("amounts")?);
    let ballast = state.declare_value("ballast")?;
    let parts: Vec<_> = checkpoint.parts.iter().filter(|part| part.step == ACCOUNTS).collect();
    state.restore(storage, parts).await?;

    let (mut cursor, mut keys) = (KeyCursor::default(), Vec::new());
    while state.next_keys(&mut cursor, &mut keys)? {}
    let account = |(hash, key)| {
        let sum = sum.get(state, hash, &key)?.copied().unwrap_or_default();
        let amounts = amounts.get(state, hash, &key)?.to_vec();
        Ok((key, Account { sum, amounts, ballast: ballast.get(state, hash, &key)?.cloned() }))
    };
    keys.into_iter().map(account).collect()
}
