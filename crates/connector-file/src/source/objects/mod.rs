//! One worker's objects in buckets. Threads list, fetch and parse, so the worker never waits for a request.

mod blocks;
mod download;
mod listing;
mod position;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::Path;
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use blocks::{Block, Order, Places};
use download::{Download, Turn};
use holdpoint_formats::{Format, Refusal, Setting, UnseenFields, Wanted};
use listing::{Inputs, Listed, Listing};
use position::{ObjectPosition, Progress};

use super::files::{HELD_WAIT, Next, Seat};
use super::plan::{Output, Plan};
use super::ranges::Share;
use super::unseen;
use crate::InputError;
use crate::input::Unplaced;

/// How many objects are fetched at once.
const MAX_OPEN: usize = 8;
/// The least pause between two listings, each of which costs money.
const LISTING_PAUSE: Duration = Duration::from_secs(1);
/// Workers share the row groups of a Parquet object with this many bytes for each.
const SHARE_BYTES: u64 = 1 << 20;

pub(super) struct Objects<I> {
    seat: Seat,
    waker: Waker,
    /// This worker's objects, by URL.
    positions: BTreeMap<String, ObjectPosition>,
    /// Those with rows left, in the order in which they are read.
    waiting: VecDeque<Waiting<I>>,
    /// The names of those that were read in an earlier run, until they have been declared.
    ended: Vec<String>,
    /// The inputs of those that have been read, by URL. Each is removed when its object is.
    finished: BTreeMap<String, I>,
    listings: Option<Receiver<Result<Listing, InputError>>>,
    /// How many bytes this worker's objects have, read and in all.
    progress: (u64, u64),
}

struct Waiting<I> {
    url: String,
    listed: Listed,
    share: Share,
    input: Option<I>,
    download: Option<Download>,
}

impl<I: Copy> Objects<I> {
    pub(super) fn open<T>(
        urls: Vec<String>,
        plan: &Plan<T>,
        mut seat: Seat,
        saved: Vec<ObjectPosition>,
        waker: Waker,
    ) -> Result<Self, InputError> {
        let follow = plan.inputs.follow;
        // As with files, one reader has them all, so that a new one can hold the watermark back.
        seat.workers = if follow { 1 } else { seat.workers };
        let (positions, waiting, ended, finished, listings, progress) = Default::default();
        let mut objects =
            Self { seat, waker, positions, waiting, ended, finished, listings, progress };
        if seat.worker >= seat.workers {
            return Ok(objects);
        }
        let inputs = Inputs::new(urls, &plan.inputs.excluded)?;
        let listing = inputs.list(!follow)?;
        if saved.is_empty() && !plan.options.allow_unseen_fields {
            check_fields(plan, &listing)?;
        }
        objects.positions = ObjectPosition::merge(saved);
        objects.forget_changed(plan, &listing)?;
        let mut saved = std::mem::take(&mut objects.positions);
        listing.into_iter().for_each(|(url, listed)| objects.add(saved.remove(&url), url, listed));
        if follow && !inputs.is_empty() {
            let watched = watch(inputs, objects.waker.clone());
            objects.listings = Some(watched.map_err(InputError::io(Path::new("a bucket")))?);
        }
        Ok(objects)
    }

    /// Forgets the objects that have gone or were replaced, unless rows could be lost or repeated.
    fn forget_changed<T>(&mut self, plan: &Plan<T>, listing: &Listing) -> Result<(), InputError> {
        let mut forgotten = Vec::new();
        for (url, position) in &self.positions {
            let cause = match (listing.get(url), &position.progress) {
                (Some(now), _) if position.is_of(&now.object) => continue,
                (None, Progress { is_complete: true, .. }) => None,
                (Some(_), progress) if !progress.is_begun() => None,
                (None, progress) if !progress.is_begun() => {
                    tracing::warn!("{url} is gone, and was not read");
                    None
                }
                (None, _) => Some("it is gone, and was read only in part"),
                (Some(_), _) => Some("it was replaced after some of it had been read"),
            };
            match cause {
                Some(cause) if plan.allow_changed_input => tracing::warn!("{url}: {cause}"),
                Some(cause) => {
                    return Err(Refusal::new(cause)
                        .without(Setting::AllowChangedInput)
                        .of(url.as_ref()));
                }
                None => {}
            }
            forgotten.push(url.clone());
        }
        forgotten.iter().for_each(|url| _ = self.positions.remove(url));
        Ok(())
    }

