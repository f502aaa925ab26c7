use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use holdpoint_async_state::{Controller, Error as TaskError};
use holdpoint_keyed_state::{Key, TimeDomain};
use holdpoint_worker::api::{BoxError, StepContext};
use holdpoint_worker::{
    Batch, Checkpoints, Counts, Emitter, Keyed, Mark, Next, NodeResult, Progress, Records, Saved,
    Stamp, SyncPhase,
};

use super::loader::Loader;
use super::marks::{Group, WaitingMarks};
use super::task::{Hashed, Shared};
use super::timers::next_wave;
use super::{AsyncKeyedOperator, AsyncOptions, KeyTask};
use crate::keyed::{KeyedContext, Keys, Lookup, Timer};

/// Runs an [`AsyncKeyedOperator`]. It never parks: tasks run in [`Records::poll`], and their wakers
/// wake the worker.
pub struct AsyncStep<K: 'static, T, O: AsyncKeyedOperator<K, T>> {
    operator: Rc<O>,
    shared: Rc<Shared<K, O::Output>>,
    controller: Controller<Hashed<K>, Hashed<K>, ()>,
    loader: Loader,
    /// Records, or keys to finish, that wait for room in the controller.
    backlog: VecDeque<Waiting<K, T>>,
    /// Timers that wait for room. They go first.
    timers: VecDeque<Waiting<K, T>>,
    lookups: VecDeque<Lookup<K>>,
    /// The last wave of timers.
    firing: Group,
    marks: WaitingMarks,
    /// The mark whose timers are firing. No record starts meanwhile, or they might never end.
    passing: Option<Mark>,
    passed: Option<Mark>,
    /// A barrier waits, and timers that set themselves again must not starve it.
    holding: bool,
}

struct Waiting<K, T> {
    key: Hashed<K>,
    call: Call<K, T>,
    stamp: Stamp,
    group: Group,
}

enum Call<K, T> {
    Process(T),
    OnTimer(Timer),
    Finish,
    /// It takes its turn with its key, since a task may hold that key's value.
    Lookup(Box<Lookup<K>>),
}

impl<K: Key, T: 'static, O: AsyncKeyedOperator<K, T>> AsyncStep<K, T, O> {
    /// Has `open` make the operator and declare its state, and restores that.
    pub fn open(
        step: &mut StepContext,
        options: AsyncOptions,
        open: impl FnOnce(&mut KeyedContext<'_, K>) -> NodeResult<O>,
    ) -> NodeResult<Self> {
        let (mut keys, operator) = Keys::open(step, open)?;
        let operator = Rc::new(operator);
        let now = Cell::new(keys.tick());
        let shared = Rc::new(Shared { keys: RefCell::new(keys), emitted: RefCell::default(), now });
        let run = Saved::of(step).run;
        let loader = Loader::default();
        let limits = options.0.waker(step.waker()).clock(Arc::clone(&run.job.clock));
        let controller = limits.build({
            let (loader, shared) = (loader.clone(), Rc::clone(&shared));
            move |batch| loader.clone().load(Rc::clone(&shared), batch)
        });
        Ok(Self {
            operator,
            shared,
            controller,
            loader,
            backlog: VecDeque::new(),
            timers: VecDeque::new(),
            lookups: VecDeque::new(),
            firing: Group::default(),
            marks: WaitingMarks::default(),
            passing: None,
            passed: None,
            holding: false,
        })
    }

    /// Returns whether any task ran.
    fn run_tasks(&mut self) -> Result<bool, TaskError> {
        let mut ran = self.controller.has_mail();
        self.controller.run_ready()?;
        while self.controller.has_room()
            && let Some(waiting) = self.next_waiting()
        {
            self.start(waiting)?;
            ran = true;
        }
        if !self.controller.has_mail() && !self.loader.is_busy() {
            self.controller.flush()?;
        }
        Ok(ran)
    }

    fn next_waiting(&mut self) -> Option<Waiting<K, T>> {
        // Like timers, lookups must not starve a barrier.
        if !self.holding
            && let Some(lookup) = self.lookups.pop_front()
        {
            let key = Hashed { hash: lookup.hash(), key: lookup.key.clone() };
            let call = Call::Lookup(Box::new(lookup));
            return Some(Waiting { key, call, stamp: Stamp::NONE, group: Group::default() });
        }
        match self.timers.pop_front() {
            None if self.passing.is_none() => self.backlog.pop_front(),
            timer => timer,
        }
    }

    fn start(&mut self, waiting: Waiting<K, T>) -> Result<(), TaskError> {
        let Waiting { key, call, stamp, group } = waiting;
        let (operator, shared) = (Rc::clone(&self.operator), Rc::clone(&self.shared));
        self.controller.submit(key, async move |task| {
            let task = &KeyTask { task, shared, stamp, group };
            match call {
                Call::Process(record) => operator.process(record, task).await,
                Call::OnTimer(timer) if task.take_timer(timer)? => {
                    operator.on_timer(timer, task).await
                }
                Call::OnTimer(_) => Ok(()),
                Call::Finish => operator.finish(task).await,
                Call::Lookup(lookup) => Ok(task.scope(|scope| lookup.answer(scope.state)).await?),
            }
        })
    }

    /// Once the last wave has ended: takes the next mark on, and starts a wave or lets the mark pass.
    fn advance_time(&mut self) -> NodeResult<()> {
        if self.passing.is_none()
            && let Some(mark) = self.marks.pop()
        {
            self.shared.keys.borrow_mut().advance(mark.watermark);
            self.passing = Some(mark);
        }
        if self.passing.is_some() {
            if self.queue_timers(TimeDomain::Event)? {
                return Ok(());
            }
            self.passed = self.passing.take();
        }
        if !self.holding {
            self.queue_timers(TimeDomain::Event)?;
            self.queue_timers(TimeDomain::Processing)?;
        }
        Ok(())
    }

    /// Queues a wave of due timers, and returns whether there were any.
    fn queue_timers(&mut self, domain: TimeDomain) -> NodeResult<bool> {
        let keys = &mut *self.shared.keys.borrow_mut();
        let event_time = domain == TimeDomain::Event;
        let up_to = if event_time { keys.watermark } else { self.shared.now.get() };
        let wave = next_wave(&mut keys.state, domain, up_to)?;
        let any = !wave.is_empty();
        self.timers.extend(wave.into_iter().map(|(key, at)| {
            let (timer, stamp) = match event_time {
                true => (Timer::EventTime(at), Stamp::at(at)),
                false => (Timer::ProcessingTime(at), Stamp::NONE),
            };
            Waiting { key, call: Call::OnTimer(timer), stamp, group: self.firing.clone() }
        }));
        Ok(any)
    }

    /// Waits until no task or mark is left, and then does `next`, which returns whether it made more work.
    fn when_drained(
        &mut self,
        next: impl FnOnce(&mut Self) -> NodeResult<bool>,
    ) -> NodeResult<Progress> {
        let tasks = self.controller.in_flight() + self.backlog.len() + self.timers.len();
        let progress = if tasks > 0 || self.passing.is_some() || !self.marks.is_empty() {
            Progress::Waiting
        } else if next(self)? {
            Progress::Again
        } else {
            Progress::Done
        };
        self.holding = progress != Progress::Done;
        Ok(progress)
    }
}

