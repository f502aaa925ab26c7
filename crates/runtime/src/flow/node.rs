use std::time::Duration;

use holdpoint_coordinator::Command;

use crate::BoxError;
use crate::worker::Scope;

/// One worker's instance of one part of the job. The worker runs all its nodes in turn.
pub(crate) trait Node {
    /// Restores and connects. Nothing before this may do I/O.
    fn open(&mut self, scope: &mut Scope, engine: &mut timely::worker::Worker) -> NodeResult<()> {
        let _ = (scope, engine);
        Ok(())
    }

    /// Does a bounded amount of work.
    fn run(&mut self, scope: &mut Scope) -> NodeResult<Next>;

    fn command(&mut self, command: &Command, scope: &mut Scope) -> NodeResult<()> {
        let _ = (command, scope);
        Ok(())
    }
}

pub(crate) type NodeResult<T> = Result<T, BoxError>;

/// When a node wants to run again. The sooner is the smaller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Next {
    /// At once: it has more to do, or has made room or work for a neighbour.
    Again,
    After(Duration),
    /// When a neighbour has moved or its waker is woken.
    Idle,
}
