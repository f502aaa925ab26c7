//! A job that copies one topic to another.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use holdpoint_connector_kafka::{Cluster, KafkaError, KafkaSink};
use holdpoint_runtime::{CheckpointId, Flow};
use xtask_services::{Fault, Kafka, KafkaClient, KafkaProxy, Request};

use crate::job::{Runs, kafka_error, numbers, source, wait_until};
use crate::topic::{Topic, proxy};

/// An input topic whose four partitions hold the numbers below 400, and an empty output topic.
/// The input is not read through the proxy, so that faults hit the sink alone.
#[derive(Clone)]
pub(crate) struct Pipe {
    pub(crate) input: Topic,
    pub(crate) output: Topic,
}

impl Pipe {
    pub(crate) fn to(servers: &str) -> Self {
        let pipe = Self { input: Topic::shared(4), output: Topic::on(servers, 3) };
        (0..)
            .zip(numbers(0..400).chunks(100))
            .for_each(|(partition, values)| pipe.input.write(partition, values));
        pipe
    }

    /// How many of the sink's transactions hold readers back.
    pub(crate) fn open_transactions(&self) -> usize {
        let states = KafkaClient::shared().transactions(&format!("{}-", self.output.name)).unwrap();
        states.iter().filter(|state| *state == "Ongoing").count()
    }

    pub(crate) fn shared() -> Self {
        Self::to(&Kafka::shared().unwrap())
    }

    pub(crate) fn job_with(&self, cluster: Cluster) -> impl Fn(&Flow) + use<> {
        let Self { input, output } = self.clone();
        move |flow| {
            flow.source("in", source(&input)).sink("out", KafkaSink::json(&cluster, &output.name))
        }
    }

    pub(crate) fn job(&self) -> impl Fn(&Flow) + use<> {
        self.job_with(self.output.cluster())
    }

    /// Commits a checkpoint with all 400 numbers, and dies while publishing it: the broker is lost
    /// at the first request to end a transaction, before or after that takes effect.
    pub(crate) fn die_publishing(
        &self,
        broker: &Arc<KafkaProxy>,
        runs: &Runs,
        workers: usize,
        fault: Fault,
    ) -> CheckpointId {
        // The timeout outlasts the test, so only fencing can free readers.
        self.die_publishing_with(broker, runs, workers, fault, "900000")
    }

    pub(crate) fn die_publishing_with(
        &self,
        broker: &Arc<KafkaProxy>,
        runs: &Runs,
        workers: usize,
        fault: Fault,
        transaction_timeout_ms: &str,
    ) -> CheckpointId {
        let cluster = self.output.hasty().set("transaction.timeout.ms", transaction_timeout_ms);
        let job = runs.start(workers, self.job_with(cluster)).until_read(400);
        let (ends, weak) = (AtomicU64::new(0), Arc::downgrade(broker));
        broker.inject(move |request| {
            if request == Request::EndTxn && ends.fetch_add(1, SeqCst) == 0 {
                wait_until("every worker has a transaction", || {
                    ends.load(SeqCst) >= workers as u64
                });
                weak.upgrade().unwrap().go_down();
                return fault;
            }
            if ends.load(SeqCst) > 0 && request == Request::EndTxn {
                Fault::LoseRequest
            } else {
                Fault::None
            }
        });
        let id = job.handle.checkpoint().unwrap();
        let error = job.end().unwrap_err();
        assert!(matches!(kafka_error(&error), KafkaError::Unavailable { .. }), "{error}");
        broker.inject(|_| Fault::None);
        broker.come_up();
        id
    }
}

pub(crate) fn behind_proxy() -> (Arc<KafkaProxy>, Pipe, Runs) {
    let broker = Arc::new(proxy());
    let pipe = Pipe::to(&broker.address());
    (broker, pipe, Runs::new())
}
