use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Wake, Waker};
use std::time::Duration;

use holdpoint_async_state::ControllerBuilder;
use holdpoint_core::{Clock, Sleep, Timestamp};

use crate::store::{Request, Store, TestController, limit, threaded};

/// Counts milliseconds as a clock, and wake-ups as a waker.
#[derive(Debug, Default)]
struct Counter(AtomicU64);

impl Clock for Counter {
    fn now(&self) -> Timestamp {
        Timestamp::default() + self.elapsed()
    }

    fn elapsed(&self) -> Duration {
        Duration::from_millis(self.0.load(Ordering::SeqCst))
    }

    fn sleep(&self, _: Duration) -> Sleep {
        Box::pin(std::future::pending())
    }
}

impl Wake for Counter {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

fn untimed() -> ControllerBuilder {
    ControllerBuilder::default().batch_timeout(Duration::MAX)
}

fn read(controller: &mut TestController, key: u8) {
    let read = controller.submit(key, async move |task| {
        task.request(Request::Get(key)).await;
        Ok(())
    });
    read.unwrap();
}

#[test]
fn a_full_batch_leaves_at_once_and_the_rest_when_idle() {
    let store = Store::default();
    let mut controller = store.controller(untimed().batch_size(limit(3)));
    (0..7).for_each(|key| read(&mut controller, key));
    controller.run_ready().unwrap();
    assert_eq!(store.trips(), [3, 3]);
    controller.flush().unwrap();
    controller.flush().unwrap();
    assert_eq!(store.trips(), [3, 3, 1]);
}

#[test]
fn a_busy_thread_sends_the_batch_when_its_oldest_request_is_overdue() {
    let (store, clock) = (Store::default(), Arc::new(Counter::default()));
    let mut controller = store.controller(ControllerBuilder::default().clock(clock.clone()));
    read(&mut controller, 0);
    clock.0.store(9, Ordering::SeqCst);
    read(&mut controller, 1);
    assert_eq!(store.trips(), []);
    clock.0.store(10, Ordering::SeqCst);
    controller.run_ready().unwrap();
    read(&mut controller, 2);
    assert_eq!(store.trips(), [2]);
    clock.0.store(20, Ordering::SeqCst);
    read(&mut controller, 3);
    assert_eq!(store.trips(), [2, 2]);
}

#[test]
fn an_answer_wakes_a_foreign_event_loop() {
    let (store, wakes) = (Store::default(), Arc::new(Counter::default()));
    let mut controller = store.controller(untimed().waker(Waker::from(wakes.clone())));
    read(&mut controller, 0);
    controller.flush().unwrap();
    store.end_trip(0);
    let mut handled = 0;
    while handled < wakes.0.load(Ordering::SeqCst) {
        handled = wakes.0.load(Ordering::SeqCst);
        controller.run_ready().unwrap();
    }
    assert_eq!(controller.in_flight(), 0);
}

#[test]
fn at_the_limit_it_sends_the_batch_and_parks_without_spinning() {
    let slow = || std::thread::sleep(Duration::from_millis(5));
    let mut controller = threaded(untimed().max_in_flight(limit(4)), slow);
    for key in 0..20 {
        let submitted = controller.submit(key, async |task| {
            task.request(0).await;
            Ok(())
        });
        submitted.unwrap();
        assert!(controller.in_flight() <= 4);
    }
    controller.drain().unwrap();
    let stats = controller.stats();
    assert_eq!((stats.requests, stats.batches), (20, 5));
    assert!(stats.parks <= stats.batches, "{stats:?}");
}
