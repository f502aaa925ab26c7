use std::collections::BTreeSet;

use crate::history::{History, Outcome};
use crate::player::play;

/// Flink's outcome and ours, for each history.
fn both_outcomes() -> Vec<(Outcome, Outcome)> {
    let histories = include_str!("../histories/scenarios.jsonl").lines();
    let expected = include_str!("../histories/expected.jsonl").lines();
    let both = histories.zip(expected).map(|(history, flink)| {
        let history: History = serde_json::from_str(history).unwrap();
        (serde_json::from_str(flink).unwrap(), play(&history))
    });
    both.collect()
}

#[test]
fn all_300_histories_agree_with_flink() {
    let outcomes = both_outcomes();
    assert_eq!(outcomes.len(), 300);
    for (flink, ours) in outcomes {
        assert_eq!(
            (&ours.id, &ours.error, ours.steps.len()),
            (&flink.id, &None, flink.steps.len())
        );
        for (index, (wanted, got)) in flink.steps.iter().zip(&ours.steps).enumerate() {
            let is_leak =
                |name: &&String| flink.may_delete.get(*name).is_some_and(|at| *at <= index);
            let deleted: BTreeSet<_> = got.deleted.iter().filter(|name| !is_leak(name)).collect();
            assert_eq!(
                (got.subsumed, &got.retained, got.latest, deleted, &got.refused),
                (
                    wanted.subsumed,
                    &wanted.retained,
                    wanted.latest,
                    wanted.deleted.iter().collect(),
                    &None
                ),
                "{}, step {index}",
                flink.id
            );
        }
    }
}

#[test]
fn every_file_that_flink_leaks_is_deleted() {
    let mut leaks = 0;
    for (flink, ours) in both_outcomes() {
        for name in flink.may_delete.keys() {
            let is_deleted = ours.steps.iter().any(|step| step.deleted.contains(name));
            assert!(is_deleted, "{} leaks {name}", flink.id);
            leaks += 1;
        }
    }
    assert!(leaks > 800, "only {leaks} leaks were looked at");
}

#[test]
fn a_step_without_a_leader_is_an_error_of_that_history_alone() {
    let history = r#"{"id":"x","store":"default","max_retained":1,"retention":"never",
        "steps":[{"op":"crash"},{"op":"complete","id":1}]}"#;
    let outcome = play(&serde_json::from_str(history).unwrap());
    assert!(outcome.error.unwrap().starts_with("step 1: there is no leader"));
}
