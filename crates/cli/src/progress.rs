//! What a person sees of a job: a bar on a terminal, and a summary at the end.

use std::time::Duration;

use holdpoint::{Ending, Phase, Status, Summary, Totals};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use crate::failure::say;

/// It draws nothing unless standard error is a terminal.
#[derive(Debug)]
pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub(crate) fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24} {percent:>3}% {wide_msg}");
        Self(ProgressBar::new(1).with_style(style.expect("the template is valid")))
    }

    pub(crate) fn is_shown(&self) -> bool {
        !self.0.is_hidden()
    }

    pub(crate) fn show(&self, status: &Status) {
        let (done, total) = status.progress().unwrap_or_default();
        self.0.set_length(total.max(1));
        self.0.set_position(done);
        self.0.set_message(match &status.phase {
            Phase::Starting => "starting".to_owned(),
            Phase::WaitingForPeers(peers) => format!("waiting for the processes {peers:?}"),
            Phase::Restarting => "waiting to start again".to_owned(),
            _ => {
                let elapsed = status.taken_at.since(status.started_at);
                let mut checkpoints = counted(status.checkpoints.committed, "checkpoint");
                if let Some(waited) = status.checkpoint_overdue {
                    checkpoints += &format!(", but none for {} s", waited.as_secs());
                }
                format!("{}{}, {checkpoints}", speed(status.records_read(), elapsed), whose(status))
            }
        });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

pub(crate) fn summarize(summary: &Summary, status: &Status) {
    summary.notes.iter().for_each(|note| say(format_args!("note: {note}")));
    let outcome = match summary.ending {
        Ending::AlreadyFinished => {
            say("already finished: there is nothing to write");
            return say("to start over, remove the output and the checkpoints, hidden files too");
        }
        Ending::Finished => "finished",
        _ => "stopped",
    };
    let start = match summary.resumed_from {
        Some(checkpoint) => format!("resumed from checkpoint {checkpoint}"),
        None => "started from the beginning".to_owned(),
    };
    let restarts = match summary.restarts {
        0 => String::new(),
        restarts => format!(", {}", counted(restarts, "restart")),
    };
    let checkpoints = counted(summary.checkpoints, "checkpoint");
    let speed = speed(summary.records_read, summary.elapsed);
    say(format_args!("{outcome}: {speed}{}, {checkpoints}{restarts}, {start}", whose(status)));
    let is_news = |all: &Totals| all.read != summary.records_read || status.processes.len() > 1;
    if let Some(totals) = summary.totals.filter(is_news) {
        let (late, rejected) = (HumanCount(totals.late), HumanCount(totals.rejected));
        let (read, since) = (counted(totals.read, "row"), since(&totals));
        say(format_args!("the job in all{since}: {read} read, {late} late, {rejected} rejected"));
    }
    if summary.ending != Ending::Finished {
        say("the same command carries on from here");
    }
}

/// What to add to a total that does not reach back to the job's first start.
pub(crate) fn since(totals: &Totals) -> String {
    totals.since.map(|id| format!(" since checkpoint {id}")).unwrap_or_default()
}

fn whose(status: &Status) -> &'static str {
    if status.processes.len() > 1 { " in this process" } else { "" }
}

fn speed(rows: u64, elapsed: Duration) -> String {
    let seconds = elapsed.as_secs_f64();
    let rate = HumanCount((rows as f64 / seconds.max(0.001)) as u64);
    format!("{} in {seconds:.2} s ({rate} a second)", counted(rows, "row"))
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
