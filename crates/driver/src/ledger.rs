use std::collections::VecDeque;

use holdpoint_core::CheckpointId;

/// A sink's output that is prepared but not yet published, by the checkpoint that sealed it.
///
/// Every checkpoint stores all of [`unpublished`](Self::unpublished), so whichever is restored can
/// finish the publishing. There is no way to abort: the output of an aborted checkpoint stays, and
/// goes out with the next one that commits.
///
/// ```
/// # use holdpoint_core::CheckpointId;
/// # use holdpoint_driver::Ledger;
/// let mut ledger = Ledger::default();
/// for (id, file) in [(3, "a"), (4, "b"), (5, "c")] {
///     ledger.prepared(CheckpointId::new(id), file);
/// }
/// let mut shown = String::new();
/// ledger.publish(CheckpointId::new(4), |file| std::fmt::Write::write_str(&mut shown, file))?;
/// assert_eq!(shown, "ab");
/// # Ok::<(), std::fmt::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ledger<C> {
    /// Sorted by id, and within one id in the order of arrival.
    commits: VecDeque<(CheckpointId, C)>,
}

impl<C> Default for Ledger<C> {
    fn default() -> Self {
        Self { commits: VecDeque::new() }
    }
}

impl<C> Ledger<C> {
    /// Notes durable output from before the barrier of `id`.
    pub fn prepared(&mut self, id: CheckpointId, commit: C) {
        let place = self.commits.partition_point(|(earlier, _)| *earlier <= id);
        self.commits.insert(place, (id, commit));
    }

    /// All that is yet to be published, oldest first.
    pub fn unpublished(&self) -> impl ExactSizeIterator<Item = (CheckpointId, &C)> {
        self.commits.iter().map(|(id, commit)| (*id, commit))
    }

    /// Acts on the notice that `id` is committed: publishes all up to it, oldest first.
    ///
    /// # Errors
    /// The first error of `publish`. That commit and the later ones stay.
    pub fn publish<E>(
        &mut self,
        id: CheckpointId,
        mut publish: impl FnMut(&C) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some((_, commit)) = self.commits.front().filter(|(oldest, _)| *oldest <= id) {
            publish(commit)?;
            self.commits.pop_front();
        }
        Ok(())
    }
}
