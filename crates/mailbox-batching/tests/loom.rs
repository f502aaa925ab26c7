//! Explores the interleavings of submitting and draining.
//!
//! The crate's own modules are compiled here against loom's locks and atomics, so a plain
//! `cargo test` runs the models, and the library has no switch for them.
#![allow(dead_code, unreachable_pub, reason = "the models use a part of the crate's API")]

#[path = "../src/error.rs"]
mod error;
#[path = "../src/mailbox/mod.rs"]
mod mailbox;

mod sync {
    pub(crate) use loom::sync::atomic::AtomicUsize;
    pub(crate) use loom::sync::{Condvar, Mutex, MutexGuard};

    pub(crate) fn linger() {}
}

use std::num::NonZeroUsize;
use std::sync::Arc;

use error::{MailError, Refused};
use loom::thread::{self, JoinHandle};
use mailbox::{Mailbox, MailboxBuilder};

type Seen = Vec<u8>;

fn batches_of(size: usize) -> MailboxBuilder {
    MailboxBuilder::default().batch_size(NonZeroUsize::new(size).unwrap())
}

fn submit_from_a_thread(mailbox: &Mailbox<Seen>, ids: &'static [u8]) -> JoinHandle<()> {
    let runner = mailbox.runner();
    thread::spawn(move || {
        ids.iter().for_each(|&id| runner.submit(move |seen| seen.push(id)).unwrap());
    })
}

/// A callback without a mail leaves the task parked, which loom reports as a deadlock.
#[test]
fn f13_each_callback_runs_once_in_order_and_in_batches_of_at_most_n() {
    // Three threads are too many to explore in full within seconds. `LOOM_MAX_PREEMPTIONS` goes on.
    let mut bounded = loom::model::Builder::new();
    bounded.preemption_bound.get_or_insert(3);
    bounded.check(|| {
        let mailbox = batches_of(2).build();
        let threads = [&[1, 2][..], &[9]].map(|ids| submit_from_a_thread(&mailbox, ids));
        let mut seen = Seen::new();
        while seen.len() < 3 {
            let before = seen.len();
            mailbox.yield_now(&mut seen).unwrap();
            assert!((1..=2).contains(&(seen.len() - before)));
        }
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert!(!mailbox.has_mail());
        assert!([[1, 2, 9], [1, 9, 2], [9, 1, 2]].contains(&seen[..].try_into().unwrap()));
    });
}

#[test]
fn f13_whatever_races_with_the_end_of_a_batch_there_is_one_mail_if_a_callback_waits() {
    loom::model(|| {
        let queue = mailbox::queue::Queue::new(usize::MAX, None);
        let mailbox = Mailbox::<Seen>::with_queue(queue, 1, 8);
        let runner = mailbox.runner();
        (0..2).for_each(|id| runner.submit(move |seen| seen.push(id)).unwrap());
        let thread = submit_from_a_thread(&mailbox, &[2, 3]);
        let mut seen = Seen::new();
        for _ in 0..3 {
            mailbox.try_yield(&mut seen).unwrap();
            assert!(runner.0.mails() <= 1);
        }
        thread.join().unwrap();
        while seen.len() < 4 {
            assert_eq!((runner.0.mails(), runner.has_mail()), (1, true));
            mailbox.try_yield(&mut seen).unwrap();
        }
        assert_eq!((seen, runner.0.mails()), (vec![0, 1, 2, 3], 0));
    });
}

#[test]
fn f13_a_foreign_loop_that_drains_once_for_each_wake_up_misses_nothing() {
    loom::model(|| {
        let woken = Arc::new((sync::Mutex::new(false), sync::Condvar::new()));
        let hook = Arc::clone(&woken);
        let wake = move || {
            *hook.0.lock().unwrap() = true;
            hook.1.notify_one();
        };
        let mailbox = batches_of(1).on_wake(wake).build::<Seen>();
        let (runner, sender) = (mailbox.runner(), mailbox.sender());
        let thread = thread::spawn(move || {
            runner.submit(|seen| seen.push(1)).unwrap();
            sender.post(|seen| seen.push(2)).unwrap();
            runner.submit(|seen| seen.push(3)).unwrap();
        });
        let mut seen = Seen::new();
        while seen.len() < 3 {
            let mut flag = woken.0.lock().unwrap();
            while !std::mem::take(&mut *flag) {
                flag = woken.1.wait(flag).unwrap();
            }
            drop(flag);
            mailbox.drain(&mut seen).unwrap();
        }
        thread.join().unwrap();
        assert_eq!(seen, [1, 2, 3]);
    });
}

#[test]
fn f14_a_yielding_callback_gets_one_that_is_submitted_at_any_moment() {
    loom::model(|| {
        let mailbox = Mailbox::<Seen>::new();
        let waiter = mailbox.runner().submit_with(|seen, mailbox| {
            while seen.is_empty() {
                mailbox.yield_now(seen)?;
            }
            seen.push(2);
            Ok(())
        });
        waiter.unwrap();
        let thread = submit_from_a_thread(&mailbox, &[1]);
        let mut seen = Seen::new();
        mailbox.drain(&mut seen).unwrap();
        thread.join().unwrap();
        assert_eq!(seen, [1, 2]);
    });
}

#[test]
fn a_callback_that_races_with_closing_is_either_run_or_handed_back() {
    loom::model(|| {
        let mailbox = Mailbox::<Seen>::new();
        let (runner, sender) = (mailbox.runner(), mailbox.sender());
        let submitter = thread::spawn(move || runner.submit(|seen| seen.push(1)).is_ok());
        let closer = thread::spawn(move || sender.close());
        let mut seen = Seen::new();
        while mailbox.yield_now(&mut seen).is_ok() {}
        closer.join().unwrap();
        assert_eq!(seen.len(), usize::from(submitter.join().unwrap()));
    });
}
