//! `--status`: the status page of a job.

use clap::Args;
use holdpoint::JobHandle;
use holdpoint::status::{Error, StatusPage, StatusServer};

use crate::failure::{Usage, say};

#[derive(Debug, Args)]
#[command(next_help_heading = "Watching")]
pub(crate) struct StatusOptions {
    /// Serve the status page, /metrics and /healthz at HOST:PORT; a bare port is on loopback
    #[arg(long, value_name = "ADDRESS")]
    status: Option<String>,

    /// A further host name by which browsers may reach the page
    #[arg(long, value_name = "NAME", requires = "status")]
    status_host: Vec<String>,
}

impl StatusOptions {
    /// Serves the page, if one is wanted, until the result is dropped.
    pub(crate) fn serve(&self, job: JobHandle) -> anyhow::Result<Option<StatusServer>> {
        let Some(address) = &self.status else { return Ok(None) };
        let page = self.status_host.iter().fold(StatusPage::at(address), StatusPage::allow_host);
        let server = page.serve(job).map_err(|error| match error {
            Error::Address { .. } => anyhow::Error::new(Usage(error.to_string())),
            _ => error.into(),
        })?;
        say(format_args!("status page: http://{}/", server.address()));
        if server.is_waiting() {
            say(
                "note: an earlier run of this job has that address, until this one has replaced it",
            );
        }
        Ok(Some(server))
    }
}
