//! Several processes, of which one after another is killed or paused.

use std::net::TcpListener;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use nix::sys::signal::Signal;

use crate::job::Job;
use crate::process::{PATIENCE, Process};
use crate::published::visible_names;
use crate::round::Tally;

const PEER_TIMEOUT: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(1);
/// How long a process that has finished stays down while another has not.
const LINGER: Duration = Duration::from_secs(2);

struct Cluster<'a, 'b> {
    job: &'a Job<'b>,
    hosts: String,
}

impl Cluster<'_, '_> {
    fn start(&self, index: usize) -> Result<Process> {
        let mut command = self.job.command(1);
        command.args(["--hosts", &self.hosts, "--process", &index.to_string()]);
        command.args(["--peer-timeout", &format!("{}ms", PEER_TIMEOUT.as_millis())]);
        command.env("HOLDPOINT_SECRET", "a secret for the crash test");
        Process::start(&mut command, self.job.path(&format!("log-{index}")))
    }

    /// Waits until `is_over`, and says whether all processes finished first.
    fn watch(&self, processes: &mut [Process], is_over: impl Fn() -> bool) -> Result<bool> {
        let (began, mut first_end) = (Instant::now(), None);
        loop {
            let ended = processes.iter_mut().map(Process::has_ended).collect::<Result<Vec<_>>>()?;
            if !ended.contains(&false) {
                return Ok(true);
            }
            // One that was killed at the very end needs the others to learn that the job is over.
            if ended.contains(&true)
                && first_end.get_or_insert_with(Instant::now).elapsed() > LINGER
            {
                for index in (0..ended.len()).filter(|&index| ended[index]) {
                    processes[index] = self.start(index)?;
                }
                first_end = None;
            }
            if !ended.contains(&true) && is_over() {
                return Ok(false);
            }
            ensure!(began.elapsed() < PATIENCE, "the processes hang");
            sleep(POLL);
        }
    }
}

pub(crate) fn run(job: &mut Job<'_>, random: &mut Rng, tally: &mut Tally) -> Result<()> {
    let hosts = free_addresses(job.round.processes)?.join(",");
    let cluster = Cluster { job, hosts: hosts.clone() };
    let mut processes: Vec<_> =
        (0..job.round.processes).map(|index| cluster.start(index)).collect::<Result<_>>()?;
    loop {
        let cluster = Cluster { job, hosts: hosts.clone() };
        // Most faults wait for the job to be under way again. The others hit its recovery.
        let files = || visible_names(&cluster.job.published.folder).len();
        let enough = files() + if random.u8(..4) == 0 { 0 } else { random.usize(1..12) };
        let earliest = Instant::now() + Duration::from_millis(random.u64(..100));
        let is_due = || !tally.is_spent() && Instant::now() > earliest && files() >= enough;
        if cluster.watch(&mut processes, is_due)? {
            return Ok(());
        }
        let victim = random.usize(..processes.len());
        if random.bool() {
            drop(processes.remove(victim));
            sleep(Duration::from_millis(random.u64(..200)));
            processes.insert(victim, cluster.start(victim)?);
            tally.fault("kills");
        } else {
            let pause = PEER_TIMEOUT.mul_f64(2.0 * random.f64());
            processes[victim].signal(Signal::SIGSTOP)?;
            sleep(pause);
            processes[victim].signal(Signal::SIGCONT)?;
            tally.fault(if pause > PEER_TIMEOUT {
                "pauses past the timeout"
            } else {
                "short pauses"
            });
        }
        job.published.look()?;
    }
}

/// Ports below those that the system hands to outgoing connections, which could otherwise take a
/// killed process's port before it is back.
fn free_addresses(count: usize) -> Result<Vec<String>> {
    let ports = (fastrand::u16(10_000..30_000)..32_000).map(|port| ("127.0.0.1", port));
    let listeners: Vec<_> = ports.filter_map(|it| TcpListener::bind(it).ok()).take(count).collect();
    ensure!(listeners.len() == count, "no free ports on loopback");
    listeners.iter().map(|listener| Ok(listener.local_addr()?.to_string())).collect()
}
