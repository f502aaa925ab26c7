use std::time::Duration;

use holdpoint_runtime::{JobHandle, Phase, Status, Totals};
use hyper::{Method, StatusCode, Uri};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::hosts::Hosts;
use crate::problems::{self, Problem};
use crate::watchers::Watchers;
use crate::{json, page};

/// How long a request with `?watch` waits, unless the job is over.
const WATCH_EVERY: Duration = Duration::from_secs(1);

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
    watchers: Watchers,
    /// Wakes the requests that wait, when the server closes.
    closing: Notify,
}

impl Routes {
    pub(crate) fn new(job: JobHandle, hosts: Hosts, is_loopback: bool) -> Self {
        Self { job, hosts, is_loopback, watchers: Watchers::default(), closing: Notify::new() }
    }

    /// `hosts` are the request's `Host` headers. A browser always sends one.
    pub(crate) async fn respond(&self, method: &Method, uri: &Uri, hosts: &[String]) -> Reply {
        let has = |name| {
            uri.query()
                .into_iter()
                .flat_map(|it| it.split('&'))
                .any(|it| it.split('=').next() == Some(name))
        };
        // Scrapers and probes on a network use any name. They get figures, and no error's text.
        let is_open =
            !self.is_loopback && matches!(uri.path(), "/metrics" | "/healthz") && !has("verbose");
        if !is_open && !hosts.iter().all(|host| self.hosts.allow(host)) {
            let advice = "this host name is not allowed: use the IP address, or allow the name \
                          with --status-host or StatusPage::allow_host";
            return Reply::text(StatusCode::FORBIDDEN, advice);
        }
        if !matches!(*method, Method::GET | Method::HEAD) {
            return Reply::text(StatusCode::METHOD_NOT_ALLOWED, "the status page is read-only");
        }
        match uri.path() {
            "/" => Reply::ok("text/html; charset=utf-8", page::HTML.clone()),
            "/status.json" => {
                let status = self.status_for(uri, has("watch")).await;
                Reply::ok("application/json", json::status(&status).to_string())
            }
            "/metrics" => {
                self.status_for(uri, false).await;
                Reply::ok("text/plain; version=0.0.4; charset=utf-8", self.job.metrics())
            }
            "/healthz" => health(&self.status_for(uri, false).await, has("verbose")),
            _ => Reply::text(
                StatusCode::NOT_FOUND,
                "there are /, /status.json, /metrics and /healthz",
            ),
        }
    }

    /// The page `waits` here and not in a timer, which a browser slows down in a hidden tab.
    async fn status_for(&self, uri: &Uri, waits: bool) -> Status {
        let (client, mut status) = (uri.to_string(), self.job.status());
        if !is_over(&status) {
            self.watchers.seen(&client, waits);
            if waits {
                let _ = timeout(WATCH_EVERY, self.closing.notified()).await;
                status = self.job.status();
            }
        }
        if is_over(&status) {
            self.watchers.told_of_the_end(&client);
        }
        status
    }

    /// If the job is over, waits until those who watch it have been told. Returns whether there were any.
    pub(crate) async fn tell_of_the_end(&self) -> bool {
        let is_watched = self.watchers.any_will_return() && is_over(&self.job.status());
        self.closing.notify_waiters();
        while is_watched && self.watchers.any_will_return() {
            sleep(Duration::from_millis(5)).await;
        }
        is_watched
    }
}

fn is_over(status: &Status) -> bool {
    matches!(status.phase, Phase::Ended(_) | Phase::Failed)
}

fn health(status: &Status, is_verbose: bool) -> Reply {
    let problems = problems::of(status);
    let (code, mut text) = match problems.iter().find(|problem| problem.is_unhealthy) {
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem.summary.to_owned()),
        None => (StatusCode::OK, "ok".to_owned()),
    };
    if is_verbose {
        let (phase, ending) = json::phase(&status.phase);
        text += &format!("\nphase: {}", ending.as_str().unwrap_or(phase));
        if let (Some(last), Some(totals)) = (&status.checkpoints.last_committed, status.totals()) {
            let age = status.taken_at.since(last.triggered_at + last.duration).as_secs();
            let Totals { read, late, rejected, .. } = totals;
            text += &format!(
                "\ncheckpoint {}, {age} s ago: {read} read, {late} late, {rejected} rejected",
                last.id
            );
            text.extend(totals.since.map(|id| format!(" since checkpoint {id}")));
        }
        for Problem { kind, detail, .. } in problems {
            text += &format!("\n{kind}: {}", detail.replace(char::is_control, " "));
        }
    }
    Reply::text(code, &text)
}
