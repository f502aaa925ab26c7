//! The development tasks behind `cargo xtask`.
//!
//! This binary depends on no holdpoint crate, so that it builds in seconds. A task that needs
//! them is a package of its own under `xtask/`, listed in [`tools`].

mod cargo;
mod ci;
mod conda;
mod fuzz;
mod layers;
mod package;
mod savepoints;
mod services;
mod tools;
mod unused;

use std::env;
use std::process::ExitCode;

use anyhow::Result;

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (task, arguments) = match arguments.split_first() {
        Some((task, rest)) => (task.as_str(), rest),
        None => ("help", &[][..]),
    };
    if let Some(tool) = tools::ALL.iter().find(|tool| tool.name == task) {
        return tool.run(arguments);
    }
    match task {
        "ci" => ci::run(arguments)?,
        "fuzz" => fuzz::run(arguments)?,
        "package" => package::run(arguments)?,
        "savepoints" => savepoints::run(arguments)?,
        "services" => services::run(arguments)?,
        "help" | "--help" | "-h" => print!("{}", usage()),
        step if arguments.is_empty() && ci::has_step(step) => ci::run(&[step.into()])?,
        _ => {
            eprint!("xtask: no such task, or it takes no arguments: {task}\n\n{}", usage());
            return Ok(ExitCode::from(2));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn usage() -> String {
    let own = [
        ("ci [STEP...]", "every step of CI that needs no server, or only the named ones"),
        ("fuzz [TARGET] [--seconds N]", "fuzz each parser and decoder for ten minutes"),
        ("package [STEP...]", "check the oldest Rust, the packages, and upgrading from release 1"),
        ("savepoints TASK", "make savepoints with Flink: the fixtures, or a large one"),
        ("services [CARGO_TEST_ARGS...]", "start the test servers, run their tests, stop them"),
        ("services exec COMMAND...", "run any command beside the test servers"),
    ];
    let steps = ci::CHECKS.iter().map(|check| (check.name, check.about));
    let tools = tools::ALL.iter().map(|tool| (tool.name, tool.about));
    let lines = own.into_iter().chain(steps).chain(tools);
    let lines: String = lines.map(|(name, about)| format!("  {name:<31}{about}\n")).collect();
    format!("usage: cargo xtask TASK\n\n{lines}")
}
