//! Several machines, joined by links that keep their order, with all else answered at once.

use holdpoint_core::HistoryId;

use super::*;
use crate::RestartPolicy;

const STOP_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Node {
    /// What has yet to reach the machine, by where it comes from. Its own index is its own work.
    inbox: BTreeMap<usize, VecDeque<Event>>,
    is_paused: bool,
    is_coordinating: bool,
    /// What the coordinator has been told, and acts on when it can.
    told: Option<Outcome>,
    epochs: Vec<Epoch>,
    end: Option<Result<Ending, Error>>,
}

struct Cluster {
    machines: Vec<Machine>,
    nodes: Vec<Node>,
    /// The pairs that have a link, lower index first.
    links: Vec<(usize, usize)>,
    now: Duration,
    epoch: u64,
    random: fastrand::Rng,
}

impl Cluster {
    fn start(processes: usize, seed: u64) -> Self {
        let machine = |process| {
            let restart = RestartPolicy::fixed_delay(Duration::from_secs(1), 100);
            let (stop_timeout, storage_timeout) = (STOP_TIMEOUT, Duration::MAX);
            let settings = Settings {
                process,
                processes,
                restart,
                stop_timeout,
                storage_timeout,
                first_nonce: 0,
            };
            Machine::new(Duration::ZERO, settings)
        };
        let machines = (0..processes).map(machine).collect();
        let nodes = (0..processes).map(|_| Node::default()).collect();
        let (now, random) = (Duration::ZERO, fastrand::Rng::with_seed(seed));
        Self { machines, nodes, links: Vec::new(), now, epoch: 0, random }
    }

    fn post(&mut self, from: usize, to: usize, event: Event) {
        self.nodes[to].inbox.entry(from).or_default().push_back(event);
    }

    fn cut(&mut self, a: usize, b: usize) {
        if self.links.extract_if(.., |link| *link == (a.min(b), a.max(b))).count() > 0 {
            self.post(a, b, Event::Heard(a, Err("cut".into())));
            self.post(b, a, Event::Heard(b, Err("cut".into())));
        }
    }

    fn handle(&mut self, at: usize, event: Event) {
        self.machines[at].handle(self.now, event);
        while let Some(action) = self.machines[at].poll_action() {
            match action {
                Action::Send(to, message) if self.links.contains(&(at.min(to), at.max(to))) => {
                    self.post(at, to, Event::Heard(at, Ok(message)));
                }
                Action::LookForEnd => self.post(at, at, Event::Looked(Ok(false))),
                Action::Recover => {
                    self.epoch += 1;
                    let plan = Plan::new(Epoch::new(self.epoch), HistoryId::new(1));
                    self.post(at, at, Event::Planned(Box::new(plan)));
                }
                Action::CheckLocation(plan) => self.post(at, at, Event::Planned(plan)),
                Action::StartWorkers(plan) => {
                    self.nodes[at].epochs.push(plan.epoch);
                    if at == 0 {
                        self.post(0, 0, Event::AllRunning);
                    }
                }
                Action::StartCoordinator => self.nodes[at].is_coordinating = true,
                Action::Stop => self.nodes[at].told = Some(Outcome::Ended(Ending::Stopped)),
                Action::Halt(_) => self.nodes[at].told = Some(Outcome::Ended(Ending::Canceled)),
                Action::Close => {
                    (0..self.nodes.len()).for_each(|peer| self.cut(at, peer));
                    let node = &mut self.nodes[at];
                    (node.inbox, node.is_coordinating, node.told) = Default::default();
                    self.post(at, at, Event::Closed);
                }
                Action::End(end) => self.nodes[at].end = Some(end),
                _ => {}
            }
        }
    }

    fn step(&mut self) {
        let count = self.nodes.len();
        let (at, other) = (self.random.usize(..count), self.random.usize(..count));
        let all_are_awake = self.nodes.iter().all(|node| !node.is_paused);
        let lacks = |at: usize, peer| {
            let is_heard_out = self.nodes[at].inbox.get(&peer).is_none_or(VecDeque::is_empty);
            let is_missing = self.machines[at].missing().is_some_and(|it| it.contains(&peer));
            is_missing && is_heard_out && !self.nodes[at].is_paused
        };
        if lacks(at, other) && lacks(other, at) {
            self.links.push((at.min(other), at.max(other)));
            self.handle(at, Event::Linked(other));
            return self.handle(other, Event::Linked(at));
        }
        let node = &mut self.nodes[at];
        if node.is_paused || node.end.is_some() {
            return;
        }
        // A last checkpoint needs every process.
        let can_end =
            |told: &mut Outcome| all_are_awake || !matches!(told, Outcome::Ended(Ending::Stopped));
        if let Some(event) = node.inbox.get_mut(&other).and_then(VecDeque::pop_front) {
            self.handle(at, event);
        } else if node.is_coordinating
            && let Some(outcome) = node.told.take_if(can_end)
        {
            let is_decisive = matches!(outcome, Outcome::Ended(Ending::Stopped));
            self.handle(at, Event::CoordinatorEnded { outcome, is_decisive });
        } else {
            self.handle(at, Event::Timeout);
        }
    }

