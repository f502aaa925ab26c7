use std::sync::Arc;
use std::time::Duration;

use holdpoint_mailbox_batching::{MailError, Mailbox, MailboxBuilder, Refused};

use crate::limit;

#[test]
fn after_closing_earlier_callbacks_run_and_later_ones_are_handed_back() {
    let (mailbox, mut sum) = (Mailbox::<u32>::new(), 0);
    mailbox.runner().submit(|sum| *sum += 1).unwrap();
    assert!(!mailbox.is_closed());
    mailbox.close();
    let Err(Refused::Closed(callback)) = mailbox.runner().submit(|sum| *sum += 10) else {
        panic!("a closed mailbox took a callback");
    };
    callback(&mut sum);
    mailbox.sender().post(|sum| *sum += 100).unwrap_err().into_inner()(&mut sum);
    mailbox.yield_now(&mut sum).unwrap();
    assert_eq!(sum, 111);
    assert!(matches!(mailbox.yield_now(&mut sum), Err(MailError::Closed)));
}

#[test]
fn a_full_mailbox_refuses_until_it_is_drained() {
    let mailbox = MailboxBuilder::default().capacity(limit(3)).batch_size(limit(1)).build::<()>();
    let (runner, sender) = (mailbox.runner(), mailbox.sender());
    let room =
        || std::iter::repeat_with(|| runner.submit(|()| ())).take_while(Result::is_ok).count();
    assert_eq!(room(), 3);
    mailbox.drain(&mut ()).unwrap();
    assert_eq!(room(), 1);
    (0..2).for_each(|_| sender.post(|()| ()).unwrap());
    assert!(matches!(sender.post(|()| ()), Err(Refused::Full(_))));
}

#[test]
fn dropping_the_mailbox_drops_callbacks_small_and_large_that_hold_its_own_runner() {
    let (mailbox, held) = (Mailbox::<()>::new(), Arc::new(()));
    let runner = mailbox.runner();
    let small = (runner.clone(), Arc::clone(&held));
    let large = (small.clone(), [0u64; 64]);
    runner.submit(move |()| drop(small)).unwrap();
    runner.submit(move |()| drop(large)).unwrap();
    drop(mailbox);
    assert_eq!(Arc::strong_count(&held), 1);
    assert!(runner.submit(|()| ()).is_err());
}

#[test]
fn waiting_ends_at_its_timeout() {
    assert!(!Mailbox::<()>::new().wait(Some(Duration::from_millis(1))));
}
