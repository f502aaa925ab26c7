//! Decides which file on disk each position belongs to. A restore and each later listing take the
//! same steps:
//!
//! 1. [`locate`]: a file that is where it was, and holds what was read, keeps its position. One that
//!    has lost its name is read on through its handle.
//! 2. Every other file becomes a new entry, and so do those that rotation may have left [`nearby`].
//! 3. [`clues`]: a position without a file takes over an unread entry that holds its text, if their
//!    history says that the one became the other. Equal text alone is never enough.
//! 4. An unread entry waits while it may be a copy in the making of a file that is still there.
//! 5. A position that has stayed without a file is given up, with what that calls for.
//!
//! ```text
//! Listed <-> Outside -> Held -> Lost -> Gone -> forgotten
//!    ^----------^---------'-------'------'      (step 3)
//! ```
//!
//! Invariant: a position is never applied to a file that lacks the text that was read.

mod clues;
mod locate;
mod nearby;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use clues::Unread;
use holdpoint_formats::Refusal;

use super::content::Sample;
use super::position::FilePosition;
use super::presence::{Loss, Place, Presence};
use super::tracked::Tracked;
use crate::input::{Inputs, Listed, Unplaced, name_of};
use crate::{InputError, ReadOptions, Setting};

/// A file is remembered until this many others have gone after it. Those that go together are
/// remembered together, however many they are.
pub(super) const REMEMBERED: usize = 64;
/// How many followed files are kept open: those that were written last.
pub(super) const MAX_HELD: usize = 128;

/// One listing, and what the source was told.
#[derive(Clone, Copy)]
pub(super) struct Round<'a> {
    pub(super) inputs: &'a Inputs,
    pub(super) options: &'a ReadOptions,
    pub(super) allow_changed_input: bool,
    pub(super) is_restore: bool,
    pub(super) now: Instant,
}

pub(super) struct Catalog<I> {
    pub(super) tracked: Vec<Tracked<I>>,
    /// How many files have gone.
    gone: usize,
    /// The time in the newest name of an input, in microseconds.
    last_name: u128,
}

impl<I> Catalog<I> {
    pub(super) fn new(saved: Vec<FilePosition>, now: Instant) -> Self {
        let restore = |position: FilePosition| {
            let file = Listed::remembered(&position.path, position.id, position.size);
            let place = if position.gone { Place::Gone(0) } else { Place::Listed };
            Tracked::new(position, file, Presence::new(place, now))
        };
        let tracked = FilePosition::merge(saved).into_iter().map(restore).collect();
        Self { tracked, gone: 0, last_name: 0 }
    }

    /// Brings every entry up to date with `listing`, and returns the inputs that are no more.
    pub(super) fn update(
        &mut self,
        listing: &[Listed],
        round: Round<'_>,
    ) -> Result<Vec<I>, InputError> {
        let (known, follow) = (self.tracked.len(), round.inputs.follow);
        let new = locate::all(&mut self.tracked, listing, round)?;
        self.admit(new, Place::Listed, round);
        if follow {
            let nearby = nearby::search(&self.tracked, known, listing, round);
            self.admit(nearby, Place::Outside, round);
        }
        let has_missing = self.tracked.iter().any(|it| !it.presence.has_name());
        for tracked in self.tracked.iter_mut().filter(|_| follow || has_missing) {
            let Tracked { position, file, presence, .. } = tracked;
            if position.first_row.is_none()
                && presence.changed_at == round.now
                && presence.has_name()
            {
                let sample = Sample::of(file, round.options);
                (position.first_row, position.packed) = (sample.first_row(), sample.is_packed);
            }
        }

        let is_restless = |it: &Tracked<I>| it.presence.waits || !it.presence.is_quiet(round.now);
        let mut dropped = HashSet::new();
        if (follow || has_missing)
            && self.tracked.iter().any(|it| is_restless(it) || it.presence.is_missing())
        {
            self.tracked.iter_mut().for_each(|it| it.presence.waits = false);
            let mut unread = Unread::among(&self.tracked, known, dropped);
            unread.hand_over(&mut self.tracked, round)?;
            if follow {
                nearby::adopt(&mut self.tracked, known, &mut unread.dropped, round);
                self.hold();
                if !unread.dropped.is_empty() {
                    unread = Unread::among(&self.tracked, known, unread.dropped);
                }
                unread.hold_back_copies(&mut self.tracked, round)?;
            }
            dropped = unread.dropped;
        }
        self.name_new(known, &dropped, round);
        self.give_up(&mut dropped, round)?;

        let ended = self.tracked.iter_mut().enumerate();
        let ended = ended.filter(|(at, it)| dropped.contains(at) || !it.is_input());
        let ended = ended.filter_map(|(_, it)| it.input.take()).collect();
        let (known, mut places) = (known - dropped.iter().filter(|at| **at < known).count(), 0..);
        self.tracked.retain(|_| places.next().is_some_and(|at| !dropped.contains(&at)));
        // A log's old files go first, the oldest at the head.
        self.tracked[known..].sort_by_key(|it| match it.presence.place {
            Place::Outside => it.file.modified,
            _ => Some(u64::MAX),
        });
        Ok(ended)
    }

