//! Installs and starts the test servers, runs the tests that need them, and stops them.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use xtask_services::Minio;

use crate::cargo::{self, cargo};

pub(crate) fn run(arguments: &[String]) -> Result<()> {
    let mut command = match arguments {
        [exec, program, rest @ ..] if exec == "exec" => {
            let mut command = Command::new(program);
            command.args(rest);
            command
        }
        _ => ignored_tests(arguments),
    };
    let minio = Minio::start_program(&minio_program()?)?;
    cargo::run(command.envs(minio.test_variables()))
}

/// Every `#[ignore]`d test is one that needs a server.
fn ignored_tests(selection: &[String]) -> Command {
    let mut command = cargo("test --tests");
    if selection.is_empty() {
        command.arg("--workspace");
    }
    command.args(selection);
    if !selection.iter().any(|argument| argument == "--") {
        command.arg("--");
    }
    command.arg("--ignored");
    command
}

/// `HOLDPOINT_TEST_MINIO_PROGRAM`, or else conda-forge's MinIO, installed on first use.
fn minio_program() -> Result<PathBuf> {
    if let Some(program) = env::var_os("HOLDPOINT_TEST_MINIO_PROGRAM") {
        return Ok(program.into());
    }
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let prefix = cache.context("there is no home folder")?.join("holdpoint-services/minio");
    let program = prefix.join("bin/minio");
    if !program.exists() {
        let mut install = Command::new("micromamba");
        install.args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]);
        // Older releases ignore conditional writes.
        cargo::run(install.arg(&prefix).arg("minio-server>=2025.01")).context(
            "cannot install MinIO; install micromamba, or set HOLDPOINT_TEST_MINIO_PROGRAM",
        )?;
    }
    Ok(program)
}
