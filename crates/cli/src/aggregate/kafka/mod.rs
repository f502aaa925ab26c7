//! `kafka://HOST:PORT/TOPIC` as the input or the output.

#[cfg(feature = "kafka")]
mod connection;

use std::path::Path;

#[cfg(feature = "kafka")]
pub(crate) use connection::advice;
#[cfg(feature = "kafka")]
pub(super) use connection::{KafkaOptions, sink, source};

use super::Options;
use crate::failure::Usage;

const SCHEME: &str = "kafka://";

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Topic<'a> {
    servers: &'a str,
    name: &'a str,
}

/// The topic that an input or an output names, if it is one. [`check`] refuses empty parts.
pub(super) fn topic(place: &Path) -> Option<Topic<'_>> {
    let rest = place.to_str()?.strip_prefix(SCHEME)?.trim_end_matches('/');
    let (servers, name) = rest.split_once('/').unwrap_or((rest, ""));
    Some(Topic { servers, name })
}

/// No message quotes an address, in case someone has put a password in it.
pub(super) fn check(options: &Options) -> anyhow::Result<()> {
    let input = options.input.iter().find_map(|input| topic(input));
    let output = topic(&options.output);
    let is_malformed = |topic: &Topic<'_>| {
        topic.servers.is_empty()
            || topic.name.is_empty()
            || [topic.servers, topic.name].concat().contains(['@', '?', '/'])
    };
    let mistake = match (input, output) {
        (None, None) => return Ok(()),
        _ if !cfg!(feature = "kafka") => {
            "this holdpoint has no Kafka; install it with --features kafka"
        }
        _ if input.iter().chain(&output).any(is_malformed) => {
            "name a topic as kafka://HOST:PORT/TOPIC, and put credentials in a file for --kafka-settings"
        }
        (Some(_), _) if options.input.len() > 1 => "a topic must be the only --input",
        _ if input == output => "--output is also the input, so the job would read its own results",
        (_, Some(_)) if options.job.checkpoints.is_none() => {
            "--checkpoints is needed when --output is a topic"
        }
        (_, Some(_)) if options.job.needs_state_dir() => {
            "--state disk needs --state-dir when --output is a topic"
        }
        #[cfg(feature = "kafka")]
        _ => return options.kafka.load(input, output),
        #[cfg(not(feature = "kafka"))]
        _ => return Ok(()),
    };
    Err(Usage(mistake.to_owned()).into())
}

/// The saved positions and output of a topic mean nothing to a file, nor the other way round.
pub(super) fn settings(options: &Options) -> impl Iterator<Item = (&'static str, String)> {
    let places = [("--input", &options.input[0]), ("--output", &options.output)];
    places
        .into_iter()
        .filter_map(|(option, place)| Some((option, format!("topic {}", topic(place)?.name))))
}

/// The topic for the late or the rejected rows.
pub(super) fn side_topic(output: Topic<'_>, name: &str) -> String {
    format!("{}-{name}", output.name)
}
