//! Finds each known file under its last name, or through its handle.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;

use super::{Round, nearby};
use crate::InputError;
use crate::input::{Listed, is_deleted, path_of};
use crate::source::content::{Fit, Sample};
use crate::source::position::Skipped;
use crate::source::presence::{Loss, Place};
use crate::source::tracked::{Open, Tracked};

/// Each listed path, with its file until an entry takes that.
type Free<'a> = HashMap<&'a OsStr, Option<&'a Listed>>;

/// Returns the files of `listing` that belong to no entry.
pub(super) fn all<I>(
    tracked: &mut [Tracked<I>],
    listing: &[Listed],
    round: Round<'_>,
) -> Result<Vec<Listed>, InputError> {
    let mut free: Free<'_> = listing.iter().map(|it| (it.path.as_os_str(), Some(it))).collect();
    for tracked in tracked {
        if tracked.presence.is_there() {
            one(tracked, &mut free, round)?;
        }
        let Tracked { presence, file, is_drained, unfinished, .. } = tracked;
        if let Some(cause) = unfinished.filter(|_| *is_drained && presence.has_name())
            && presence.is_quiet(round.now)
            && !std::mem::replace(&mut presence.has_warned, true)
        {
            tracing::warn!("{}: {cause}; the job waits for the rest", file.path.display());
        }
    }
    Ok(listing.iter().filter(|it| free[it.path.as_os_str()].is_some()).cloned().collect())
}

fn one<I>(
    tracked: &mut Tracked<I>,
    free: &mut Free<'_>,
    round: Round<'_>,
) -> Result<(), InputError> {
    if is_left_behind(tracked, round) {
        (tracked.presence.place, tracked.presence.loss) = (Place::Lost, Loss::Harmless);
        tracked.cursor = None;
        return Ok(());
    }
    if tracked.presence.has_name() {
        if by_name(tracked, None, free, round)? {
            return Ok(());
        }
        let Tracked { presence, cursor, .. } = tracked;
        if let (None, Some(Open::Text(cursor))) = (&presence.handle, cursor) {
            presence.handle = cursor.window.file().try_clone().ok();
        }
        (presence.changed_at, presence.stirred_at) = (round.now, round.now);
    }
    let path = tracked.presence.handle.as_ref().and_then(path_of);
    if let Some(path) = &path
        && by_name(tracked, Some(path.as_os_str()), free, round)?
    {
        return Ok(());
    }
    tracked.file.path = path.unwrap_or_else(|| tracked.file.path.clone());
    let is_held = by_handle(tracked, round).map_err(InputError::io(&tracked.file.path))?;
    tracked.presence.place = if is_held { Place::Held } else { Place::Lost };
    if !is_held {
        (tracked.cursor, tracked.presence.handle) = (None, None);
    }
    Ok(())
}

/// A file that was read and moved away, as to a folder for finished ones, is followed only while it
/// is among those that are kept open. A log's old files are followed for as long as they exist.
fn is_left_behind<I>(tracked: &Tracked<I>, round: Round<'_>) -> bool {
    let Tracked { presence, position, .. } = tracked;
    presence.place == Place::Outside
        && presence.handle.is_none()
        && presence.is_quiet(round.now)
        && position.is_complete()
        && !nearby::is_rotated(tracked)
}

/// Whether the file is at `path`, or else at its last one, and holds what was read.
fn by_name<I>(
    tracked: &mut Tracked<I>,
    path: Option<&OsStr>,
    free: &mut Free<'_>,
    round: Round<'_>,
) -> Result<bool, InputError> {
    let path = path.unwrap_or(tracked.file.path.as_os_str());
    let (listed, outside) = match free.get_mut(path) {
        Some(listed) => (Some(listed), None),
        None => (None, round.inputs.follow.then(|| Listed::at(path.as_ref())).flatten()),
    };
    let file = listed.as_deref().copied().flatten().or(outside.as_ref());
    let Some(file) = file.filter(|file| file.id == tracked.file.id) else { return Ok(false) };
    let position = &mut tracked.position;
    let is_wanted_now = match position.skipped {
        Some(Skipped::Older) => listed.is_some(),
        Some(Skipped::Copy) => position.done.is_empty() && file.size != position.size,
        None => false,
    };
    if is_wanted_now {
        position.forget_marks();
        tracked.file.forget_time();
    }
    if *file != tracked.file {
        let fit = match position.first_row {
            _ if position.has_marks() => Fit::of(file, position, round.options)?,
            Some(row) if round.inputs.follow => match Sample::of(file, round.options).first_row() {
                now if now == Some(row) => Fit::Same,
                _ if Listed::at(&file.path).is_some_and(|now| now.id == file.id) => Fit::Other,
                _ => Fit::Unsure,
            },
            _ => Fit::Same,
        };
        if fit == Fit::Repacked {
            position.repack(&Sample::of(file, round.options));
        } else if fit != Fit::Same {
            tracked.presence.is_truncated |= fit != Fit::Unsure;
            return Ok(false);
        }
        tracked.seen(file.clone(), round.now);
    }
    tracked.presence.found(if listed.is_some() { Place::Listed } else { Place::Outside });
    listed.into_iter().for_each(|listed| *listed = None);
    Ok(true)
}

/// Whether the handle has more to give. A deleted file is let go once its writer has fallen quiet,
/// and all of it has been read.
fn by_handle<I>(tracked: &mut Tracked<I>, round: Round<'_>) -> io::Result<bool> {
    let Tracked { presence, position, .. } = tracked;
    let Some(handle) = presence.handle.as_ref().filter(|_| !presence.is_truncated) else {
        return Ok(false);
    };
    let metadata = handle.metadata()?;
    presence.is_deleted = is_deleted(&metadata);
    let file = Listed::new(tracked.file.path.clone(), &metadata);
    if file != tracked.file {
        presence.is_truncated = !position.matches(handle)?;
        if presence.is_truncated {
            return Ok(false);
        }
        position.drained &= position.size == file.size;
        (position.size, presence.changed_at, tracked.file) = (file.size, round.now, file);
        tracked.look_again();
    }
    if !(tracked.presence.is_deleted && tracked.presence.is_quiet(round.now) && tracked.is_drained)
    {
        return Ok(true);
    }
    if tracked.position.is_complete() || std::mem::replace(&mut tracked.presence.is_final, true) {
        return Ok(false);
    }
    let path = &tracked.position.path;
    tracing::warn!("{path} was deleted with an unfinished end, which is read as it stands");
    (tracked.cursor, tracked.is_drained) = (None, false);
    Ok(true)
}
