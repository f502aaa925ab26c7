//! Keyed steps that await: `process_async` and `operator_async`.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use holdpoint::{
    AsyncKeyedOperator, AsyncOptions, AsyncValue, Backend, BoxError, EventTime, Flow, Harness,
    KeyTask, Permanent, Phase, RestartPolicy, SourceOptions, Stream, Timer, Timestamp, ValueState,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::sync::Semaphore;

use crate::support::*;

/// An outside service that answers one call for each permit that the test gives it.
#[derive(Clone)]
struct Service {
    permits: Arc<Semaphore>,
    calls: Watched<usize>,
    /// How often a caller had to wait for its own state first.
    state_waits: Watched<usize>,
}

impl Service {
    fn new() -> Self {
        Self {
            permits: Arc::new(Semaphore::new(0)),
            calls: Watched::default(),
            state_waits: Watched::default(),
        }
    }

    fn always_answering() -> Self {
        let service = Self::new();
        service.answer(1 << 24);
        service
    }

    fn answer(&self, calls: usize) {
        self.permits.add_permits(calls);
    }

    async fn call(&self) {
        self.calls.with(|calls| *calls += 1);
        tokio::task::yield_now().await;
        self.permits.acquire().await.unwrap().forget();
    }

    fn await_calls(&self, count: usize) {
        self.calls.wait(|calls| *calls >= count);
    }
}

/// As [`running_counts`], with the call between reading the count and changing it.
fn slow_counts(numbers: Stream<u64>, keys: u64, service: &Service) -> Stream<(u64, u64)> {
    let service = service.clone();
    numbers.key_by(move |number| number % keys).process_async(
        "count",
        async move |_, count: &mut AsyncValue<u64>, task| {
            let mut get = pin!(count.get_or_default());
            let noting_waits = poll_fn(|cx| {
                let polled = get.as_mut().poll(cx);
                service.state_waits.with(|waits| *waits += usize::from(polled.is_pending()));
                polled
            });
            let count = noting_waits.await?;
            service.call().await;
            *count += 1;
            task.emit((*task.key(), *count));
            Ok(())
        },
    )
}

fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

fn own_time() -> EventTime<u64> {
    EventTime::new(|millis: &u64| at(*millis as i64)).lateness(Duration::ZERO)
}

fn timed() -> SourceOptions<u64> {
    SourceOptions::new().event_time(own_time())
}

fn is_exact_through_cancels_rescales_and_changes_to_process(backend: &Backend, keys: u64) {
    const ROUND: u64 = 800;
    let mut random = fastrand::Rng::with_seed(5);
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(4), Published::default());
    let service = Service::always_answering();
    for round in 0..6 {
        let build = |flow: &Flow| match round {
            2 => running_counts(flow, &input, keys, &output),
            _ => slow_counts(flow.source("numbers", input.clone()), keys, &service)
                .sink("counts", output.clone()),
        };
        input.deal(round * ROUND..(round + 1) * ROUND);
        let job = job(folder.path(), random.usize(1..4)).state(backend.clone());
        let read = random.u64(1..ROUND);
        let ended = run_with(job.interval(Duration::from_millis(2)), build, |job| {
            await_status(job, |now| {
                now.phase == Phase::Failed
                    || now.records_read() >= read && now.checkpoints.committed > 1
            });
            if round < 5 { job.cancel() } else { input.end() }
        });
        ended.unwrap();
    }
    assert_eq!(output.sorted(), expected_counts(6 * ROUND, keys));
    let has_waited = service.state_waits.with(|waits| *waits > 0);
    assert_eq!(has_waited, !matches!(backend, Backend::Memory), "only disk state is loaded");
}

#[test]
fn memory_state_is_exact_through_cancels_rescales_and_changes_to_process() {
    is_exact_through_cancels_rescales_and_changes_to_process(&Backend::Memory, 300);
}

#[cfg(feature = "disk")]
#[test]
fn disk_state_larger_than_its_cache_is_exact_through_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let disk = holdpoint::DiskOptions::new(folder.path()).cache_bytes(16 << 10);
    is_exact_through_cancels_rescales_and_changes_to_process(&Backend::Disk(disk), 1800);
}

#[test]
fn records_overlap_across_watermarks_up_to_the_limit() {
    let (folder, input, service) =
        (tempfile::tempdir().unwrap(), Log::of(1, 0..7000), Service::new());
    let build = |flow: &Flow| {
        slow_counts(flow.source_with("numbers", input.clone(), timed()), 7000, &service)
            .for_each(drop);
    };
    let ended = run_with(job(folder.path(), 1).manual_checkpoints(), build, |_| {
        service.await_calls(6000);
        assert_eq!(service.calls.with(|calls| *calls), 6000);
        service.answer(7000);
    });
    assert_eq!(ended.unwrap().records_read, 7000);
}

