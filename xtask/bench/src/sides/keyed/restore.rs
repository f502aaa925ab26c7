//! From a restart to the first record, as in the peer's `Restore.java`.
//!
//! Each key has a KiB that does not compress, and a timer in the far future. One key in a hundred has
//! another, which is due by the time of the restore.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use holdpoint::{
    Backend, BoxError, DiskOptions, Job, JobBuilder, KeyScope, KeyedOperator, Output,
    RestartPolicy, Timer, Timestamp, ValueState,
};
use serde::{Deserialize, Serialize};

use super::count_sum::{Meter, Running, Work, millis};
use super::source::{Generator, Limit};
use crate::generator::{self, mix};
use crate::run::Run;

const PAYLOAD_WORDS: u64 = 128;
/// One key in this many has a timer that is due.
const DUE_SHARE: u64 = 100;
const FAR_MS: i64 = 4_000_000_000_000;
const TICK: Duration = Duration::from_millis(250);
const LONGEST_RUN: Duration = Duration::from_secs(600);
/// Full speed is that of this many ticks at the end.
const LAST_TICKS: usize = 6;

/// Long enough for all of those timers to be set, and for the last checkpoint to begin.
fn due_after(keys: u64) -> Duration {
    Duration::from_secs(4) + Duration::from_micros(250 * keys / DUE_SHARE)
}

#[derive(Serialize, Deserialize)]
enum Order {
    Create,
    Remind,
    Visit,
}

#[derive(Serialize, Deserialize)]
struct Profile {
    visits: u64,
    #[serde(with = "serde_bytes")]
    payload: Vec<u8>,
}

struct Profiles {
    state: ValueState<Profile>,
    meter: Arc<Meter>,
    fired: Arc<AtomicU64>,
    due_after: Duration,
}

impl Profiles {
    fn visit(&self, scope: &mut KeyScope<'_, u64>) -> Result<(), BoxError> {
        let last_word = mix(scope.key() * PAYLOAD_WORDS + PAYLOAD_WORDS - 1).to_le_bytes();
        let profile = self.state.get_mut(scope)?.filter(|it| it.payload.ends_with(&last_word));
        profile.ok_or("a key has lost its state")?.visits += 1;
        Ok(())
    }
}

impl KeyedOperator<u64, Order> for Profiles {
    type Output = ();

    fn process(
        &mut self,
        order: Order,
        scope: &mut KeyScope<'_, u64>,
        _: &mut Output<()>,
    ) -> Result<(), BoxError> {
        let key = *scope.key();
        match order {
            Order::Create => {
                let words = (0..PAYLOAD_WORDS)
                    .flat_map(|word| mix(key * PAYLOAD_WORDS + word).to_le_bytes());
                self.state.set(scope, Profile { visits: 0, payload: words.collect() })?;
                scope.set_timer(Timer::ProcessingTime(Timestamp::from_millis(
                    FAR_MS + key as i64,
                )))?;
            }
            Order::Remind => {
                scope.set_timer(Timer::ProcessingTime(scope.now() + self.due_after))?
            }
            Order::Visit => self.visit(scope)?,
        }
        self.meter.count(0);
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        scope: &mut KeyScope<'_, u64>,
        _: &mut Output<()>,
    ) -> Result<(), BoxError> {
        self.fired.fetch_add(1, Relaxed);
        self.visit(scope)
    }
}

/// Starts the job at the record `first`, and gives the count of its timers too.
fn start(job: JobBuilder, work: &Arc<Work>, first: u64) -> Result<(Running, Arc<AtomicU64>)> {
    let (keys, shared, fired) = (work.keys, work.clone(), Arc::<AtomicU64>::default());
    let record = move |index| match index {
        _ if index < keys => (index, Order::Create),
        _ if index < keys + keys / DUE_SHARE => (generator::key(index, keys, true), Order::Remind),
        _ => (generator::key(index, keys, false), Order::Visit),
    };
    let (job, counted) =
        (job.workers(work.workers).restart(RestartPolicy::none()).build()?, fired.clone());
    let running = Running::start(job, move |flow| {
        let (meter, fired, due_after) = (shared.meter(), counted.clone(), due_after(keys));
        flow.source("generator", Generator::new(&shared.gate, record).always_from(first))
            .keyed()
            .operator("profiles", move |context| {
                Ok(Profiles { state: context.value("profile")?, meter, fired, due_after })
            })
            .for_each(|()| {});
    });
    Ok((running, fired))
}

