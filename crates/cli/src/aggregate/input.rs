//! Where rows come from.

use holdpoint::file::{BadRow, FileSource, Row};
use holdpoint::{Flow, SourceOptions, Stream, Timestamp};

use super::Options;
use super::reading::OnBadRow;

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
    let (first, others) = options.input.split_first().expect("--input is required");
    #[cfg(feature = "kafka")]
    if let Some(topic) = super::kafka::topic(first) {
        return flow.source_with(
            STEP,
            super::kafka::source(topic, options, fields, convert),
            pacing,
        );
    }
    let source = FileSource::rows(first, fields, convert)
        .except(&options.output)
        .options(options.read_options())
        .follow(reading.follow)
        .allow_changed_input(reading.allow_changed_input);
    let mut source = others.iter().fold(source, FileSource::and);
    for folder in options.job.folders() {
        source = source.except(folder);
    }
    if reading.on_bad_row == OnBadRow::Skip {
        source = source.on_bad_row(|bad| Err(Aside::Bad(bad)));
    }
    flow.source_with(STEP, source, pacing)
}
