use std::borrow::Cow;

use holdpoint_runtime::{JobHandle, Phase, Status};
use hyper::{Method, StatusCode};

use crate::hosts::Hosts;
use crate::{json, page};

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) media_type: &'static str,
    pub(crate) body: String,
}

impl Reply {
    fn text(status: StatusCode, line: &str) -> Self {
        Self { status, media_type: "text/plain; charset=utf-8", body: format!("{line}\n") }
    }

    fn ok(media_type: &'static str, body: String) -> Self {
        Self { status: StatusCode::OK, media_type, body }
    }
}

pub(crate) struct Routes {
    job: JobHandle,
    hosts: Hosts,
    is_loopback: bool,
}

impl Routes {
    pub(crate) fn new(job: JobHandle, hosts: Hosts, is_loopback: bool) -> Self {
        Self { job, hosts, is_loopback }
    }

    /// `hosts` are the request's `Host` headers. A browser always sends one.
    pub(crate) fn respond(&self, method: &Method, path: &str, hosts: &[Cow<'_, str>]) -> Reply {
        // Scrapers and probes on a network use any name. They get figures, and no error's text.
        let is_open = !self.is_loopback && matches!(path, "/metrics" | "/healthz");
        if !is_open && !hosts.iter().all(|host| self.hosts.allow(host)) {
            let advice = "this host name is not allowed: use the IP address, or allow the name \
                          with --status-host or StatusPage::allow_host";
            return Reply::text(StatusCode::FORBIDDEN, advice);
        }
        if !matches!(*method, Method::GET | Method::HEAD) {
            return Reply::text(StatusCode::METHOD_NOT_ALLOWED, "the status page is read-only");
        }
        match path {
            "/" => Reply::ok("text/html; charset=utf-8", page::HTML.clone()),
            "/status.json" => {
                Reply::ok("application/json", json::status(&self.job.status()).to_string())
            }
            "/metrics" => Reply::ok("text/plain; version=0.0.4; charset=utf-8", self.job.metrics()),
            "/healthz" => match trouble(&self.job.status()) {
                None => Reply::text(StatusCode::OK, "ok"),
                Some(trouble) => Reply::text(StatusCode::SERVICE_UNAVAILABLE, trouble),
            },
            _ => Reply::text(
                StatusCode::NOT_FOUND,
                "there are /, /status.json, /metrics and /healthz",
            ),
        }
    }
}

fn trouble(status: &Status) -> Option<&'static str> {
    match status.phase {
        Phase::Failed => Some("the job has failed"),
        Phase::Restarting => Some("the job is restarting after a failure"),
        Phase::WaitingForPeers(_) => Some("the job is waiting for its other processes"),
        _ => (status.checkpoints.failed_in_a_row > 0).then_some("the last checkpoint failed"),
    }
}
