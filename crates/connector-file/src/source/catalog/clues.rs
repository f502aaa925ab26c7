//! Tells a file that continues another from one that only has the same rows.
//!
//! Content says whether an unread file *can* stand for a known one. History says whether it *does*:
//! each thing that may have happened to the known file is a [`Link`], and gives clues to what it
//! would have become.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use holdpoint_formats::Refusal;

use super::{Round, nearby};
use crate::input::{FileId, PACKED_ENDINGS, Unplaced, file_name, rotated_from, unpacked};
use crate::source::content::{Fit, Sample};
use crate::source::position::{FilePosition, Skipped};
use crate::source::presence::{Loss, Place};
use crate::source::tracked::Tracked;
use crate::{InputError, Setting};

/// How one file may have become another. Surer ones go first, for all positions, so that a weak one
/// cannot take another's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Link {
    Renamed,
    /// Packed or unpacked, under a name that says so.
    Repacked,
    /// Replaced in one step, or between two runs copied to another folder.
    SameName,
    /// Packed under any name.
    Packed,
    /// Copied under a name that rotation gives.
    Rotated,
    /// Copied under any name: before it was truncated, or between two runs that do not follow.
    Copied,
}

const LINKS: [Link; 6] =
    [Link::Renamed, Link::Repacked, Link::SameName, Link::Packed, Link::Rotated, Link::Copied];

#[derive(Debug, PartialEq, Eq, Hash)]
enum Clue {
    Id(FileId),
    Path(String),
    Name(String),
    Size(u64),
    NamedAfter {
        name: String,
        packed: bool,
    },
    /// `None` stands for any row.
    FirstRow {
        hash: Option<u64>,
        packed: bool,
    },
}

impl Link {
    fn clues<I>(self, known: &Tracked<I>, round: Round<'_>) -> Vec<Clue> {
        let Tracked { position, file, presence, .. } = known;
        let (follow, is_plain) = (round.inputs.follow, !position.is_packed());
        let is_gone = matches!(presence.place, Place::Gone(_));
        let first_row = |packed| vec![Clue::FirstRow { hash: position.first_row, packed }];
        let named_after = |packed| -> Vec<_> {
            let (name, log) = (file_name(&file.path), file_name(position.origin()));
            let log = as_log(&log).to_owned();
            let log = (log != name).then_some(log);
            [name].into_iter().chain(log).map(|name| Clue::NamedAfter { name, packed }).collect()
        };
        match self {
            Self::Renamed => position.id.map(Clue::Id).into_iter().collect(),
            Self::Repacked if is_plain => named_after(true),
            Self::Repacked => {
                let paths = [""].into_iter().chain(PACKED_ENDINGS);
                let paths = paths.map(|ending| format!("{}{ending}", unpacked(&position.path)));
                paths.filter(|path| *path != position.path).map(Clue::Path).collect()
            }
            Self::SameName if round.is_restore => {
                let name = file_name(position.path.as_ref());
                vec![Clue::Path(position.path.clone()), Clue::Name(name)]
            }
            Self::SameName if presence.stirred_at == round.now && !is_gone => {
                vec![Clue::Path(position.path.clone())]
            }
            Self::Packed if is_plain => first_row(true),
            Self::Rotated if follow => {
                let same = nearby::is_rotated(known).then(|| Clue::Name(file_name(&file.path)));
                is_plain.then(|| named_after(false)).into_iter().flatten().chain(same).collect()
            }
            Self::Copied if follow && presence.is_truncated => first_row(false),
            Self::Copied if !follow && position.has_marks() => vec![Clue::Size(position.size)],
            _ => Vec::new(),
        }
    }
}

/// The entries of which no row has been read, by the clues that lead to them.
pub(super) struct Unread {
    by_clue: HashMap<Clue, Vec<usize>>,
    first_rows: HashSet<Option<u64>>,
    /// The entries from this place on are new.
    known: usize,
    /// The entries that are to go, most because another has taken their file.
    pub(super) dropped: HashSet<usize>,
}

