//! How a job's graph is written down.

mod dead_letters;
mod operator_step;
mod stream;

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

pub use dead_letters::DeadLetterSource;
use holdpoint_worker::api::{Source, SourceOptions, StepKind};
use holdpoint_worker::{Feeders, Graph, Pipe, SourceNode, Unopened};
pub use stream::{Either, Stream};

/// Where a job's streams start. `Job::run` hands one to each worker.
///
/// Every step that has state has a name, and saved state is matched to steps by that name alone.
pub struct Flow(Place);

/// A place in a graph: its start, or the end of one stream.
#[derive(Clone, Default)]
struct Place {
    graph: Rc<RefCell<Graph>>,
    feeders: Feeders,
}

/// One worker's nodes, as `steps` adds them.
pub fn build(steps: impl FnOnce(&Flow)) -> Graph {
    let flow = Flow(Place::default());
    steps(&flow);
    flow.0.graph.take()
}

/// Adds a source that is no [`Source`]: `node` is given its index, and writes to the pipe itself.
pub fn raw_source<T>(
    flow: &Flow,
    name: &str,
    timed: bool,
    node: impl FnOnce(usize, Pipe<T>) -> Unopened,
) -> Stream<T> {
    let (output, mut stream) = flow.stream(timed);
    stream.flow.add_step((name, StepKind::Source), |step| node(step, output));
    stream
}

impl Flow {
    /// Reads `source`, without event time.
    pub fn source<S: Source>(&self, name: &str, source: S) -> Stream<S::Record> {
        self.source_with(name, source, SourceOptions::new())
    }

    /// Reads `source` with an [`EventTime`](holdpoint_worker::api::EventTime), or any other [`SourceOptions`].
    pub fn source_with<S: Source>(
        &self,
        name: &str,
        source: S,
        options: impl Into<SourceOptions<S::Record>>,
    ) -> Stream<S::Record> {
        let options = options.into();
        if let Some(mistake) = SourceNode::<S>::mistake(&options) {
            self.refuse(format!("source `{name}`: {mistake}"));
        }
        raw_source(self, name, SourceNode::<S>::is_timed(&options), |step, output| {
            SourceNode::unopened(step, source, options, output)
        })
    }

    pub(crate) fn stream<T>(&self, timed: bool) -> (Pipe<T>, Stream<T>) {
        let (writer, pipe) = Pipe::new();
        (writer, Stream { flow: Self(self.0.clone()), pipe, timed })
    }

    fn add_step(&mut self, step: (&str, StepKind), node: impl FnOnce(usize) -> Unopened) {
        self.0.feeders =
            self.0.graph.borrow_mut().add_step(step, std::mem::take(&mut self.0.feeders), node);
    }

    pub(crate) fn add_node(&self, name: &str, node: Unopened) {
        self.0.graph.borrow_mut().add_node(name, node);
    }

    /// The index that the next step will have.
    pub(crate) fn next_step(&self) -> usize {
        self.0.graph.borrow().outline.steps.len()
    }

    /// Notes a mistake in the graph, for which the job will refuse to start.
    pub(crate) fn refuse(&self, mistake: String) {
        self.0.graph.borrow_mut().outline.refuse(mistake);
    }
}

impl fmt::Debug for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flow").finish_non_exhaustive()
    }
}
