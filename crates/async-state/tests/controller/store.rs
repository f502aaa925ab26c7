use std::cell::RefCell;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::rc::Rc;

use futures::channel::oneshot;
use holdpoint_async_state::{Controller, ControllerBuilder};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Request {
    Get(u8),
    Put(u8, u64),
}

pub(crate) type TestController = Controller<u8, Request, u64>;

pub(crate) fn limit(n: usize) -> NonZeroUsize {
    NonZeroUsize::new(n).unwrap()
}

/// Values in a map. A batch takes effect only when the test ends its trip.
#[derive(Clone, Default)]
pub(crate) struct Store(Rc<RefCell<Inner>>);

#[derive(Default)]
struct Inner {
    values: BTreeMap<u8, u64>,
    trips: Vec<(Vec<Request>, oneshot::Sender<Vec<u64>>)>,
}

impl Store {
    pub(crate) fn controller(&self, builder: ControllerBuilder) -> TestController {
        let store = self.clone();
        builder.build(move |batch| {
            let (sender, answers) = oneshot::channel();
            store.0.borrow_mut().trips.push((batch, sender));
            async { Ok(answers.await?) }
        })
    }

    /// The size of each trip under way.
    pub(crate) fn trips(&self) -> Vec<usize> {
        self.0.borrow().trips.iter().map(|(batch, _)| batch.len()).collect()
    }

    pub(crate) fn end_trip(&self, index: usize) {
        let Inner { values, trips } = &mut *self.0.borrow_mut();
        let (batch, sender) = trips.remove(index);
        let answers = batch.into_iter().map(|request| match request {
            Request::Get(key) => values.get(&key).copied().unwrap_or(0),
            Request::Put(key, value) => values.insert(key, value).unwrap_or(0),
        });
        sender.send(answers.collect()).unwrap();
    }

    pub(crate) fn values(&self) -> BTreeMap<u8, u64> {
        self.0.borrow().values.clone()
    }
}

/// A back end whose trips end on other threads, once `go` returns there.
pub(crate) fn threaded(
    builder: ControllerBuilder,
    go: impl Fn() + Clone + Send + 'static,
) -> Controller<u8, u64, u64> {
    builder.build(move |batch: Vec<u64>| {
        let (go, (sender, answers)) = (go.clone(), oneshot::channel());
        std::thread::spawn(move || {
            go();
            sender.send(batch)
        });
        async { Ok(answers.await?) }
    })
}

#[derive(Clone, Default)]
pub(crate) struct Log<T>(Rc<RefCell<Vec<T>>>);

impl<T: Clone> Log<T> {
    pub(crate) fn push(&self, entry: T) {
        self.0.borrow_mut().push(entry);
    }

    pub(crate) fn entries(&self) -> Vec<T> {
        self.0.borrow().clone()
    }
}