impl Unread {
    pub(super) fn among<I>(tracked: &[Tracked<I>], known: usize, dropped: HashSet<usize>) -> Self {
        let is_unread = |Tracked { position, presence, .. }: &Tracked<I>| {
            let is_copy = position.skipped == Some(Skipped::Copy) && position.done.is_empty();
            presence.has_name() && (is_copy || !position.has_marks() && position.skipped.is_none())
        };
        let mut places: Vec<_> = (0..tracked.len())
            .filter(|at| is_unread(&tracked[*at]) && !dropped.contains(at))
            .collect();
        // Of several copies, the last one has the most rows.
        places.sort_by_key(|&at| {
            tracked[at].position.skipped.map(|_| Reverse(tracked[at].file.modified))
        });
        let (mut by_clue, mut first_rows) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for at in places {
            let Tracked { position, file, .. } = &tracked[at];
            // A copy that stayed beside its original is the last resort, packed or not.
            let (name, packed) =
                (file_name(&file.path), position.packed && position.skipped.is_none());
            let logs = (unpacked(&name) != name).then(|| unpacked(&name).to_owned());
            let logs = logs.into_iter().chain(rotated_from(&name));
            let hashes = [None].into_iter().chain(position.first_row.map(Some));
            let clues = (logs.map(|name| Clue::NamedAfter { name, packed }))
                .chain(hashes.map(|hash| Clue::FirstRow { hash, packed }))
                .chain(file.id.map(Clue::Id))
                .chain([Clue::Path(position.path.clone()), Clue::Name(name.clone())])
                .chain([Clue::Size(file.size)]);
            clues.for_each(|clue| by_clue.entry(clue).or_default().push(at));
            first_rows.insert(position.first_row);
        }
        Self { by_clue, first_rows, known, dropped }
    }

    /// The entries that `link` may lead to from the one `at` this place, whether or not they are taken.
    fn linked<I>(
        &self,
        tracked: &[Tracked<I>],
        at: usize,
        link: Link,
        round: Round<'_>,
    ) -> Vec<usize> {
        let first_row = tracked[at].position.first_row;
        let clues = link.clues(&tracked[at], round);
        let found = clues.iter().filter_map(|clue| self.by_clue.get(clue)).flatten().copied();
        let may_be_it = |&other: &usize| match link {
            Link::Renamed => true,
            // An entry that was there before is a file of its own.
            Link::SameName => other >= self.known && tracked[other].file.id != tracked[at].file.id,
            _ => first_row.is_none() || first_row == tracked[other].position.first_row,
        };
        found.filter(|&other| other != at).filter(may_be_it).collect()
    }

    /// Gives each position that lacks a file the entry that continues it.
    pub(super) fn hand_over<I>(
        &mut self,
        tracked: &mut [Tracked<I>],
        round: Round<'_>,
    ) -> Result<(), InputError> {
        let is_seeking = |it: &Tracked<I>| !it.presence.has_name() || is_left_out(it, round);
        let seeking = (0..self.known).filter(|&at| is_seeking(&tracked[at]));
        let (mut read, unread): (Vec<_>, Vec<_>) =
            seeking.partition(|&at| tracked[at].position.has_marks());
        read.sort_by_key(|&at| tracked[at].position.gone);
        for link in LINKS {
            let mut left = Vec::new();
            for at in read {
                let may_link = link == Link::SameName || !tracked[at].presence.has_name();
                let is_found = may_link && self.follow_link(tracked, at, link, round)?;
                left.extend((!is_found || is_left_out(&tracked[at], round)).then_some(at));
            }
            read = left;
        }
        for at in read {
            if !self.settle_for_shorter(tracked, at, round)? {
                self.judge_loss(tracked, at, round);
            }
        }
        unread.into_iter().for_each(|at| self.look_for_unread(tracked, at, round));
        Ok(())
    }