#[test]
fn tokio_clients_work_and_an_error_keeps_its_type() {
    let (folder, input) = (tempfile::tempdir().unwrap(), Log::of(1, 0..10u64));
    let job = job(folder.path(), 2).restart(RestartPolicy::fixed_delay(Duration::ZERO, 3));
    let error = job.build().unwrap().run(|flow| {
        let keyed = flow.source("numbers", input.clone()).key_by(|number| *number);
        let asked = keyed.process_async("ask", async |number, _: &mut AsyncValue<()>, task| {
            tokio::time::sleep(Duration::from_millis(1)).await;
            match tokio::spawn(async move { number }).await? {
                7 => return Err(Permanent::new("no such customer").into()),
                answer => task.emit(answer),
            }
            Ok(())
        });
        asked.for_each(drop);
    });
    let error = error.unwrap_err();
    assert_eq!(error.to_string(), "step `ask` failed: no such customer");
    assert!(error.is_permanent());
}

#[test]
fn a_removed_value_starts_from_the_default() {
    let mut test = Harness::new(|amounts: Stream<u64>| {
        amounts.key_by(|_| ()).process_async(
            "sum",
            async |amount, sum: &mut AsyncValue<u64>, task| {
                *sum.get_or_default().await? += amount;
                task.emit(*sum.get_or_default().await?);
                if amount == 0 {
                    sum.remove();
                }
                Ok(())
            },
        )
    })
    .unwrap();
    [1, 2, 0, 4].into_iter().for_each(|amount| test.push(amount).unwrap());
    assert_eq!(test.take_output(), [1, 3, 3, 4]);
}

/// Numbers each thing that it does for a key. A record and a timer each start one follow-up, and a
/// record sets a timer 10 ms after its time.
struct Journal {
    entries: ValueState<u64>,
    service: Service,
}

type Entry = (u64, String);

impl Journal {
    fn attach(records: Stream<u64>, limit: usize, service: &Service) -> Stream<Entry> {
        let options = AsyncOptions::new().max_in_flight(NonZeroUsize::new(limit).unwrap());
        let service = service.clone();
        records.key_by(|_| "hot".to_owned()).operator_async("journal", options, |context| {
            Ok(Self { entries: context.value("entries")?, service })
        })
    }

    async fn note(&self, what: String, task: &KeyTask<'_, String, Entry>) -> Result<(), BoxError> {
        self.service.call().await;
        let count = |scope: &mut holdpoint::KeyScope<'_, String>| {
            self.entries
                .get_or_default(scope)
                .map(|entries| std::mem::replace(entries, *entries + 1))
        };
        task.emit((task.scope(count).await?, what));
        Ok(())
    }

    async fn note_twice(
        &self,
        what: String,
        task: &KeyTask<'_, String, Entry>,
    ) -> Result<(), BoxError> {
        let (this, later) =
            (Self { service: self.service.clone(), ..*self }, format!("after {what}"));
        task.follow_up(async move |task| this.note(later, task).await);
        self.note(what, task).await
    }

    fn expected(whats: impl IntoIterator<Item = String>) -> Vec<Entry> {
        (0..)
            .zip(whats.into_iter().flat_map(|what| [what.clone(), format!("after {what}")]))
            .collect()
    }
}

impl AsyncKeyedOperator<String, u64> for Journal {
    type Output = Entry;

    async fn process(
        &self,
        record: u64,
        task: &KeyTask<'_, String, Entry>,
    ) -> Result<(), BoxError> {
        self.note_twice(format!("record {record}"), task).await?;
        let timer = Timer::EventTime(at(record as i64 + 10));
        Ok(task.scope(|scope| scope.set_timer(timer)).await?)
    }

    async fn on_timer(
        &self,
        timer: Timer,
        task: &KeyTask<'_, String, Entry>,
    ) -> Result<(), BoxError> {
        self.note_twice(format!("timer {}", timer.time().as_millis()), task).await
    }

    async fn finish(&self, task: &KeyTask<'_, String, Entry>) -> Result<(), BoxError> {
        self.note_twice("end".to_owned(), task).await
    }
}

