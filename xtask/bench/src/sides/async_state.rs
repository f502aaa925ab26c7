//! Counters in a back end that is 1 ms away: with the controller's defaults, and one record at a time.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdpoint_async_state::ControllerBuilder;
use holdpoint_core::{Clock, SystemClock};

use crate::generator::mix;
use crate::run::Run;

const KEYS: usize = 1_000_000;
const TRIP: Duration = Duration::from_millis(1);

enum Request {
    Get(usize),
    Put(usize, u64),
}

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let time = Duration::from_secs(run.number("seconds", 5)?);
    let defaults = ControllerBuilder::default();
    run.put("records_per_s", rate(defaults.clone(), time)?);
    run.put("sequential_records_per_s", rate(defaults.max_in_flight(NonZeroUsize::MIN), time)?);
    Ok(())
}

fn key_of(record: u64) -> usize {
    mix(record) as usize % KEYS
}

/// Each record reads its key's count and writes it back, which takes two trips.
fn rate(limits: ControllerBuilder, time: Duration) -> Result<f64> {
    let counts = Rc::new(RefCell::new(vec![0; KEYS]));
    let store = Rc::clone(&counts);
    let mut controller = limits.build(move |batch: Vec<Request>| {
        let store = Rc::clone(&store);
        async move {
            SystemClock.sleep(TRIP).await;
            let mut counts = store.borrow_mut();
            let answers = batch.into_iter().map(|request| match request {
                Request::Get(key) => counts[key],
                Request::Put(key, count) => std::mem::replace(&mut counts[key], count),
            });
            Ok(answers.collect())
        }
    });

    let (start, mut records) = (Instant::now(), 0);
    while start.elapsed() < time {
        controller.submit(key_of(records), async |task| {
            let count = task.request(Request::Get(*task.key())).await;
            task.request(Request::Put(*task.key(), count + 1)).await;
            Ok(())
        })?;
        records += 1;
    }
    controller.drain()?;
    let rate = records as f64 / start.elapsed().as_secs_f64();

    let mut expected = vec![0; KEYS];
    (0..records).for_each(|record| expected[key_of(record)] += 1);
    ensure!(*counts.borrow() == expected, "the counts are wrong");
    Ok(rate)
}
