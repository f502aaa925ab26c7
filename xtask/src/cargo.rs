//! Runs cargo and other programs, printing each command first.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub(crate) fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

/// Cargo at the workspace's root, with arguments that hold no spaces of their own.
pub(crate) fn cargo(arguments: &str) -> Command {
    as_program(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()), arguments)
}

/// As [`cargo`], for another cargo or for a program that runs one.
pub(crate) fn as_program(program: impl AsRef<OsStr>, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(workspace_root()).args(arguments.split_whitespace());
    // `cargo run` describes this package in the environment. Some build scripts watch those
    // variables, and would run again whenever plain cargo and xtask took turns.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// `wrapper PROGRAM ARGUMENTS...`, in the folder and the environment of `command`.
pub(crate) fn wrapped(wrapper: &Path, command: &Command) -> Command {
    let mut wrapped = Command::new(wrapper);
    wrapped.arg(command.get_program()).args(command.get_args());
    wrapped.current_dir(command.get_current_dir().unwrap_or(Path::new(".")));
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => wrapped.env(name, value),
            None => wrapped.env_remove(name),
        };
    }
    wrapped
}

/// Runs a command to its end. The command goes to standard error, since standard output is the task's.
pub(crate) fn status(command: &mut Command) -> Result<ExitStatus> {
    eprintln!("$ {}", describe(command));
    command.status().with_context(|| format!("cannot run `{}`", describe(command)))
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status = status(command)?;
    ensure!(status.success(), "`{}` failed ({status})", describe(command));
    Ok(())
}

pub(crate) fn output(command: &mut Command) -> Result<String> {
    let description = describe(command);
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run `{description}`"))?;
    ensure!(output.status.success(), "`{description}` failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// What cargo knows of the packages of the workspace at `root`.
fn metadata(root: &Path) -> Result<Value> {
    let text = output(cargo("metadata --no-deps --format-version 1").current_dir(root))?;
    Ok(serde_json::from_str(&text)?)
}

pub(crate) fn packages(root: &Path) -> Result<Vec<Value>> {
    metadata(root)?["packages"].as_array().cloned().context("cargo lists no packages")
}

pub(crate) fn target_folder() -> Result<PathBuf> {
    let metadata = metadata(workspace_root())?;
    Ok(metadata["target_directory"].as_str().context("cargo names no target folder")?.into())
}

fn describe(command: &Command) -> String {
    let settings = command.get_envs().filter_map(|(name, value)| {
        let is_flags = name.to_string_lossy().ends_with("FLAGS");
        value.filter(|_| is_flags).map(|value| format!("{}={value:?}", name.display()))
    });
    let program = Path::new(command.get_program());
    let program = if program.ends_with("cargo") { Path::new("cargo") } else { program };
    let words = [program.as_os_str()].into_iter().chain(command.get_args());
    settings.chain(words.map(|word| word.display().to_string())).collect::<Vec<_>>().join(" ")
}
