use std::time::Duration;

/// How long an input has had nothing to read, and whether that makes it idle.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Quiet {
    since: Option<Duration>,
    pub(crate) is_idle: bool,
}

impl Quiet {
    /// Notes that a look at `now` found nothing waiting.
    pub(crate) fn found_nothing(&mut self, now: Duration, idle_after: Option<Duration>) {
        let quiet = now - *self.since.get_or_insert(now);
        self.is_idle = idle_after.is_some_and(|after| quiet >= after);
    }

    /// How long after `now` another such look would make it idle.
    pub(crate) fn until_idle(self, now: Duration, idle_after: Duration) -> Option<Duration> {
        let since = self.since.filter(|_| !self.is_idle)?;
        Some(idle_after.saturating_sub(now - since))
    }
}
