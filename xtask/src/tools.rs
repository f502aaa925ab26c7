//! The tasks that are packages of their own: `cargo xtask NAME` builds `xtask/NAME` and runs it.

use std::process::{Command, ExitCode};

use anyhow::Result;

use crate::cargo::{self, cargo};

/// A package `xtask-NAME` with a binary of the same name.
pub(crate) struct Tool {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    /// Whether it is optimised when run by hand. CI always runs the build that the tests made.
    release: bool,
    /// Other packages whose binaries it expects beside its own.
    beside: &'static [&'static str],
    /// Its arguments as a step of CI, which runs it at the workspace's root.
    pub(crate) in_ci: Option<&'static [&'static str]>,
}

#[rustfmt::skip] // A table: one line a tool.
pub(crate) const ALL: &[Tool] = &[
    Tool { name: "api", about: "compare the public API with the releases and docs/api; --record updates that", release: false, beside: &[], in_ci: Some(&[]) },
    Tool { name: "bench", about: "measure holdpoint beside Flink", release: true, beside: &["holdpoint-cli", "xtask-totals"], in_ci: None },
    Tool { name: "crash-test", about: "kill real processes and check their output", release: true, beside: &["holdpoint-cli"], in_ci: Some(&["--kills", "12", "--job-ms", "700"]) },
    Tool { name: "conformance", about: "play checkpoint-store histories, to compare with Flink", release: false, beside: &[], in_ci: None },
    Tool { name: "sim", about: "run checkpointing under seeded faults", release: true, beside: &[], in_ci: Some(&["--seeds", "2000"]) },
];

impl Tool {
    /// Runs the tool in the caller's folder, so that relative paths mean what the caller meant.
    pub(crate) fn run(&self, arguments: &[String]) -> Result<ExitCode> {
        let mut build = cargo(&format!("build --package xtask-{}", self.name));
        build.args(self.beside.iter().flat_map(|package| ["--package", package]));
        // No name means all workloads.
        let names =
            Vec::from_iter(arguments.iter().filter(|word| word.starts_with(char::is_alphabetic)));
        let benches = |workload| {
            self.name == "bench" && (names.is_empty() || names.iter().any(|name| *name == workload))
        };
        // Only this one is worth compiling librdkafka for.
        if benches("kafka") {
            build.args(["--features", "holdpoint-cli/kafka"]);
        }
        cargo::run(build.args(self.release.then_some("--release")))?;
        let profile = if self.release { "release" } else { "debug" };
        let mut tool = self.binary(profile)?;
        if benches("restore") {
            tool.env("HOLDPOINT_TEST_MINIO_PROGRAM", crate::services::minio_program()?);
        }
        let status = cargo::status(tool.args(arguments).current_dir("."))?;
        let code = status.code().and_then(|code| u8::try_from(code).ok());
        Ok(code.map_or(ExitCode::FAILURE, ExitCode::from))
    }

    pub(crate) fn run_in_ci(&self, arguments: &[&str]) -> Result<()> {
        // `--tests` selects the same features as `cargo test --workspace`, so only the tool is left
        // to build. It also builds the command, for the sake of that package's tests.
        cargo::run(&mut cargo(&format!("build --workspace --tests --bin xtask-{}", self.name)))?;
        cargo::run(self.binary("debug")?.args(arguments))
    }

    fn binary(&self, profile: &str) -> Result<Command> {
        let name = format!("xtask-{}", self.name);
        Ok(cargo::as_program(cargo::target_folder()?.join(profile).join(name), ""))
    }
}
