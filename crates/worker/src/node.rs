//! The parts of a job, as one worker sees them.

use std::time::Duration;

use holdpoint_coordinator::Barrier;
use holdpoint_core::CheckpointId;
use holdpoint_gauges::StepKind;
use holdpoint_watermarks::Reached;

use crate::channels::Channels;
use crate::error::BoxError;
use crate::run::{Feeders, Outline};
use crate::scope::{Receipt, Scope};

/// One worker's nodes, each after those that feed it.
#[derive(Default)]
pub struct Graph {
    /// Each with the name under which its failure is reported.
    pub(crate) nodes: Vec<(String, Unopened)>,
    /// What it looks like.
    pub outline: Outline,
}

impl Graph {
    /// Adds a named step. `node` is given the step's index in the outline. Returns what feeds its output.
    pub fn add_step(
        &mut self,
        (name, kind): (&str, StepKind),
        feeders: Feeders,
        node: impl FnOnce(usize) -> Unopened,
    ) -> Feeders {
        let step = self.outline.add_step(name, kind, feeders);
        self.add_node(name, node(step));
        Feeders::from([step])
    }

    /// Adds a node that has no state.
    pub fn add_node(&mut self, name: &str, node: Unopened) {
        self.outline.shape.push(name.to_owned());
        self.nodes.push((name.to_owned(), node));
    }
}

type Open = dyn FnOnce(&mut Scope, &mut dyn Channels) -> NodeResult<Box<dyn Node>>;

/// A node that has done no I/O yet. All that can be done with it is to open it.
pub struct Unopened(Box<Open>);

impl Unopened {
    /// `open` restores the node's state and connects it.
    pub fn new<N: Node + 'static>(
        open: impl FnOnce(&mut Scope, &mut dyn Channels) -> NodeResult<N> + 'static,
    ) -> Self {
        Self(Box::new(|scope, channels| Ok(Box::new(open(scope, channels)?))))
    }

    pub(crate) fn open(
        self,
        scope: &mut Scope,
        channels: &mut dyn Channels,
    ) -> NodeResult<Box<dyn Node>> {
        (self.0)(scope, channels)
    }
}

/// One worker's instance of one part of the job. The worker runs all its nodes in turn.
pub trait Node {
    /// Does a bounded amount of work.
    fn run(&mut self, scope: &mut Scope) -> NodeResult<Next>;

    /// A checkpoint begins. A source starts the barrier on its way.
    fn trigger(&mut self, _barrier: Barrier, _scope: &Scope) -> NodeResult<()> {
        Ok(())
    }

    /// Takes news that comes beside the stream.
    fn notice(&mut self, _notice: Notice<'_>) -> NodeResult<()> {
        Ok(())
    }
}

/// News for every node of a worker.
#[derive(Clone, Copy)]
pub enum Notice<'a> {
    /// Every worker has opened its nodes. It comes once, before any node runs.
    Start,
    /// The receipt's checkpoint is durable.
    Committed(&'a Receipt),
    /// This checkpoint was given up.
    Aborted(CheckpointId),
    /// Some worker reads these inputs of the source with this index.
    Declared(usize, &'a [Option<String>]),
    /// Some worker's reader has come this far.
    Reached(Reached),
}

/// Any error fails the run, in the node's name.
pub type NodeResult<T> = Result<T, BoxError>;

/// When a node wants to run again. The sooner is the smaller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Next {
    /// At once: it has more to do, or has made room or work for a neighbour.
    Again,
    /// After this long at the latest.
    After(Duration),
    /// When a neighbour has moved or its waker is woken.
    Idle,
}
