//! Holds today's code to release 1 itself, taken from git: to its programs, and to the jobs of its binary.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use super::outside::{empty_folder, program_output, write};
use super::sharing_builds;
use crate::cargo::{self, cargo, workspace_root};
use crate::services;

const RELEASE_1: &str = "b3f09cafd3c0157cd1b989cf19701f5355b53d6c";

/// What release 1's examples use, beside the crates that they are examples of.
const DEPENDENCIES: &str = "\
anyhow = '1'
async-trait = '0.1'
fastrand = '2'
futures = '0.3'
futures-timer = '3'
rusqlite = { version = '0.37', features = ['bundled'] }
serde = { version = '1', features = ['derive'] }
tempfile = '3'
tokio = { version = '1', features = ['rt-multi-thread', 'time', 'net', 'sync'] }
";

/// Unpacks release 1 in a new folder of the cache.
fn release_1() -> Result<PathBuf> {
    let folder = empty_folder("release-1")?;
    let archive = folder.join("release.tar");
    cargo::run(cargo::as_program("git", "archive --output").arg(&archive).arg(RELEASE_1))?;
    cargo::run(Command::new("tar").arg("-xf").arg(archive).current_dir(&folder))?;
    Ok(folder)
}

/// Builds release 1's examples and its README's program against today's crates, and runs them.
pub(super) fn old_programs() -> Result<()> {
    let (old, folder) = (release_1()?, empty_folder("old-programs")?);
    let (project, mut dependencies, mut examples) = (folder.join("program"), String::new(), vec![]);
    for entry in old.join("crates").read_dir()? {
        let name = entry?.file_name().display().to_string();
        let Ok(files) = old.join("crates").join(&name).join("examples").read_dir() else {
            continue;
        };
        let package = if name == "holdpoint" { name.clone() } else { format!("holdpoint-{name}") };
        let today = workspace_root().join("crates").join(name);
        dependencies += &format!("{package}.path = '{}'\n", today.display());
        for file in files {
            let path = file?.path();
            let name = path.file_stem().expect("it is a file").display().to_string();
            write(project.join(format!("src/bin/old-{name}.rs")), fs::read(&path)?)?;
            examples.push(name);
        }
    }
    fs::copy(workspace_root().join("Cargo.lock"), project.join("Cargo.lock"))?;
    let mut totals = program_output(&project, &old, &(dependencies + DEPENDENCIES))?;
    totals.sort_by_key(|total| total[1].as_u64());
    ensure!(totals == [json!(["ada", 5]), json!(["ada", 12])], "the program wrote {totals:?}");
    for name in &examples {
        // Those that take an argument take a folder.
        let mut run = sharing_builds(&format!("run --quiet --bin old-{name} -- out/{name}"))?;
        cargo::run(run.current_dir(&project))?;
    }
    cargo::run(sharing_builds("test --quiet --bin old-fraud")?.current_dir(&project))
}

/// Builds release 1's command, and has today's finish the jobs that it was killed in.
pub(super) fn upgrade() -> Result<()> {
    let old = release_1()?;
    let mut install = sharing_builds("install --quiet --debug --locked --features kafka --root .")?;
    // Its crates have the names and the versions of today's. A wrapper has cargo keep their builds
    // apart, while it still shares those of other crates.
    install.env("RUSTC_WORKSPACE_WRAPPER", "env").args(["--path", "crates/cli"]);
    cargo::run(install.current_dir(&old))?;
    cargo::run(&mut cargo(
        "build --workspace --all-features --test command --bin xtask-crash-test",
    ))?;
    let text = |path: &Path| path.display().to_string();
    let tool = cargo::target_folder()?.join("debug/xtask-crash-test");
    let program = old.join("bin/holdpoint");
    services::run(&["exec".into(), text(&tool), "--release-1".into(), text(&program)])
}
