//! A job inside a program: as a future, fed through a channel, and asked for its keys' values.

use std::pin::pin;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use futures::FutureExt;
use futures::executor::block_on;
use futures::future::{join, join_all};
use holdpoint::storage::MemoryStorage;
use holdpoint::{
    Backend, ChannelError, ChannelSender, ChannelSource, Ending, Error, ErrorKind, Flow, Job,
    JobBuilder, JobHandle, Phase, Receipt, RestartPolicy, Summary,
};
use holdpoint_storage::testing::{Fault, FaultyStorage, Gate, Operation};

use crate::processes::{hosts, process};
use crate::support::*;

const KEYS: u64 = 50;

/// As [`running_counts`], from a channel.
fn counts(flow: &Flow, source: &ChannelSource<u64>, keys: u64, output: &Published<(u64, u64)>) {
    flow.source("numbers", source.clone())
        .key_by(move |number| number % keys)
        .process("count", |_, count: &mut u64, out| {
            *count += 1;
            out.emit((*out.key(), *count));
        })
        .sink("counts", output.clone());
}

/// A job of [`counts`] on a thread of its own. Dropping it cancels the job.
struct Embedded {
    sender: ChannelSender<u64>,
    handle: JobHandle,
    running: Option<thread::JoinHandle<Result<Summary, Error>>>,
}

impl Embedded {
    fn start(job: JobBuilder, capacity: usize, keys: u64, output: &Published<(u64, u64)>) -> Self {
        let (job, output) = (job.manual_checkpoints().build().unwrap(), output.clone());
        let ((sender, source), handle) = (job.channel(capacity), job.handle());
        let running = thread::spawn(move || job.run(|flow| counts(flow, &source, keys, &output)));
        Self { sender, handle, running: Some(running) }
    }

    fn send(&self, numbers: impl IntoIterator<Item = u64>) -> Receipt {
        let receipts = numbers.into_iter().map(|it| block_on(self.sender.send(it)).unwrap());
        receipts.reduce(|_, last| last).unwrap()
    }

    fn counts(&self, keys: u64) -> Vec<Option<u64>> {
        let lookup = self.handle.lookup::<u64, u64>("count");
        let counts = block_on(join_all((0..keys).map(|key| lookup.get(&key).boxed())));
        counts.into_iter().map(Result::unwrap).collect()
    }

    fn wait(&mut self) -> Result<Summary, Error> {
        self.running.take().unwrap().join().unwrap()
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.handle.cancel();
    }
}

fn on_faulty_storage() -> (JobBuilder, FaultyStorage) {
    let storage = FaultyStorage::new(Arc::new(MemoryStorage::default()));
    (Job::builder("test").workers(2).checkpoint_storage(Arc::new(storage.clone())), storage)
}

#[test]
fn a_job_is_a_future_on_one_thread_of_tokio_and_dropping_it_cancels_the_job() {
    let (folder, output) = (tempfile::tempdir().unwrap(), Published::default());
    let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for round in 0..2 {
        let job = job(folder.path(), 2).manual_checkpoints().build().unwrap();
        let ((sender, source), handle, sink) = (job.channel(8), job.handle(), output.clone());
        let running = tokio.spawn(job.run_async(move |flow| counts(flow, &source, KEYS, &sink)));
        tokio.block_on(async {
            for number in round * 100..round * 100 + 99 {
                sender.send(number).await.unwrap();
            }
            sender.send(round * 100 + 99).await.unwrap().await.unwrap();
            assert_eq!(
                handle.lookup::<u64, u64>("count").get(&7).await.unwrap(),
                Some(2 * round + 2)
            );
            if round == 0 {
                running.abort();
                assert!(running.await.unwrap_err().is_cancelled());
                await_status(&handle, |status| status.phase == Phase::Ended(Ending::Canceled));
            } else {
                sender.end_input();
                assert_eq!(running.await.unwrap().unwrap().ending, Ending::Finished);
                assert_eq!(sender.send(0).await.unwrap_err(), ChannelError::Closed);
            }
        });
    }
    assert_eq!(output.sorted(), expected_counts(200, KEYS));
}

