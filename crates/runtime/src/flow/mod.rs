//! The graph of a job: how it is written down, and what travels along it.

mod batch;
mod mark;
mod node;
mod outline;
mod pipe;
mod stateless;
mod stream;

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

pub(crate) use batch::{Batch, Stamp};
pub(crate) use mark::{Mark, Marks};
pub(crate) use node::{Next, Node, NodeResult};
pub(crate) use outline::Outline;
pub use outline::StepKind;
pub(crate) use pipe::{Element, Pipe};
pub use stream::{Either, Stream};

use crate::source::SourceNode;
use crate::{Source, SourceOptions};

/// Where a job's streams start. [`Job::run`](crate::Job::run) hands one to each worker.
///
/// Every step that has state has a name, and saved state is matched to steps by that name alone.
pub struct Flow(Rc<RefCell<Graph>>);

/// One worker's nodes, each after those that feed it.
#[derive(Default)]
pub(crate) struct Graph {
    /// Each with the name under which its failure is reported.
    pub(crate) nodes: Vec<(String, Box<dyn Node>)>,
    pub(crate) outline: Outline,
}

impl Graph {
    pub(crate) fn build(build: impl FnOnce(&Flow)) -> Self {
        let flow = Flow(Rc::default());
        build(&flow);
        flow.0.take()
    }
}

impl Flow {
    /// Reads `source`, without event time.
    pub fn source<S: Source>(&self, name: &str, source: S) -> Stream<S::Record> {
        self.source_with(name, source, SourceOptions::new())
    }

    /// Reads `source` with an [`EventTime`](crate::EventTime), or any other [`SourceOptions`].
    pub fn source_with<S: Source>(
        &self,
        name: &str,
        source: S,
        options: impl Into<SourceOptions<S::Record>>,
    ) -> Stream<S::Record> {
        let options = options.into();
        let (output, stream) = self.stream(options.event_time.is_some());
        self.add_step(name, StepKind::Source, |step| {
            SourceNode::new(step, source, options, output)
        });
        stream
    }

    pub(crate) fn stream<T>(&self, timed: bool) -> (Pipe<T>, Stream<T>) {
        let (writer, pipe) = Pipe::new();
        (writer, Stream { flow: Self(Rc::clone(&self.0)), pipe, timed })
    }

    /// Adds a named step. `node` is given the step's index in the outline.
    pub(crate) fn add_step<N: Node + 'static>(
        &self,
        name: &str,
        kind: StepKind,
        node: impl FnOnce(usize) -> N,
    ) {
        let step = self.0.borrow_mut().outline.add_step(name, kind);
        self.add_node(name, node(step));
    }

    pub(crate) fn add_node(&self, name: &str, node: impl Node + 'static) {
        let graph = &mut *self.0.borrow_mut();
        graph.outline.shape.push(name.to_owned());
        graph.nodes.push((name.to_owned(), Box::new(node)));
    }

    /// Notes a mistake in the graph, for which the job will refuse to start.
    pub(crate) fn refuse(&self, mistake: String) {
        self.0.borrow_mut().outline.refuse(mistake);
    }
}

impl fmt::Debug for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flow").finish_non_exhaustive()
    }
}
