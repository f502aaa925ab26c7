//! Apache Kafka: brokers, Kafka's own Java clients, a proxy that injects faults, and what
//! stands in for a schema registry.

mod brokers;
mod client;
mod confluent;
mod java;
mod proxy;
mod schema_registry;

pub use brokers::{Kafka, SecureKafka};
pub use client::{KafkaClient, Replicas};
pub use confluent::serialize_with_confluent;
pub use java::KafkaJars;
pub use proxy::{Fault, KafkaProxy, Request};
pub use schema_registry::{Behaviour, SchemaRegistry};
