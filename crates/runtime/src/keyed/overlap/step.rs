use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use holdpoint_async_state::{Controller, Error as TaskError};
use holdpoint_core::Timestamp;
use holdpoint_keyed_state::TimeDomain;

use super::loader::Loader;
use super::task::{Hashed, Shared};
use super::timers::next_wave;
use crate::exchange::Keyed;
use crate::flow::{Batch, Next, NodeResult, Stamp};
use crate::keyed::keys::Keys;
use crate::step::{Progress, Step};
use crate::{
    AsyncKeyedOperator, AsyncOptions, BoxError, Key, KeyTask, KeyedContext, Output, Snapshot,
    StepContext, Timer,
};

/// Runs an [`AsyncKeyedOperator`]. It never parks: tasks run in [`Step::poll`], and their wakers
/// wake the worker.
pub(super) struct AsyncStep<K: 'static, T, O: AsyncKeyedOperator<K, T>> {
    operator: Rc<O>,
    shared: Rc<Shared<K, O::Output>>,
    controller: Controller<Hashed<K>, Hashed<K>, ()>,
    loader: Loader,
    /// Waits for room in the controller.
    backlog: VecDeque<(Hashed<K>, Call<T>, Stamp)>,
    /// How many timers of the last wave have not ended.
    firing: Rc<Cell<usize>>,
    /// A barrier or a watermark waits, and timers that set themselves again must not starve it.
    holding: bool,
}

enum Call<T> {
    Process(T),
    OnTimer(Timer),
    Finish,
}

