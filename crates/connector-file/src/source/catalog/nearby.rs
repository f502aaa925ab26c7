//! What rotation leaves near a followed log, under names that the inputs do not cover: the file that
//! holds the rest of one that was being read, and generations that came and went unseen.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, DirEntry};
use std::mem;
use std::path::{Path, PathBuf};

use super::{MAX_HELD, Round};
use crate::input::{Listed, file_name, is_passed_over, name_of, rotated_from, shape_of, unpacked};
use crate::source::content::Sample;
use crate::source::position::Skipped;
use crate::source::presence::{Loss, Place};
use crate::source::tracked::Tracked;

/// Whether it is named as an old file of the log that it began as.
pub(super) fn is_rotated<I>(tracked: &Tracked<I>) -> bool {
    let log = file_name(tracked.position.origin());
    rotated_from(&file_name(&tracked.file.path)).any(|it| it == log)
}

/// The unknown files that may belong to a log that has stirred. Each folder is read once, and only
/// such files are looked at. The entries from `known` on are new.
pub(super) fn search<I>(
    tracked: &[Tracked<I>],
    known: usize,
    listing: &[Listed],
    round: Round<'_>,
) -> Vec<Listed> {
    let is_of_a_log = |it: &&Tracked<I>| match it.presence.place {
        Place::Outside => is_rotated(it),
        Place::Gone(_) => round.is_restore,
        _ => true,
    };
    let stirred = tracked.iter().filter(|it| it.presence.is_stirred(round.now)).filter(is_of_a_log);
    let (mut logs, mut inodes) = (HashSet::new(), HashSet::new());
    let (mut folders, mut origins) = (BTreeSet::new(), HashMap::<_, usize>::new());
    if stirred.clone().next().is_none() {
        return Vec::new();
    }
    tracked
        .iter()
        .for_each(|it| *origins.entry(it.position.origin().as_os_str()).or_default() += 1);
    let (mut deep, mut wide) = (BTreeSet::new(), HashMap::<&Path, u64>::new());
    let paths: HashSet<_> = tracked[known..].iter().map(|it| &it.file.path).collect();
    for Tracked { position, file, presence, .. } in stirred {
        let own = [Some(file.folder()), position.origin().parent()].into_iter().flatten();
        logs.extend([file_name(position.origin()), file_name(&file.path)]);
        folders.extend(own.clone());
        inodes.extend(file.id.filter(|_| !presence.has_name()).map(|id| id.inode));
        // Where many files pass, a folder of finished ones can be large, so it takes a sign of a log.
        let is_log = tracked.len() <= MAX_HELD || origins[position.origin().as_os_str()] > 1;
        let is_urgent = presence.place == Place::Lost
            && (!position.is_complete() && position.has_marks()
                || presence.loss == Loss::Replaced
                || paths.contains(&file.path));
        if round.is_restore || is_log || is_urgent {
            deep.extend(own);
        }
        if is_urgent || round.is_restore && presence.place == Place::Lost {
            let since = wide.entry(file.folder()).or_insert(u64::MAX);
            *since = position.since.unwrap_or(0).min(*since);
        }
    }

    let outside = tracked.iter().filter(|it| it.presence.place == Place::Outside);
    folders.extend(outside.clone().filter(|it| is_rotated(it)).map(|it| it.file.folder()));
    deep.extend(wide.keys().filter_map(|folder| folder.parent()));
    let excluded = round.inputs.excluded_folders();
    let below =
        deep.into_iter().flat_map(entries).filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
    let below =
        below.map(|it| it.path()).filter(|it| !is_passed_over(it) && !excluded.contains(it));
    let folders: BTreeSet<PathBuf> = folders.into_iter().map(Path::to_owned).chain(below).collect();

    let seen = listing.iter().chain(outside.map(|it| &it.file));
    let seen: HashSet<_> = seen.map(|file| file.path.as_os_str()).collect();
    let mut found = Vec::new();
    for folder in &folders {
        for entry in entries(folder) {
            let path = entry.path();
            if seen.contains(path.as_os_str()) {
                continue;
            }
            let name = file_name(&path);
            let is_kin = inode_of(&entry).is_some_and(|inode| inodes.contains(&inode))
                || unpacked(&name) != name && logs.contains(unpacked(&name))
                || rotated_from(&name).any(|log| logs.contains(&log));
            // Beside a file that is lost, whatever was written since may be its copy.
            let since = wide.get(folder.as_path()).filter(|_| !is_passed_over(&path));
            if is_kin || since.is_some() {
                let file = Listed::at(&path);
                found.extend(file.filter(|file| is_kin || file.modified.as_ref() >= since));
            }
        }
    }
    found
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn inode_of(entry: &DirEntry) -> Option<u64> {
    #[cfg(unix)]
    return Some(std::os::unix::fs::DirEntryExt::ino(entry));
    #[cfg(not(unix))]
    return entry.metadata().ok().and(None);
}

/// The files that one log has had.
#[derive(Default)]
struct Log {
    path: String,
    /// The place of one of its entries.
    entry: usize,
    /// What was written after this time is the job's to read. `None` if the log is new.
    since: Option<u64>,
    /// How its old files are known to be named.
    shapes: HashSet<String>,
}

/// Decides on the files that [`search`] found and no position took. One that is named as an old
/// file of a log is a missed generation if it was written while the job followed that log. If it is
/// older, it is tracked unread, so that it does not seem new once it is packed. The rest are dropped.
pub(super) fn adopt<I>(
    tracked: &mut [Tracked<I>],
    known: usize,
    dropped: &mut HashSet<usize>,
    round: Round<'_>,
) {
    for Tracked { position, file, .. } in &mut tracked[..known] {
        position.since = position.since.or(file.modified).or(file.id.and_then(|id| id.created));
    }
    let is_found = |at: usize| at >= known && tracked[at].presence.place == Place::Outside;
    let found: Vec<_> =
        (known..tracked.len()).filter(|at| is_found(*at) && !dropped.contains(at)).collect();
    if found.is_empty() {
        return;
    }
    let mut logs = HashMap::<(PathBuf, String), Log>::new();
    for (at, entry) in tracked.iter().enumerate().filter(|(at, _)| !is_found(*at)) {
        let (origin, position) = (entry.position.origin(), &entry.position);
        for folder in [origin.parent(), Some(entry.file.folder())].into_iter().flatten() {
            let log = logs.entry((folder.to_owned(), file_name(origin))).or_default();
            (log.path, log.entry) = (name_of(origin), at);
            if position.skipped != Some(Skipped::Older) {
                log.since = log.since.into_iter().chain(position.since).min();
                log.shapes
                    .extend(is_rotated(entry).then(|| shape_of(&file_name(&entry.file.path))));
            }
        }
    }
    for at in found {
        let Tracked { position, file, .. } = &mut tracked[at];
        let name = file_name(&file.path);
        let log = rotated_from(&name).find_map(|log| {
            // A folder below with a log of its own is not where this one's old files go.
            let above = file.folder().parent().filter(|_| !file.folder().join(&log).exists());
            let mut folders = [file.folder()].into_iter().chain(above);
            folders.find_map(|folder| logs.get(&(folder.to_owned(), log.clone())))
        });
        let Some(log) = log else {
            dropped.insert(at);
            continue;
        };
        position.input.clone_from(&log.path);
        // `app-2.log` may well be another program's log.
        let is_dated = name.bytes().filter(u8::is_ascii_digit).count() >= "20240301".len();
        let is_its = name.starts_with(&file_name(log.path.as_ref()))
            || log.shapes.contains(&shape_of(&name))
            || log.shapes.is_empty() && (position.packed || is_dated);
        if log.since.is_none_or(|since| file.modified < Some(since)) {
            position.skip(Skipped::Older, &Sample::of(file, round.options));
            tracked[at].look_again();
        } else if !is_its {
            dropped.insert(at);
            let path = file.path.clone();
            if log.shapes.is_empty()
                && !mem::replace(&mut tracked[log.entry].presence.has_doubted, true)
            {
                let (path, log) = (path.display(), &log.path);
                tracing::warn!(
                    "{path} is not read; if it is an old file of {log}, add it to the inputs"
                );
            }
        }
    }
}
