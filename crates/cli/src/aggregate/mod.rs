//! `holdpoint aggregate`: a count and other measures for each key, or for each key and window.

mod condition;
mod files;
mod input;
mod kafka;
mod key;
mod line;
mod max_ahead;
mod measures;
mod options;
mod output;
mod postgres;
mod query;
mod reading;
mod steps;
mod table;
mod totals;

use holdpoint::{Ending, Status};
use options::Emit;
pub(crate) use options::Options;

use crate::failure::{Advisor, say};
use crate::{job, progress, signals, tools};

pub(crate) fn run(options: &mut Options) -> anyhow::Result<()> {
    if options.job.has_disk_state() {
        crate::allocator::free_at_once();
    }
    options.check()?;
    kafka::check(options)?;
    postgres::check(options)?;
    files::check(options)?;
    let options = &*options;
    let checkpoints = output::checkpoints(options)?;
    let state_dir = options.output.join(".state");
    let mut builder = options.job.builder("aggregate", &checkpoints, &state_dir);
    let places = kafka::settings(options).chain(postgres::settings(options));
    for (name, value) in options.settings().chain(places) {
        builder = builder.setting(name, value);
    }
    let job = files::refuse_second_copy(options, builder).build()?;
    signals::catch(&job.handle())?;
    if options.reading.follow && options.emit() == Emit::Final && options.windows.lateness.is_none()
    {
        say("note: without --lateness no window closes while the input is followed");
    }

    let handle = job.handle();
    let _page = options.status.serve(job.handle())?;
    let outcome = job::run(job, |flow| steps::build(flow, options));
    // It is there only after a run with disk state, and goes only if it is empty.
    let _ = std::fs::remove_dir(state_dir);
    let summary = outcome.map_err(|error| tools::with_way_back(error, &checkpoints))?;
    progress::summarize(&summary, &handle.status());
    if summary.ending == Ending::AlreadyFinished {
        input::mention_unread(options, &checkpoints);
    }
    mention_rows_set_aside(&handle.status(), options);
    Ok(())
}

pub(crate) fn advice(
    cause: &(dyn std::error::Error + Send + Sync + 'static),
) -> Option<&'static str> {
    let advisors: &[Advisor] = &[
        #[cfg(feature = "kafka")]
        |cause| kafka::advice(cause),
        #[cfg(feature = "postgres")]
        |cause| postgres::advice(cause),
    ];
    advisors.iter().find_map(|advisor| advisor(cause))
}

fn mention_rows_set_aside(status: &Status, options: &Options) {
    let steps = status.checkpoints.last_committed.iter().flat_map(|last| &last.steps);
    for (name, totals) in steps.filter_map(|step| Some((step.step.as_str(), step.totals?))) {
        if [output::LATE, output::REJECTED].contains(&name) && totals.written > 0 {
            let rows = progress::counted(totals.written, &format!("{name} row"))
                + &progress::since(&totals);
            let place = match (kafka::topic(&options.output), &options.postgres.table) {
                (Some(topic), _) => format!("topic {}", kafka::side_topic(topic, name)),
                (_, Some(table)) => format!("table {}", postgres::side_table(table, name)),
                _ => format!("{name}-*.jsonl"),
            };
            say(format_args!("{rows}: see {place}"));
        }
    }
}
