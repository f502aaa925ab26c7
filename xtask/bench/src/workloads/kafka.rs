//! JSON from Kafka, keyed totals after each event, to Kafka exactly once.
//!
//! Each engine runs as a process that follows its input. It first works through as many events as are
//! then timed, which warms a JVM. The timed events are sent in one transaction, so they appear at once.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use xtask_services::{Kafka, KafkaClient, KafkaJars, unique_name};

use crate::events::{self, Updates};
use crate::figure::Better::{Higher, Lower};
use crate::harness::Harness;

const KEYS: usize = 100_000;
const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../peers/kafka/run");
const LIMIT: Duration = Duration::from_secs(600);
/// A peer's speed is the better of these two, and its memory that of the small one.
const HEAPS_MIB: [u32; 2] = [1024, 192];

#[derive(Clone, Copy)]
struct Measured {
    records_per_cpu_s: f64,
    records_per_s: f64,
    peak_rss_mib: f64,
}

pub(super) fn kafka(harness: &mut Harness) -> Result<()> {
    let jars = KafkaJars::install()?;
    let broker = Kafka::start(&jars, 1, "")?;
    let java = KafkaClient::start(&jars, &broker.servers())?;
    let bench = Bench {
        servers: broker.servers(),
        java,
        events: harness.size(3_000_000, 500_000),
        scratch: harness.scratch(),
    };

    let ours = bench.measure("holdpoint", |input, output, folder| {
        let mut command = Command::new(env::current_exe()?.with_file_name("holdpoint"));
        command.args(
            "aggregate --key user --sum amount --emit updates --follow --workers 1 --interval 1s"
                .split(' '),
        );
        for (option, topic) in [("--input", input), ("--output", output)] {
            command.args([option, &format!("kafka://{}/{topic}", bench.servers)]);
        }
        command.arg("--checkpoints").arg(folder);
        Ok(command)
    })?;
    let (streams, flink) = (bench.peer("streams")?, bench.peer("flink")?);

    type Metric = fn(Measured) -> f64;
    let metrics: [(&str, _, Metric); 3] = [
        ("records_per_cpu_s", Higher, |one| one.records_per_cpu_s),
        ("peak_rss_mib", Lower, |one| one.peak_rss_mib),
        ("records_per_s", Higher, |one| one.records_per_s),
    ];
    for (name, better, of) in metrics {
        harness.against_flink(name, better, of(ours), of(flink));
        harness.against(
            &format!("{name}_against_streams"),
            better,
            of(ours),
            ("Kafka Streams", of(streams)),
        );
    }
    Ok(())
}

struct Bench<'a> {
    servers: String,
    java: KafkaClient,
    events: u64,
    scratch: &'a Path,
}

impl Bench<'_> {
    fn peer(&self, name: &str) -> Result<Measured> {
        ensure!(Command::new(PEERS).arg(name).status()?.success(), "cannot build the peer {name}");
        let [large, small] = HEAPS_MIB.map(|mib| {
            self.measure(&format!("{name}, {mib} MiB heap"), |input, output, folder| {
                let mut command = Command::new(PEERS);
                command.args([name, &self.servers, input, output]).arg(folder);
                command.env("PEER_JVM", format!("-XX:+UseParallelGC -Xms{mib}m -Xmx{mib}m"));
                Ok(command)
            })
        });
        let (large, small) = (large?, small?);
        Ok(Measured {
            records_per_cpu_s: large.records_per_cpu_s.max(small.records_per_cpu_s),
            records_per_s: large.records_per_s.max(small.records_per_s),
            ..small
        })
    }

    fn measure(
        &self,
        who: &str,
        command: impl FnOnce(&str, &str, &Path) -> Result<Command>,
    ) -> Result<Measured> {
        let (input, output) = (unique_name("events"), unique_name("totals"));
        let folder = self.scratch.join(&output);
        fs::create_dir(&folder)?;
        [&input, &output]
            .into_iter()
            .try_for_each(|topic| self.java.create_topic(topic, 4, &[]))?;
        let mut job = Job(command(&input, &output, &folder)?
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn()?);
        let mut work = |events: Range<u64>| -> Result<_> {
            self.java.stage(&input, &self.keyed_lines(events.clone())?)?;
            let (began, cpu_before) = (Instant::now(), job.cpu_s()?);
            self.java.commit()?;
            // The records that end transactions count too, but they are a few in a million.
            while self.java.committed_end(&output)? < events.end {
                ensure!(
                    job.0.try_wait()?.is_none() && began.elapsed() < LIMIT,
                    "{who} did not finish"
                );
                thread::sleep(Duration::from_millis(50));
            }
            Ok((job.cpu_s()? - cpu_before, began.elapsed().as_secs_f64()))
        };
        work(0..self.events)?;
        let (cpu_s, wall_s) = work(self.events..2 * self.events)?;
        let events = self.events as f64;
        let measured = Measured {
            records_per_cpu_s: events / cpu_s,
            records_per_s: events / wall_s,
            peak_rss_mib: job.peak_rss_mib()?,
        };

        let mut updates = Updates::new(KEYS);
        self.java.read(&output, |key, value| updates.note(key, value))?;
        updates.check(2 * self.events).with_context(|| format!("the totals of {who} are wrong"))?;
        eprintln!(
            "  {who}: {:.0} records a CPU second, {:.0} a second, {:.0} MiB",
            measured.records_per_cpu_s, measured.records_per_s, measured.peak_rss_mib
        );
        Ok(measured)
    }

    /// The file of these events, each after its user and a tab.
    fn keyed_lines(&self, events: Range<u64>) -> Result<PathBuf> {
        let path = self.scratch.join(format!("events-{}", events.start));
        if !path.exists() {
            let mut file = BufWriter::new(File::create(&path)?);
            events::write_keyed(events, KEYS, &mut file)?;
            file.flush()?;
        }
        Ok(path)
    }
}

/// A process that is killed when this is dropped.
struct Job(Child);

impl Job {
    /// User and system time of all its threads.
    fn cpu_s(&self) -> Result<f64> {
        const TICKS_A_SECOND: f64 = 100.0;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0.id()))?;
        let fields = stat.rsplit_once(") ").context("no name in its stat")?.1.split(' ');
        Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_A_SECOND)
    }

    fn peak_rss_mib(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("it has ended")?;
        Ok(peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
