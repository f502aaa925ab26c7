//! The source and the sink in whole jobs, against Apache Kafka.
//!
//! Most tests share one broker. Those that inject faults reach it through a proxy of their own, and
//! those that kill a broker or need other settings start one.

mod conformance;
mod from_flink;
mod job;
mod pipe;
mod publishing;
mod reading;
mod routing;
mod schemas;
mod security;
mod set_aside;
mod settings;
mod sink;
mod source;
mod topic;
