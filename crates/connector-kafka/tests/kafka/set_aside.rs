//! Output that cannot be published goes to a file, and never to the topic afterwards.

use std::fs;
use std::path::Path;

use holdpoint_connector_kafka::{KafkaSink, Message};
use holdpoint_runtime::Flow;
use serde_json::{Value, json};
use xtask_services::{Fault, Kafka};

use crate::job::{Running, Runs, numbers, source};
use crate::pipe::behind_proxy;
use crate::publishing::padded;
use crate::topic::Topic;

fn kept_messages(folder: &Path) -> Vec<Value> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = files.filter(|path| path.extension().is_some_and(|it| it == "jsonl"));
    let text: String = files.map(|path| fs::read_to_string(path).unwrap()).collect();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

fn number_in(message: &Value) -> u64 {
    message["value"].as_str().unwrap().trim().parse().unwrap()
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f32_what_is_set_aside_is_exactly_what_the_topic_lacks() {
    let limit = [("max.message.bytes", "5000")];
    let output = Topic::with(&Kafka::shared().unwrap(), "test", 1, &limit);
    let (input, runs, aside) = (Topic::shared(1), Runs::new(), tempfile::tempdir().unwrap());
    input.write(0, 0..100);
    let job = || {
        let (input, output) = (input.clone(), output.clone());
        move |flow: &Flow| {
            let sink = KafkaSink::new(&output.cluster(), &output.name, |number| match number {
                70 => Ok(padded(number, 9000)?.key(*b"\xff\0").header("why", "size")),
                _ => Message::json(&number),
            });
            flow.source("in", source(&input)).sink("out", sink);
        }
    };
    let first = runs.start(1, job()).until_read(100);
    let id = first.handle.checkpoint().unwrap();
    first.end().unwrap_err();
    assert_eq!(runs.start(1, job()).end().unwrap_err().unpublished_checkpoint(), Some(id));

    // It ends without a checkpoint, so the next run meets the same commit, which would now pass.
    let third = Running::start(runs.builder(2).set_aside(id, aside.path()), job()).until_read(0);
    third.handle.cancel();
    third.end().unwrap();
    output.set(&[]);
    input.write(0, 100..110);
    runs.start(1, job()).until_read(10).stop();

    let kept = kept_messages(aside.path());
    assert_eq!(Vec::from_iter(kept.iter().map(number_in)), numbers(70..100));
    assert_eq!(output.settled(), [numbers(0..70), numbers(100..110)].concat());
    let expected = json!({"topic": output.name, "key": [255, 0], "value": format!("{:<9000}", 70),
        "headers": [["why", "size"]], "timestamp": null});
    assert_eq!(kept[0], expected);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn output_whose_marker_was_lost_can_be_set_aside_and_so_not_repeated() {
    let ((broker, pipe, runs), aside) = (behind_proxy(), tempfile::tempdir().unwrap());
    let id = pipe.die_publishing(&broker, &runs, 1, Fault::LoseReply);
    pipe.output.settle();
    pipe.output.markers().delete();
    pipe.output.markers().create(1, &[("cleanup.policy", "compact")]);
    pipe.input.write(0, 400..410);
    Running::start(runs.builder(1).set_aside(id, aside.path()), pipe.job()).until_read(10).stop();
    assert_eq!((pipe.output.settled(), kept_messages(aside.path()).len()), (numbers(0..410), 400));
}
