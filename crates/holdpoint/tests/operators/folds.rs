//! Folds that combine records before they cross between workers.

use holdpoint::{Flow, Harness, Stream};

use crate::rig::*;
use crate::support::{Log, await_status, run_with};

fn sums<K: holdpoint::Key + std::hash::Hash>(pairs: Stream<(K, i64)>) -> Stream<(K, i64)> {
    pairs.fold_merging("sums", |sum, value| *sum += value, |sum, other| *sum += other)
}

#[test]
fn merged_folds_match_their_model() {
    RIG.matches(
        |left, right| {
            let pairs = left.merge(right).map(|event| (event.key, event.value));
            sums(pairs).map(|(key, sum)| vec![key, sum])
        },
        |events| {
            let sum = |events: Vec<Event>| events.iter().map(|event| event.value).sum();
            by_key(events).into_iter().map(|(key, events)| vec![key, sum(events)]).collect()
        },
    );
}

#[test]
fn a_fold_resumes_as_one_that_merges_and_counts_every_record() {
    let (storage, log) = (Default::default(), Log::new(1));
    let output = crate::support::Published::default();
    log.append(0, [(1, 10), (2, 20)]);
    let plain = |flow: &Flow| {
        let pairs = flow.source("pairs", log.clone()).keyed();
        pairs.fold("sums", |sum: &mut i64, value| *sum += value).sink("output", output.clone());
    };
    run_with(manual_job(&storage, 2), plain, |job| {
        await_read(job, 2);
        job.checkpoint().unwrap();
        job.cancel();
    })
    .unwrap();

    log.append(0, [(1, 1), (1, 2), (1, 3), (3, 4)]);
    let merging =
        |flow: &Flow| sums(flow.source("pairs", log.clone())).sink("output", output.clone());
    run_with(manual_job(&storage, 3), merging, |job| {
        await_read(job, 4);
        job.checkpoint().unwrap();
        let status = await_status(job, |_| true);
        assert_eq!(status.steps.iter().find(|step| step.name == "sums").unwrap().records_in, 4);
        log.end();
    })
    .unwrap();
    assert_eq!(output.sorted(), [(1, 16), (2, 20), (3, 4)]);
}

#[test]
fn more_keys_than_a_worker_holds_are_each_summed_once() {
    const KEYS: i64 = 210_000;
    let mut test = Harness::new(|rounds: Stream<i64>| {
        sums(rounds.flat_map(|round| (0..KEYS).map(move |key| (key, key * round))))
    })
    .unwrap();
    test.push(1).unwrap();
    test.push(2).unwrap();
    test.finish().unwrap();
    assert!(sorted(test.take_output()).into_iter().eq((0..KEYS).map(|key| (key, 3 * key))));
}
