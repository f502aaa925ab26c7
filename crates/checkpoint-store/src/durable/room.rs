//! Frees a full disk, on which no leader can claim an epoch and so none can sweep.
//!
//! Files that were uploaded for a checkpoint that never came may only go once their leader is
//! fenced and the list is adopted. Both are done here as in any start, but with copies: a marker
//! with the bytes of the last, and a manifest with those of the newest. A folder makes a copy as a
//! hard link, which takes no room. Nobody leads the epoch that results.

use std::sync::Arc;

use holdpoint_core::Epoch;
use holdpoint_storage::{Created, Storage, unfinished_target};

use crate::fence;
use crate::layout::{self, ManifestName, Written};
use crate::{Catalog, StoreError, StoreOptions, manifest};

/// Returns how many bytes it has freed. It fences nobody unless there is something to delete.
pub(super) async fn make_room(
    storage: &Arc<dyn Storage>,
    options: &StoreOptions,
) -> Result<u64, StoreError> {
    let read = || Catalog::read_with(storage.clone(), options);
    let Some(catalog) = read().await? else { return Ok(0) };
    let found = catalog.orphans().await?;
    if found.files.is_empty() && found.undecided.is_empty() {
        return Ok(0);
    }
    let Some(epoch) = adopt_by_copies(&**storage).await? else { return Ok(0) };
    let Some(catalog) = read().await?.filter(|it| it.epoch() == Some(epoch)) else { return Ok(0) };
    let mut found = catalog.orphans().await?;
    // A leader that has started meanwhile builds on our manifest, and writes under its own epoch.
    found.undecided.retain(|file| {
        let path = unfinished_target(file.path()).unwrap_or(file.path());
        Written::parse(path).is_some_and(|written| written.epoch < epoch)
    });
    let files = [found.files, found.undecided].concat();
    let paths: Vec<_> = files.iter().map(|file| file.path().to_owned()).collect();
    storage.delete(&paths).await.into_iter().collect::<Result<(), _>>()?;
    Ok(files.iter().map(|file| file.size_bytes()).sum())
}

/// The epoch whose first manifest is now committed, or `None` if someone else is at work.
async fn adopt_by_copies(storage: &dyn Storage) -> Result<Option<Epoch>, StoreError> {
    let Some(last) = fence::latest_epoch(storage).await? else { return Ok(None) };
    let (epoch, marker) = (last.next(), storage.get(&layout::epoch_path(last)).await?);
    if storage.create(&layout::epoch_path(epoch), marker).await? != Created::New {
        return Ok(None);
    }
    let newest = manifest::fetch_newest(storage).await?;
    let Some((_, bytes)) = newest.filter(|(name, _)| name.epoch < epoch) else { return Ok(None) };
    let name = ManifestName { epoch, sequence: 0 }.to_string();
    let is_committed = storage.create(&name, bytes).await? == Created::New
        && !fence::is_replaced(storage, epoch).await?;
    Ok(is_committed.then_some(epoch))
}
