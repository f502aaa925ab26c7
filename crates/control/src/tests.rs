//! Both sides on one thread, under a clock that jumps to whatever is due next.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{self, FutureExt, join, join_all, poll_fn};
use holdpoint_checkpoint_store::requests::BELL;
use holdpoint_checkpoint_store::{Catalog, DurableStore, StoreOptions};
use holdpoint_core::{CheckpointId, Clock, Epoch, Sleep, Timestamp};
use holdpoint_storage::testing::{Fault, FaultyStorage, Operation};
use holdpoint_storage::{Bytes, Format, MemoryStorage, Storage};
use parking_lot::Mutex;

use crate::files::{self, Answer, Name, Stored};
use crate::{Done, RemoteError, RemoteJob, Request, Served, serve};

const SECOND: Duration = Duration::from_secs(1);

/// Each sleep ends when its sender is dropped.
type Timers = BTreeMap<Duration, Vec<oneshot::Sender<()>>>;

#[derive(Debug, Default)]
struct Time(Mutex<(Duration, Timers)>);

impl Clock for Time {
    fn now(&self) -> Timestamp {
        Timestamp::default() + self.elapsed()
    }

    fn elapsed(&self) -> Duration {
        self.0.lock().0
    }

    fn sleep(&self, duration: Duration) -> Sleep {
        let ((wake, woken), (now, timers)) = (oneshot::channel(), &mut *self.0.lock());
        timers.entry(*now + duration).or_default().push(wake);
        woken.map(drop).boxed()
    }
}

impl Time {
    fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        pollster::block_on(poll_fn(|context| {
            // Several times, since a set of futures may yield although it could go on.
            for _ in 0..3 {
                if let Poll::Ready(result) = work.as_mut().poll(context) {
                    return Poll::Ready(result);
                }
            }
            let (now, timers) = &mut *self.0.lock();
            *now = timers.pop_first().expect("something waits for time").0;
            context.waker().wake_by_ref();
            Poll::Pending
        }))
    }
}

/// A job that takes `work` over each request, and notes it.
struct Job {
    time: Arc<Time>,
    epoch: Cell<Epoch>,
    nonces: Vec<u64>,
    work: Duration,
    carried_out: RefCell<Vec<Request>>,
}

impl Served for Job {
    fn epoch(&self) -> Epoch {
        self.epoch.get()
    }

    fn has_claimed(&self, nonce: u64) -> bool {
        self.nonces.contains(&nonce)
    }

    async fn carry_out(&self, request: Request) -> Result<Done, String> {
        self.carried_out.borrow_mut().push(request);
        self.time.sleep(self.work).await;
        Ok(Done { checkpoint: Some(CheckpointId::new(7)), finished: false })
    }
}

#[derive(Default)]
struct Site {
    time: Arc<Time>,
    storage: Arc<MemoryStorage>,
}

impl Site {
    fn claim(&self, nonce: u64) -> Epoch {
        let options = StoreOptions::default().nonce(nonce);
        pollster::block_on(DurableStore::open(self.storage.clone(), options)).unwrap().epoch()
    }

    fn start(&self, nonce: u64, work: Duration) -> Job {
        let (time, epoch) = (self.time.clone(), self.claim(nonce).into());
        Job { time, epoch, nonces: vec![nonce, nonce + 1], work, carried_out: RefCell::default() }
    }

    fn remote(&self, storage: Arc<dyn Storage>) -> RemoteJob {
        let mut remote = RemoteJob::in_storage(storage).timeout(3 * SECOND);
        remote.clock = self.time.clone();
        remote
    }

    fn serve_for(&self, job: &Job, time: Duration) {
        self.time.run(serve(&*self.storage, &*self.time, job, self.time.sleep(time)));
    }

    fn leave(&self, path: &str, bytes: Bytes) {
        pollster::block_on(self.storage.put(path, bytes)).unwrap();
        pollster::block_on(self.storage.put(BELL, Bytes::new())).unwrap();
    }

    fn requests(&self) -> usize {
        pollster::block_on(self.storage.list("requests")).unwrap().len()
    }

