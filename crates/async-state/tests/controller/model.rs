use std::collections::BTreeMap;

use holdpoint_async_state::{ControllerBuilder, Task};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::store::{Log, Request, Store, limit};

#[derive(Clone, Copy, Debug)]
struct Record {
    key: u8,
    value: u64,
    awaits_write: bool,
    follows_up: bool,
}

/// Depends on the order of the values.
fn mix(state: u64, value: u64) -> u64 {
    state.wrapping_mul(31).wrapping_add(value)
}

async fn update(task: &Task<u8, Request, u64>, record: Record, log: &Log<(u8, u64)>) {
    let state = mix(task.request(Request::Get(record.key)).await, record.value);
    let written = task.request(Request::Put(record.key, state));
    if record.awaits_write {
        written.await;
    }
    log.push((*task.key(), state));
}

fn follow_up_of(record: Record) -> Record {
    Record { value: !record.value, ..record }
}

fn any_record() -> impl Strategy<Value = Record> {
    (0..5u8, any::<u64>(), any::<bool>(), any::<bool>()).prop_map(
        |(key, value, awaits_write, follows_up)| Record { key, value, awaits_write, follows_up },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn any_order_of_answers_gives_the_results_of_one_record_at_a_time(
        records in prop::collection::vec(any_record(), 0..40),
        choices in prop::collection::vec((0..4u8, any::<Index>()), 1..50),
        batch_size in 1..6usize,
        max_in_flight in 1..12usize,
    ) {
        let (store, log) = (Store::default(), Log::default());
        let builder = ControllerBuilder::default().batch_size(limit(batch_size));
        let mut controller = store.controller(builder.max_in_flight(limit(max_in_flight)));
        let mut input = records.iter().copied().peekable();
        // Each round ends with one step of each kind, so that every schedule makes progress.
        let fair = (0..4).map(|kind| (kind, choices[0].1));
        let mut schedule = choices.iter().copied().chain(fair).cycle().take(100_000);
        while input.peek().is_some() || controller.in_flight() > 0 {
            match schedule.next().expect("the controller is stuck") {
                (0, _) => if let Some(record) = input.next_if(|_| controller.has_room()) {
                    let log = log.clone();
                    controller.submit(record.key, async move |task| {
                        if record.follows_up {
                            let log = log.clone();
                            task.follow_up(async move |task| {
                                update(task, follow_up_of(record), &log).await;
                                Ok(())
                            });
                        }
                        update(task, record, &log).await;
                        Ok(())
                    })?;
                },
                (1, _) => controller.flush()?,
                (2, _) => controller.run_ready()?,
                (_, trip) => if !store.trips().is_empty() {
                    store.end_trip(trip.index(store.trips().len()));
                },
            }
            prop_assert!(controller.in_flight() <= max_in_flight);
            prop_assert!(store.trips().iter().all(|size| (1..=batch_size).contains(size)));
        }

        let (mut values, mut expected) = (BTreeMap::new(), Vec::new());
        for record in records {
            for step in [Some(record), record.follows_up.then(|| follow_up_of(record))].iter().flatten() {
                let state = values.entry(step.key).or_default();
                *state = mix(*state, step.value);
                expected.push((step.key, *state));
            }
        }
        let mut results = log.entries();
        results.sort_by_key(|&(key, _)| key);
        expected.sort_by_key(|&(key, _)| key);
        prop_assert_eq!(results, expected);
        prop_assert_eq!(store.values(), values);
    }
}
