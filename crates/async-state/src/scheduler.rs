use std::cell::RefCell;
use std::collections::VecDeque;
use std::hash::Hash;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use foldhash::HashMap;
use holdpoint_mailbox_batching::BatchRunner;

use crate::slots::{Resume, Slots};
use crate::task::{AnswerCell, LocalFuture, Outbox};
use crate::{BoxError, ControllerBuilder, ControllerStats, Error, Task};

type Backend<Q, A> = Box<dyn FnMut(Vec<Q>) -> LocalFuture<Vec<A>>>;

/// For each request of a batch, the slot that asked and where its answer goes.
type Askers<A> = Vec<(usize, Rc<AnswerCell<A>>)>;

/// Decides which task holds each key, and when a batch leaves. It never blocks.
pub(crate) struct Scheduler<K, Q, A> {
    limits: ControllerBuilder,
    backend: Backend<Q, A>,
    slots: Slots<Job<K, A>, Self>,
    /// The slot of each key that has work left over from a poll.
    held: HashMap<Rc<K>, usize>,
    outbox: Rc<RefCell<Outbox<Q, A>>>,
    requests: Vec<Q>,
    askers: Askers<A>,
    /// When the oldest of `requests` has waited long enough.
    deadline: Option<Duration>,
    follow_ups: usize,
    in_flight: usize,
    pub(crate) stats: ControllerStats,
}

enum Job<K, A> {
    Key(KeyQueue<K>),
    Trip(LocalFuture<Vec<A>>, Askers<A>),
}

/// All work on one key. A record keeps its place in flight until its follow-ups have ended.
struct KeyQueue<K> {
    key: Rc<K>,
    is_held: bool,
    running: Option<LocalFuture<()>>,
    unanswered: usize,
    follow_ups: VecDeque<LocalFuture<()>>,
    records: VecDeque<LocalFuture<()>>,
}

