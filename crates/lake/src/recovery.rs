//! Decides what becomes of the files that were open at the restored checkpoint.
//!
//! | The checkpoint is | Its open files |
//! |---|---|
//! | the newest, and nothing has changed | take more rows |
//! | of other workers, another layout or another output | roll at the first checkpoint |
//! | older than a roll that was published | roll likewise, except those that were published |
//! | another job's | roll likewise under new names, and their segments stay: that job may still run |

use holdpoint_core::CheckpointId;
use holdpoint_storage::{Bytes, StorageError};
use pollster::block_on;

use crate::join::absent;
use crate::place::Place;
use crate::publisher::Publisher;
use crate::saved::{Backlog, Layout, Part, Seat};
use crate::stager::{Policy, Stager};
use crate::staging::{FILES, Staging};

/// Opens one worker's two halves. `own` are the restored backlogs that fall to it, of `all`.
///
/// # Errors
/// Storage fails, or lacks what the checkpoint staged.
pub fn open(
    place: Place,
    seat: Seat,
    layout: Layout,
    policy: Policy,
    own: Vec<Backlog>,
    all: &[Backlog],
) -> Result<(Stager, Publisher), StorageError> {
    let (location, checkpoint) = (place.storage.location(), CheckpointId::new(0));
    let mut current =
        Backlog { location, seat, checkpoint, layout, segments: Vec::new(), files: Vec::new() };
    let mut adopted = Vec::new();
    for mut backlog in own {
        let from = block_on(Staging::find(&place, backlog.seat.history, &backlog.location))?;
        backlog.location = from.place.storage.location();
        let is_past = block_on(without_published(&mut backlog, &from))?;
        let is_same = Seat { epoch: seat.epoch, ..backlog.seat } == seat
            && (&backlog.location, &backlog.layout) == (&current.location, &current.layout);
        if is_same && !is_past {
            current = Backlog { seat, ..backlog };
        } else if backlog.seat.history == seat.history {
            adopted.push(Part { backlog, keep_from: u64::MAX });
        } else {
            // The other job would take a file of its own name for whole.
            let until = format!("-{}.", backlog.next_segment());
            for file in &mut backlog.files {
                let stem = file.name.rfind(&format!(".{}", backlog.layout.extension)).unwrap_or(0);
                file.name.replace_range(stem..=stem, &until);
            }
            adopted.push(Part { backlog, keep_from: 0 });
        }
    }
    let staging = Staging::new(place, seat.history);
    let restored =
        all.iter().map(|backlog| Backlog { files: Vec::new(), ..backlog.clone() }).collect();
    Ok((
        Stager::new(staging.clone(), policy, current, adopted),
        Publisher { staging, seat, restored },
    ))
}

/// Says whether the output has moved on from `backlog`, and if so drops the files that it published.
async fn without_published(backlog: &mut Backlog, from: &Staging) -> Result<bool, StorageError> {
    let segments = from.segments(backlog).await?;
    if !from.is_past(backlog.checkpoint).await? {
        return if segments.len() == backlog.segments().count() {
            Ok(false)
        } else {
            Err(from.lacks_rows())
        };
    }
    // A segment goes only when every file that lies in it has been published.
    backlog.files.retain(|file| segments.contains_key(&file.first_segment));
    backlog.files = absent(&from.place, &backlog.files).await?.into_iter().cloned().collect();
    Ok(true)
}

impl Publisher {
    /// Tries a write, so that a job learns of a wrong output at its start.
    ///
    /// # Errors
    /// Storage refuses or fails.
    pub fn probe(&self) -> Result<(), StorageError> {
        let path = self.staging.path(FILES, self.seat.epoch, self.seat.worker, 0);
        block_on(self.staging.place.storage.put(&path, Bytes::new()))?;
        block_on(self.staging.delete([path].into_iter()))
    }
}
