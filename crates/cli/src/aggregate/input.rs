//! Where rows come from.

use holdpoint::file::{BadRow, FileSource, Row};
use holdpoint::inspect::Checkpoints;
use holdpoint::{Flow, SourceOptions, Stream, Timestamp};

use super::Options;
use super::reading::OnBadRow;
use crate::failure::say;

/// A row's record, or why it has none.
pub(super) type Read<T> = Result<T, Aside>;

pub(super) enum Aside {
    /// It is to be skipped.
    Bad(BadRow),
    /// It fails a condition. Its time still moves the watermark.
    Unwanted(Option<Timestamp>),
}

const STEP: &str = "input";

/// Adds the source. `convert` gets rows with the `fields`, in that order.
pub(super) fn read<T: 'static>(
    flow: &Flow,
    options: &Options,
    fields: Vec<String>,
    convert: impl Fn(&Row<'_>) -> Result<Read<T>, BadRow> + 'static,
    mut pacing: SourceOptions<Read<T>>,
) -> Stream<Read<T>> {
    let reading = &options.reading;
    if let Some(rate) = reading.rate {
        pacing = pacing.rate(rate);
    }
    #[cfg(feature = "kafka")]
    if let Some(topic) = super::kafka::topic(&options.input[0]) {
        return flow.source_with(
            STEP,
            super::kafka::source(topic, options, fields, convert),
            pacing,
        );
    }
    let mut source = files(options, fields, convert);
    if reading.on_bad_row == OnBadRow::Skip {
        source = source.on_bad_row(|bad| Err(Aside::Bad(bad)));
    }
    flow.source_with(STEP, source, pacing)
}

fn files<T: 'static>(
    options: &Options,
    fields: Vec<String>,
    convert: impl Fn(&Row<'_>) -> Result<T, BadRow> + 'static,
) -> FileSource<T> {
    let (first, others) = options.input.split_first().expect("--input is required");
    let source = FileSource::rows(first, fields, convert)
        .except(&options.output)
        .options(options.read_options())
        .follow(options.reading.follow)
        .allow_changed_input(options.reading.allow_changed_input);
    let source = others.iter().fold(source, FileSource::and);
    options.job.folders().fold(source, FileSource::except)
}

/// Names the files that have rows which the finished job at `checkpoints` never saw.
pub(super) fn mention_unread(options: &Options, checkpoints: &str) {
    const SHOWN: usize = 10;
    if super::kafka::topic(&options.input[0]).is_some() {
        return;
    }
    let unread = || -> anyhow::Result<_> {
        let steps = Checkpoints::open(checkpoints)?.inspect(None)?.steps;
        let workers = steps.iter().filter(|step| step.name == STEP).flat_map(|step| &step.workers);
        let mut positions = Vec::new();
        for section in workers.filter_map(|worker| worker.sections.get("positions")) {
            positions.append(&mut serde_json::from_value(serde_json::to_value(section)?)?);
        }
        Ok(files(options, Vec::new(), |_| Ok(())).unread_files(positions)?)
    };
    let unread = match unread() {
        Ok(unread) => unread,
        Err(error) => return say(format_args!("note: cannot look for new input: {error:#}")),
    };
    for path in unread.iter().take(SHOWN) {
        say(format_args!("warning: {} is new or has grown, and stays unread", path.display()));
    }
    if unread.len() > SHOWN {
        say(format_args!("warning: so do {} more files", unread.len() - SHOWN));
    }
}