#[test]
fn a_full_channel_holds_senders_back_and_no_receipt_comes_before_its_commit() {
    let ((job, storage), gate) = (on_faulty_storage(), Gate::default());
    let mut job = Embedded::start(job, 4, KEYS, &Published::default());
    await_status(&job.handle, |status| status.phase == Phase::Running);
    storage.inject_once(Operation::Create, "manifests", gate.hold());
    let mut receipts = [job.send([0]), job.send(1..4)];
    await_status(&job.handle, |status| {
        status.checkpoints.triggered > 0 && status.records_read() == 4
    });
    assert!(job.sender.send(99).now_or_never().is_none(), "there is no room");
    assert!(receipts.iter_mut().all(|receipt| receipt.now_or_never().is_none()));
    gate.open();
    block_on(job.send([4])).unwrap();
    assert!(receipts.into_iter().all(|receipt| receipt.now_or_never().unwrap().is_ok()));
    assert_eq!(job.counts(KEYS).into_iter().flatten().count(), 5);
    job.handle.stop();
    assert_eq!(job.wait().unwrap().records_read, 5);
}

#[test]
fn each_record_counts_once_through_restarts_whichever_commits_landed() {
    for seed in 0..4 {
        let ((job, storage), output) = (on_faulty_storage(), Published::default());
        let restart = RestartPolicy::fixed_delay(Duration::ZERO, u32::MAX);
        let job = job.restart(restart).tolerated_failures(seed as u32 % 2);
        let mut job = Embedded::start(job, 40, KEYS, &output);
        await_status(&job.handle, |status| status.phase == Phase::Running);
        let mut random = fastrand::Rng::with_seed(seed);
        let mut dice = random.fork();
        storage.inject(move |operation, path| match (operation, dice.u8(..12)) {
            (Operation::Put | Operation::Create, 0) if path.starts_with("metadata") => Fault::Fail,
            // The commit has landed, but the run ends without hearing of it.
            (Operation::Get, 1) if path.starts_with("epochs") => {
                Fault::FailWith(holdpoint::storage::StorageError::refused(path, "not now"))
            }
            _ => Fault::None,
        });
        let mut sent = 0;
        while sent < 500 || job.handle.status().restarts < 3 {
            let next = sent + random.u64(1..60);
            let receipt = job.send(sent..next);
            sent = next;
            if random.bool() {
                block_on(receipt).unwrap();
                assert_eq!(job.counts(KEYS).into_iter().flatten().sum::<u64>(), sent, "{seed}");
            }
        }
        storage.heal();
        job.sender.end_input();
        job.wait().unwrap();
        assert_eq!(output.sorted(), expected_counts(sent, KEYS), "{seed}");
    }
}

#[test]
fn when_the_job_ends_a_receipt_says_whether_its_record_may_be_durable() {
    let ((job, storage), gate) = (on_faulty_storage(), Gate::default());
    let job = job.tolerated_failures(0);
    let mut job = Embedded::start(job, 100, KEYS, &Published::default());
    await_status(&job.handle, |status| status.phase == Phase::Running);
    let (held, arrived) = (gate.clone(), Watched::<bool>::default());
    let noted = arrived.clone();
    storage.inject(move |_, path| match (path.starts_with("metadata"), held.hold()) {
        (true, Fault::Delay(opened)) => {
            noted.with(|arrived| *arrived = true);
            Fault::Delay(opened.map(|_| Fault::Fail).boxed())
        }
        _ => Fault::None,
    });
    let mut saving = job.send([0]);
    assert!((&mut saving).now_or_never().is_none());
    arrived.wait(|arrived| *arrived);
    let behind = job.send([1]);
    gate.open();
    job.wait().unwrap_err();
    let outcomes = block_on(join(saving, behind));
    assert_eq!(outcomes, (Err(ChannelError::OutcomeUnknown), Err(ChannelError::Closed)));
    let late = block_on(job.handle.lookup::<u64, u64>("count").get(&0));
    assert_eq!(late.unwrap_err().kind(), ErrorKind::NotRunning);
}

