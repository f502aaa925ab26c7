//! All the files of one worker: which it has, and which it reads next.

use std::collections::HashSet;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use holdpoint_formats::Refusal;

use super::gone::Gone;
use super::identity::{Known, Matching, Rules, match_files};
use super::pace::Pace;
use super::plan::{Output, Plan};
use super::position::FilePosition;
use super::ranges::Share;
use super::tracked::Tracked;
use super::{rotation, unseen};
use crate::InputError;
use crate::error::Unplaced;
use crate::input::{Listed, name_of};

/// How many files may be open at once. Followed ones take turns, so that a busy one starves none.
const MAX_OPEN: usize = 32;
const LISTING_ATTEMPTS: usize = 20;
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
    tracked: Vec<Tracked<I>>,
    gone: Gone,
    /// The place in `tracked` of the file whose turn it is.
    turn: usize,
    /// When followed inputs are listed next.
    next_listing: Option<Instant>,
    pace: Pace,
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
        let mut files = Self {
            plan,
            tracked: Vec::new(),
            gone: Gone::default(),
            turn: 0,
            next_listing: None,
            pace: Pace::default(),
            are_declared: false,
            left_bytes: 0,
            share_bytes: 0,
        };
        // Only a reader that knows every followed file can tell a renamed one from a new one.
        if !files.plan.inputs.follow {
            files.restore(seat, saved)?;
        } else if seat.worker == 0 && (!files.plan.inputs.patterns.is_empty() || !saved.is_empty())
        {
            files.restore(Seat { workers: 1, ..seat }, saved)?;
            files.next_listing = Some(Instant::now() + files.pace.after(Duration::ZERO));
        }
        Ok(files)
    }

    fn restore(&mut self, seat: Seat, saved: Vec<FilePosition>) -> Result<(), InputError> {
        let mut saved = FilePosition::merge(saved);
        // A file that went may be back as a copy, but only one that no other position takes.
        saved.sort_by_key(|position| position.gone);
        let must_exist = saved.is_empty() || !self.plan.inputs.follow;
        let has_read = saved.iter().any(|it| !it.done.is_empty());
        let taken: HashSet<String> = saved.iter().map(|it| it.input.clone()).collect();
        let known: Vec<Known<'_>> = saved.iter().map(|position| (position, None)).collect();
        let Matching { files, new } = self.list(&known, must_exist)?;
        if !self.plan.options.allow_unseen_fields && !has_read {
            let all: Vec<Listed> = files.iter().flatten().chain(&new).cloned().collect();
            unseen::check(&self.plan, &all)?;
        }
        let (mut all, mut gone) = (Vec::new(), Vec::new());
        for (position, file) in saved.into_iter().zip(files) {
            match file {
                Some(file) => all.push((FilePosition { gone: false, ..position }, file)),
                None => gone.push(position),
            }
        }
        self.gone.add(gone);
        for file in new {
            all.push((self.start_of(&file, &taken)?, file));
        }
        if seat.worker != 0 {
            self.gone = Gone::default();
        }
        let mine = all.into_iter().filter_map(|(position, file)| {
            let share =
                Share::new(&position.input, seat.worker, seat.workers, self.plan.block_bytes);
            let share = match seat.in_order || position.decoded {
                true => share.is_first().then_some(Share::WHOLE),
                false => share.has_any(file.size).then_some(share),
            };
            Some(Tracked::new(position, file, share?))
        });
        self.tracked = mine.collect();
        self.measure();
        Ok(())
    }

    fn list(&self, known: &[Known<'_>], must_exist: bool) -> Result<Matching, InputError> {
        let Plan { inputs, allow_changed_input, .. } = &self.plan;
        let rules = Rules { follow: inputs.follow, allow_changed_input: *allow_changed_input };
        for _ in 0..LISTING_ATTEMPTS {
            if let Some(mut matching) = match_files(known, inputs.list(must_exist)?, rules)? {
                if rules.follow {
                    matching.new.splice(..0, rotation::missed(known, &matching));
                }
                if !rules.allow_changed_input {
                    // Inputs that are not followed may hold a copy beside its original from the start.
                    let originals = known.iter().zip(&matching.files);
                    let originals = originals.filter(|(_, file)| rules.follow || file.is_none());
                    let originals =
                        originals.map(|(known, _)| known.0).chain(self.gone.positions());
                    rotation::refuse_copies(originals, known, &matching, &self.plan.options)?;
                }
                return Ok(matching);
            }
        }
        Err(Refusal::new("its files are renamed faster than they can be listed")
            .of(&inputs.patterns[0]))
    }

    /// The position of a file that is back, or else a new one under a name that no other has had.
    fn start_of(
        &mut self,
        file: &Listed,
        taken: &HashSet<String>,
    ) -> Result<FilePosition, InputError> {
        if let Some(position) = self.gone.take(file)? {
            return Ok(position);
        }
        let mut name = name_of(&file.path);
        if self.plan.inputs.follow {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
            name = format!("{name}@{}", now.as_micros());
        }
        while taken.contains(&name) {
            name.push('+');
        }
        Ok(FilePosition::new(name, file))
    }

    /// Looks for growth, renames and new files.
    pub(super) fn list_again(
        &mut self,
        out: &mut impl Output<T, Input = I>,
    ) -> Result<(), InputError> {
        let began = Instant::now();
        let known: Vec<Known<'_>> =
            self.tracked.iter().map(|tracked| (&tracked.position, Some(&tracked.file))).collect();
        let Matching { files, new } = self.list(&known, false)?;
        let (mut files, mut ended, mut gone) = (files.into_iter(), Vec::new(), Vec::new());
        self.tracked.retain_mut(|tracked| {
            let Some(file) = files.next().flatten() else {
                ended.extend(tracked.input);
                gone.push(tracked.position.clone());
                return false;
            };
            tracked.seen(file);
            true
        });
        self.gone.add(gone);
        for file in new {
            let position = self.start_of(&file, &HashSet::new())?;
            self.tracked.push(Tracked::new(position, file, Share::WHOLE));
        }
        // New inputs go first, so that the watermark is held throughout.
        self.declare(out);
        ended.into_iter().for_each(|input| out.end_input(input));
        for tracked in self.tracked.iter().filter(|tracked| tracked.is_drained) {
            out.caught_up(tracked.input.expect("every input has just been declared"));
        }
        self.measure();
        self.next_listing = Some(Instant::now() + self.pace.after(began.elapsed()));
        Ok(())
    }

    fn declare(&mut self, out: &mut impl Output<T, Input = I>) {
        let new = self.tracked.iter_mut().filter(|tracked| tracked.input.is_none());
        let mut ended = Vec::new();
        for tracked in new {
            let input = *tracked.input.insert(out.add_input(&tracked.position.input));
            ended.extend((tracked.is_drained && !self.plan.inputs.follow).then_some(input));
        }
        ended.into_iter().for_each(|input| out.end_input(input));
        self.are_declared = true;
    }

    fn measure(&mut self) {
        self.left_bytes = self.tracked.iter().map(|tracked| tracked.left_bytes).sum();
        self.share_bytes = self.tracked.iter().map(|tracked| tracked.share_bytes).sum();
    }

    pub(super) fn read(&mut self, out: &mut impl Output<T, Input = I>) -> Result<Next, InputError> {
        if !self.are_declared {
            self.declare(out);
        }
        if self.next_listing.is_some_and(|due| due <= Instant::now()) {
            self.list_again(out)?;
        }
        let Some(turn) = self.whose_turn(out) else {
            let wait = self.next_listing.map(|due| due.saturating_duration_since(Instant::now()));
            return Ok(match self.tracked.iter().all(|tracked| tracked.is_drained) {
                true => wait.map_or(Next::Never, Next::After),
                false => Next::Held(wait.unwrap_or(HELD_WAIT)),
            });
        };
        let tracked = &mut self.tracked[turn];
        let input = tracked.input.expect("every input is declared before it is read");
        out.select(input);
        let (left, share) = (tracked.left_bytes, tracked.share_bytes);
        tracked.read(&self.plan, out)?;
        self.left_bytes = self.left_bytes + tracked.left_bytes - left;
        self.share_bytes = self.share_bytes + tracked.share_bytes - share;
        self.turn = turn + usize::from(self.plan.inputs.follow);
        if tracked.is_drained {
            if !self.plan.inputs.follow {
                out.end_input(input);
            }
            if !self.plan.inputs.follow || tracked.is_better_closed() {
                tracked.cursor = None;
            }
        }
        Ok(Next::Now)
    }

    /// The next file with rows to read. Files that do not grow are read one after the other, each
    /// until it ends or runs ahead in event time.
    fn whose_turn(&mut self, out: &impl Output<T, Input = I>) -> Option<usize> {
        let count = self.tracked.len();
        let can_go_on = |place: &usize| {
            let Tracked { is_drained, input, .. } = &self.tracked[*place];
            !is_drained && !input.is_some_and(|input| out.is_ahead(input))
        };
        let mut waiting = (0..count).map(|step| (self.turn + step) % count).filter(can_go_on);
        let next = waiting.next()?;
        let is_open = |place: &usize| self.tracked[*place].cursor.is_some();
        if is_open(&next) || (0..count).filter(is_open).count() < MAX_OPEN {
            return Some(next);
        }
        // A file that is only ahead will be wanted again, so it is the last resort.
        let drained = (0..count).filter(is_open).find(|&place| self.tracked[place].is_drained);
        if drained.is_none()
            && let Some(open) = waiting.find(is_open)
        {
            return Some(open);
        }
        let closed = drained.or_else(|| (0..count).rfind(is_open))?;
        self.tracked[closed].cursor = None;
        Some(next)
    }

    #[cfg(test)]
    pub(super) fn postpone_listing(&mut self) {
        self.next_listing = Some(Instant::now() + Duration::from_secs(3600));
    }

    pub(super) fn positions(&self) -> Vec<FilePosition> {
        let tracked = self.tracked.iter().map(|tracked| &tracked.position);
        tracked.chain(self.gone.positions()).cloned().collect()
    }

    /// How many bytes of this worker's share are read, and how many there are.
    pub(super) fn progress(&self) -> (u64, u64) {
        (self.share_bytes.saturating_sub(self.left_bytes), self.share_bytes)
    }
}
