//! An event loop that parks in its own way, and takes answers from four threads without a lock.

use std::thread;

use holdpoint_mailbox_batching::MailboxBuilder;

const THREADS: usize = 4;

#[derive(Default)]
struct Totals {
    sum: u64,
    finished_threads: usize,
}

fn main() -> anyhow::Result<()> {
    let task = thread::current();
    let mailbox = MailboxBuilder::default().on_wake(move || task.unpark()).build::<Totals>();
    for _ in 0..THREADS {
        let runner = mailbox.runner();
        thread::spawn(move || -> anyhow::Result<()> {
            for answer in 1..=100_000 {
                runner.submit(move |totals| totals.sum += answer)?;
            }
            Ok(runner.submit(|totals| totals.finished_threads += 1)?)
        });
    }

    let mut totals = Totals::default();
    while totals.finished_threads < THREADS {
        thread::park();
        mailbox.drain(&mut totals)?;
    }
    let stats = mailbox.stats();
    println!("sum {}, from {} callbacks in {} mails", totals.sum, stats.callbacks, stats.mails);
    Ok(())
}
