//! Installs and starts the test servers, runs the tests that need them, and stops them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::{self, cargo};
use crate::conda;

const POSTGRES_PROGRAMS: &str = "HOLDPOINT_TEST_POSTGRES_PROGRAMS";

pub(crate) fn run(arguments: &[String]) -> Result<()> {
    let commands = match arguments {
        [] => whole_workspace(),
        [exec, program, rest @ ..] if exec == "exec" => {
            let mut command = Command::new(program);
            command.args(rest);
            vec![command]
        }
        selection => {
            let mut command = cargo("test --tests");
            let has_separator = selection.iter().any(|argument| argument == "--");
            command.args(selection).args((!has_separator).then_some("--")).arg("--ignored");
            vec![command]
        }
    };
    let (minio, postgres) = (minio_program()?, postgres_programs()?);
    cargo::run(&mut cargo("build --package xtask-services"))?;
    let servers = cargo::target_folder()?.join("debug/xtask-services");
    for command in commands {
        let mut beside = cargo::wrapped(&servers, &command);
        beside.envs(postgres.iter().map(|folder| (POSTGRES_PROGRAMS, folder)));
        cargo::run(beside.env("HOLDPOINT_TEST_MINIO_PROGRAM", &minio))?;
    }
    Ok(())
}

fn whole_workspace() -> Vec<Command> {
    vec![
        // Every `#[ignore]`d test is one that needs a server.
        cargo("test --workspace --all-features --tests -- --ignored"),
        // These need none, but `cargo test --workspace` leaves their feature off. They are selected by
        // name, since selecting packages would build their dependencies again. Without
        // `--show-output`, rustdoc would compile all examples together before it selects any.
        cargo("test --workspace --all-features -- kafka --show-output"),
    ]
}

/// `HOLDPOINT_TEST_MINIO_PROGRAM`, or else conda-forge's MinIO, installed on first use.
pub(crate) fn minio_program() -> Result<PathBuf> {
    if let Some(program) = env::var_os("HOLDPOINT_TEST_MINIO_PROGRAM") {
        return Ok(program.into());
    }
    // Older releases ignore conditional writes.
    conda::program("minio", "minio-server>=2025.01", "minio")
        .context("cannot install MinIO; install micromamba, or set HOLDPOINT_TEST_MINIO_PROGRAM")
}

/// conda-forge's PostgreSQL, installed on first use, unless the user names one or has Debian's.
fn postgres_programs() -> Result<Option<PathBuf>> {
    let mut versions = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
    if env::var_os(POSTGRES_PROGRAMS).is_some()
        || versions.any(|version| version.path().join("bin/initdb").exists())
    {
        return Ok(None);
    }
    let initdb = conda::program("initdb", "postgresql", "postgresql").with_context(|| {
        format!("cannot install PostgreSQL; install micromamba, or set {POSTGRES_PROGRAMS}")
    })?;
    Ok(initdb.parent().map(Path::to_owned))
}