impl<K: Hash + Eq + 'static, Q: 'static, A: 'static> Scheduler<K, Q, A> {
    pub(crate) fn new(
        limits: ControllerBuilder,
        runner: BatchRunner<Self>,
        backend: Backend<Q, A>,
    ) -> Self {
        let outbox = Outbox { requests: Vec::new(), follow_ups: VecDeque::new() };
        Self {
            limits,
            backend,
            slots: Slots::new(runner),
            held: HashMap::default(),
            outbox: Rc::new(RefCell::new(outbox)),
            requests: Vec::new(),
            askers: Vec::new(),
            deadline: None,
            follow_ups: 0,
            in_flight: 0,
            stats: ControllerStats::default(),
        }
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub(crate) fn has_room(&self) -> bool {
        self.in_flight < self.limits.max_in_flight
    }

    pub(crate) fn has_unsent_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    pub(crate) fn admit(
        &mut self,
        key: K,
        work: impl AsyncFnOnce(&Task<K, Q, A>) -> Result<(), BoxError> + 'static,
    ) -> Result<(), Error> {
        self.in_flight += 1;
        self.stats.records += 1;
        let outbox = Rc::clone(&self.outbox);
        if let Some(&slot) = self.held.get(&key) {
            let queue = self.key_queue(slot);
            queue.records.push_back(Task { key: Rc::clone(&queue.key), outbox }.into_future(work));
            return Ok(());
        }
        let key = Rc::new(key);
        let slot = self.slots.insert(Job::Key(KeyQueue {
            running: Some(Task { key: Rc::clone(&key), outbox }.into_future(work)),
            key,
            is_held: false,
            unanswered: 0,
            follow_ups: VecDeque::new(),
            records: VecDeque::new(),
        }));
        self.poll(slot)
    }

    pub(crate) fn send_if_overdue(&mut self) -> Result<(), Error> {
        match self.deadline {
            Some(deadline) if deadline <= self.limits.clock.elapsed() => self.send(),
            _ => Ok(()),
        }
    }

    pub(crate) fn send(&mut self) -> Result<(), Error> {
        if self.deadline.take().is_none() {
            return Ok(());
        }
        let askers = std::mem::take(&mut self.askers);
        self.stats.batches += 1;
        self.stats.requests += askers.len() as u64;
        let trip = (self.backend)(std::mem::take(&mut self.requests));
        let slot = self.slots.insert(Job::Trip(trip, askers));
        self.poll(slot)
    }

    fn key_queue(&mut self, slot: usize) -> &mut KeyQueue<K> {
        match self.slots.get(slot) {
            Some((Job::Key(queue), _)) => queue,
            _ => unreachable!("a key keeps its slot while it has work or unanswered requests"),
        }
    }

    fn poll(&mut self, slot: usize) -> Result<(), Error> {
        let Some((job, waker)) = self.slots.get(slot) else { return Ok(()) };
        let cx = &mut Context::from_waker(waker);
        match job {
            Job::Trip(trip, _) => match trip.as_mut().poll(cx) {
                Poll::Ready(answers) => self.deliver(slot, answers.map_err(Error::Backend)?),
                Poll::Pending => Ok(()),
            },
            Job::Key(queue) => {
                if let Some(Poll::Ready(ended)) =
                    queue.running.as_mut().map(|f| f.as_mut().poll(cx))
                {
                    queue.running = None;
                    ended.map_err(Error::Task)?;
                }
                self.empty_outbox(slot)?;
                self.pass_key_on(slot);
                Ok(())
            }
        }
    }

    fn empty_outbox(&mut self, slot: usize) -> Result<(), Error> {
        let outbox = Rc::clone(&self.outbox);
        let outbox = &mut *outbox.borrow_mut();
        self.follow_ups += outbox.follow_ups.len();
        let queue = self.key_queue(slot);
        queue.follow_ups.append(&mut outbox.follow_ups);
        queue.unanswered += outbox.requests.len();
        if self.follow_ups > self.limits.max_follow_ups {
            return Err(Error::TooManyFollowUps { limit: self.limits.max_follow_ups });
        }
        for (request, cell) in outbox.requests.drain(..) {
            let ControllerBuilder { clock, batch_timeout, .. } = &self.limits;
            self.deadline.get_or_insert_with(|| clock.elapsed().saturating_add(*batch_timeout));
            self.requests.push(request);
            self.askers.push((slot, cell));
            if self.requests.len() >= self.limits.batch_size {
                self.send()?;
            }
        }
        Ok(())
    }

    /// The next task starts through the mailbox, so a hot key neither recurses nor starves others.
    fn pass_key_on(&mut self, slot: usize) {
        let Some((Job::Key(queue), waker)) = self.slots.get(slot) else { return };
        if queue.running.is_none() && queue.unanswered == 0 {
            queue.running = queue.follow_ups.pop_front();
            if queue.running.is_some() {
                self.follow_ups -= 1;
            } else {
                self.in_flight -= 1;
                queue.running = queue.records.pop_front();
            }
            if queue.running.is_none() {
                if queue.is_held {
                    self.held.remove(&queue.key);
                }
                self.slots.remove(slot);
                return;
            }
            waker.wake_by_ref();
        }
        // A record that ends in its first poll never touches the map.
        if !std::mem::replace(&mut queue.is_held, true) {
            self.held.insert(Rc::clone(&queue.key), slot);
        }
    }

    fn deliver(&mut self, trip: usize, answers: Vec<A>) -> Result<(), Error> {
        let Job::Trip(_, askers) = self.slots.remove(trip) else { unreachable!("it was polled") };
        if answers.len() != askers.len() {
            let cause = format!("it gave {} answers to {} requests", answers.len(), askers.len());
            return Err(Error::Backend(cause.into()));
        }
        for ((slot, cell), answer) in askers.into_iter().zip(answers) {
            cell.fill(answer);
            let Some((Job::Key(queue), waker)) = self.slots.get(slot) else {
                unreachable!("a key keeps its slot while it has unanswered requests")
            };
            queue.unanswered -= 1;
            if queue.running.is_none() {
                waker.wake_by_ref();
            }
        }
        Ok(())
    }
}

impl<K: Hash + Eq + 'static, Q: 'static, A: 'static> Resume for Scheduler<K, Q, A> {
    fn resume(&mut self, slot: usize) -> Result<(), Error> {
        self.slots.rearm(slot);
        self.poll(slot)
    }
}
