//! Where rows go.

use std::rc::Rc;

use holdpoint::file::FileSink;
use holdpoint::{BoxError, Stream};

use super::Options;
use super::files::{self, OutputFormat};
use super::key::Key;
use super::line::Lines;
use super::query::Query;
use super::table::{Table, TableRow};
use super::totals::Grouped;
use crate::failure::Usage;

/// The names of the sinks, which are also what their files start with.
pub(super) const RESULTS: &str = "part";
pub(super) const LATE: &str = "late";
pub(super) const REJECTED: &str = "rejected";

/// Adds the sink for results.
pub(super) fn results<T: Grouped>(records: Stream<T>, options: &Options, query: &Query) {
    let (has_end, format) = (options.windows.session.is_some(), options.files.format());
    let in_table = |records: Stream<T>| {
        let table = Rc::new(Table::new(query, has_end, format != OutputFormat::Csv));
        (Rc::clone(&table), records.map(move |record| TableRow(Rc::clone(&table), record)))
    };
    #[cfg(feature = "postgres")]
    if super::postgres::url(options).is_some() {
        let (table, rows) = in_table(records);
        return options.postgres.results(rows, &table);
    }
    if format != OutputFormat::Jsonl {
        let (table, rows) = in_table(records);
        let sink = files::table_sink(options, table.columns.clone());
        return files::results(rows, sink, options, |row| row.1.start());
    }
    let json = Lines::new(query, has_end);
    let encode = move |record: &T, out: &mut Vec<u8>| json.totals(out, record.group());
    if super::kafka::topic(&options.output).is_some() {
        return write(records, RESULTS, options, |record| record.group().key, encode);
    }
    files::results(records, lines(options, encode), options, T::start);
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
    #[cfg_attr(not(feature = "kafka"), expect(unused_variables))] key_of: impl Fn(&T) -> &[Key]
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
