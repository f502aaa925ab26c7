//! Runs one command beside the servers that all tests share, for `cargo xtask services`.

use std::process::{Command, ExitCode};
use std::{env, io};

use xtask_services::{Kafka, Minio};

fn main() -> io::Result<ExitCode> {
    let mut words = env::args_os().skip(1);
    let program = words.next().ok_or_else(|| io::Error::other("no command is named"))?;
    let minio = Minio::start()?;
    // A broker that the caller names takes the stand-in's place.
    let kafka = Kafka::shared().is_err().then(Kafka::start).transpose()?;
    let mut command = Command::new(program);
    command.args(words).envs(minio.test_variables()).envs(kafka.as_ref().map(Kafka::test_variable));
    Ok(if command.status()?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
