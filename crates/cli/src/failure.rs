//! Turns an error into one line and an exit status.

use std::fmt;
use std::io::Write;
use std::process::ExitCode;

use holdpoint::ErrorKind;
use holdpoint::file::{InputError, OutputError, Setting};

/// The options do not go together. The exit status is 2.
#[derive(Debug)]
pub(crate) struct Usage(pub(crate) String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub(crate) fn say(line: impl fmt::Display) {
    // A file's name or content must not break the line, or reach the terminal as a command.
    let line = crate::text::visible(&line.to_string()) + "\n";
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// The option that gets past the error of a connector, if it knows the error.
pub(crate) type Advisor =
    fn(&(dyn std::error::Error + Send + Sync + 'static)) -> Option<&'static str>;

pub(crate) fn report(error: &anyhow::Error, advisor: Advisor) -> ExitCode {
    let job = error.downcast_ref::<holdpoint::Error>();
    let mut line = format!("{error:#}");
    if let Some(advice) = job.and_then(|job| advice(job, advisor)) {
        line = format!("{line} ({advice})");
    }
    if let Some(id) = job.and_then(holdpoint::Error::unpublished_checkpoint) {
        line = format!("{line} (--set-aside {id} --set-aside-dir PATH)");
    }
    say(format_args!("error: {line}"));
    let is_usage = error.is::<Usage>() || job.is_some_and(|job| job.kind() == ErrorKind::Usage);
    ExitCode::from(if is_usage { 2 } else { 1 })
}

/// The option that gets past an error.
fn advice(error: &holdpoint::Error, advisor: Advisor) -> Option<&'static str> {
    const SKIP: &str = "mend the row, or pass --on-bad-row skip";
    let Some(cause) = error.step_error() else {
        return (!error.changed_settings().is_empty())
            .then_some("use the earlier options, or another --output and --checkpoints");
    };
    if let Some(advice) = advisor(cause) {
        return Some(advice);
    }
    if let Some(OutputError::Unfit { .. }) = cause.downcast_ref() {
        return Some("--decimal-places moves the point of Parquet's exact numbers");
    }
    match cause.downcast_ref()? {
        InputError::BadRow(row) => row.setting().map_or(Some(SKIP), option),
        input => option(input.setting()?),
    }
}

pub(crate) fn option(setting: Setting) -> Option<&'static str> {
    Some(match setting {
        Setting::Format => "pass --format csv or --format jsonl",
        Setting::Encoding => "name its encoding with --encoding",
        Setting::DecimalMark => "pass --decimal point or --decimal comma",
        Setting::Delimiter => "name the character between its fields with --delimiter",
        Setting::Quote => {
            "if quotes are plain text here, pass --quote none, or else name the --quote"
        }
        Setting::Escape => "if a backslash escapes what follows it, pass --escape '\\'",
        Setting::Comment => "if the line is a comment, name what starts it, as in --comment '#'",
        Setting::Columns => "if the file has no header, name its columns with --columns",
        Setting::SkipRows => {
            "a later line has that name; --skip-rows passes over the lines above it"
        }
        Setting::Null => {
            "if it stands for no value, name it with --null; else mend the row, or pass --on-bad-row skip"
        }
        Setting::TotalsRow => "pass --totals-row drop, or --totals-row keep if it is data",
        Setting::TimeFormat => "--time-format takes dmy, mdy, s, ms, us, ns, excel or a pattern",
        Setting::MaxRowBytes => {
            "--max-row-bytes raises the limit, and --on-bad-row skip sets aside a row of up to 256 MiB"
        }
        Setting::AllowUnseenFields => "if the field is only rare, pass --allow-unseen-fields",
        Setting::Follow => "for a file that is still being written, pass --follow",
        Setting::AllowChangedInput => {
            "or pass --allow-changed-input, with which rows may be missed or counted twice"
        }
        _ => return None,
    })
}