    /// Storage whose calls about requests are slow, and now and then stall or fail.
    fn unreliable(&self, mut random: fastrand::Rng) -> Arc<FaultyStorage> {
        let (storage, time) = (FaultyStorage::new(self.storage.clone()), self.time.clone());
        storage.inject(move |_, path| {
            let wait = time.sleep(Duration::from_millis(match random.u8(..12) {
                0 => random.u64(..6000),
                _ => random.u64(..50),
            }));
            match random.u8(..30) {
                _ if !path.starts_with("requests") => Fault::None,
                0 => Fault::Fail,
                1 => Fault::LoseReply,
                2..16 => Fault::DelayReply(wait),
                _ => Fault::Delay(wait.map(|()| Fault::None).boxed()),
            }
        });
        Arc::new(storage)
    }
}

fn stop(number: usize) -> Request {
    Request::Stop { savepoint: Some(number.to_string()), close_windows: false }
}

#[test]
fn what_an_asker_is_told_is_true_however_storage_stalls_and_fails() {
    let mut seen = [0; 3];
    for seed in 0..150 {
        let (site, mut random) = (Site::default(), fastrand::Rng::with_seed(seed));
        let job = site.start(10, SECOND * random.u32(..5));
        let (storage, time) = (site.unreliable(random.fork()), &site.time);
        let askers = Vec::from_iter((0..3).map(|number| {
            let remote = site.remote(site.unreliable(random.fork()));
            let wait = time.sleep(Duration::from_millis(random.u64(..4000)));
            wait.then(async move |()| remote.ask(&stop(number)).await)
        }));
        let (over, ended) = oneshot::channel::<()>();
        let asking = async {
            let outcomes = join_all(askers).await;
            // The job gets the time to do what it must not.
            time.sleep(10 * SECOND).await;
            drop(over);
            outcomes
        };
        let (outcomes, ()) = time.run(join(asking, serve(&*storage, &**time, &job, ended)));
        for (number, outcome) in outcomes.into_iter().enumerate() {
            let times = job.carried_out.borrow().iter().filter(|it| **it == stop(number)).count();
            let (kind, allowed) = match outcome {
                Ok(_) => (0, 1..=1),
                Err(RemoteError::OutcomeUnknown { .. }) => (1, 0..=1),
                Err(_) => (2, 0..=0),
            };
            assert!(allowed.contains(&times), "seed {seed}: {outcome:?}, but done {times} times");
            seen[kind] += 1;
        }
    }
    assert!(seen.iter().all(|&count| count >= 5), "{seen:?}");
}

#[test]
fn a_long_request_is_waited_for_and_a_job_that_dies_over_it_is_not() {
    let site = Site::default();
    let (job, time) = (site.start(10, 60 * SECOND), &*site.time);
    let (remote, request) = (site.remote(site.storage.clone()), stop(0));
    let serving = || Box::pin(serve(&*site.storage, time, &job, future::pending::<()>()));
    let asked = time.run(future::select(Box::pin(remote.ask(&request)), serving()));
    assert!(matches!(asked, future::Either::Left((Ok(_), _))));
    assert_eq!(site.requests(), 0);

    let dying = future::select(time.sleep(30 * SECOND), serving()).map(drop);
    let error = time.run(join(remote.ask(&request), dying)).0.unwrap_err();
    assert!(error.to_string().ends_with("was then silent for 7s"), "{error}");
}

#[test]
fn a_later_run_leaves_a_stale_request_alone_and_in_time_deletes_it() {
    let site = Site::default();
    let name = Name { epoch: site.claim(10), claim: 10, id: 1 };
    for (nonce, left) in [(20, 1), (30, 0)] {
        site.leave(&name.request(), stop(0).encode());
        let job = site.start(nonce, SECOND);
        let catalog = pollster::block_on(Catalog::read(site.storage.clone())).unwrap().unwrap();
        let found = pollster::block_on(catalog.orphans()).unwrap();
        let orphans = found.files.iter().filter(|it| it.path() == name.request()).count();
        assert_eq!((orphans, found.foreign.len(), found.undecided.len()), (1 - left, 0, 0));
        site.serve_for(&job, 5 * SECOND);
        assert_eq!((job.carried_out.take(), site.requests()), (vec![], left));
    }

    // The same epoch, in a location that was made anew.
    let site = Site::default();
    let job = site.start(20, SECOND);
    site.leave(&name.request(), stop(0).encode());
    site.serve_for(&job, 5 * SECOND);
    assert_eq!(job.carried_out.take(), []);
}