    fn add(&mut self, saved: Option<ObjectPosition>, url: String, listed: Listed) {
        let position = saved.unwrap_or_else(|| ObjectPosition::new(url.clone(), &listed.object));
        let (size, Progress { text, is_complete, .. }) =
            (listed.object.size_bytes, &position.progress);
        let share = Share::new(&url, self.seat.worker, self.seat.workers, SHARE_BYTES);
        let share = match self.seat.in_order || *is_complete || text.is_some() {
            true => share.is_first().then_some(Share::WHOLE),
            false => share.has_any(size).then_some(share),
        };
        let Some(share) = share else { return };
        self.progress.1 += size;
        if *is_complete {
            self.progress.0 += size;
            self.ended.push(url.clone());
        } else {
            self.waiting.push_back(Waiting {
                url: url.clone(),
                listed,
                share,
                input: None,
                download: None,
            });
        }
        self.positions.insert(url, position);
    }

    /// Takes in a new listing, and declares new inputs before it ends others.
    fn refresh<T>(
        &mut self,
        plan: &Plan<T>,
        out: &mut impl Output<T, Input = I>,
    ) -> Result<(), InputError> {
        let mut gone = Vec::new();
        match self.listings.as_ref().map(Receiver::try_recv) {
            None | Some(Err(TryRecvError::Empty)) => {}
            Some(Err(TryRecvError::Disconnected)) => {
                return Err(InputError::io(Path::new("a bucket"))(io::Error::other(
                    "its thread has died",
                )));
            }
            Some(Ok(listing)) => {
                let listing = listing?;
                self.forget_changed(plan, &listing)?;
                gone.extend(
                    self.waiting
                        .iter()
                        .filter(|it| !self.positions.contains_key(&it.url))
                        .filter_map(|it| it.input),
                );
                self.waiting.retain(|it| self.positions.contains_key(&it.url));
                self.finished.retain(|url, input| {
                    let stays = self.positions.contains_key(url);
                    gone.extend((!stays).then_some(*input));
                    stays
                });
                for (url, listed) in listing {
                    if !self.positions.contains_key(&url) {
                        self.add(None, url, listed);
                    }
                }
            }
        }
        let new = self.waiting.iter().rev().take_while(|it| it.input.is_none()).count();
        for waiting in self.waiting.range_mut(self.waiting.len() - new..) {
            waiting.input = Some(out.add_input(&waiting.url));
        }
        for url in self.ended.drain(..) {
            let input = out.add_input(&url);
            out.end_input(input);
            self.finished.insert(url, input);
        }
        gone.into_iter().for_each(|input| out.remove_input(input));
        Ok(())
    }

    pub(super) fn read<T>(
        &mut self,
        plan: &Plan<T>,
        out: &mut impl Output<T, Input = I>,
    ) -> Result<Next, InputError> {
        self.refresh(plan, out)?;
        if self.waiting.is_empty() {
            return Ok(if self.listings.is_some() {
                Next::After(LISTING_PAUSE)
            } else {
                Next::Never
            });
        }
        // Objects are read one after the other, each until it ends or runs ahead in event time.
        let can_go_on =
            |place: &usize| !self.waiting[*place].input.is_some_and(|input| out.is_ahead(input));
        let next: Vec<_> = (0..self.waiting.len()).filter(can_go_on).take(MAX_OPEN / 2).collect();
        next.iter().try_for_each(|&place| self.start(place, &next, plan))?;
        let Some(&place) = next.first() else { return Ok(Next::Held(HELD_WAIT)) };
        let Waiting { url, listed, input: Some(input), download: Some(download), .. } =
            &mut self.waiting[place]
        else {
            unreachable!("it has just been declared and started");
        };
        let position = self.positions.get_mut(url).expect("a waiting object has a position");
        out.select(*input);
        match download.read(plan, position, out).map_err(|problem| problem.of(url.as_ref()))? {
            Turn::More => {}
            Turn::Waiting => return Ok(Next::Held(HELD_WAIT)),
            Turn::Ended => {
                position.progress.settle();
                out.end_input(*input);
                self.finished.insert(url.clone(), *input);
                self.progress.0 += listed.object.size_bytes;
                self.waiting.remove(place);
            }
        }
        Ok(Next::Now)
    }

