//! Callbacks from another thread into a task's mailbox, as in the peer's `Mailbox.java`.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdpoint_mailbox_batching::{BatchRunner, MailError, Mailbox};

use crate::run::{Run, quantile};

const PASSES: usize = 3;

struct Task {
    sum: u64,
    done: Arc<AtomicU64>,
}

impl Task {
    fn add(&mut self, value: u64) {
        self.sum += value;
        self.done.store(self.done.load(Ordering::Relaxed) + 1, Ordering::Release);
    }
}

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let callbacks = run.number("callbacks", 20_000_000)?;
    let window = run.number("window", 6000)?;
    let samples = run.number("samples", 10_000)?;
    ensure!(window > 0, "--window must be at least 1, since the mailbox is bounded");

    let (mailbox, done) = (Mailbox::new(), Arc::new(AtomicU64::new(0)));
    let (runner, sender) = (mailbox.runner(), mailbox.sender());
    let mut task = Task { sum: 0, done: Arc::clone(&done) };
    let task = thread::spawn(move || -> Result<(), MailError> {
        while mailbox.wait(None) {
            mailbox.drain(&mut task)?;
        }
        Ok(())
    });

    let load = Load { runner: &runner, done: &done, callbacks, window };
    let batched = load.rates(|value| Ok(runner.submit(move |task| task.add(value))?))?;
    run.put_spread("callbacks_per_s", &batched);
    let unbatched = load.rates(|value| Ok(sender.post(move |task| task.add(value))?))?;
    run.put_spread("unbatched_callbacks_per_s", &unbatched);

    latencies_us(&runner, 2000)?;
    let latencies = latencies_us(&runner, samples)?;
    run.put("idle_latency_us_median", quantile(&latencies, 0.5));
    run.put("idle_latency_us_p99", quantile(&latencies, 0.99));

    sender.close();
    Ok(task.join().expect("no callback panics")?)
}

struct Load<'a> {
    runner: &'a BatchRunner<Task>,
    done: &'a AtomicU64,
    callbacks: u64,
    /// How far the sender may be ahead of the task.
    window: u64,
}

impl Load<'_> {
    fn rates(&self, send: impl Fn(u64) -> Result<()>) -> Result<Vec<f64>> {
        self.pass(self.callbacks.min(5_000_000), &send)?;
        (0..PASSES).map(|_| self.pass(self.callbacks, &send)).collect()
    }

    fn pass(&self, callbacks: u64, send: impl Fn(u64) -> Result<()>) -> Result<f64> {
        let (start, mut allowed) = (Instant::now(), self.window);
        for value in 0..callbacks {
            while value >= allowed {
                allowed = self.done.load(Ordering::Acquire) + self.window;
                if value >= allowed {
                    thread::yield_now();
                }
            }
            send(value)?;
        }
        let (end, sum, done) = ask(self.runner, |task| {
            (Instant::now(), std::mem::take(&mut task.sum), task.done.swap(0, Ordering::AcqRel))
        })?;
        ensure!(done == callbacks && sum == (0..callbacks).sum::<u64>(), "callbacks were lost");
        Ok(callbacks as f64 / (end - start).as_secs_f64())
    }
}

fn latencies_us(runner: &BatchRunner<Task>, samples: u64) -> Result<Vec<f64>> {
    let sample = |_| {
        thread::sleep(Duration::from_micros(200));
        let start = Instant::now();
        Ok(ask(runner, move |_| start.elapsed())?.as_secs_f64() * 1e6)
    };
    (0..samples).map(sample).collect()
}

fn ask<T: Send + 'static>(
    runner: &BatchRunner<Task>,
    question: impl FnOnce(&mut Task) -> T + Send + Sync + 'static,
) -> Result<T> {
    let (answer, answered) = mpsc::sync_channel(1);
    runner.submit(move |task| drop(answer.send(question(task))))?;
    Ok(answered.recv()?)
}
