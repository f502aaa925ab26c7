//! The steps of CI, cheapest first.
//!
//! Dependencies are checked once (clippy, reused by the docs) and built once (the tests, reused by
//! the tools). A step that selects other packages, features or profiles builds them again.

use std::time::Instant;

use anyhow::{Context, Result, bail};

use crate::cargo::{self, cargo};
use crate::{layers, tools, unused};

pub(crate) struct Check {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    run: fn() -> Result<()>,
}

pub(crate) const CHECKS: &[Check] = &[
    Check { name: "fmt", about: "check the formatting", run: fmt },
    Check { name: "layers", about: "fail on an upward or heavy dependency", run: layers::run },
    Check { name: "unused", about: "fail on a dependency that is not used", run: unused::run },
    Check { name: "clippy", about: "lint all targets and features", run: clippy },
    Check { name: "docs", about: "build the API documentation, without warnings", run: docs },
    Check { name: "test", about: "run the tests that need no server", run: test },
];

fn fmt() -> Result<()> {
    cargo::run(&mut cargo("fmt --all --check"))
}

fn clippy() -> Result<()> {
    cargo::run(&mut cargo(
        "clippy --workspace --all-targets --all-features --locked -- -D warnings",
    ))
}

fn docs() -> Result<()> {
    let mut command = cargo("doc --workspace --lib --all-features --no-deps");
    cargo::run(command.env("RUSTDOCFLAGS", "-D warnings"))
}

fn test() -> Result<()> {
    cargo::run(&mut cargo("test --workspace"))
}

type Step = (&'static str, Box<dyn Fn() -> Result<()>>);

fn steps() -> impl Iterator<Item = Step> {
    let checks = CHECKS.iter().map(|check| -> Step { (check.name, Box::new(check.run)) });
    let tools = tools::ALL.iter().filter_map(|tool| -> Option<Step> {
        let arguments = tool.in_ci?;
        Some((tool.name, Box::new(move || tool.run_in_ci(arguments))))
    });
    checks.chain(tools)
}

pub(crate) fn has_step(name: &str) -> bool {
    steps().any(|(step, _)| step == name)
}

/// Runs the named steps, or all of them, and stops at the first that fails.
pub(crate) fn run(only: &[String]) -> Result<()> {
    if let Some(unknown) = only.iter().find(|name| !has_step(name)) {
        let known: Vec<_> = steps().map(|(name, _)| name).collect();
        bail!("CI has no step {unknown}; its steps are {}", known.join(", "));
    }
    for (name, step) in steps() {
        if only.is_empty() || only.iter().any(|chosen| chosen == name) {
            let started = Instant::now();
            step().with_context(|| format!("failed; to repeat it: cargo xtask ci {name}"))?;
            eprintln!("xtask: {name} passed in {:.0?}", started.elapsed());
        }
    }
    Ok(())
}
