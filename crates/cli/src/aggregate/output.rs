//! Where rows go.

use holdpoint::file::FileSink;
use holdpoint::{BoxError, Stream, Timestamp};

use super::files::{self, OutputFormat};
use super::key::Key;
use super::totals::Totals;
use super::{Options, line, table};
use crate::failure::Usage;

/// The names of the sinks, which are also what their files start with.
pub(super) const RESULTS: &str = "part";
pub(super) const LATE: &str = "late";
pub(super) const REJECTED: &str = "rejected";

/// Adds the sink for results, which `parts` takes apart: a key, any window's start, and totals.
pub(super) fn results<T: 'static>(
    records: Stream<T>,
    options: &Options,
    parts: impl Fn(&T) -> (&Key, Option<Timestamp>, &Totals) + Copy + 'static,
) {
    let totalled = move |record| {
        let (key, start, totals) = parts(&record);
        (key.clone(), start, totals.clone())
    };
    #[cfg(feature = "postgres")]
    if super::postgres::url(options).is_some() {
        return table::write(records.map(totalled), options, &options.postgres);
    }
    if options.files.format() != OutputFormat::Jsonl {
        return table::write(records.map(totalled), options, files::Columns(options));
    }
    let has_sum = options.sum.is_some();
    let encode = move |record: &T, out: &mut Vec<u8>| {
        let (key, start, totals) = parts(record);
        line::totals(out, key, start, totals, has_sum)
    };
    if super::kafka::topic(&options.output).is_some() {
        return write(records, RESULTS, options, move |record| Some(parts(record).0), encode);
    }
    files::results(records, lines(options, encode), options, move |record| {
        parts(record).1.unwrap_or_default()
    });
}

fn lines<T>(
    options: &Options,
    encode: impl Fn(&T, &mut Vec<u8>) -> Result<(), BoxError> + 'static,
) -> FileSink<T> {
    FileSink::new(&options.output, "jsonl", move |record, out| {
        encode(record, out).map(|()| out.push(b'\n'))
    })
}

/// Adds the sink `name`. `encode` appends a record's JSON, without a line end.
pub(super) fn write<T: 'static>(
    records: Stream<T>,
    name: &str,
    options: &Options,
    #[cfg_attr(not(feature = "kafka"), expect(unused_variables))] key_of: impl Fn(&T) -> Option<&Key>
    + 'static,
    encode: impl Fn(&T, &mut Vec<u8>) -> Result<(), BoxError> + 'static,
) {
    #[cfg(feature = "kafka")]
    if let Some(topic) = super::kafka::topic(&options.output) {
        return super::kafka::sink(records, name, topic, options, key_of, encode);
    }
    #[cfg(feature = "postgres")]
    if super::postgres::url(options).is_some() {
        return super::postgres::side(records, name, options, encode);
    }
    records.sink(name, options.files.rolling(lines(options, encode)).prefix(name));
}

/// The job's checkpoint location.
pub(super) fn checkpoints(options: &Options) -> Result<String, Usage> {
    let output = &options.output;
    if output.as_os_str() == "-" {
        let cause = "standard output cannot be written exactly once; give --output a folder";
        return Err(Usage(cause.into()));
    }
    let real = output.canonicalize().ok();
    if options
        .input
        .iter()
        .any(|input| input == output || real.is_some() && input.canonicalize().ok() == real)
    {
        return Err(Usage(
            "--output is also an input, so the job would read its own results".into(),
        ));
    }
    match &options.job.checkpoints {
        Some(location) => match holdpoint::storage::open(location) {
            Ok(_) => Ok(location.clone()),
            Err(error) => Err(Usage(format!("--checkpoints: {error}"))),
        },
        None => output.join(".checkpoints").into_os_string().into_string().map_err(|_| {
            Usage("the name of --output is not UTF-8, so --checkpoints is needed".to_owned())
        }),
    }
}
