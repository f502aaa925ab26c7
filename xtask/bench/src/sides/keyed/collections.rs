//! Jobs in which one key has very much state.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdpoint::{
    Backend, BoxError, DiskOptions, EventTime, Flow, Job, KeyScope, KeyedOperator, MapState,
    Output, Timestamp,
};

use super::count_sum::millis;
use super::source::{Gate, Generator, Limit};
use crate::generator::{self, mix};
use crate::run::Run;

const WORKERS: usize = 2;

/// Runs `steps` over so many records, with a checkpoint a second, and reports how that went.
fn measure(
    run: &mut Run,
    records: u64,
    steps: impl Fn(&Flow, &Arc<Gate>) + Send + Sync,
) -> Result<()> {
    let backend = match usize::try_from(run.number("cache-mib", 0)? << 20)? {
        0 => Backend::Memory,
        bytes => Backend::Disk(DiskOptions::new(run.scratch().join("state")).cache_bytes(bytes)),
    };
    let location = run.scratch().join("checkpoints").display().to_string();
    let job = Job::builder("collections")
        .checkpoints(location)
        .workers(WORKERS)
        .state(backend)
        .build()?;
    let (handle, gate, started) =
        (job.handle(), Gate::new(WORKERS, Limit::End(records)), Instant::now());
    job.run(|flow| steps(flow, &gate))?;
    run.put("job_s", started.elapsed().as_secs_f64());
    let checkpoints = handle.status().checkpoints;
    ensure!(checkpoints.failed == 0, "a checkpoint failed");
    run.put("checkpoints", checkpoints.committed as f64);
    // The last one waits for all that the end of input sets off.
    let periodic = checkpoints
        .history
        .iter()
        .filter(|it| Some(it.id) < checkpoints.last_committed.as_ref().map(|last| last.id));
    run.put("checkpoint_ms_max", periodic.map(|it| millis(it.duration)).fold(0.0, f64::max));
    Ok(())
}

/// A number below `count` for each such index, all different: in order, or else shuffled.
fn order(run: &mut Run, count: u64) -> Result<impl Fn(u64) -> u64 + Copy + Send + Sync + use<>> {
    let is_shuffled = run.choice("order", &["rising", "shuffled"])? == "shuffled";
    Ok(move |index| if is_shuffled { generator::key(count + index, count, true) } else { index })
}

/// Windows of a second that all stay open until the input ends.
pub(crate) fn windows(run: &mut Run) -> Result<()> {
    let (keys, each) = (run.number("keys", 1000)?, run.number("windows", 4000)?);
    let (number, right) = (order(run, keys * each)?, Arc::new(AtomicU64::new(0)));
    measure(run, keys * each, |flow, gate| {
        let time = EventTime::new(move |number: &u64| {
            Timestamp::from_millis((number / keys * 1000) as i64)
        });
        let right = right.clone();
        flow.source_with(
            "generator",
            Generator::new(gate, number),
            time.lateness(Duration::from_secs(each + 1)),
        )
        .key_by(move |number| number % keys)
        .tumbling(Duration::from_secs(1))
        .fold("windows", |sum: &mut u64, number| *sum += number + 1)
        .0
        .for_each(move |window| {
            let number = window.start.as_millis() as u64 / 1000 * keys + window.key;
            right.fetch_add(if window.value == number + 1 { 1 } else { 1 << 40 }, Relaxed);
        });
    })?;
    ensure!(right.load(Relaxed) == keys * each, "the windows differ from a plain replay");
    Ok(())
}

/// Puts each record in its key's map, and at the end checks all items in turn.
struct Collect(MapState<u64, u64>, Arc<AtomicU64>);

impl KeyedOperator<u8, u64> for Collect {
    type Output = ();

    fn process(
        &mut self,
        item: u64,
        scope: &mut KeyScope<'_, u8>,
        _: &mut Output<()>,
    ) -> Result<(), BoxError> {
        Ok(self.0.insert(scope, item, mix(item)).map(drop)?)
    }

    fn finish(&mut self, scope: &mut KeyScope<'_, u8>, _: &mut Output<()>) -> Result<(), BoxError> {
        for item in 0..self.0.len(scope)? as u64 {
            self.1.fetch_add(
                if self.0.get(scope, &item)? == Some(&mix(item)) { 1 } else { 1 << 40 },
                Relaxed,
            );
        }
        Ok(())
    }
}

pub(crate) fn large_map(run: &mut Run) -> Result<()> {
    let items = run.number("items", 10_000_000)?;
    let (item, right) = (order(run, items)?, Arc::new(AtomicU64::new(0)));
    measure(run, items, |flow, gate| {
        let right = right.clone();
        flow.source("generator", Generator::new(gate, item))
            .key_by(|_| 0_u8)
            .operator("map", |context| Ok(Collect(context.map("items")?, right)))
            .for_each(|()| {});
    })?;
    ensure!(right.load(Relaxed) == items, "the map differs from a plain replay");
    Ok(())
}
