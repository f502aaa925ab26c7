use std::ops::Deref;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rdkafka::consumer::BaseConsumer;

use crate::listener::Listener;

/// A consumer that closes on a thread of its own, since in an outage that takes most of a minute.
pub struct BackgroundClose {
    consumer: Option<BaseConsumer<Listener>>,
    wait: Duration,
}

impl BackgroundClose {
    /// Dropping it waits for `wait` at most.
    pub fn new(consumer: BaseConsumer<Listener>, wait: Duration) -> Self {
        Self { consumer: Some(consumer), wait }
    }
}

impl Deref for BackgroundClose {
    type Target = BaseConsumer<Listener>;

    fn deref(&self) -> &Self::Target {
        self.consumer.as_ref().expect("only dropping takes the consumer")
    }
}

impl Drop for BackgroundClose {
    fn drop(&mut self) {
        let (consumer, (closed, has_closed)) = (self.consumer.take(), mpsc::channel::<()>());
        let close = move || drop((consumer, closed));
        if thread::Builder::new().name("holdpoint-kafka-close".into()).spawn(close).is_ok() {
            let _ = has_closed.recv_timeout(self.wait);
        }
    }
}