#[test]
fn f15_a_hot_key_at_a_limit_of_two_runs_follow_ups_first_and_the_job_finishes() {
    let (folder, input, output) =
        (tempfile::tempdir().unwrap(), Log::of(1, 0..200), Published::default());
    let service = Service::always_answering();
    let job = job(folder.path(), 2).interval(Duration::from_millis(5)).build().unwrap();
    job.run(|flow| {
        Journal::attach(flow.source("numbers", input.clone()), 2, &service)
            .sink("out", output.clone());
    })
    .unwrap();
    let records = (0..200).map(|record| format!("record {record}"));
    let timers = (10..210).map(|time| format!("timer {time}"));
    assert_eq!(output.sorted(), Journal::expected(records.chain(timers).chain(["end".to_owned()])));
}

#[test]
fn f16_a_barrier_waits_for_the_calls_before_it_so_a_crash_loses_none_of_their_output() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(2), Published::default());
    let service = Service::new();
    let build = |flow: &Flow| {
        slow_counts(flow.source("numbers", input.clone()), 10, &service)
            .sink("out", output.clone());
    };
    let ended = run_with(job(folder.path(), 2).manual_checkpoints(), build, |job| {
        input.deal(0..10);
        service.await_calls(10);
        std::thread::scope(|scope| {
            let checkpoint = scope.spawn(|| job.checkpoint());
            await_status(job, |status| status.checkpoints.triggered == 1);
            service.answer(10);
            checkpoint.join().unwrap().unwrap();
        });
        input.deal(10..20);
        service.await_calls(20);
        job.cancel();
    });
    ended.unwrap();

    service.answer(10);
    input.end();
    let summary = job(folder.path(), 3).build().unwrap().run(build).unwrap();
    assert_eq!((summary.records_read, output.sorted()), (10, expected_counts(20, 10)));
}

#[test]
fn f16_a_checkpoint_cannot_complete_while_a_call_is_out() {
    let service = Service::new();
    let steps = service.clone();
    let mut test = Harness::new(move |numbers| slow_counts(numbers, 1, &steps)).unwrap();
    test.push(0).unwrap();
    test.checkpoint().unwrap_err();
    service.answer(2);
    test.checkpoint().unwrap();
    assert_eq!(test.take_output(), [(0, 1)]);
    test.crash_and_restore().unwrap();
    test.push(0).unwrap();
    assert_eq!(test.take_output(), [(0, 2)]);
}

/// A later window sees the journal's output. It is whole only if no watermark overtook any of it,
/// and it closes only if the journal passes on the watermark and then that its input is idle.
#[test]
fn f17_a_watermark_waits_for_records_then_timers_and_follow_ups_and_the_idle_mark_follows() {
    let (folder, slow, other) = (tempfile::tempdir().unwrap(), Log::new(1), Log::new(1));
    let (service, windows) = (Service::new(), Watched::<Vec<(i64, u64)>>::default());
    let build = |flow: &Flow| {
        let idling =
            SourceOptions::new().event_time(own_time().idle_after(Duration::from_millis(1)));
        let journal =
            Journal::attach(flow.source_with("slow", slow.clone(), idling), 100, &service);
        let merged =
            journal.map(drop).merge(flow.source_with("other", other.clone(), timed()).map(drop));
        let windowed = merged.key_by(|()| ()).tumbling(Duration::from_millis(20));
        let (counts, too_late) = windowed.fold("count", |count: &mut u64, ()| *count += 1);
        let (windows, late) = (windows.clone(), windows.clone());
        counts.for_each(move |w| windows.with(|all| all.push((w.start.as_millis(), w.value))));
        // A late record shows as a window that cannot be.
        too_late.for_each(move |_| late.with(|all| all.push((-1, 0))));
    };
    slow.append(0, [1, 2, 45]);
    let ended = run_with(job(folder.path(), 1).manual_checkpoints(), build, |job| {
        service.await_calls(1);
        other.append(0, [1000]);
        await_status(job, |status| status.records_read() == 4);
        // Three records and the two timers that are due, each with a follow-up.
        for call in 1..=10 {
            service.await_calls(call);
            assert_eq!(windows.with(|all| all.clone()), [], "at call {call}");
            service.answer(1);
        }
        windows.wait(|all| all.len() >= 2);
        job.cancel();
    });
    ended.unwrap();
    assert_eq!(windows.with(|all| all.clone()), [(0, 8), (40, 2)]);
}

/// Each timer emits its time, awaits, cancels the timer 3 ms on, and may set one 2 ms on.
struct Chain;

impl AsyncKeyedOperator<u8, (u8, i64)> for Chain {
    type Output = (u8, i64);

