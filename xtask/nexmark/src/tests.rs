use super::*;
use crate::model::Model;

fn result(query: u64, events: Events, workers: usize) -> (u64, u64) {
    let scratch = tempfile::tempdir().unwrap();
    let answer = run(query, events, workers, scratch.path()).unwrap();
    (answer.rows, answer.checksum)
}

fn model(events: Events) -> Model {
    Model::new((0..events.count).map(|index| events.site.event(index)))
}

fn every_query_agrees_with_the_model(micros_between_events: u64, workers: usize) {
    let events = Events { site: Site { micros_between_events }, count: 6000 };
    let model = model(events);
    for query in queries() {
        let rows = model.rows(query);
        assert!(!rows.is_empty(), "query {query} has nothing to check");
        let sum = rows.iter().map(|row| row.digest()).fold(0, u64::wrapping_add);
        assert_eq!(result(query, events, workers), (rows.len() as u64, sum >> 12), "query {query}");
    }
}

#[test]
fn queries_agree_with_the_model_when_bids_share_milliseconds() {
    every_query_agrees_with_the_model(Site::STANDARD.micros_between_events, 2);
}

#[test]
fn queries_agree_with_the_model_over_many_windows() {
    every_query_agrees_with_the_model(30_000, 3);
}

#[test]
fn queries_agree_with_the_model_across_midnight() {
    every_query_agrees_with_the_model(9_000_000, 1);
}

/// From `xtask/peers/flink/run nexmark-trials --queries 3,20 --trial-ms 0`. Between them, these two
/// show every column of the events that any query uses.
#[test]
fn the_events_are_those_of_the_peer() {
    let events = Events { site: Site::STANDARD, count: 200_000 };
    assert_eq!(result(3, events, 2), (1134, 1_595_371_252_778_486));
    assert_eq!(result(20, events, 2), (39_100, 4_096_864_477_059_725));
}

#[test]
fn events_have_the_suites_mix_and_sizes() {
    let Model { people, auctions, bids } = model(Events { site: Site::STANDARD, count: 20_000 });
    assert_eq!([people.len(), auctions.len(), bids.len()], [400, 1200, 18_400]);
    let people = people.iter().map(|it| {
        8 + [&*it.name, &it.email, &it.card, &it.city, &it.state, &it.extra].concat().len()
    });
    let auctions =
        auctions.iter().map(|it| 48 + it.item.len() + it.description.len() + it.extra.len());
    let bids = bids.iter().map(|it| 32 + it.extra.len());
    let means =
        [people.sum::<usize>() / 400, auctions.sum::<usize>() / 1200, bids.sum::<usize>() / 18_400];
    for (mean, standard) in means.into_iter().zip([200, 500, 100]) {
        assert!(mean.abs_diff(standard) <= standard / 50, "{mean} bytes, not {standard}");
    }
}
