//! Follows the README outside the checkout, as a user would: the command, and then the program.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{PACKAGE, published, sharing_builds, text};
use crate::cargo::{self, cargo, workspace_root};
use crate::conda;

const SAMPLE: &str = "crates/cli/samples/flights.csv";
const SERDE: &str = "serde = { version = '1', features = ['derive'] }";

pub(super) fn from_packages() -> Result<()> {
    let folder = empty_folder("from-packages")?;
    cargo::run(cargo(PACKAGE).args(["--quiet", "--no-verify"]))?;
    let (archives, mut patches) = (cargo::target_folder()?.join("package"), String::new());
    let version = env!("CARGO_PKG_VERSION");
    for package in published()? {
        let name = text(&package, "name")?;
        let archive = archives.join(format!("{name}-{version}.crate"));
        // Packages carry one fixed time, by which cargo would take an earlier build for current.
        cargo::run(Command::new("tar").arg("-xmzf").arg(archive).current_dir(&folder))?;
        patches += &format!("{name}.path = '{name}-{version}'\n");
    }
    // The unpacked packages stand in for the registry.
    fs::create_dir(folder.join(".cargo"))?;
    fs::write(folder.join(".cargo/config.toml"), format!("[patch.crates-io]\n{patches}"))?;
    run_command(&folder, ["--path", &format!("holdpoint-cli-{version}")])?;
    run_program(
        &folder.join("program"),
        workspace_root(),
        &format!("holdpoint = '{version}'\n{SERDE}"),
    )
}

pub(super) fn from_git() -> Result<()> {
    let folder = empty_folder("from-git")?;
    let clone = folder.join("clone");
    cargo::run(Command::new("git").args(["clone", "--quiet"]).arg(workspace_root()).arg(&clone))?;
    let url = format!("file://{}", clone.display());
    run_command(&folder, ["--git", &url, "--locked", "holdpoint-cli"])?;
    run_program(&folder.join("program"), &clone, &format!("holdpoint.git = '{url}'\n{SERDE}"))
}

pub(super) fn empty_folder(name: &str) -> Result<PathBuf> {
    let folder = conda::cache_folder()?.join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

pub(super) fn readme(checkout: &Path) -> Result<String> {
    Ok(fs::read_to_string(checkout.join("README.md"))?)
}

pub(super) fn write(path: PathBuf, bytes: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().expect("it is in a folder"))?;
    Ok(fs::write(path, bytes)?)
}

/// The JSON lines that were published in `folder`.
fn results(folder: &Path) -> Result<Vec<Value>> {
    let mut lines = String::new();
    for entry in folder.read_dir().with_context(|| format!("no {}", folder.display()))? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with("part-") {
            lines += &fs::read_to_string(entry.path())?;
        }
    }
    Ok(lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

/// Installs the command from `source`, and runs the README's job with it.
fn run_command<const N: usize>(folder: &Path, source: [&str; N]) -> Result<()> {
    cargo::run(
        sharing_builds("install --quiet --debug --root .")?.args(source).current_dir(folder),
    )?;
    let (readme, flights) =
        (readme(workspace_root())?, fs::read_to_string(workspace_root().join(SAMPLE))?);
    write(folder.join(SAMPLE), &flights)?;
    let job = readme.lines().find_map(|line| Some(&line[line.find("aggregate --input")?..]));
    let words: Vec<_> = job.context("the README has no job")?.split_whitespace().collect();
    cargo::run(Command::new(folder.join("bin/holdpoint")).args(&words).current_dir(folder))?;

    let output = words.iter().skip_while(|word| **word != "--output").nth(1);
    let results = results(&folder.join(output.context("the README's job has no output")?))?;
    let counted: u64 = results.iter().filter_map(|line| line["count"].as_u64()).sum();
    let rows = flights.lines().count() as u64 - 1;
    ensure!(counted == rows, "the job counted {counted} of {rows} flights");
    Ok(())
}

fn run_program(project: &Path, checkout: &Path, dependencies: &str) -> Result<()> {
    let totals = program_output(project, checkout, dependencies)?;
    let hour = json!({"key": "ada", "start": 0, "end": 3_600_000, "value": 12});
    ensure!(totals == [hour], "the program wrote {totals:?}");
    Ok(())
}

/// Builds the first program in the README of `checkout` as the package `project`, and runs it on two
/// orders of one customer, of 5 and 7 cents.
pub(super) fn program_output(
    project: &Path,
    checkout: &Path,
    dependencies: &str,
) -> Result<Vec<Value>> {
    let readme = readme(checkout)?;
    let block = readme.split("```").find(|block| block.starts_with("rust"));
    let (_, code) =
        block.and_then(|it| it.split_once('\n')).context("the README has no program")?;
    write(project.join("src/main.rs"), code)?;
    let manifest = format!(
        "[package]\nname = 'program'\nedition = '2024'\n[workspace]\n[dependencies]\n{dependencies}\n"
    );
    write(project.join("Cargo.toml"), manifest)?;
    let order =
        |cents: u64| format!("{}\n", json!({"customer": "ada", "cents": cents, "placed": 1000}));
    write(project.join("orders/1.jsonl"), order(5) + &order(7))?;
    cargo::run(sharing_builds("run --quiet --bin program")?.current_dir(project))?;
    results(&project.join("out/totals"))
}
