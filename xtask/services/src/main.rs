//! Runs one command beside the servers that all tests share, for `cargo xtask services`.

use std::process::{Command, ExitCode};
use std::{env, io};

use xtask_services::{Kafka, KafkaJars, Minio, Postgres};

fn main() -> io::Result<ExitCode> {
    let mut words = env::args_os().skip(1);
    let program = words.next().ok_or_else(|| io::Error::other("no command is named"))?;
    let minio = Minio::start()?;
    let postgres = Postgres::start()?;
    let jars = KafkaJars::install()?;
    let kafka = Kafka::start_secure(&jars)?;
    let mut command = Command::new(program);
    command
        .args(words)
        .envs(minio.test_variables())
        .envs(postgres.test_variables())
        .envs(kafka.test_variables())
        .envs([jars.test_variable()]);
    Ok(if command.status()?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
