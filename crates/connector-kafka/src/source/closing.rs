use std::ops::Deref;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rdkafka::consumer::BaseConsumer;

use crate::listener::Listener;

/// How long a worker waits for its last offsets to reach the group.
const LIMIT: Duration = Duration::from_secs(2);

/// A consumer that closes off the worker. Closing waits for the offsets that were reported, which
/// in an outage takes most of a minute.
pub(super) struct Closing(Option<BaseConsumer<Listener>>);

impl Closing {
    pub(super) fn new(consumer: BaseConsumer<Listener>) -> Self {
        Self(Some(consumer))
    }
}

impl Deref for Closing {
    type Target = BaseConsumer<Listener>;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("only dropping takes the consumer")
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        let (consumer, (closed, has_closed)) = (self.0.take(), mpsc::channel::<()>());
        let close = move || drop((consumer, closed));
        if thread::Builder::new().name("holdpoint-kafka-close".into()).spawn(close).is_ok() {
            let _ = has_closed.recv_timeout(LIMIT);
        }
    }
}
