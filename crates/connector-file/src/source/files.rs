//! All the files of one worker: when they are listed, and which it reads next.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::catalog::{Catalog, Round};
use super::plan::{Output, Plan};
use super::position::FilePosition;
use super::presence::Place;
use super::ranges::Share;
use super::tracked::Tracked;
use super::unseen;
use crate::InputError;

/// How many files may be read at once. Followed ones take turns, so that a busy one starves none.
const MAX_OPEN: usize = 32;
/// How many followed files one read may finish. The job looks at every input after each read.
const FILES_A_READ: usize = 64;
/// The pause after a listing is a hundred times as long as the listing, within these bounds.
const PAUSE: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));
/// The job reads a held source again once the others have come nearer, so this is only a safety net.
pub(super) const HELD_WAIT: Duration = Duration::from_secs(1);

/// Which worker a reader is, and what the job needs of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seat {
    pub(super) worker: usize,
    pub(super) workers: usize,
    pub(super) in_order: bool,
}

/// When to read again. Of two, the lower one holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Next {
    Now,
    /// Rows wait, but only in files that have run ahead in event time, or on their way from a bucket.
    Held(Duration),
    After(Duration),
    Never,
}

pub(super) struct Files<T, I> {
    pub(super) plan: Plan<T>,
    catalog: Catalog<I>,
    /// The places in the catalog of the files with rows to read, from the one whose turn it is.
    ready: VecDeque<usize>,
    /// The places of the files that have a cursor.
    open: Vec<usize>,
    /// When followed inputs are listed next.
    next_listing: Option<Instant>,
    are_declared: bool,
    /// How many bytes of this worker's share are left, and how many there are in all.
    left_bytes: u64,
    share_bytes: u64,
}

impl<T, I: Copy> Files<T, I> {
    pub(super) fn open(
        plan: Plan<T>,
        seat: Seat,
        saved: Vec<FilePosition>,
    ) -> Result<Self, InputError> {
        let now = Instant::now();
        let (follow, is_fresh) = (plan.inputs.follow, saved.is_empty());
        // Only a reader that knows every followed file can tell a renamed one from a new one.
        let has_files =
            !follow || seat.worker == 0 && !(plan.inputs.patterns.is_empty() && is_fresh);
        let has_read = saved.iter().any(|it| !it.done.is_empty());
        let mut files = Self {
            plan,
            catalog: Catalog::new(if has_files { saved } else { Vec::new() }, now),
            ready: VecDeque::new(),
            open: Vec::new(),
            next_listing: (follow && has_files).then_some(now + PAUSE.0),
            are_declared: false,
            left_bytes: 0,
            share_bytes: 0,
        };
        if has_files {
            let listing = files.plan.inputs.list(is_fresh || !follow)?;
            files.catalog.update(&listing, round(&files.plan, true, now))?;
            if !files.plan.options.allow_unseen_fields && !has_read {
                unseen::check(&files.plan, &listing)?;
            }
            if !follow {
                files.keep_share(seat);
            }
            files.queue(0);
        }
        Ok(files)
    }

    fn keep_share(&mut self, seat: Seat) {
        self.catalog.tracked.retain_mut(|tracked| {
            let Tracked { position, file, .. } = &*tracked;
            let share =
                Share::new(&position.input, seat.worker, seat.workers, self.plan.block_bytes);
            let share = match seat.in_order || position.decoded || !tracked.is_input() {
                true => share.is_first().then_some(Share::WHOLE),
                false => share.has_any(file.size).then_some(share),
            };
            share.map(|share| tracked.set_share(share)).is_some()
        });
    }

    /// Looks for growth, renames and new files.
    pub(super) fn list_again(
        &mut self,
        now: Instant,
        out: &mut impl Output<T, Input = I>,
    ) -> Result<(), InputError> {
        let began = Instant::now();
        let listing = self.plan.inputs.list(false)?;
        let ended = self.catalog.update(&listing, round(&self.plan, false, now))?;
        // New inputs go first, so that the watermark is held throughout.
        self.declare(out);
        ended.into_iter().for_each(|input| out.remove_input(input));
        let idle = self.catalog.tracked.iter().filter(|it| !it.has_rows_to_read());
        idle.filter_map(|it| it.input).for_each(|input| out.caught_up(input));
        self.queue(self.ready.front().copied().unwrap_or(0));
        self.next_listing = Some(Instant::now() + pause_after(began.elapsed()));
        Ok(())
    }

    fn declare(&mut self, out: &mut impl Output<T, Input = I>) {
        let new = self.catalog.tracked.iter_mut().filter(|it| it.input.is_none() && it.is_input());
        let mut ended = Vec::new();
        for tracked in new {
            let input = *tracked.input.insert(out.add_input(&tracked.position.input));
            ended.extend((tracked.is_drained && !self.plan.inputs.follow).then_some(input));
        }
        ended.into_iter().for_each(|input| out.end_input(input));
        self.are_declared = true;
    }

    /// Lines up the files that have rows, from the place `first` on.
    fn queue(&mut self, first: usize) {
        let tracked = &self.catalog.tracked;
        let places = (0..tracked.len()).map(|step| (first + step) % tracked.len());
        self.ready = places.clone().filter(|&at| tracked[at].has_rows_to_read()).collect();
        self.open = places.filter(|&at| tracked[at].cursor.is_some()).collect();
        let present = tracked.iter().filter(|it| it.is_input() && it.presence.place != Place::Lost);
        self.left_bytes = present.clone().map(|tracked| tracked.left_bytes).sum();
        self.share_bytes = present.map(|tracked| tracked.share_bytes).sum();
    }

