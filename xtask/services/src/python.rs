//! The Python scripts that stand for other programs, and their packages.

use std::io;
use std::process::Command;

use crate::install::{cached, run};

pub(crate) struct Script {
    path: &'static str,
    /// Exact versions, so that no new release fails a build.
    packages: &'static [&'static str],
}

const LINTERS: [&str; 2] = ["mypy==2.5.0", "ruff==0.17.8"];

pub(crate) const CONFLUENT: Script = Script {
    path: concat!(env!("CARGO_MANIFEST_DIR"), "/kafka/serialize.py"),
    packages: &[
        "confluent-kafka[avro,protobuf]==2.16.2",
        "grpcio-tools==1.86.1",
        "protobuf==7.37.1",
        "types-protobuf==7.37.0.20261227",
    ],
};

const LAKE: Script = Script {
    path: concat!(env!("CARGO_MANIFEST_DIR"), "/lake/peer.py"),
    packages: &["duckdb==2.0.1", "polars==2.2.0", "pyarrow==27.0.0"],
};

impl Script {
    /// A Python that has the packages, which are installed on first use.
    fn python(&self) -> io::Result<Command> {
        let folder = cached("python", (self.packages, LINTERS), |folder| {
            run(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
            let mut pip = Command::new(folder.join("bin/python"));
            run(pip
                .args([
                    "-m",
                    "pip",
                    "install",
                    "--quiet",
                    "--no-compile",
                    "--disable-pip-version-check",
                ])
                .args(self.packages)
                .args(LINTERS))
        })?;
        Ok(Command::new(folder.join("bin/python")))
    }

    pub(crate) fn command(&self) -> io::Result<Command> {
        let mut python = self.python()?;
        python.arg(self.path);
        Ok(python)
    }
}

/// DuckDB, pyarrow and Polars, as writers and readers of Parquet. See `lake/peer.py` for the arguments.
///
/// # Errors
/// Without Python 3 and its `venv`.
pub fn lake_peer() -> io::Result<Command> {
    LAKE.command()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs Python; run cargo xtask services"]
    fn the_scripts_pass_ruff_and_mypy() {
        for script in [CONFLUENT, LAKE] {
            for check in [
                "ruff check --no-cache",
                "ruff format --check --no-cache",
                "mypy --strict --cache-dir=/dev/null",
            ] {
                run(script.python().unwrap().arg("-m").args(check.split(' ')).arg(script.path))
                    .unwrap_or_else(|error| panic!("{error}"));
            }
        }
    }
}