    fn run_for(&mut self, time: Duration) {
        for _ in 0..10 {
            self.now += time / 10;
            (0..100).for_each(|_| self.step());
        }
    }

    fn endings(&self) -> Vec<Option<Ending>> {
        self.nodes.iter().map(|node| node.end.clone().map(Result::unwrap)).collect()
    }
}

#[test]
fn through_any_faults_all_come_to_one_run_and_a_stop_anywhere_ends_all() {
    for seed in 0..200 {
        let processes = 1 + seed as usize % 3;
        let mut cluster = Cluster::start(processes, seed);
        for _ in 0..300 {
            let (at, other) =
                (cluster.random.usize(..processes), cluster.random.usize(..processes));
            match cluster.random.u32(..60) {
                0 => cluster.cut(at, other),
                1 if cluster.machines[at].takes_requests() => {
                    cluster
                        .handle(at, Event::Halted(Error::new(ErrorKind::Step, "it failed").into()));
                }
                2 => cluster.now += Duration::from_secs(1),
                _ => cluster.step(),
            }
        }
        cluster.run_for(Duration::from_secs(10));
        for (node, machine) in cluster.nodes.iter().zip(&cluster.machines) {
            assert!(machine.takes_requests(), "seed {seed}");
            assert!(node.epochs.is_sorted_by(|a, b| a < b), "seed {seed}");
            assert_eq!(node.epochs.last(), Some(&Epoch::new(cluster.epoch)), "seed {seed}");
        }
        cluster.handle(seed as usize / 3 % processes, Event::Wish(Wish::Stop));
        cluster.run_for(Duration::from_secs(1));
        assert_eq!(cluster.endings(), vec![Some(Ending::Stopped); processes], "seed {seed}");
    }
}

#[test]
fn a_stop_while_a_peer_is_paused_ends_the_others_and_then_that_one() {
    for (stopped, paused) in [(0, 1), (1, 0), (1, 2)] {
        for is_lost_first in [false, true] {
            let mut cluster = Cluster::start(3, 0);
            cluster.run_for(Duration::from_secs(1));
            cluster.nodes[paused].is_paused = true;
            let lose = |cluster: &mut Cluster| {
                (0..3).for_each(|peer| cluster.cut(paused, peer));
                cluster.run_for(Duration::from_secs(1));
            };
            if is_lost_first {
                lose(&mut cluster);
            }
            cluster.handle(stopped, Event::Wish(Wish::Stop));
            cluster.run_for(Duration::from_secs(1));
            lose(&mut cluster);
            let mut expected = vec![Some(Ending::Canceled); 3];
            expected[paused] = None;
            assert_eq!(cluster.endings(), expected);

            // Unless it was lost before the stop, and so was never told.
            if !is_lost_first {
                cluster.nodes[paused].is_paused = false;
                while let Some(event) =
                    cluster.nodes[paused].inbox.entry(stopped).or_default().pop_front()
                {
                    cluster.handle(paused, event);
                }
                cluster.run_for(Duration::from_secs(1));
                assert!(cluster.endings()[paused].is_some());
            }
        }
    }
}

#[test]
fn a_stop_that_hangs_is_given_up_but_not_while_a_savepoint_is_copied() {
    let mut cluster = Cluster::start(2, 0);
    cluster.run_for(Duration::from_secs(1));
    cluster.nodes[0].is_coordinating = false;
    cluster.handle(1, Event::Wish(Wish::Stop));
    cluster.handle(0, Event::Copying(true));
    cluster.run_for(2 * STOP_TIMEOUT);
    cluster.handle(0, Event::Copying(false));
    cluster.run_for(STOP_TIMEOUT / 2);
    assert_eq!(cluster.endings(), [None, None]);
    cluster.run_for(STOP_TIMEOUT);
    for node in cluster.nodes {
        assert!(node.end.unwrap().unwrap_err().to_string().contains("did not end within 60s"));
    }
}
