use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use holdpoint_coordinator::Barrier;
use holdpoint_streams::{Flow, Stream, raw_source};
use holdpoint_worker::{
    Checkpointer, Checkpoints, Element, Next, Node, NodeResult, Pipe, Scope, SyncPhase, Unopened,
};

/// A source whose records and watermarks the test sets one by one.
pub(super) struct Feed<T>(Rc<RefCell<VecDeque<Element<T>>>>);

impl<T> Default for Feed<T> {
    fn default() -> Self {
        Self(Rc::default())
    }
}

impl<T> Feed<T> {
    pub(super) fn push(&self, element: Element<T>) {
        self.0.borrow_mut().push_back(element);
    }

    pub(super) fn attach(&self, flow: &Flow) -> Stream<T>
    where
        T: 'static,
    {
        let feed = Self(Rc::clone(&self.0));
        raw_source(flow, "harness input", true, |step, output| {
            Unopened::new(move |scope, _| {
                let (checkpointer, ()) = Checkpointer::open(step, scope, |_| Ok(()))?;
                Ok(FeedNode { checkpointer, feed, output })
            })
        })
    }
}

struct FeedNode<T> {
    checkpointer: Checkpointer,
    feed: Feed<T>,
    output: Pipe<T>,
}

impl<T> Node for FeedNode<T> {
    fn run(&mut self, _: &mut Scope) -> NodeResult<Next> {
        let Some(element) = self.feed.0.borrow_mut().pop_front() else { return Ok(Next::Idle) };
        self.output.push(element);
        Ok(Next::Again)
    }

    fn trigger(&mut self, barrier: Barrier, scope: &Scope) -> NodeResult<()> {
        self.checkpointer.checkpoint(&mut self.feed, barrier, scope)?;
        self.output.push(Element::Barrier(barrier));
        Ok(())
    }
}

/// It has no position to save.
impl<T> Checkpoints for Feed<T> {
    fn snapshot(&mut self, _: &mut SyncPhase) -> NodeResult<()> {
        Ok(())
    }
}
