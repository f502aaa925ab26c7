//! Builds `xtask/fuzz` with libFuzzer and counters of coverage, and runs its targets one by one.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::cargo::{self, cargo};

const USAGE: &str = "usage: cargo xtask fuzz [TARGET] [--seconds N] [--replay FILE]";

/// What libFuzzer needs to see of a program. All of it works on stable Rust.
const RUSTFLAGS: &str = "--cfg fuzzing -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares";

/// An input fails if it takes the process past 2 GiB, or takes half a minute. The program itself
/// limits each allocation.
const LIMITS: [&str; 2] = ["-rss_limit_mb=2048", "-timeout=30"];

pub(crate) fn run(arguments: &[String]) -> Result<()> {
    let (mut only, mut seconds, mut replay) = (None, 600_u32, None);
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        match argument {
            "--seconds" => {
                let number = arguments.next().and_then(|it| it.parse().ok()).filter(|it| *it > 0);
                seconds = number.context("--seconds takes a whole number above 0")?;
            }
            "--replay" => replay = Some(arguments.next().context(USAGE)?),
            name if only.is_none() && !name.starts_with('-') => only = Some(name),
            _ => bail!(USAGE),
        }
    }
    ensure!(replay.is_none() || only.is_some(), "--replay needs a target\n{USAGE}");

    let program = build()?;
    let names = cargo::output(&mut Command::new(&program))?;
    let mut targets = Vec::from_iter(names.lines());
    if let Some(only) = only {
        ensure!(
            targets.contains(&only),
            "there is no target {only}; there are {}",
            targets.join(", ")
        );
        targets = vec![only];
    }
    if let Some(file) = replay {
        let file = Path::new(file).canonicalize().with_context(|| format!("cannot read {file}"))?;
        let mut command = Command::new(&program);
        return cargo::run(
            command.arg(targets[0]).args(LIMITS).arg(file).env("RUST_BACKTRACE", "1"),
        );
    }
    let (root, mut failures) = (cargo::target_folder()?.join("fuzzing"), Vec::new());
    for target in targets {
        failures.extend(fuzz(&program, target, &root.join(target), seconds)?);
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn build() -> Result<PathBuf> {
    // With a platform named, the flags do not reach build scripts and macros.
    let version = cargo::output(&mut cargo("--version --verbose"))?;
    let host = version.lines().find_map(|line| line.strip_prefix("host: "));
    let host = host.context("cargo does not name this platform")?;
    let mut build = cargo("build --package xtask-fuzz --profile fuzz --target");
    cargo::run(build.arg(host).env("RUSTFLAGS", RUSTFLAGS).env_remove("CARGO_ENCODED_RUSTFLAGS"))?;
    Ok(cargo::target_folder()?.join(host).join("fuzz/xtask-fuzz"))
}

/// Says what to do next if the target fails. Its corpus stays in `folder` for the next run.
fn fuzz(program: &Path, target: &str, folder: &Path, seconds: u32) -> Result<Option<String>> {
    let (corpus, log) = (folder.join("corpus"), folder.join("log"));
    cargo::run(Command::new(program).args([target, "--seed"]).arg(&corpus))?;

    let mut findings = OsString::from("-artifact_prefix=");
    findings.push(folder.join(""));
    let mut command = Command::new(program);
    command.arg(target).args(LIMITS).arg(format!("-max_total_time={seconds}")).arg(findings);
    // Without this, most of the time goes to the largest fixtures.
    command.arg("-entropic_scale_per_exec_time=1").arg(corpus);
    let status = cargo::status(command.stderr(File::create(&log)?))?;

    let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
    let (progress, rest) = last_progress(&text);
    if status.success() {
        println!("{target} passed: {progress}");
        return Ok(None);
    }
    eprintln!("{rest}");
    let saved = rest.lines().find_map(|line| line.split_once("Test unit written to "));
    Ok(Some(match saved {
        Some((_, file)) => format!(
            "{target} failed on the input in {file}\n  \
             to replay it: cargo xtask fuzz {target} --replay {file}"
        ),
        None => format!("{target} failed ({status}) and saved no input; see {}", log.display()),
    }))
}

/// libFuzzer's last line of progress, in words, and all that follows it.
fn last_progress(log: &str) -> (String, &str) {
    let read = |(at, _): (usize, &str)| {
        let (line, rest) = log[at + 2..].split_once('\n')?;
        let runs: u64 = line.split_whitespace().next()?.parse().ok()?;
        let edges = line.split_once(" cov: ")?.1.split(' ').next()?;
        Some((format!("{runs} inputs reached {edges} edges"), rest))
    };
    log.rmatch_indices("\n#").find_map(read).unwrap_or(("no input was run".to_owned(), log))
}