#[test]
fn a_request_follows_a_restart_only_while_its_asker_waits() {
    let site = Site::default();
    let (job, time) = (site.start(10, SECOND), &*site.time);
    site.leave(&Name { epoch: job.epoch(), claim: 10, id: 1 }.request(), stop(0).encode());
    let (remote, request) = (site.remote(site.storage.clone()), stop(1));
    let mut asking = Box::pin(remote.ask(&request));
    assert!(asking.as_mut().now_or_never().is_none());
    job.epoch.set(site.claim(11));
    let serving = serve(&*site.storage, time, &job, time.sleep(10 * SECOND));
    time.run(join(asking, serving)).0.unwrap();
    assert_eq!(job.carried_out.take(), [stop(1)]);
}

#[test]
fn an_idle_job_reads_one_file_a_second() {
    let site = Site::default();
    let (job, time) = (site.start(10, SECOND), &*site.time);
    let (storage, calls) = (FaultyStorage::new(site.storage.clone()), Arc::new(Mutex::new(vec![])));
    let noted = Arc::clone(&calls);
    storage.inject(move |operation, path| {
        noted.lock().push((operation, path.to_owned()));
        Fault::None
    });
    time.run(serve(&storage, time, &job, time.sleep(Duration::from_millis(59_500))));
    assert_eq!(*calls.lock(), vec![(Operation::Get, BELL.to_owned()); 60]);
}

#[test]
fn a_request_that_is_not_understood_is_refused_whole() {
    let site = Site::default();
    let job = site.start(10, SECOND);
    let with_more = b"\xa1dstop\xa3isavepoint\xf6mclose_windows\xf4eforce\xf5";
    let requests = [
        (Request::FORMAT.encode(with_more), "unknown field `force`"),
        (Format::new(*b"RQST", 2).encode(b"jcheckpoint"), "version 2"),
        (Bytes::from_static(b"stop"), "damaged"),
        (vec![0; 100_000].into(), "at most 64 KiB"),
    ];
    for (id, (bytes, cause)) in (0..).zip(requests) {
        let name = Name { epoch: job.epoch(), claim: 10, id };
        site.leave(&name.request(), bytes);
        site.serve_for(&job, SECOND);
        let answer = pollster::block_on(files::read(&*site.storage, &name.answer())).unwrap();
        assert!(
            matches!(&answer, Some(Answer::Failed(said)) if said.contains(cause)),
            "{answer:?}"
        );
    }
    assert_eq!(job.carried_out.take(), []);
}

#[test]
fn version_1_is_written_as_it_was_specified() {
    let name = Name { epoch: Epoch::new(12), claim: 0xab, id: 1 };
    let path = "requests/12-00000000000000ab-0000000000000001.request";
    assert_eq!((name.request(), Name::of_request(path)), (path.to_owned(), Some(name)));
    let requests: [(_, &[u8]); 2] = [
        (Request::Checkpoint, b"jcheckpoint"),
        (stop(5), b"\xa1dstop\xa2isavepointa5mclose_windows\xf4"),
    ];
    for (request, payload) in requests {
        assert_eq!(request.encode(), Format::new(*b"RQST", 1).encode(payload));
    }
    let done = Done { checkpoint: Some(CheckpointId::new(7)), finished: true };
    let answers: [(_, &[u8]); 5] = [
        (Answer::Taken(2), b"\xa1etaken\x02"),
        (Answer::Withdrawn, b"iwithdrawn"),
        (Answer::Moved(Epoch::new(3)), b"\xa1emoved\x03"),
        (Answer::Done(done), b"\xa1ddone\xa2jcheckpoint\x07hfinished\xf5"),
        (Answer::Failed("no".to_owned()), b"\xa1ffailedbno"),
    ];
    for (answer, payload) in answers {
        assert_eq!(answer.encode(), Format::new(*b"ANSR", 1).encode(payload));
    }
}