impl<K: Key, T: 'static, O: AsyncKeyedOperator<K, T>> AsyncStep<K, T, O> {
    pub(super) fn open(
        step: &mut StepContext,
        options: AsyncOptions,
        open: impl FnOnce(&mut KeyedContext<'_, K>) -> NodeResult<O>,
    ) -> NodeResult<Self> {
        let (mut keys, operator) = Keys::open(step, open)?;
        let operator = Rc::new(operator);
        let now = Cell::new(keys.tick());
        let shared = Rc::new(Shared { keys: RefCell::new(keys), emitted: RefCell::default(), now });
        let loader = Loader::default();
        let limits = options.0.waker(step.waker()).clock(Arc::clone(&step.run.clock));
        let controller = limits.build({
            let (loader, shared) = (loader.clone(), Rc::clone(&shared));
            move |batch| loader.clone().load(Rc::clone(&shared), batch)
        });
        let (backlog, firing) = (VecDeque::new(), Rc::default());
        Ok(Self { operator, shared, controller, loader, backlog, firing, holding: false })
    }

    /// Returns whether any task ran.
    fn run_tasks(&mut self) -> Result<bool, TaskError> {
        let mut ran = self.controller.has_mail();
        self.controller.run_ready()?;
        while self.controller.has_room()
            && let Some((key, call, stamp)) = self.backlog.pop_front()
        {
            self.start(key, call, stamp)?;
            ran = true;
        }
        if !self.controller.has_mail() && !self.loader.is_busy() {
            self.controller.flush()?;
        }
        Ok(ran)
    }

    fn start(&mut self, key: Hashed<K>, call: Call<T>, stamp: Stamp) -> Result<(), TaskError> {
        let (operator, shared) = (Rc::clone(&self.operator), Rc::clone(&self.shared));
        match call {
            Call::Process(record) => self.controller.submit(key, async move |task| {
                operator.process(record, &KeyTask { task, shared, stamp }).await
            }),
            Call::OnTimer(timer) => {
                let firing = Rc::clone(&self.firing);
                self.controller.submit(key, async move |task| {
                    let (Hashed { hash, key }, (domain, at)) = (task.key(), timer.parts());
                    if shared.keys.borrow_mut().state.cancel_timer(domain, *hash, key, at)? {
                        operator.on_timer(timer, &KeyTask { task, shared, stamp }).await?;
                    }
                    firing.update(|timers| timers - 1);
                    Ok(())
                })
            }
            Call::Finish => self.controller.submit(key, async move |task| {
                operator.finish(&KeyTask { task, shared, stamp }).await
            }),
        }
    }

    /// Queues a wave of due timers ahead of the waiting records, and returns whether there were any.
    fn queue_timers(&mut self, domain: TimeDomain) -> NodeResult<bool> {
        let keys = &mut *self.shared.keys.borrow_mut();
        let event_time = domain == TimeDomain::Event;
        let up_to = if event_time { keys.watermark } else { self.shared.now.get() };
        let wave = next_wave(&mut keys.state, domain, up_to)?;
        self.firing.update(|timers| timers + wave.len());
        let any = !wave.is_empty();
        for (key, at) in wave.into_iter().rev() {
            self.backlog.push_front(match event_time {
                true => (key, Call::OnTimer(Timer::EventTime(at)), Stamp::at(at)),
                false => (key, Call::OnTimer(Timer::ProcessingTime(at)), Stamp::NONE),
            });
        }
        Ok(any)
    }

    /// Waits until no task is left, and then does `next`, which returns whether it made more work.
    fn when_drained(
        &mut self,
        next: impl FnOnce(&mut Self) -> NodeResult<bool>,
    ) -> NodeResult<Progress> {
        let progress = if self.controller.in_flight() + self.backlog.len() > 0 {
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

impl<K: Key, T: 'static, O: AsyncKeyedOperator<K, T>> Step<Keyed<K, T>> for AsyncStep<K, T, O> {
    type Output = O::Output;

    fn push(&mut self, batch: Batch<Keyed<K, T>>, _: &mut Output<O::Output>) -> NodeResult<()> {
        self.backlog.extend(batch.into_stamped().map(|(Keyed { hash, key, record }, stamp)| {
            (Hashed { hash, key }, Call::Process(record), stamp)
        }));
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.backlog.is_empty()
    }

    fn poll(&mut self, out: &mut Output<O::Output>) -> NodeResult<Next> {
        self.shared.now.set(self.shared.keys.borrow_mut().tick());
        let may_fire = !self.holding && self.firing.get() == 0;
        if may_fire {
            self.queue_timers(TimeDomain::Processing)?;
            self.queue_timers(TimeDomain::Event)?;
        }
        let ran = self.run_tasks().map_err(own_cause)?;
        for (record, stamp) in self.shared.emitted.borrow_mut().drain(..) {
            out.stamp = stamp;
            out.emit(record);
        }
        Ok(match (ran, may_fire && self.firing.get() == 0) {
            (true, _) => Next::Again,
            (false, true) => self.shared.keys.borrow().until_next_timer(),
            (false, false) => Next::Idle,
        })
    }

    fn maintain(&mut self) -> NodeResult<Next> {
        self.shared.keys.borrow_mut().maintain()
    }

    fn advance(&mut self, to: Timestamp, _: &mut Output<O::Output>) -> NodeResult<Progress> {
        self.when_drained(|this| {
            this.shared.keys.borrow_mut().advance(to);
            this.queue_timers(TimeDomain::Event)
        })
    }

    fn drain(&mut self, _: &mut Output<O::Output>) -> NodeResult<Progress> {
        self.when_drained(|_| Ok(false))
    }

    fn finish(&mut self, _: &mut Output<O::Output>) -> NodeResult<Progress> {
        self.when_drained(|this| {
            if this.queue_timers(TimeDomain::Event)? {
                return Ok(true);
            }
            let Some(keys) = this.shared.keys.borrow_mut().next_unfinished()? else {
                return Ok(false);
            };
            let call = |(hash, key)| (Hashed { hash, key }, Call::Finish, Stamp::NONE);
            this.backlog.extend(keys.into_iter().map(call));
            Ok(true)
        })
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> NodeResult<()> {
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
