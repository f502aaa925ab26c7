//! Counts page views in a store that is 2 ms away, without waiting 2 ms for each view.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_timer::Delay;
use holdpoint_async_state::Controller;

const VIEWS: u64 = 50_000;

enum Request {
    Get(u64),
    Put(u64, u64),
}

fn main() -> anyhow::Result<()> {
    let counts = Rc::new(RefCell::new(HashMap::new()));
    let store = Rc::clone(&counts);
    let mut controller = Controller::new(move |batch: Vec<Request>| {
        let store = Rc::clone(&store);
        async move {
            Delay::new(Duration::from_millis(2)).await;
            let mut store = store.borrow_mut();
            let answers = batch.into_iter().map(|request| match request {
                Request::Get(page) => store.get(&page).copied(),
                Request::Put(page, count) => store.insert(page, count),
            });
            Ok(answers.collect())
        }
    });

    let started = Instant::now();
    for view in 0..VIEWS {
        // Views of one page never overlap, so reading and then writing loses no count.
        controller.submit(view % 2000, async |task| {
            let page = *task.key();
            let count = task.request(Request::Get(page)).await.unwrap_or(0);
            task.request(Request::Put(page, count + 1)).await;
            Ok(())
        })?;
    }
    controller.drain()?;

    let counted: u64 = counts.borrow().values().sum();
    anyhow::ensure!(counted == VIEWS, "counted {counted} of {VIEWS} views");
    let trips = controller.stats().batches;
    println!("{counted} views in {trips} trips and {:.0?}", started.elapsed());
    Ok(())
}
