//! Where rows go.

use holdpoint::file::FileSink;
use holdpoint::{BoxError, JobBuilder, Stream};

use super::Options;
use super::key::Key;
use crate::failure::Usage;

/// The names of the sinks, which are also what their files start with.
pub(super) const RESULTS: &str = "part";
pub(super) const LATE: &str = "late";
pub(super) const REJECTED: &str = "rejected";

/// Adds the sink `name`. `encode` appends a record's JSON, without a line end.
pub(super) fn write<T: 'static>(
    records: Stream<T>,
    name: &str,
    options: &Options,
    #[cfg_attr(not(feature = "kafka"), expect(unused_variables))] key_of: fn(&T) -> Option<&Key>,
    encode: impl Fn(&T, &mut Vec<u8>) -> Result<(), BoxError> + 'static,
) {
    #[cfg(feature = "kafka")]
    if let Some(topic) = super::kafka::topic(&options.output) {
        return super::kafka::sink(records, name, topic, options, key_of, encode);
    }
    let line = move |record: &T, out: &mut Vec<u8>| encode(record, out).map(|()| out.push(b'\n'));
    records.sink(name, FileSink::new(&options.output, "jsonl", line).prefix(name));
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

/// Results without the checkpoints that made them would all be written a second time.
pub(super) fn refuse_second_copy(options: &Options, job: JobBuilder) -> JobBuilder {
    if options.append {
        return job;
    }
    let is_result = |name: &String| {
        let prefix = name.split_once('-').map_or("", |(prefix, _)| prefix);
        [RESULTS, LATE, REJECTED].contains(&prefix) && name.ends_with(".jsonl")
    };
    // The job says what is wrong with a folder that cannot be listed.
    let entries = options.output.read_dir().into_iter().flatten().flatten();
    let mut names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    // Results are looked for first: they only ever appear after their checkpoint.
    let Some(result) = names.find(is_result) else { return job };
    job.must_resume(format!(
        "{} already holds results, such as {result}; name the --checkpoints of the job that wrote \
         them, use another --output, or pass --append",
        options.output.display(),
    ))
}