#[test]
fn every_process_has_a_channel_and_looks_up_every_key() {
    let (folder, hosts, output) = (tempfile::tempdir().unwrap(), hosts(2), Published::default());
    let start = |index| Embedded::start(process(folder.path(), &hosts, index), 500, KEYS, &output);
    let mut second = start(1);
    // It waits for the job to start.
    let early = second.handle.lookup::<u64, u64>("count").get(&KEYS);
    let mut first = start(0);
    assert_eq!(block_on(early).unwrap(), None);
    let receipts = block_on(join(first.send(0..100), second.send(100..150)));
    assert!(receipts.0.is_ok() && receipts.1.is_ok());
    for process in [&first, &second] {
        assert_eq!(process.counts(KEYS), [Some(3); KEYS as usize]);
    }
    second.handle.stop();
    assert!(first.wait().is_ok() && second.wait().is_ok());
    assert_eq!(output.sorted(), expected_counts(150, KEYS));
}

#[test]
fn a_lookup_reads_restored_state_on_either_back_end_and_a_wrong_one_harms_nothing() {
    let (folder, output, keys) = (tempfile::tempdir().unwrap(), Published::default(), 3000);
    let backends = [
        Backend::Memory,
        Backend::Memory,
        #[cfg(feature = "disk")]
        Backend::Disk(holdpoint::DiskOptions::new(folder.path().join("local")).cache_bytes(1)),
    ];
    for (round, backend) in backends.into_iter().enumerate() {
        let job = job(&folder.path().join("checkpoints"), 1 + round).state(backend);
        let mut job = Embedded::start(job, 10_000, keys, &output);
        if round == 0 {
            block_on(job.send(0..keys)).unwrap();
        }
        let handle = &job.handle;
        let count = handle.lookup::<u64, u64>("count");
        let mistakes = [
            (block_on(handle.lookup::<u64, u64>("counts").get(&1)).err(), "it has [count]"),
            (block_on(count.clone().state("sum").get(&1)).err(), "no value named `sum`"),
            (block_on(handle.lookup::<String, u64>("count").get("1")).err(), "of type `u64`"),
            (block_on(handle.lookup::<u64, bool>("count").get(&1)).err(), "is no `bool`"),
        ];
        for (error, cause) in mistakes {
            let error = error.unwrap();
            assert!(
                error.kind() == ErrorKind::Usage && error.to_string().contains(cause),
                "{error}"
            );
        }
        assert_eq!(job.counts(keys + 1), [vec![Some(1); keys as usize], vec![None]].concat());
        job.handle.stop();
        job.wait().unwrap();
    }
}

#[test]
fn a_lookup_never_sees_the_gap_in_which_an_async_closure_holds_the_value() {
    let (folder, input) = (tempfile::tempdir().unwrap(), Log::<u64>::new(1));
    let (holds, (open, opened)) =
        (Watched::<bool>::default(), futures::channel::oneshot::channel());
    let opened = opened.shared();
    let build = |flow: &Flow| {
        let (holds, opened) = (holds.clone(), opened.clone());
        let amounts = flow.source("amounts", input.clone()).key_by(|amount| amount % 2);
        drop(amounts.process_async::<u64, ()>("sum", async move |amount, sum, _| {
            *sum.get_or_default().await? += amount;
            if amount == 100 {
                holds.with(|holds| *holds = true);
                opened.clone().await?;
            }
            Ok(())
        }));
    };
    run_with(job(folder.path(), 1), build, |job| {
        let sums = job.lookup::<u64, u64>("sum");
        input.deal([2, 100]);
        holds.wait(|holds| *holds);
        let mut held = pin!(sums.get(&0));
        // This is asked later, so by its answer the first has reached the step.
        assert_eq!(block_on(sums.get(&1)).unwrap(), None);
        assert!(held.as_mut().now_or_never().is_none());
        open.send(()).unwrap();
        assert_eq!(block_on(held).unwrap(), Some(102));
        job.stop();
    })
    .unwrap();
}

#[test]
fn two_sources_cannot_share_a_channel() {
    let job = on_faulty_storage().0.build().unwrap();
    let (_, source) = job.channel::<u64>(1);
    let both =
        |flow: &Flow| ["a", "b"].into_iter().for_each(|it| _ = flow.source(it, source.clone()));
    assert!(
        job.run(both).unwrap_err().to_string().contains("`b`: another source reads its channel")
    );
}