    /// Whether `link` leads to a file that holds what was read.
    fn follow_link<I>(
        &mut self,
        tracked: &mut [Tracked<I>],
        at: usize,
        link: Link,
        round: Round<'_>,
    ) -> Result<bool, InputError> {
        for other in self.linked(tracked, at, link, round) {
            let (known @ Tracked { position, presence, .. }, new) = (&tracked[at], &tracked[other]);
            // An old generation that expires is not the copy that came after it.
            let is_later = link == Link::Rotated
                && nearby::is_rotated(known)
                && !file_name(&new.file.path).starts_with(&file_name(&known.file.path));
            // Long after a file has gone, an input with its rows is a file of its own.
            let is_stale = position.gone
                && (new.presence.is_quiet(round.now)
                    || link == Link::Rotated && new.presence.place == Place::Listed);
            if self.dropped.contains(&other) || is_later || is_stale {
                continue;
            }
            // A handle may have rows that no copy has, so it is read to its end first.
            match link {
                _ if presence.place != Place::Held => {}
                Link::Renamed => {}
                Link::Repacked if position.first_row.is_some() => return Ok(true),
                Link::SameName if presence.is_deleted => {}
                _ => return Ok(false),
            }
            match Fit::of(&new.file, position, round.options)? {
                Fit::Same => {}
                Fit::Repacked => {
                    let sample = Sample::of(&new.file, round.options);
                    if sample.text.is_empty() {
                        tracked[other].presence.waits = true;
                        continue;
                    }
                    tracked[at].position.repack(&sample);
                }
                Fit::Unsure if round.inputs.follow => {
                    tracked[other].presence.waits |= !new.presence.is_quiet(round.now);
                    continue;
                }
                // Release 1 kept no marks of an archive's text.
                _ if link == Link::Repacked
                    && position.is_packed()
                    && position.text_marks.is_empty()
                    && !round.allow_changed_input =>
                {
                    let cause = format!(
                        "it seems to be {} unpacked, which an earlier release read; pack it again",
                        file_name(&known.file.path)
                    );
                    let refusal = Refusal::new(cause).without(Setting::AllowChangedInput);
                    return Err(refusal.of(&new.file.path));
                }
                _ => continue,
            }
            self.take(tracked, at, other, round);
            return Ok(true);
        }
        Ok(false)
    }