    /// Adds entries for those of `files` that are not another name of a known one.
    fn admit(&mut self, mut files: Vec<Listed>, place: Place, round: Round<'_>) {
        if files.is_empty() {
            return;
        }
        let named = self.tracked.iter().filter(|it| it.presence.has_name());
        let mut ids: HashSet<_> = named.filter_map(|it| it.file.unique_id()).collect();
        files.retain(|file| file.unique_id().is_none_or(|id| ids.insert(id)));
        let is_from_start = round.is_restore && self.tracked.is_empty();
        self.tracked.extend(files.into_iter().map(|file| {
            let presence = Presence { is_from_start, ..Presence::new(place, round.now) };
            Tracked::new(FilePosition::new(name_of(&file.path), &file), file, presence)
        }));
    }

    /// Gives each new entry a name that no other input has had.
    fn name_new(&mut self, known: usize, dropped: &HashSet<usize>, round: Round<'_>) {
        let (old, new) = self.tracked.split_at_mut(known);
        let taken = old.iter().filter(|_| round.is_restore).map(|it| &it.position.input);
        let taken: HashSet<_> = taken.collect();
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        for (_, tracked) in (known..).zip(new).filter(|(at, _)| !dropped.contains(at)) {
            let Tracked { position, file, .. } = tracked;
            if round.inputs.follow {
                self.last_name = now.max(self.last_name + 1);
                position.input = format!("{}@{}", position.input, self.last_name);
                position.since = file.modified;
            }
            while taken.contains(&position.input) {
                position.input.push('+');
            }
        }
    }

    /// Keeps the files open that are likeliest to have rows when they go.
    fn hold(&mut self) {
        let is_wanted = |it: &&mut Tracked<I>| it.is_input() && it.presence.is_there();
        let mut files: Vec<_> = self.tracked.iter_mut().filter(is_wanted).collect();
        if files.len() > MAX_HELD {
            let (_, last, others) = files.select_nth_unstable_by_key(MAX_HELD, |it| {
                let is_needed = it.presence.place == Place::Held
                    && (it.presence.is_deleted || !it.position.is_complete());
                Reverse((is_needed, it.file.modified, it.presence.handle.is_some()))
            });
            for tracked in others.iter_mut().chain([last]) {
                tracked.presence.handle = None;
            }
        }
        for Tracked { presence, file, .. } in files.into_iter().take(MAX_HELD) {
            if presence.handle.is_none() && presence.has_name() {
                // A file that cannot be opened is reported when its turn comes.
                presence.handle = file.open().ok().flatten();
            }
        }
    }

    /// Ends the search for the positions that have been lost for long enough.
    fn give_up(
        &mut self,
        dropped: &mut HashSet<usize>,
        round: Round<'_>,
    ) -> Result<(), InputError> {
        let (mut gone, mut unseen) = (Vec::new(), Vec::new());
        for (at, tracked) in self.tracked.iter().enumerate() {
            let Tracked { position, presence, .. } = tracked;
            let is_due = !round.inputs.follow || presence.is_quiet(round.now);
            if presence.place == Place::Lost && is_due && !dropped.contains(&at) {
                report(position, presence, round)?;
                if presence.loss == Loss::WhileDown && position.is_complete() {
                    unseen.push(&position.path);
                }
                let may_return = presence.loss != Loss::Replaced && !presence.is_truncated;
                // Even an empty log is worth remembering, for the time since which it was followed.
                match position.is_complete() && may_return {
                    true => gone.push(at),
                    false => _ = dropped.insert(at),
                }
            }
        }
        if let Some((path, others)) = unseen.split_first() {
            let others = match others.len() {
                0 => String::new(),
                count => format!(", as did {count} more files"),
            };
            tracing::warn!(
                "{path} went while the job was down{others}; any rows that were added after the \
                 checkpoint are lost"
            );
        }
        self.gone += gone.len();
        for at in gone {
            let Tracked { position, presence, .. } = &mut self.tracked[at];
            (position.gone, presence.place) = (true, Place::Gone(self.gone));
        }
        let is_old = |it: &Tracked<I>| matches!(it.presence.place, Place::Gone(count) if self.gone - count >= REMEMBERED);
        dropped.extend((0..self.tracked.len()).filter(|&at| is_old(&self.tracked[at])));
        Ok(())
    }
}

/// Stops or warns if rows may be lost or repeated with this file.
fn report(
    position: &FilePosition,
    presence: &Presence,
    round: Round<'_>,
) -> Result<(), InputError> {
    let path = &position.path;
    let cause = match presence.loss {
        _ if position.skipped.is_some() => return Ok(()),
        Loss::Harmless => return Ok(()),
        Loss::Replaced => {
            "it was truncated, edited or replaced after part of it was read, and no copy of that \
             part is near it; put back what was read"
        }
        _ if !position.is_complete() && !position.done.is_empty() => {
            "it was read only in part, and is gone or no longer among the inputs; put it back"
        }
        loss => {
            if !position.is_complete() {
                tracing::warn!("{path} is gone or was overwritten, and its rows went unread");
            } else if loss == Loss::Recreated {
                tracing::warn!("{path} was read to its end and replaced; the new file counts anew");
            } else if presence.is_truncated {
                tracing::warn!(
                    "{path} was overwritten; any rows that were added just before are lost"
                );
            } else {
                tracing::info!("{path} was read, and is gone");
            }
            return Ok(());
        }
    };
    if !round.allow_changed_input {
        return Err(Refusal::new(cause).without(Setting::AllowChangedInput).of(Path::new(path)));
    }
    tracing::warn!("{path} has changed or is gone; its position is forgotten");
    Ok(())
}