impl<K: Key, T: 'static, O: AsyncKeyedOperator<K, T>> Records<Keyed<K, T>> for AsyncStep<K, T, O> {
    type Output = O::Output;

    fn push(&mut self, batch: Batch<Keyed<K, T>>, _: &mut Emitter<O::Output>) -> NodeResult<()> {
        self.backlog.extend(batch.into_stamped().map(|(Keyed { hash, key, record }, stamp)| {
            let (call, group) = (Call::Process(record), self.marks.group_for_record());
            Waiting { key: Hashed { hash, key }, call, stamp, group }
        }));
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.backlog.is_empty()
    }

    fn poll(&mut self, out: &mut Emitter<O::Output>) -> NodeResult<Next> {
        self.shared.now.set(self.shared.keys.borrow_mut().tick());
        if self.firing.has_ended() {
            self.advance_time()?;
        }
        self.lookups.extend(std::iter::from_fn(|| self.shared.keys.borrow().lookups.next()));
        let ran = self.run_tasks().map_err(own_cause)?;
        for (record, stamp) in self.shared.emitted.borrow_mut().drain(..) {
            out.set_stamp(stamp);
            out.emit(record);
        }
        Ok(match (ran, !self.holding && self.firing.has_ended()) {
            (true, _) => Next::Again,
            (false, true) => self.shared.keys.borrow().until_next_timer(),
            (false, false) => Next::Idle,
        })
    }

    fn defer_mark(&mut self, mark: Mark) -> bool {
        self.marks.push(mark);
        true
    }

    fn passed_mark(&mut self) -> Option<Mark> {
        self.passed.take()
    }

    fn counts(&self) -> Counts {
        let (stats, counts) = (self.controller.stats(), self.shared.keys.borrow().reader.counts());
        Counts { mails: stats.mails, callbacks: stats.callbacks, ..counts }
    }

    fn drain(&mut self, _: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        self.when_drained(|_| Ok(false))
    }

    fn finish(&mut self, _: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        self.when_drained(|this| {
            if this.queue_timers(TimeDomain::Event)? {
                return Ok(true);
            }
            let Some(keys) = this.shared.keys.borrow_mut().next_unfinished()? else {
                return Ok(false);
            };
            let call = |(hash, key)| Waiting {
                key: Hashed { hash, key },
                call: Call::Finish,
                stamp: Stamp::NONE,
                group: this.marks.group_for_record(),
            };
            this.backlog.extend(keys.into_iter().map(call));
            Ok(true)
        })
    }
}

impl<K: Key, T, O: AsyncKeyedOperator<K, T>> Checkpoints for AsyncStep<K, T, O> {
    fn maintain(&mut self) -> NodeResult<Next> {
        self.shared.keys.borrow_mut().maintain()
    }

    fn snapshot(&mut self, snapshot: &mut SyncPhase) -> NodeResult<()> {
        self.shared.keys.borrow_mut().snapshot(snapshot)
    }
}

/// The job's error is sorted by the type of its cause, so the cause is passed on bare.
fn own_cause(error: TaskError) -> BoxError {
    match error {
        TaskError::Task(cause) | TaskError::Backend(cause) => cause,
        other => other.into(),
    }
}