    async fn process(
        &self,
        record: (u8, i64),
        task: &KeyTask<'_, u8, (u8, i64)>,
    ) -> Result<(), BoxError> {
        Ok(task.scope(|scope| scope.set_timer(Timer::EventTime(at(record.1)))).await?)
    }

    async fn on_timer(
        &self,
        timer: Timer,
        task: &KeyTask<'_, u8, (u8, i64)>,
    ) -> Result<(), BoxError> {
        let time = timer.time().as_millis();
        task.emit((*task.key(), time));
        tokio::task::yield_now().await;
        task.scope(|scope| scope.cancel_timer(Timer::EventTime(at(time + 3)))).await?;
        if time % 3 == 0 {
            task.scope(|scope| scope.set_timer(Timer::EventTime(at(time + 2)))).await?;
        }
        Ok(())
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn timers_that_set_and_cancel_others_fire_as_they_would_one_by_one(
        mut timers in prop::collection::btree_set((0..4u8, 0..30i64), 0..40),
    ) {
        let mut test = Harness::new(|records: Stream<(u8, i64)>| {
            records.key_by(|(key, _)| *key).operator_async("chain", AsyncOptions::new(), |_| Ok(Chain))
        })?;
        timers.iter().try_for_each(|timer| test.push(*timer))?;
        test.advance_watermark(at(15))?;
        test.checkpoint()?;
        test.crash_and_restore()?;
        test.finish()?;

        let (mut fired, mut expected) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        test.take_output().into_iter().for_each(|(key, time)| fired.entry(key).or_default().push(time));
        while let Some((key, time)) = timers.pop_first() {
            expected.entry(key).or_default().push(time);
            timers.remove(&(key, time + 3));
            timers.extend((time % 3 == 0).then_some((key, time + 2)));
        }
        prop_assert_eq!(fired, expected);
    }
}

/// A processing-time timer that is due again the moment that it has fired.
struct Restless(Service);

impl AsyncKeyedOperator<u64, u64> for Restless {
    type Output = ();

    async fn process(&self, _: u64, task: &KeyTask<'_, u64, ()>) -> Result<(), BoxError> {
        Ok(task.scope(|scope| scope.set_timer(Timer::ProcessingTime(scope.now()))).await?)
    }

    async fn on_timer(&self, _: Timer, task: &KeyTask<'_, u64, ()>) -> Result<(), BoxError> {
        self.0.call().await;
        self.process(0, task).await
    }
}

#[test]
fn timers_that_are_always_due_starve_neither_checkpoints_nor_the_end() {
    let (folder, input, service) =
        (tempfile::tempdir().unwrap(), Log::new(1), Service::always_answering());
    let build = |flow: &Flow| {
        let (keyed, service) =
            (flow.source("numbers", input.clone()).key_by(|n| *n), service.clone());
        keyed
            .operator_async("restless", AsyncOptions::new(), |_| Ok(Restless(service)))
            .for_each(drop);
    };
    let ended = run_with(job(folder.path(), 1).manual_checkpoints(), build, |job| {
        input.deal(0..3);
        service.await_calls(30);
        job.checkpoint().unwrap();
        service.await_calls(service.calls.with(|calls| *calls) + 30);
        input.end();
    });
    assert_eq!(ended.unwrap().checkpoints, 2);
}

#[test]
fn a_client_that_needs_tokio_can_be_made_while_the_steps_are_added() {
    let (folder, output) = (tempfile::tempdir().unwrap(), Published::default());
    let ended = job(folder.path(), 2).build().unwrap().run(|flow| {
        let client = tokio::runtime::Handle::current();
        let numbers = flow.source("numbers", Log::of(2, 0..4u64)).key_by(|number| *number);
        let doubled =
            numbers.process_async("call", async move |n, _: &mut AsyncValue<()>, task| {
                task.emit(client.spawn(async move { 2 * n }).await?);
                Ok(())
            });
        doubled.sink("out", output.clone());
    });
    ended.unwrap();
    assert_eq!(output.sorted(), [0, 2, 4, 6]);
}

#[test]
fn the_status_counts_the_callbacks_of_an_async_step() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(1), Published::default());
    let service = Service::always_answering();
    let build = |flow: &Flow| {
        slow_counts(flow.source("numbers", input.clone()), 500, &service)
            .sink("counts", output.clone());
    };
    input.deal(0..500);
    run_with(job(folder.path(), 1).manual_checkpoints(), build, |job| {
        // Each call yields once, and comes back as a callback.
        let status = await_status(job, |now| now.mailbox_callbacks >= 500);
        assert!(status.mailbox_mails < status.mailbox_callbacks / 2, "{status:?}");
        job.cancel();
    })
    .unwrap();
}
