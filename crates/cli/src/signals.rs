//! SIGINT and SIGTERM ask the job for a last checkpoint.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use holdpoint::JobHandle;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::failure::say;

/// One request can arrive twice, as when `timeout` signals both a process and its group.
const REPEAT_AFTER: Duration = Duration::from_secs(1);

/// The job gives a stop up by itself, unless a worker is blocked in a call that never returns.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Signals {
    raised: Arc<AtomicBool>,
    first_at: Option<Instant>,
    stop_timeout: Duration,
}

impl Signals {
    pub(crate) fn catch(stop_timeout: Duration) -> anyhow::Result<Self> {
        let raised = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&raised))
                .context("cannot catch signals")?;
        }
        // A limit on the size of files then gives an error that names the file.
        #[cfg(unix)]
        signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default())
            .context("cannot catch signals")?;
        Ok(Self { raised, first_at: None, stop_timeout })
    }

    /// Acts on any signal since the last call.
    pub(crate) fn pass_on(&mut self, job: &JobHandle) {
        if self
            .first_at
            .is_some_and(|first| first.elapsed().saturating_sub(GRACE) > self.stop_timeout)
        {
            say("error: a worker does not stop; the same command resumes from the last checkpoint");
            std::process::exit(1);
        }
        if !self.raised.swap(false, Ordering::Relaxed) {
            return;
        }
        match self.first_at {
            None => {
                self.first_at = Some(Instant::now());
                say("stopping at a last checkpoint");
                job.stop();
            }
            Some(first) if first.elapsed() > REPEAT_AFTER => {
                say("error: interrupted again; the same command resumes from the last checkpoint");
                std::process::exit(1);
            }
            Some(_) => {}
        }
    }
}