    pub(super) fn read(&mut self, out: &mut impl Output<T, Input = I>) -> Result<Next, InputError> {
        if !self.are_declared {
            self.declare(out);
        }
        if self.next_listing.is_some_and(|due| due <= Instant::now()) {
            self.list_again(Instant::now(), out)?;
        }
        let Some(mut turn) = self.whose_turn(out) else {
            let wait = self.next_listing.map(|due| due.saturating_duration_since(Instant::now()));
            return Ok(match self.ready.is_empty() {
                true => wait.map_or(Next::Never, Next::After),
                false => Next::Held(wait.unwrap_or(HELD_WAIT)),
            });
        };
        for _ in 0..FILES_A_READ {
            let goes_on = self.read_one(turn, out)? && self.plan.inputs.follow && out.wanted() > 0;
            let Some(next) = goes_on.then(|| self.whose_turn(out)).flatten() else { break };
            turn = next;
        }
        Ok(Next::Now)
    }

    /// Gives the file at the head of the queue its turn, and says whether that drained it.
    fn read_one(
        &mut self,
        at: usize,
        out: &mut impl Output<T, Input = I>,
    ) -> Result<bool, InputError> {
        let (tracked, follow) = (&mut self.catalog.tracked[at], self.plan.inputs.follow);
        let input = tracked.input.expect("every input is declared before it is read");
        out.select(input);
        let (left, share) = (tracked.left_bytes, tracked.share_bytes);
        tracked.read(&self.plan, out)?;
        self.left_bytes = self.left_bytes + tracked.left_bytes - left;
        self.share_bytes = self.share_bytes + tracked.share_bytes - share;
        if tracked.is_drained {
            self.ready.pop_front();
            if !follow {
                out.end_input(input);
            }
            if !follow || tracked.is_better_closed() {
                tracked.cursor = None;
            }
        } else if follow {
            self.ready.rotate_left(1);
        }
        self.open.retain(|&open| open != at);
        self.open.extend(tracked.cursor.is_some().then_some(at));
        Ok(tracked.is_drained)
    }

    /// Brings the next file to the head of the queue. Files that do not grow are read one after the
    /// other, each until it ends or runs ahead in event time.
    fn whose_turn(&mut self, out: &impl Output<T, Input = I>) -> Option<usize> {
        let tracked = &mut self.catalog.tracked;
        let can_go_on = |at: &usize| !tracked[*at].input.is_some_and(|input| out.is_ahead(input));
        let is_open = |at: &usize| tracked[*at].cursor.is_some();
        let mut next = self.ready.iter().position(can_go_on)?;
        if !is_open(&self.ready[next]) && self.open.len() >= MAX_OPEN {
            // A file that is only ahead will be wanted again, so it is the last resort.
            let drained = self.open.iter().position(|&at| tracked[at].is_drained);
            let other = || self.ready.iter().position(|at| is_open(at) && can_go_on(at));
            match drained.is_none().then(other).flatten() {
                Some(open) => next = open,
                None => tracked[self.open.remove(drained.unwrap_or(MAX_OPEN - 1))].cursor = None,
            }
        }
        self.ready.rotate_left(next);
        self.ready.front().copied()
    }

    #[cfg(test)]
    pub(super) fn postpone_listing(&mut self) {
        self.next_listing = self.next_listing.map(|due| due + Duration::from_secs(3600));
    }

    pub(super) fn positions(&self) -> Vec<FilePosition> {
        self.catalog.tracked.iter().map(|tracked| tracked.position.clone()).collect()
    }

    /// How many bytes of this worker's share are read, and how many there are.
    pub(super) fn progress(&self) -> (u64, u64) {
        (self.share_bytes.saturating_sub(self.left_bytes), self.share_bytes)
    }
}

/// The inputs that have rows beyond `saved`, which are those of a job that has finished.
pub(super) fn unread<T>(
    plan: &Plan<T>,
    saved: Vec<FilePosition>,
) -> Result<Vec<PathBuf>, InputError> {
    let before: HashMap<_, _> =
        saved.iter().map(|it| (it.input.clone(), (it.id, it.size))).collect();
    let (now, listing) = (Instant::now(), plan.inputs.list(false)?);
    let mut catalog = Catalog::<()>::new(saved, now);
    catalog.update(&listing, round(plan, true, now))?;
    let has_more = |Tracked { position, file, .. }: &Tracked<()>| {
        // Packing changes a file's size and id, and not its rows.
        let has_grown = |&(id, size): &_| size != file.size && (id == file.id || !position.decoded);
        !position.is_complete() && before.get(&position.input).is_none_or(has_grown)
    };
    Ok(catalog.tracked.into_iter().filter(has_more).map(|tracked| tracked.file.path).collect())
}

fn round<T>(plan: &Plan<T>, is_restore: bool, now: Instant) -> Round<'_> {
    let Plan { inputs, options, allow_changed_input, .. } = plan;
    Round { inputs, options, allow_changed_input: *allow_changed_input, is_restore, now }
}

pub(super) fn pause_after(listing: Duration) -> Duration {
    (listing * 100).clamp(PAUSE.0, PAUSE.1)
}
