//! Confluent's Python serializers, to compare bytes with.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::install::{cached, run};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kafka/serialize.py");
/// Exact versions, so that a new rule of a linter fails no build.
const PACKAGES: [&str; 6] = [
    "confluent-kafka[avro,protobuf]==2.16.2",
    "grpcio-tools==1.86.1",
    "mypy==2.5.0",
    "protobuf==7.37.1",
    "ruff==0.17.8",
    "types-protobuf==7.37.0.20261227",
];

/// A Python that has the packages, which are installed on first use.
fn python() -> io::Result<PathBuf> {
    let folder = cached("confluent", PACKAGES, |folder| {
        run(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
        run(Command::new(folder.join("bin/python"))
            .args(["-m", "pip", "install", "--quiet", "--no-compile"])
            .args(PACKAGES))
    })?;
    Ok(folder.join("bin/python"))
}

/// The messages that PyPI's `confluent-kafka` makes of `records`. See `kafka/serialize.py` for the arguments.
///
/// # Errors
/// Without Python 3 and its `venv`, or if the serializer fails.
pub fn serialize_with_confluent(arguments: &[&str], records: &[Value]) -> io::Result<Vec<Vec<u8>>> {
    let mut command = Command::new(python()?);
    let mut child =
        command.arg(SCRIPT).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
    child.stdin.take().expect("it is piped").write_all(lines.as_bytes())?;
    let output = child.wait_with_output()?;
    if !output.status.success() {
        return Err(io::Error::other("Confluent's serializer failed"));
    }
    let parse = |line: &str| {
        (0..line.len()).step_by(2).map(|at| u8::from_str_radix(&line[at..at + 2], 16)).collect()
    };
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .map(parse)
        .collect::<Result<_, _>>()
        .map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs Python; run cargo xtask services"]
    fn the_script_passes_ruff_and_mypy() {
        for check in [
            "ruff check --no-cache",
            "ruff format --check --no-cache",
            "mypy --strict --cache-dir=/dev/null",
        ] {
            let mut command = Command::new(python().unwrap());
            run(command.arg("-m").args(check.split(' ')).arg(SCRIPT))
                .unwrap_or_else(|error| panic!("{error}"));
        }
    }
}