fn builder(run: &mut Run) -> Result<JobBuilder> {
    let backend = match run.choice("backend", &["disk", "memory"])? {
        "memory" => Backend::Memory,
        _ => Backend::Disk(DiskOptions::new(run.scratch().join("state"))),
    };
    Ok(Job::builder("profiles")
        .checkpoints(run.path("location")?.display().to_string())
        .state(backend))
}

/// Makes the checkpoint, under a checkpoint a second, so that it has as many runs as a job's would.
pub(crate) fn save(run: &mut Run) -> Result<()> {
    let work = Work::new(run.number("keys", 100_000)?, true, 2)?;
    let (mut job, _) = start(builder(run)?.interval(Duration::from_secs(1)), &work, 0)?;
    let (mut reminding, due_after) = (SystemTime::now()..SystemTime::now(), due_after(work.keys));
    for end in [work.keys, work.keys + work.keys / DUE_SHARE] {
        reminding.start = SystemTime::now();
        work.gate.set(Limit::Before(end));
        job.until_processed(&work, end)?;
        reminding.end = SystemTime::now();
        job.handle.checkpoint()?;
    }
    let last =
        job.handle.status().checkpoints.last_committed.context("no checkpoint was committed")?;
    job.cancel()?;
    // Timers may well fire while that checkpoint is uploaded.
    let due = Timestamp::from_millis(
        (reminding.start.duration_since(UNIX_EPOCH)? + due_after * 3 / 4).as_millis() as i64,
    );
    ensure!(last.triggered_at < due, "timers may have fired before the last checkpoint");
    run.put("stored_bytes", last.total_bytes as f64);
    thread::sleep(due_after.saturating_sub(reminding.end.elapsed()?));
    Ok(())
}

/// Resumes from that checkpoint, and takes none, so that the next run finds the same.
pub(crate) fn run(run: &mut Run) -> Result<()> {
    let work = Work::new(run.number("keys", 100_000)?, false, run.number("workers", 2)?)?;
    let (seconds, due) = (run.number("seconds", 0)?, work.keys / DUE_SHARE);
    work.gate.set(Limit::Before(u64::MAX));
    let started = Instant::now();
    let (mut job, fired) = start(builder(run)?.manual_checkpoints(), &work, 2 * work.keys)?;
    let firsts =
        job.until(|| Some(work.first_records(started)).filter(|it| it.len() == work.workers))?;
    run.put("first_record_ms", millis(firsts.into_iter().max().context("no worker")? - started));

    let speed = |from: &(Duration, u64), to: &(Duration, u64)| {
        (to.1 - from.1) as f64 / (to.0 - from.0).as_secs_f64()
    };
    let (mut ticks, mut end) =
        (vec![(started.elapsed(), work.processed())], Duration::from_secs(seconds));
    // Reading a bucket in takes as long as it takes, and the speed until then is not the full one.
    let mut awaited_speed = Some(run.number("awaited-speed", 0)? as f64).filter(|it| *it > 0.0);
    while awaited_speed.is_some() || ticks[ticks.len() - 1].0 < end {
        thread::sleep(TICK);
        let tick = (started.elapsed(), work.processed());
        if awaited_speed.take_if(|it| speed(&ticks[ticks.len() - 1], &tick) >= *it).is_some() {
            end = tick.0 + Duration::from_secs(seconds);
        }
        ensure!(tick.0 < LONGEST_RUN, "the job never came up to speed");
        ticks.push(tick);
    }
    if let Some([from, .., to]) = ticks.last_chunk::<{ LAST_TICKS + 1 }>() {
        let fast = ticks.windows(2).find(|tick| speed(&tick[0], &tick[1]) >= 0.9 * speed(from, to));
        run.put("full_speed_s", fast.context("no tick is as fast as the mean")?[1].0.as_secs_f64());
        run.put("records_per_s", speed(from, to));
    }
    let have_fired = || fired.load(Relaxed) >= if seconds > 0 { due } else { 1 };
    job.until(|| (have_fired() || started.elapsed() > LONGEST_RUN).then_some(()))?;
    ensure!(have_fired(), "timers that were due have not fired");
    job.cancel()?;
    ensure!(fired.load(Relaxed) <= due, "timers fired that were not due");
    Ok(())
}
