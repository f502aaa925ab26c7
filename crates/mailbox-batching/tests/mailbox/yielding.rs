use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use holdpoint_mailbox_batching::{BatchRunner, MailError, Mailbox, MailboxBuilder};

use crate::limit;

type Seen = Vec<usize>;

/// Submits a callback that calls `began`, yields until `awaited` is seen, and then adds `id`.
fn submit_waiter(
    runner: &BatchRunner<Seen>,
    id: usize,
    awaited: usize,
    began: impl FnOnce() + Send + 'static,
) {
    let submitted = runner.submit_with(move |seen, mailbox| {
        began();
        while seen.last() != Some(&awaited) {
            mailbox.yield_now(seen)?;
        }
        seen.push(id);
        Ok(())
    });
    submitted.unwrap();
}

fn run_to_the_end(mailbox: &Mailbox<Seen>) -> Seen {
    let mut seen = Seen::new();
    mailbox.close();
    while mailbox.drain(&mut seen).unwrap() > 0 {}
    seen
}

#[test]
fn f13_callbacks_from_many_threads_each_run_once_in_their_threads_order() {
    const EACH: usize = 20_000;
    let mailbox = MailboxBuilder::default().batch_size(limit(64)).build::<[Seen; 4]>();
    for thread in 0..4 {
        let runner = mailbox.runner();
        thread::spawn(move || {
            (0..EACH).for_each(|n| runner.submit(move |seen| seen[thread].push(n)).unwrap());
        });
    }
    let mut seen = <[Seen; 4]>::default();
    while seen.iter().any(|seen| seen.len() < EACH) {
        assert!(mailbox.wait(Some(Duration::from_secs(60))), "a callback has no mail");
        mailbox.drain(&mut seen).unwrap();
    }
    assert!(seen.iter().all(|seen| seen.iter().copied().eq(0..EACH)));
    assert_eq!(mailbox.stats().callbacks, 4 * EACH as u64);
}

#[test]
fn f14_a_callback_can_wait_for_a_later_one_of_its_own_batch_or_the_next() {
    for batch_size in [1, 2, 3000] {
        let mailbox = MailboxBuilder::default().batch_size(limit(batch_size)).build();
        submit_waiter(&mailbox.runner(), 0, 2, || ());
        (1..4).for_each(|id| mailbox.runner().submit(move |seen| seen.push(id)).unwrap());
        assert_eq!(run_to_the_end(&mailbox), [1, 2, 0, 3]);
    }
}

#[test]
fn f14_a_callback_can_wait_for_one_that_is_submitted_after_it_began() {
    let (mailbox, (began, has_begun)) = (Mailbox::new(), mpsc::channel());
    let runner = mailbox.runner();
    submit_waiter(&runner, 0, 1, move || began.send(()).unwrap());
    thread::spawn(move || {
        has_begun.recv().unwrap();
        runner.submit(|seen| seen.push(1)).unwrap();
    });
    let mut seen = Seen::new();
    mailbox.drain(&mut seen).unwrap();
    assert_eq!(seen, [1, 0]);
}

#[test]
fn a_mail_can_wait_for_a_later_callback() {
    let mailbox = Mailbox::new();
    let posted = mailbox.sender().post_with(|seen: &mut Seen, mailbox| {
        mailbox.yield_now(seen)?;
        seen.push(1);
        Ok(())
    });
    posted.unwrap();
    mailbox.runner().submit(|seen| seen.push(2)).unwrap();
    assert_eq!(run_to_the_end(&mailbox), [2, 1]);
}

#[test]
fn f14_many_waiting_pairs_need_a_depth_of_only_two() {
    let mailbox = MailboxBuilder::default().max_depth(limit(2)).build();
    for id in (0..20_000).step_by(2) {
        submit_waiter(&mailbox.runner(), id + 1, id, || ());
        mailbox.runner().submit(move |seen| seen.push(id)).unwrap();
    }
    assert!(run_to_the_end(&mailbox).into_iter().eq(0..20_000));
}

#[test]
fn f14_yields_inside_yields_end_in_an_error_and_not_a_stack_overflow() {
    let mailbox = Mailbox::new();
    (0..100_000).for_each(|id| submit_waiter(&mailbox.runner(), id, usize::MAX, || ()));
    let error = mailbox.drain(&mut Seen::new()).unwrap_err();
    assert!(matches!(error, MailError::TooDeep { limit: 128, .. }), "{error}");
    assert_eq!((mailbox.stats().callbacks, mailbox.runner().has_mail()), (128, true));
}

#[test]
fn a_callback_that_submits_for_ever_does_not_hold_the_task() {
    fn again(runner: &BatchRunner<Seen>) {
        let next = runner.clone();
        runner.submit(move |_| again(&next)).unwrap();
    }
    let mailbox = Mailbox::new();
    again(&mailbox.runner());
    assert_eq!(mailbox.drain(&mut Seen::new()).unwrap(), 1);
    assert!(mailbox.has_mail());
}
