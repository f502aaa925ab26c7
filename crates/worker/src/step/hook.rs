use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use holdpoint_operator_async_snapshot::{Barrier, HookHandle, Lane, Notifier, Outcome};

use crate::error::BoxError;

/// A step's end of its async hook: see [`StepContext::hook`](super::StepContext::hook).
pub struct Hook<W>(Rc<RefCell<HookHandle<W>>>);

impl<W: Send + 'static> Hook<W> {
    pub(super) fn new(handle: HookHandle<W>, section: Option<&'static str>) -> (Self, HookEnd) {
        let notifier = handle.notifier();
        let handle = Rc::new(RefCell::new(handle));
        let begun = Rc::clone(&handle);
        let begin = Box::new(move |barrier| begun.borrow_mut().begin(barrier));
        (Self(handle), HookEnd { begin, notifier, section })
    }

    /// Gives `work` to the next checkpoint, in its sync phase or at any time before. That checkpoint
    /// is acknowledged only once the hook has succeeded with it.
    ///
    /// # Errors
    /// If 16,777,216 items already wait for a hook that does not succeed.
    pub fn hand_over(&self, work: W) -> Result<(), BoxError> {
        self.0.borrow_mut().hand_over(work).map_err(|full| full.to_string().into())
    }
}

impl<W> fmt::Debug for Hook<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hook").finish_non_exhaustive()
    }
}

/// The runtime's end of a hook.
pub(super) struct HookEnd {
    pub(super) begin: Box<dyn Fn(Barrier) -> Outcome>,
    pub(super) notifier: Notifier,
    /// For a hook of ours, the section that its attachment becomes.
    pub(super) section: Option<&'static str>,
}

pub(super) async fn run_lane(lane: Lane) -> Result<(), BoxError> {
    Ok(lane.run().await?)
}
