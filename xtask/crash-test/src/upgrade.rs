//! A job that release 1 left behind, killed again and again while its state moves to today's format.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use crate::process::{PATIENCE, Process};
use crate::published::{Published, visible_names};
use crate::round::Tally;

pub(crate) const NAME: &str = "upgrade";
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates/cli/tests/version-1");
const JOB: &str = "aggregate --input sales.csv --key shop --sum amount --output out --time at \
                   --window 1h --lateness 10m --interval 2ms --rate 2000";
/// Later kills would meet a job that has moved already.
const KILLS_A_JOB: u32 = 3;

fn copy(from: &Path, to: &Path) -> Result<()> {
    if !from.is_dir() {
        return Ok(fs::copy(from, to).map(drop)?);
    }
    fs::create_dir_all(to)?;
    from.read_dir()?.try_for_each(|entry| {
        let name = entry?.file_name();
        copy(&from.join(&name), &to.join(&name))
    })
}

/// Runs one copy of the job after another until `kills` are spent.
pub(crate) fn run(program: &Path, kills: u32, random: &mut Rng) -> Result<Tally> {
    let mut tally = Tally::new(kills);
    while tally.jobs == 0 || !tally.is_spent() {
        let scratch = tempfile::Builder::new().prefix("holdpoint-crash-test-").tempdir()?;
        finish(program, scratch.path(), random, &mut tally)
            .with_context(|| format!("its files are kept in {}", scratch.keep().display()))?;
        tally.jobs += 1;
    }
    Ok(tally)
}

fn finish(program: &Path, folder: &Path, random: &mut Rng, tally: &mut Tally) -> Result<()> {
    copy(&Path::new(FIXTURES).join("windows"), folder)?;
    copy(&Path::new(FIXTURES).join("sales.csv"), &folder.join("sales.csv"))?;
    let mut published = Published::new(folder.join("out"));
    for life in 0.. {
        let mut command = Command::new(program);
        command.current_dir(folder).args(JOB.split_whitespace());
        command.args(["--workers", &random.u8(1..4).to_string()]);
        command.args(["--state", if random.bool() { "disk" } else { "memory" }]);
        // The first new manifest is the adoption, and the second commits the first new state files.
        let (watched, count, kill) = match random.u8(..3) {
            0 => ("manifests", 1, "kills in the restore"),
            1 => ("state", 1, "kills in the first upload"),
            _ => ("manifests", 2, "kills at the first commit"),
        };
        let watched = folder.join("out/.checkpoints").join(watched);
        let mut seen = visible_names(&watched);
        let (limit, is_doomed) = (seen.len() + count, life < KILLS_A_JOB && !tally.is_spent());
        let mut process = Process::start(&mut command, folder.join("log"))?;
        while !(process.has_ended()? || is_doomed && seen.len() >= limit) {
            ensure!(process.started.elapsed() < PATIENCE, "holdpoint hangs: {}", process.said()?);
            std::thread::sleep(Duration::from_micros(100));
            seen.extend(visible_names(&watched));
        }
        let has_finished = process.has_ended()?;
        drop(process);
        published.look()?;
        if has_finished {
            break;
        }
        tally.fault(kill);
    }
    let expected = fs::read_to_string(folder.join("expected.txt"))?;
    let (mut expected, mut found) =
        (Vec::from_iter(expected.lines()), Vec::from_iter(published.all_lines()));
    expected.sort_unstable();
    found.sort_unstable();
    ensure!(found == expected, "the output differs from that of a job that was never stopped");
    Ok(())
}
