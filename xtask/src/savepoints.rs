//! Runs the Flink jobs in `xtask/savepoints`, which make the savepoints that tests and benchmarks read.

use std::process::Command;

use anyhow::Result;

use crate::{cargo, services};

pub(crate) fn run(arguments: &[String]) -> Result<()> {
    let script = cargo::workspace_root().join("xtask/savepoints/run");
    if arguments.first().is_some_and(|task| task == "fixtures") {
        // One of the jobs reads from Kafka.
        services::run(&[&["exec".into(), script.display().to_string()], arguments].concat())
    } else {
        cargo::run(Command::new(script).args(arguments))
    }
}
