//! Confluent's Python serializers, to compare bytes with.

use std::io::{self, Write};
use std::process::Stdio;

use serde_json::Value;

use crate::python::CONFLUENT;

/// The messages that PyPI's `confluent-kafka` makes of `records`. See `kafka/serialize.py` for the arguments.
///
/// # Errors
/// Without Python 3 and its `venv`, or if the serializer fails.
pub fn serialize_with_confluent(arguments: &[&str], records: &[Value]) -> io::Result<Vec<Vec<u8>>> {
    let mut command = CONFLUENT.command()?;
    let mut child = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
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
