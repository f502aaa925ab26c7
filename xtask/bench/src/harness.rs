//! Runs sides and the peer as child processes, and collects a workload's samples.

use std::collections::HashMap;
use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::figure::{Against, Better, Sample};

/// The figures that one child printed.
pub(crate) struct Report {
    command: String,
    figures: Value,
}

impl Report {
    pub(crate) fn get(&self, name: &str) -> Result<f64> {
        self.figures[name].as_f64().with_context(|| format!("`{}` gave no {name}", self.command))
    }
}

/// How much of a workload is run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Full,
    /// At full size, but without the setups of Flink that lose in a full run, and with one restore.
    Headline,
    Quick,
}

/// All that lasts from one round of a workload to the next.
pub(crate) struct Harness {
    pub(crate) extent: Extent,
    /// Which of Nexmark's queries to run, unless it is all of them.
    pub(crate) queries: Vec<u64>,
    scratch: TempDir,
    /// What children get beside this process's environment.
    pub(crate) variables: Vec<(&'static str, String)>,
    samples: Vec<Sample>,
    /// The setup that was fastest for each command of the peer.
    pub(crate) fastest: HashMap<String, &'static str>,
}

impl Harness {
    pub(crate) fn new(extent: Extent, queries: Vec<u64>) -> Result<Self> {
        let scratch = TempDir::with_prefix("holdpoint-bench.")?;
        Ok(Self {
            extent,
            queries,
            scratch,
            variables: Vec::new(),
            samples: Vec::new(),
            fastest: HashMap::new(),
        })
    }

    /// The children's working folder, so that their arguments need no absolute paths.
    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub(crate) fn samples(&self) -> &[Sample] {
        &self.samples
    }

    pub(crate) fn size<T>(&self, full: T, quick: T) -> T {
        if self.extent == Extent::Quick { quick } else { full }
    }

    pub(crate) fn holdpoint(&self, arguments: &str) -> Result<Report> {
        self.report("holdpoint", Command::new(env::current_exe()?).arg("side"), arguments)
    }

    /// A side whose state is on disk, with the allocator set as the guide says for that.
    pub(crate) fn holdpoint_on_disk(&self, arguments: &str) -> Result<Report> {
        let mut command = Command::new(env::current_exe()?);
        self.report("holdpoint", command.arg("side").env("MIMALLOC_PURGE_DELAY", "0"), arguments)
    }

    pub(crate) fn flink(&self, arguments: &str) -> Result<Report> {
        self.report("flink", &mut peer(), arguments)
    }

    pub(crate) fn duckdb(&self, arguments: &str) -> Result<Report> {
        self.report("duckdb", &mut xtask_services::lake_peer()?, arguments)
    }

    pub(crate) fn flink_with_heap(&self, arguments: &str, mib: u32) -> Result<Report> {
        let flags = format!("-XX:+UseParallelGC -Xms{mib}m -Xmx{mib}m -XX:+ExitOnOutOfMemoryError");
        self.report(&format!("flink, {mib} MiB heap,"), peer().env("PEER_JVM", flags), arguments)
    }

    /// Tries each back end in the first round, and from then on runs the one with the most
    /// records a second.
    pub(crate) fn fastest_flink(
        &mut self,
        arguments: &str,
        backends: &[&'static str],
    ) -> Result<Report> {
        let known = self.fastest.get(arguments).copied();
        let mut runs = Vec::new();
        for &backend in backends.iter().filter(|backend| known.is_none_or(|best| best == **backend))
        {
            let report = self.flink(&format!("{arguments} --backend {backend}"))?;
            runs.push((report.get("records_per_s")?, backend, report));
        }
        let best = runs.into_iter().max_by(|a, b| a.0.total_cmp(&b.0));
        let (_, backend, report) = best.context("no back end to try")?;
        self.fastest.insert(arguments.to_owned(), backend);
        Ok(report)
    }

    fn report(&self, who: &str, command: &mut Command, arguments: &str) -> Result<Report> {
        let description = format!("{who} {arguments}");
        eprintln!("  {description}");
        command.args(arguments.split_whitespace()).current_dir(self.scratch());
        command.envs(self.variables.iter().cloned());
        let output = command.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot run `{description}`"))?;
        ensure!(output.status.success(), "`{description}` failed ({})", output.status);
        let figures: Value = serde_json::from_slice(&output.stdout)
            .with_context(|| format!("`{description}` printed no JSON"))?;
        // A long workload that fails near its end still leaves these.
        eprintln!("    {figures}");
        Ok(Report { command: description, figures })
    }

    /// Records a metric that holdpoint and Flink both report under this name.
    pub(crate) fn both(&mut self, metric: &str, better: Better, pair: [&Report; 2]) -> Result<()> {
        self.against_flink(metric, better, pair[0].get(metric)?, pair[1].get(metric)?);
        Ok(())
    }

    pub(crate) fn against_flink(&mut self, metric: &str, better: Better, ours: f64, flink: f64) {
        self.record(metric, better, ours, Against::Flink, flink);
    }

    /// Says how Flink was run for the metric just recorded.
    pub(crate) fn note_setup(&mut self, setup: &str) {
        self.samples.last_mut().expect("a metric was recorded").setup = Some(setup.to_owned());
    }

    pub(crate) fn against(
        &mut self,
        metric: &str,
        better: Better,
        ours: f64,
        (name, baseline): (&'static str, f64),
    ) {
        self.record(metric, better, ours, Against::Baseline(name), baseline);
    }

    pub(crate) fn alone(&mut self, metric: &str, ours: f64) {
        self.record(metric, Better::Lower, ours, Against::Nothing, f64::NAN);
    }

    fn record(
        &mut self,
        metric: &str,
        better: Better,
        holdpoint: f64,
        against: Against,
        other: f64,
    ) {
        self.samples.push(Sample {
            metric: metric.into(),
            better,
            holdpoint,
            against,
            other,
            setup: None,
        });
    }
}

fn peer() -> Command {
    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../peers/flink/run"))
}
