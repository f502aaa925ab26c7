use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use holdpoint_coordinator::Command;

use crate::flow::{Element, Next, Node, NodeResult, Pipe, StepKind};
use crate::step::Shell;
use crate::worker::Scope;
use crate::{Flow, Stream};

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
        let ((output, stream), feed) = (flow.stream(true), Self(Rc::clone(&self.0)));
        flow.add_step("harness input", StepKind::Source, |step| FeedNode { step, feed, output });
        stream
    }
}

struct FeedNode<T> {
    step: usize,
    feed: Feed<T>,
    output: Pipe<T>,
}

impl<T> Node for FeedNode<T> {
    fn run(&mut self, _: &mut Scope) -> NodeResult<Next> {
        let Some(element) = self.feed.0.borrow_mut().pop_front() else { return Ok(Next::Idle) };
        self.output.push(element);
        Ok(Next::Again)
    }

    fn command(&mut self, command: &Command, scope: &mut Scope) -> NodeResult<()> {
        if let Command::Trigger(barrier) = *command {
            let (shell, ()) = Shell::open(self.step, scope, |_| Ok(()))?;
            shell.checkpoint(barrier, scope, &mut |_| Ok(()))?;
            self.output.push(Element::Barrier(barrier));
        }
        Ok(())
    }
}