    /// Takes a rotated copy that ends before the position: the job read rows that the rotation dropped.
    fn settle_for_shorter<I>(
        &mut self,
        tracked: &mut [Tracked<I>],
        at: usize,
        round: Round<'_>,
    ) -> Result<bool, InputError> {
        let Tracked { position, presence, .. } = &tracked[at];
        if !round.inputs.follow
            || presence.place != Place::Lost
            || position.first_row.is_none()
            || !(presence.is_truncated || presence.is_quiet(round.now))
        {
            return Ok(false);
        }
        let copies =
            [Link::Repacked, Link::Rotated].map(|link| self.linked(tracked, at, link, round));
        for other in copies.concat().into_iter().filter(|other| !self.dropped.contains(other)) {
            let file = &tracked[other].file;
            if Fit::of(file, position, round.options)? == Fit::Shorter {
                if !position.is_complete() && !presence.is_truncated {
                    let (path, copy) = (&position.path, file.path.display());
                    tracing::warn!("{path} is gone with unread rows, which {copy} does not have");
                }
                let sample = Sample::of(file, round.options);
                let reason = position.skipped.unwrap_or(Skipped::Copy);
                tracked[at].position.skip(reason, &sample);
                self.take(tracked, at, other, round);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn take<I>(&mut self, tracked: &mut [Tracked<I>], at: usize, other: usize, round: Round<'_>) {
        self.dropped.insert(other);
        let (file, place) = (tracked[other].file.clone(), tracked[other].presence.place);
        let (FilePosition { first_row, packed, .. }, waits) =
            (&tracked[other].position, tracked[other].presence.waits);
        let (first_row, packed) = (*first_row, *packed);
        let known = &mut tracked[at];
        if known.position.first_row.is_none() {
            (known.position.first_row, known.position.packed) = (first_row, packed);
        }
        if known.presence.is_truncated && round.inputs.follow && file.id != known.file.id {
            tracing::warn!(
                "{} was truncated, and is read on in {}; any rows that were written between the \
                 copy and the truncation may be lost",
                known.position.path,
                file.path.display()
            );
        }
        known.position.gone = false;
        known.presence.waits = waits && !known.position.has_marks();
        known.presence.found(place);
        known.file.forget_time();
        known.seen(file, round.now);
    }

    /// Notes what it will mean if the position stays without a file.
    fn judge_loss<I>(&self, tracked: &mut [Tracked<I>], at: usize, round: Round<'_>) {
        let known @ Tracked { position, presence, file, .. } = &tracked[at];
        if !presence.is_missing() || position.skipped.is_some() {
            return;
        }
        let mut new = self.by_clue.get(&Clue::Path(position.path.clone())).into_iter().flatten();
        let new = new.find(|other| !self.dropped.contains(other)).copied();
        let is_alike = new.is_some_and(|new| tracked[new].position.first_row == position.first_row);
        let name = file_name(&file.path);
        let is_old = round.inputs.follow
            && position.is_complete()
            && (nearby::is_rotated(known) || rotated_from(&name).any(|log| name.starts_with(&log)));
        let loss = match (new, presence.place) {
            _ if presence.stirred_at != round.now => presence.loss,
            (Some(_), Place::Held) if is_alike && file.path.as_os_str() == &*position.path => {
                Loss::Replaced
            }
            (Some(_), Place::Held) => Loss::Recreated,
            (Some(_), _) if is_alike || !is_old => Loss::Replaced,
            _ if is_old => Loss::Harmless,
            _ if round.is_restore && round.inputs.follow && !position.is_packed() => {
                Loss::WhileDown
            }
            _ => Loss::Deleted,
        };
        tracked[at].presence.loss = loss;
        if let Some(new) = new.filter(|_| loss == Loss::Replaced && round.inputs.follow) {
            tracked[new].presence.waits = true;
        }
    }

    /// An unread position has nothing to hand over. It only need not be mourned if its rows are near.
    fn look_for_unread<I>(&mut self, tracked: &mut [Tracked<I>], at: usize, round: Round<'_>) {
        let Tracked { position, presence, .. } = &tracked[at];
        let is_alike = |other: &usize| {
            position.first_row.is_none_or(|row| Some(row) == tracked[*other].position.first_row)
        };
        let find = |link| self.linked(tracked, at, link, round).into_iter().find(is_alike);
        if presence.has_name() {
            self.dropped.extend(find(Link::SameName).map(|_| at));
        } else if let Some(other) = find(Link::Renamed).filter(|it| !self.dropped.contains(it)) {
            self.take(tracked, at, other, round);
            if is_left_out(&tracked[at], round) {
                self.look_for_unread(tracked, at, round);
            }
        } else if presence.place == Place::Lost {
            // A log that was empty says nothing of the file that has its name now.
            let is_telling = position.first_row.is_some() || !round.inputs.follow;
            let mut links = LINKS.into_iter().filter(|link| match link {
                Link::SameName | Link::Packed | Link::Copied => is_telling,
                _ => true,
            });
            if links.any(|link| find(link).is_some()) {
                self.dropped.insert(at);
            } else if round.is_restore && round.inputs.follow {
                tracked[at].presence.loss = Loss::WhileDown;
            }
        }
    }

    /// Has each unread entry wait that may be a copy in the making, of a file that has yet to be
    /// truncated or deleted. If both stay, the entry is a file of its own, unless it is named as a copy.
    pub(super) fn hold_back_copies<I>(
        &self,
        tracked: &mut [Tracked<I>],
        round: Round<'_>,
    ) -> Result<(), InputError> {
        let mut unchecked = HashSet::new();
        for at in (0..tracked.len()).filter(|at| !self.dropped.contains(at)) {
            let Tracked { position, presence, .. } = &tracked[at];
            let has_likes =
                position.first_row.is_none() || self.first_rows.contains(&position.first_row);
            let is_active = presence.handle.is_some() || presence.place == Place::Lost;
            // A copy that is still empty could fill and go unchecked, and be read through its handle.
            let clues = is_active.then(|| Link::Rotated.clues(&tracked[at], round));
            let named = clues.iter().flatten().filter_map(|clue| self.by_clue.get(clue)).flatten();
            let empty =
                named.filter(|&&other| other != at && tracked[other].position.first_row.is_none());
            unchecked.extend(empty.copied());
            if position.gone || !has_likes {
                continue;
            }
            // Any name could be any file's archive, so only the files that are written to are compared.
            let any_name = (is_active && position.first_row.is_some()).then_some(Link::Packed);
            for link in [Link::Repacked, Link::Rotated].into_iter().chain(any_name) {
                for other in self.linked(tracked, at, link, round) {
                    if tracked[other].position.skipped.is_none() {
                        compare(tracked, at, other, link, round)?;
                    }
                }
            }
        }
        for (at, entry) in tracked.iter_mut().enumerate() {
            if entry.presence.waits || !entry.is_input() || unchecked.contains(&at) {
                entry.presence.handle = None;
            }
        }
        Ok(())
    }
}

/// Between two runs the inputs may have been pointed at a copy, which goes before the original.
fn is_left_out<I>(tracked: &Tracked<I>, round: Round<'_>) -> bool {
    round.is_restore
        && tracked.presence.place == Place::Outside
        && file_name(tracked.position.origin()) == file_name(&tracked.file.path)
}

/// logrotate's `renamecopy` copies a log from a temporary name.
fn as_log(name: &str) -> &str {
    name.strip_suffix(".tmp").unwrap_or(name)
}

/// Decides whether the unread entry at `other` is a copy of the one at `at`, or may become its heir.
fn compare<I>(
    tracked: &mut [Tracked<I>],
    at: usize,
    other: usize,
    link: Link,
    round: Round<'_>,
) -> Result<(), InputError> {
    let (known, new) = (&tracked[at], &tracked[other]);
    let (name, new_name) = (file_name(&known.file.path), file_name(&new.file.path));
    let is_after_name =
        unpacked(&new_name) == name || rotated_from(&new_name).any(|it| it == as_log(&name));
    // Two unread generations must not wait for each other.
    let is_peer =
        !known.position.has_marks() && known.presence.has_name() && nearby::is_rotated(known);
    if is_peer && !is_after_name && link != Link::Packed {
        return Ok(());
    }
    if !known.presence.has_name() {
        let is_going = known.presence.place == Place::Lost || known.presence.is_deleted;
        let waits = is_going || !new.presence.is_quiet(round.now);
        tracked[other].presence.waits |= waits;
        return Ok(());
    }
    // The original is looked at last, so a truncation in between shows.
    let [copy, original] = [new, known].map(|it| Sample::of(&it.file, round.options));
    let length = copy.text.len().min(original.text.len());
    let has_changed = original.first_row() != known.position.first_row;
    if !has_changed && (length == 0 || copy.text[..length] != original.text[..length]) {
        return Ok(());
    }
    let is_settled = new.presence.is_quiet(round.now)
        && (known.position.has_marks() || link == Link::Packed || known.is_drained)
        && (known.presence.is_quiet(round.now) || !known.position.is_packed());
    if has_changed || !is_settled {
        let presence = &mut tracked[other].presence;
        presence.waits = true;
        presence.loss = if link == Link::Packed { presence.loss } else { Loss::Harmless };
        return Ok(());
    }
    // `a-2.csv` beside `a.csv` is a name that people give, and `a.csv.2` one that rotation does.
    let is_named_as_copy = new.presence.place == Place::Outside
        || new.file.path.starts_with(known.file.folder())
            && [as_log(unpacked(&name)), &file_name(known.position.origin())]
                .iter()
                .any(|it| new_name.starts_with(it));
    // A copy is written while its original has the name that it is called after.
    let born =
        known.file.id.and_then(|id| id.created).into_iter().chain(known.position.since).min();
    let is_of_its_time = new.file.modified >= born
        && (is_after_name
            || unpacked(&name) == unpacked(&new_name)
            || new.file.modified <= known.file.modified);
    if link != Link::Packed
        && is_named_as_copy
        && is_of_its_time
        && !new.presence.is_from_start
        && known.position.has_marks()
        && Fit::of(&new.file, &known.position, round.options)? != Fit::Other
    {
        tracing::warn!("{} is a copy of {name}, so it is not read", new.file.path.display());
        tracked[other].position.skip(Skipped::Copy, &copy);
        tracked[other].look_again();
    }
    Ok(())
}
