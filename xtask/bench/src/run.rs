//! One run of a side: the options that it was given and the figures that it reports.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use tempfile::TempDir;

pub(crate) struct Run {
    options: BTreeMap<String, String>,
    figures: Map<String, Value>,
    scratch: TempDir,
}

impl Run {
    pub(crate) fn new(arguments: &[String]) -> Result<Self> {
        let mut options = BTreeMap::new();
        for pair in arguments.chunks(2) {
            let (Some(name), Some(value)) = (pair[0].strip_prefix("--"), pair.get(1)) else {
                bail!("expected --OPTION VALUE at {}", pair[0]);
            };
            options.insert(name.to_owned(), value.clone());
        }
        Ok(Self { options, figures: Map::new(), scratch: TempDir::with_prefix("holdpoint-side.")? })
    }

    pub(crate) fn number(&mut self, name: &str, default: u64) -> Result<u64> {
        let given = self.options.remove(name).map(|text| text.parse());
        given.unwrap_or(Ok(default)).with_context(|| format!("--{name} takes a whole number"))
    }

    /// Takes an option whose first allowed value is its default.
    pub(crate) fn choice(&mut self, name: &str, allowed: &[&'static str]) -> Result<&'static str> {
        let Some(given) = self.options.remove(name) else { return Ok(allowed[0]) };
        let found = allowed.iter().copied().find(|allowed| *allowed == given);
        found.with_context(|| format!("--{name} takes one of {}", allowed.join(", ")))
    }

    pub(crate) fn path(&mut self, name: &str) -> Result<PathBuf> {
        Ok(self.options.remove(name).with_context(|| format!("--{name} is required"))?.into())
    }

    /// A folder on the disk that the peer uses, removed at the end.
    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub(crate) fn put(&mut self, name: &str, value: f64) {
        self.figures.insert(name.to_owned(), value.into());
    }

    /// Reports a number that must be read back exactly, which JSON parsers do not promise of a float.
    pub(crate) fn put_exact(&mut self, name: &str, value: u64) {
        self.figures.insert(name.to_owned(), value.into());
    }

    /// Reports `NAME_median` and `NAME_max`.
    pub(crate) fn put_spread(&mut self, name: &str, samples: &[f64]) {
        self.put(&format!("{name}_median"), quantile(samples, 0.5));
        self.put(&format!("{name}_max"), quantile(samples, 1.0));
    }

    /// Reports the peak so far as `peak_rss_mib`, so that checking the result does not count.
    pub(crate) fn put_peak_memory(&mut self) {
        if let Ok(mib) = peak_mib(std::process::id()) {
            self.put("peak_rss_mib", mib);
        }
    }

    /// The figures, unless the side ignored an option and so did other work than it was asked.
    pub(crate) fn finish(mut self) -> Result<Value> {
        let unknown: Vec<_> = self.options.keys().map(|name| format!("--{name}")).collect();
        ensure!(unknown.is_empty(), "this side has no option {}", unknown.join(", "));
        if !self.figures.contains_key("peak_rss_mib") {
            self.put_peak_memory();
        }
        Ok(self.figures.into())
    }
}

/// The most memory that a running process has had so far.
pub(crate) fn peak_mib(process: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

/// The nearest-rank quantile, as the peer takes it. Not a number if there are no samples.
pub(crate) fn quantile(samples: &[f64], q: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (q * sorted.len() as f64).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}
