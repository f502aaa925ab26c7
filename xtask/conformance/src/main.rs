//! Plays each history in a file on the real store, registry and cleaner, and prints its outcome.
//!
//! The formats are in this package's README.

mod files;
mod history;
mod player;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};

use anyhow::{Context, Result, bail};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let input: Box<dyn BufRead> = match arguments.as_slice() {
        [path] if path == "-" => Box::new(io::stdin().lock()),
        [path] if !path.starts_with('-') => {
            Box::new(BufReader::new(File::open(path).with_context(|| format!("opening {path}"))?))
        }
        _ => bail!("usage: cargo xtask conformance FILE, or - for standard input"),
    };
    let mut output = io::stdout().lock();
    for (index, line) in input.lines().enumerate() {
        let place = || format!("{}, line {}", arguments[0], index + 1);
        let line = line.with_context(place)?;
        if line.trim().is_empty() {
            continue;
        }
        let outcome = player::play(&serde_json::from_str(&line).with_context(place)?);
        match writeln!(output, "{}", serde_json::to_string(&outcome)?) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            written => written?,
        }
    }
    Ok(())
}
