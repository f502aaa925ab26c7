//! Writes the messages that will never be sent to a file that a person or a script can read.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::Serialize;

use super::commit::Commit;
use crate::error::KafkaError;

#[derive(Serialize)]
struct Line<'a> {
    topic: &'a str,
    key: Option<Bytes<'a>>,
    value: Option<Bytes<'a>>,
    headers: Vec<(&'a str, Bytes<'a>)>,
    timestamp: Option<i64>,
}

/// A string if the bytes are UTF-8, and otherwise a list of numbers.
#[derive(Serialize)]
#[serde(untagged)]
enum Bytes<'a> {
    Text(&'a str),
    Other(&'a [u8]),
}

impl<'a> Bytes<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes).map_or(Self::Other(bytes), Self::Text)
    }
}

/// Makes a durable file in `folder` of the commit's messages from number `first` on, one on a line.
/// A second call replaces it.
pub(super) fn write(commit: &Commit, first: usize, folder: &Path) -> Result<(), KafkaError> {
    // The id holds the names of a job and a step, which are any text.
    let mut id = DefaultHasher::new();
    (&commit.id_prefix, commit.mark.epoch).hash(&mut id);
    let Commit { history, worker, mark, .. } = commit;
    let name = format!("{history}-{}-{:016x}-{worker}.jsonl", mark.checkpoint, id.finish());
    let (staged, path) = (folder.join(format!(".{name}")), folder.join(name));
    let written = (|| -> io::Result<()> {
        let mut file = BufWriter::new(File::create(&staged)?);
        for message in commit.messages.iter().skip(first) {
            let headers = message.headers.iter().map(|&(name, value)| (name, Bytes::new(value)));
            let line = Line {
                topic: message.topic.unwrap_or(&commit.topic),
                key: message.key.map(Bytes::new),
                value: message.value.map(Bytes::new),
                headers: headers.collect(),
                timestamp: message.time_ms,
            };
            serde_json::to_writer(&mut file, &line)?;
            file.write_all(b"\n")?;
        }
        file.into_inner()?.sync_all()?;
        fs::rename(&staged, &path)?;
        File::open(folder)?.sync_all()
    })();
    written.map_err(|source| KafkaError::SetAside { path, source })
}
