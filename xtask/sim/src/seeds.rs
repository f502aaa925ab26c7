//! Runs many seeds on all cores, and reports the lowest that fails.

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use anyhow::{Error, Result, anyhow, bail, ensure};
use parking_lot::Mutex;

use crate::simulation::simulate;
use crate::world::Counts;

/// One seed in this many runs twice, to show that it gives one history.
const REPLAYED: u64 = 16;

/// What a failure's message starts with, before the seed.
pub(crate) const FAILURE: &str = "the simulation fails at seed ";

pub(crate) fn run(seeds: Range<u64>) -> Result<Counts> {
    let (next, totals) = (AtomicU64::new(seeds.start), Mutex::new(Counts::new()));
    let lowest: Mutex<Option<(u64, Error)>> = Mutex::default();
    // Seeds are taken in order and each is run to its end, so none below a failure is skipped.
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed));
    let work = || {
        while let Some(seed) = take() {
            match catch_unwind(|| check(seed)).unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
                Ok(counts) => {
                    let totals = &mut totals.lock();
                    counts.into_iter().for_each(|(what, n)| *totals.entry(what).or_default() += n);
                }
                Err(error) => {
                    let lowest = &mut *lowest.lock();
                    if lowest.as_ref().is_none_or(|(other, _)| seed < *other) {
                        *lowest = Some((seed, error));
                    }
                }
            }
            if lowest.lock().is_some() {
                return;
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    if let Some((seed, error)) = lowest.into_inner() {
        bail!("{FAILURE}{seed}: {error:#}\nreplay it: cargo xtask sim --seed {seed}");
    }
    Ok(totals.into_inner())
}

fn check(seed: u64) -> Result<Counts> {
    let (history, counts) = simulate(seed, false)?;
    if seed.is_multiple_of(REPLAYED) {
        ensure!(simulate(seed, false)?.0 == history, "a second run gave another history");
    }
    Ok(counts)
}
