//! What signals do to a job of the command's.

use holdpoint::{Interruption, JobHandle};

use crate::failure::say;

pub(crate) fn catch(job: &JobHandle) -> anyhow::Result<()> {
    // A limit on the size of files then gives an error that names the file.
    #[cfg(unix)]
    anyhow::Context::context(
        signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Default::default()),
        "cannot catch signals",
    )?;
    Ok(job.stop_on_signals_with(|interruption| {
        const RESUMES: &str = "the same command resumes from the last checkpoint";
        match interruption {
            Interruption::Stopping => say("stopping at a last checkpoint"),
            Interruption::Stuck => say(format_args!("error: a worker does not stop; {RESUMES}")),
            _ => say(format_args!("error: interrupted again; {RESUMES}")),
        }
    })?)
}