    /// Starts to fetch the object at `place`. To make room, it closes one that is not among the `next`.
    fn start<T>(&mut self, place: usize, next: &[usize], plan: &Plan<T>) -> Result<(), InputError> {
        if self.waiting[place].download.is_some() {
            return Ok(());
        }
        let open: Vec<_> = (0..self.waiting.len())
            .filter(|&other| self.waiting[other].download.is_some())
            .collect();
        if let Some(&closed) =
            open.iter().rfind(|other| open.len() >= MAX_OPEN && !next.contains(other))
        {
            self.waiting[closed].download = None;
        }
        let Waiting { url, listed, share, download, .. } = &mut self.waiting[place];
        let order = order(plan, listed, *share, self.positions[url].progress.clone());
        *download =
            Some(Download::start(order, self.waker.clone()).map_err(InputError::io(url.as_ref()))?);
        Ok(())
    }

    pub(super) fn positions(&self) -> Vec<&ObjectPosition> {
        self.positions.values().collect()
    }

    pub(super) fn progress(&self) -> (u64, u64) {
        self.progress
    }
}

fn order<T>(plan: &Plan<T>, listed: &Listed, share: Share, progress: Progress) -> Order {
    Order {
        listed: listed.clone(),
        wanted: plan.wanted.clone(),
        options: plan.options.clone(),
        share,
        progress,
    }
}

/// Lists again and again, until the receiver is dropped.
fn watch(inputs: Inputs, waker: Waker) -> io::Result<Receiver<Result<Listing, InputError>>> {
    let (sender, listings) = sync_channel(1);
    thread::Builder::new().name("holdpoint-list".to_owned()).spawn(move || {
        let mut took = Duration::ZERO;
        loop {
            thread::sleep((took * 4).clamp(LISTING_PAUSE, 30 * LISTING_PAUSE));
            let (began, listing) = (Instant::now(), inputs.list(false));
            took = began.elapsed();
            if sender.send(listing).is_err() {
                return;
            }
            waker.wake_by_ref();
        }
    })?;
    Ok(listings)
}

/// Looks for each wanted JSON field in the first rows.
fn check_fields<T>(plan: &Plan<T>, listing: &Listing) -> Result<(), InputError> {
    let Wanted::Fields(names) = &plan.wanted else { return Ok(()) };
    let (mut search, mut first, mut bytes, mut has_columns) =
        (UnseenFields::new(names), None, 0, false);
    for (url, listed) in listing.iter().take(unseen::MAX_FILES) {
        let mut is_over = false;
        let mut take = |Block { rows, places }| {
            // It opened, so it has them all.
            has_columns = !matches!(places, Places::Text { format: Format::JsonLines, .. });
            for row in (0..rows.len()).filter(|_| !has_columns).map(|place| rows.get(place)) {
                search.observe(&row);
                (first, bytes) =
                    (first.or(Some(Path::new(url))), bytes + row.as_bytes().len() as u64);
            }
            is_over = has_columns || search.is_empty() || bytes > unseen::MAX_BYTES;
            !is_over
        };
        let read = order(plan, listed, Share::WHOLE, Progress::default()).read(&mut take);
        read.map_err(|problem| problem.of(url.as_ref()))?;
        if is_over {
            break;
        }
    }
    unseen::verdict(first.filter(|_| !has_columns), &search)
}
