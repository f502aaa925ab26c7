use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use holdpoint_connector_kafka::{KafkaSink, KafkaSource, Message};
use holdpoint_runtime::{Ending, ErrorKind, StartMode, Timestamp};
use rdkafka::Message as _;
use rdkafka::producer::Producer;
use xtask_services::{Fault, Kafka, KafkaClient, KafkaJars, KafkaProxy, Request};

use crate::job::{LIMIT, Running, Runs, numbers, source, wait_until};
use crate::pipe::{Pipe, behind_proxy};
use crate::topic::Topic;

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn output_appears_when_its_checkpoint_commits_and_a_canceled_run_leaves_none() {
    let (pipe, runs) = (Pipe::shared(), Runs::new());
    let job = runs.start(2, pipe.job()).until_read(400);
    assert_eq!(pipe.output.sent(), [0; 0]);
    job.handle.checkpoint().unwrap();
    let job = job.until("the output is there", |_| pipe.output.committed().len() == 400);

    pipe.input.write(0, 400..500);
    let job = job.until_read(500);
    job.handle.cancel();
    assert_eq!(job.end().unwrap().ending, Ending::Canceled);
    assert_eq!(pipe.output.sent(), numbers(0..400));

    runs.start(3, pipe.job()).until_read(100).stop();
    assert_eq!(pipe.output.sent(), numbers(0..500));
    wait_until("the output is there", || pipe.output.committed() == numbers(0..500));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn keys_headers_times_and_tombstones_arrive_and_a_key_keeps_its_order() {
    let (input, output, runs) = (Topic::shared(1), Topic::shared(3), Runs::new());
    input.write(0, 0..300);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let topic = output.clone();
    let job = runs.start(1, move |flow| {
        let sink = KafkaSink::new(&topic.cluster(), &topic.name, move |number: u64| {
            let key = format!("k{}", number % 7);
            let message = if number.is_multiple_of(2) {
                Message::tombstone(key)
            } else {
                Message::new("odd").key(key)
            };
            Ok(message
                .header("n", number.to_string())
                .timestamp(Timestamp::from_millis(now - number as i64)))
        });
        flow.source("in", source(&input).until_end(true)).sink("out", sink);
    });
    job.end().unwrap();
    wait_until("the output is there", || output.messages("read_committed").len() == 300);

    let (topic, runs) = (output.clone(), Runs::new());
    let (job, seen) = runs.read(2, move || {
        let mut last = BTreeMap::new();
        let source = KafkaSource::new(&topic.cluster(), &topic.name, move |message| {
            let number: u64 = str::from_utf8(message.header("n").unwrap())?.parse()?;
            assert_eq!(message.key(), Some(format!("k{}", number % 7).as_bytes()));
            assert_eq!(message.value(), (number % 2 == 1).then_some(&b"odd"[..]));
            assert_eq!(message.timestamp(), Some(Timestamp::from_millis(now - number as i64)));
            assert_eq!(last.insert(number % 7, number), number.checked_sub(7));
            Ok(Some(number))
        });
        source.until_end(true)
    });
    job.end().unwrap();
    assert_eq!(seen.sorted(), numbers(0..300));
    assert!(output.messages("read_committed").iter().any(|message| message.partition() > 0));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_full_buffer_brings_checkpoints_that_nobody_asked_for() {
    let (input, output, runs) = (Topic::shared(1), Topic::shared(1), Runs::new());
    input.write(0, 0..20_000);
    let topic = output.clone();
    let job = runs.start(1, move |flow| {
        let sink = KafkaSink::json(&topic.cluster(), &topic.name).buffer_bytes(10_000);
        flow.source("in", source(&input).until_end(true)).sink("out", sink);
    });
    assert!(job.end().unwrap().checkpoints > 2);
    wait_until("the output is there", || output.committed() == numbers(0..20_000));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f21_a_job_started_from_a_savepoint_is_not_taken_for_a_repeat() {
    let (pipe, runs, folder) = (Pipe::shared(), Runs::new(), Runs::new());
    let savepoint = folder.0.path().join("savepoint").display().to_string();
    let job = runs.start(1, pipe.job()).until_read(400);
    job.handle.savepoint(&savepoint).unwrap();
    for _ in 0..4 {
        job.handle.checkpoint().unwrap();
    }
    pipe.input.write(0, [400]);
    job.until_read(401).stop();

    let rewound = Runs::new();
    Running::start(rewound.builder(1).start_from(savepoint, StartMode::Copy), pipe.job())
        .until_read(1)
        .stop();
    assert_eq!(pipe.output.sent(), [numbers(0..401), vec![400]].concat());
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f29_output_is_exact_after_the_broker_has_forgotten_its_transaction() {
    let jars = KafkaJars::installed().unwrap();
    let forgetful = "transactional.id.expiration.ms=4000
                     transaction.remove.expired.transaction.cleanup.interval.ms=500";
    let kafka = Kafka::start(&jars, 1, forgetful).unwrap();
    let java = KafkaClient::start(&jars, &kafka.servers()).unwrap();
    let crash = |fault| {
        let (broker, runs) = (Arc::new(KafkaProxy::to(&kafka.servers()).unwrap()), Runs::new());
        let pipe = Pipe::to(&broker.address());
        pipe.die_publishing_with(&broker, &runs, 1, fault, "8000");
        (broker, pipe, runs)
    };
    let (expired, unheard) = (crash(Fault::LoseRequest), crash(Fault::LoseReply));
    wait_until("the broker knows no transaction", || {
        java.transactions("holdpoint").unwrap().is_empty()
    });
    assert_eq!((expired.1.output.sent(), expired.1.output.committed()), (numbers(0..400), vec![]));
    assert_eq!(unheard.1.output.committed(), numbers(0..400));

    for (_, pipe, runs) in [&expired, &unheard] {
        runs.start(1, pipe.job()).until_read(0).stop();
        assert_eq!(pipe.output.settled(), numbers(0..400));
    }
    assert_eq!(unheard.1.output.sent(), numbers(0..400));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f29_transactions_left_open_are_settled_by_fewer_workers() {
    let (broker, pipe, runs) = behind_proxy();
    pipe.die_publishing(&broker, &runs, 4, Fault::LoseReply);
    wait_until("one has committed", || pipe.open_transactions() == 3);
    runs.start(1, pipe.job()).until_read(0).stop();
    assert_eq!((pipe.output.settled(), pipe.open_transactions()), (numbers(0..400), 0));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f29_a_transaction_that_no_checkpoint_knows_is_aborted_on_restore() {
    let (broker, pipe, runs) = behind_proxy();
    let empty = Pipe { input: Topic::shared(4), ..pipe.clone() };
    let job = Running::start(runs.builder(1), empty.job());
    let before = job.handle.checkpoint().unwrap();
    job.handle.cancel();
    job.end().unwrap();
    (0..4).for_each(|partition| empty.input.write(partition, 0..100));
    empty.die_publishing(&broker, &runs, 1, Fault::LoseRequest);

    // Messages without a key may all have gone to one partition, and to any.
    (0..3).for_each(|partition| empty.output.write(partition, [7777]));
    assert!(empty.output.committed().len() < 3, "the open transaction holds readers back");
    let job = Running::start(runs.builder(1).step_back_to(before), empty.job()).until_read(400);
    assert_eq!(empty.output.settled(), [7777; 3]);
    job.stop();
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_marker_behind_another_jobs_open_transaction_is_waited_for() {
    let (broker, pipe, runs) = behind_proxy();
    pipe.output.markers().create(1, &[("cleanup.policy", "compact")]);
    let other = pipe.output.markers().write_in_transaction(["of another job"]);
    pipe.die_publishing(&broker, &runs, 1, Fault::LoseReply);

    let fetches = Arc::new(AtomicU64::new(0));
    let counted = Arc::clone(&fetches);
    broker.inject(move |request| {
        counted.fetch_add(u64::from(request == Request::Fetch), SeqCst);
        Fault::None
    });
    let job = runs.start(1, pipe.job());
    let job = job.until("it has met the open transaction", |job| {
        fetches.load(SeqCst) > 3 || job.status().phase == holdpoint_runtime::Phase::Running
    });
    other.abort_transaction(LIMIT).unwrap();
    job.until_read(0).stop();
    assert_eq!(pipe.output.sent(), numbers(0..400));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_replaced_run_that_wakes_in_mid_transaction_adds_nothing() {
    let (broker, pipe, runs) = behind_proxy();
    let first = runs.start(1, pipe.job()).until_read(400);
    let (is_held, may_go) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    let (held, go) = (Arc::clone(&is_held), Arc::clone(&may_go));
    broker.inject(move |request| {
        if request == Request::EndTxn && !held.swap(true, SeqCst) {
            wait_until("the first run may go on", || go.load(SeqCst));
        }
        Fault::None
    });
    first.handle.checkpoint().unwrap();
    wait_until("the first run is about to commit", || is_held.load(SeqCst));

    let second = runs.start(1, pipe.job()).until_read(0);
    assert_eq!(pipe.output.settled(), numbers(0..400));
    may_go.store(true, SeqCst);
    first.handle.stop();
    assert_eq!(first.end().unwrap_err().kind(), ErrorKind::Replaced);

    // The first run may have taken the lane back to read its marker.
    pipe.input.write(0, 400..410);
    second.until_read(10).stop();
    assert_eq!(pipe.output.settled(), numbers(0..410));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn two_jobs_with_the_same_names_both_publish_everything_once() {
    let (pipe, runs) = (Pipe::shared(), [Runs::new(), Runs::new()]);
    let mut jobs = runs.each_ref().map(|runs| runs.start(1, pipe.job()));
    for read in [410, 420, 430] {
        pipe.input.write(0, read - 10..read);
        jobs = jobs.map(|job| job.until_read(read));
        for job in &jobs {
            job.handle.checkpoint().unwrap();
        }
    }
    jobs.into_iter().for_each(Running::stop);
    let twice: Vec<u64> = (0..860).map(|index| index / 2).collect();
    wait_until("the output is there", || pipe.output.committed().len() >= twice.len());
    assert_eq!(pipe.output.committed(), twice);
}

/// Loses a seeded tenth of all requests or replies, and restarts with other workers in between.
#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn lost_requests_and_replies_change_nothing() {
    let (broker, pipe, runs) = behind_proxy();
    let (mut dice, faults) = (fastrand::Rng::with_seed(1), Arc::new(AtomicU64::new(0)));
    for (round, workers) in (1..).zip([3, 1, 2]) {
        let (rolls, counted) = (parking_lot::Mutex::new(dice.fork()), Arc::clone(&faults));
        broker.inject(move |request| {
            use Request::{AddPartitionsToTxn, EndTxn, Fetch, InitProducerId, Produce};
            let matters =
                matches!(request, AddPartitionsToTxn | EndTxn | Fetch | InitProducerId | Produce);
            let roll = matters.then(|| rolls.lock().usize(..20));
            let fault =
                roll.and_then(|roll| [Fault::LoseRequest, Fault::LoseReply].get(roll).copied());
            counted.fetch_add(u64::from(fault.is_some()), SeqCst);
            fault.unwrap_or(Fault::None)
        });

        let mut job = runs.start(workers, pipe.job());
        for step in 0..8 {
            let first = round * 400 + step * 50;
            pipe.input.write(step % 4, first..first + 50);
            // Otherwise a checkpoint may find no output, and no request be there to lose.
            job = job.until_read(step as u64 * 50 + 50);
            job.handle.checkpoint().unwrap();
        }
        job.handle.cancel();
        job.end().unwrap();
    }
    broker.inject(|_| Fault::None);
    let job = runs.start(2, pipe.job()).until("all is published", |job| {
        job.checkpoint().unwrap();
        pipe.output.committed().len() >= 1600
    });
    job.stop();
    assert_eq!(pipe.output.settled(), numbers(0..1600));
    assert!(faults.load(SeqCst) > 0);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn markers_that_could_be_lost_or_were_lost_stop_the_job() {
    let (broker, pipe, runs) = behind_proxy();
    pipe.output.markers().create(1, &[]);
    let error = runs.start(1, pipe.job()).end().unwrap_err();
    assert!(error.is_permanent() && error.to_string().contains("cleanup.policy"), "{error}");

    pipe.output.markers().delete();
    pipe.die_publishing(&broker, &runs, 1, Fault::LoseReply);
    pipe.output.markers().delete();
    let hasty = pipe.output.hasty();
    let error = runs.start(1, pipe.job_with(hasty)).end().unwrap_err();
    assert!(error.to_string().contains("the topic is gone"), "{error}");
    assert_eq!(pipe.output.sent(), numbers(0..400));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_marker_topic_that_is_deleted_under_a_job_is_not_made_again_with_defaults() {
    let (_broker, pipe, runs) = behind_proxy();
    let hasty = pipe.output.hasty();
    let job = runs.start(1, pipe.job_with(hasty)).until_read(400);
    pipe.output.markers().delete();
    job.handle.stop();
    job.end().unwrap_err();
    assert_eq!(pipe.output.markers().partitions(), 0);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_message_that_is_too_large_fails_the_job_with_the_limit_named() {
    let (input, output) = (Topic::shared(1), Topic::shared(1));
    input.write(0, [1]);
    output.delete();
    output.create(1, &[("max.message.bytes", "5000")]);
    let error_for = |bytes: usize| {
        let (input, topic, runs) = (input.clone(), output.clone(), Runs::new());
        let job = runs.start(1, move |flow| {
            let sink = KafkaSink::new(&topic.cluster(), &topic.name, move |_| {
                Ok(Message::new(vec![b'1'; bytes]))
            });
            flow.source("in", source(&input).until_end(true)).sink("out", sink);
        });
        let error = job.end().unwrap_err();
        assert!(error.is_permanent(), "{error}");
        error.to_string()
    };
    assert!(error_for(2_000_000).contains("message.max.bytes is 1000000"));
    assert!(error_for(10_000).contains("(no key, 10000 bytes): MessageSizeTooLarge"));
}
