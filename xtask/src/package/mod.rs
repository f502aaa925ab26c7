//! What a release needs beyond CI. These steps build everything several times over.

mod outside;
mod upgrade;

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::cargo::{self, cargo};
use crate::conda;

/// Cargo would package the tasks too, though they are never published.
const PACKAGE: &str = "package --locked --workspace --exclude xtask*";

type Step = (&'static str, fn() -> Result<()>);

const STEPS: &[Step] = &[
    ("oldest-rust", oldest_rust),
    ("alone", alone),
    ("verify", verify),
    ("from-packages", outside::from_packages),
    ("from-git", outside::from_git),
    ("old-programs", upgrade::old_programs),
    ("upgrade", upgrade::upgrade),
];

/// Runs the named steps, or all of them.
pub(crate) fn run(only: &[String]) -> Result<()> {
    let names: Vec<_> = STEPS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = only.iter().find(|name| !names.contains(&name.as_str())) {
        bail!("there is no step {unknown}; there are {}", names.join(", "));
    }
    for (name, step) in STEPS {
        if only.is_empty() || only.iter().any(|chosen| chosen == name) {
            step().with_context(|| format!("failed; to repeat it: cargo xtask package {name}"))?;
            eprintln!("xtask: {name} passed");
        }
    }
    Ok(())
}

fn published() -> Result<Vec<Value>> {
    let mut packages = cargo::packages(cargo::workspace_root())?;
    packages.retain(|package| package["publish"].is_null());
    Ok(packages)
}

fn text<'a>(package: &'a Value, field: &str) -> Result<&'a str> {
    package[field].as_str().with_context(|| format!("{} has no {field}", package["name"]))
}

/// The cargo of that version of Rust, which is installed on first use.
fn cargo_of(version: &str, arguments: &str) -> Result<Command> {
    let program =
        conda::program("cargo", &format!("rust={version}.0"), &format!("rust-{version}"))?;
    let mut command = cargo::as_program(&program, arguments);
    command.env("RUSTC", program.with_file_name("rustc"));
    Ok(command)
}

/// Checks that the README and every crate name one version of Rust, and that all features compile on it.
/// Cargo itself refuses a dependency that asks for a later one.
fn oldest_rust() -> Result<()> {
    let (packages, readme) = (published()?, outside::readme(cargo::workspace_root())?);
    let version = text(&packages[0], "rust_version")?;
    ensure!(
        readme.contains(&format!("Rust {version} or later")),
        "the README names another Rust than {version}"
    );
    let mut check = cargo_of(version, "check --quiet --locked --all-features")?;
    for package in &packages {
        let name = text(package, "name")?;
        ensure!(
            text(package, "rust_version")? == version,
            "{name} names another Rust than {version}"
        );
        check.args(["--package", name]);
    }
    cargo::run(&mut check)
}

/// Checks each crate by itself, with no features and with all, on the oldest Rust that it claims.
fn alone() -> Result<()> {
    for package in published()? {
        let has_features = package["features"].as_object().is_some_and(|all| !all.is_empty());
        for features in
            ["--no-default-features"].into_iter().chain(has_features.then_some("--all-features"))
        {
            let mut check =
                cargo_of(text(&package, "rust_version")?, "check --quiet --locked --package")?;
            cargo::run(check.args([text(&package, "name")?, features]))?;
        }
    }
    Ok(())
}

/// Packages every crate, and builds each from its package.
fn verify() -> Result<()> {
    for package in published()? {
        for field in ["description", "documentation", "license", "readme", "rust_version"] {
            text(&package, field)?;
        }
    }
    cargo::run(&mut sharing_builds(PACKAGE)?)
}

/// Cargo with the workspace's target folder and profile, so that dependencies are built once.
fn sharing_builds(arguments: &str) -> Result<Command> {
    let mut command = cargo(arguments);
    command
        .env("CARGO_TARGET_DIR", cargo::target_folder()?)
        .env("CARGO_PROFILE_DEV_DEBUG", "false");
    Ok(command)
}
