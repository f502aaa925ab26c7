//! The targets of `cargo xtask fuzz`, which builds this program with libFuzzer and runs it.
//!
//! ```text
//! xtask-fuzz                          lists the targets
//! xtask-fuzz TARGET --seed FOLDER     writes the target's seeds, which come from the fixtures
//! xtask-fuzz TARGET ARGUMENTS...      hands the arguments to libFuzzer
//! ```

#![allow(unexpected_cfgs, reason = "`cargo xtask fuzz` sets `fuzzing`")]

mod allocator;
mod engine;
mod fixtures;
mod memory;
mod targets;
mod unsealed;

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::targets::Target;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let Some((name, rest)) = arguments.split_first() else {
        targets::ALL.iter().for_each(|target| println!("{}", target.name));
        return Ok(());
    };
    let target = targets::ALL.iter().find(|target| target.name == name);
    let target = target.with_context(|| format!("there is no target {name}"))?;
    match rest {
        [flag, folder] if flag == "--seed" => seed(target, folder.as_ref()),
        _ => engine::run(target.run, &arguments),
    }
}

fn seed(target: &Target, folder: &Path) -> Result<()> {
    let seeds = (target.seeds)();
    fs::create_dir_all(folder)?;
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(folder.join(format!("seed-{number}")), seed)?;
    }
    // A target whose input always fails at a checksum would pass, and test nothing.
    let is_read = seeds.iter().any(|seed| (target.run)(seed).is_some());
    ensure!(is_read, "{} reads none of its {} seeds to the end", target.name, seeds.len());
    Ok(())
}
