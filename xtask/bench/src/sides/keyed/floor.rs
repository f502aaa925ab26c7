//! The work of `keyed` as a plain loop on two threads, with no engine and no checkpoints.
//!
//! Each thread generates half of the records and hands the other those that it owns. It knows the
//! number of keys, so its table never grows, but not that they are dense, so it is a hash table.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::count_sum::{Meter, Total, Work};
use crate::generator;
use crate::run::Run;

const BATCH: usize = 4096;
/// How many batches a thread may be ahead of the other.
const LEAD: i64 = 8;
const PREFETCH: usize = 24;

/// Keys and values.
type Batch = Vec<(u64, u64)>;

fn hash(key: u64) -> u64 {
    (key ^ key >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// Linear probing, at most half full. A slot is free while its count is 0.
struct Table {
    slots: Vec<(u64, Total)>,
    shift: u32,
}

impl Table {
    fn new(keys: u64) -> Self {
        let length = (2 * keys).next_power_of_two();
        Self { slots: vec![Default::default(); length as usize], shift: 64 - length.ilog2() }
    }

    /// The highest bit has chosen the thread.
    fn home(&self, key: u64) -> usize {
        (hash(key) << 1 >> self.shift) as usize
    }

    fn apply(&mut self, batch: &[(u64, u64)], meter: &Meter) {
        let mask = self.slots.len() - 1;
        for (index, &(key, value)) in batch.iter().enumerate() {
            if let Some(&(ahead, _)) = batch.get(index + PREFETCH) {
                prefetch(&self.slots[self.home(ahead)]);
            }
            let mut slot = self.home(key);
            while self.slots[slot].0 != key && self.slots[slot].1.count != 0 {
                slot = (slot + 1) & mask;
            }
            let (owner, total) = &mut self.slots[slot];
            *owner = key;
            meter.count(total.add(value));
            black_box((key, *total));
        }
    }
}

#[allow(unsafe_code, reason = "the floor is to be as fast as a plain loop can be")]
fn prefetch<T>(place: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that faults on no address, and every x86-64 has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        let first = std::ptr::from_ref(place).cast::<i8>();
        _mm_prefetch::<_MM_HINT_T0>(first);
        _mm_prefetch::<_MM_HINT_T0>(first.wrapping_add(size_of::<T>() - 1));
    }
    let _ = place;
}

/// Runs until it is stopped, and returns its next index.
fn lane(
    lane: usize,
    work: &Work,
    stop: &AtomicBool,
    to: Sender<Batch>,
    from: Receiver<Batch>,
) -> u64 {
    let (keys, meter, mut next) = (work.keys, work.meter(), lane as u64);
    let mut table = Table::new(keys / 2 + 1000);
    let (mut routed, mut ahead) = ([Batch::new(), Batch::new()], 0);
    while !stop.load(Relaxed) {
        routed.iter_mut().for_each(|batch| batch.resize(BATCH, (0, 0)));
        let mut lengths = [0; 2];
        for index in (next..).step_by(2).take(BATCH) {
            let key = generator::key(index, keys, false);
            let owner = (hash(key) >> 63) as usize;
            routed[owner][lengths[owner]] = (key, generator::value(index));
            lengths[owner] += 1;
        }
        next += 2 * BATCH as u64;
        routed[1 - lane].truncate(lengths[1 - lane]);
        to.send(std::mem::take(&mut routed[1 - lane]))
            .expect("the other thread drains its channel");
        table.apply(&routed[lane][..lengths[lane]], &meter);
        ahead += 1;
        while let Some(batch) = if ahead > LEAD { from.recv().ok() } else { from.try_recv().ok() } {
            table.apply(&batch, &meter);
            (routed[1 - lane], ahead) = (batch, ahead - 1);
        }
    }
    drop(to);
    from.iter().for_each(|batch| table.apply(&batch, &meter));
    next
}

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let work = Work::new(run.number("keys", 1_000_000)?, false, 2)?;
    let (warmup, seconds) = (run.number("warmup", 5)?, run.number("seconds", 15)?);
    let (stop, (to_first, first), (to_second, second)) =
        (AtomicBool::new(false), mpsc::channel(), mpsc::channel());
    let ends = thread::scope(|scope| {
        let lanes = [
            scope.spawn(|| lane(0, &work, &stop, to_second, first)),
            scope.spawn(|| lane(1, &work, &stop, to_first, second)),
        ];
        thread::sleep(Duration::from_secs(warmup));
        run.put("records_per_s", work.speed(seconds));
        stop.store(true, Relaxed);
        lanes
            .into_iter()
            .map(|lane| lane.join().map_err(|_| anyhow!("a thread panicked")))
            .collect::<Result<Vec<_>>>()
    })?;
    run.put_peak_memory();
    work.verify(&ends)
}
