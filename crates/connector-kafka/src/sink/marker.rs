//! A *marker* says how far one transactional id has published one history of a job.

use holdpoint_runtime::HistoryId;
use serde::{Deserialize, Serialize};

/// Orders the commits of one history under one transactional id. The default comes before all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) epoch: u64,
    pub(super) checkpoint: u64,
}

/// Every commit before `mark` is published, and that one too, or its first messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Marker {
    pub(super) mark: Mark,
    /// How many of its messages are published, unless all are.
    pub(super) messages: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    published: Option<Mark>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    messages: Option<usize>,
}

pub(super) fn key(transactional_id: &str, history: HistoryId) -> String {
    format!("{transactional_id}-{history}")
}

impl Marker {
    /// The first message of the commit with this mark that is still to be sent, if any is.
    pub(super) fn first_unsent(self, commit: Mark) -> Option<usize> {
        if self.mark < commit { Some(0) } else { self.messages.filter(|_| self.mark == commit) }
    }

    /// A reader of version 1 would take a part for the whole, so only a part has version 2.
    pub(super) fn to_json(self) -> Vec<u8> {
        let version = if self.messages.is_some() { 2 } else { 1 };
        let stored = Stored { version, published: Some(self.mark), messages: self.messages };
        serde_json::to_vec(&stored).expect("numbers are always JSON")
    }

    pub(super) fn parse(value: &[u8]) -> Result<Self, String> {
        match serde_json::from_slice(value) {
            Ok(
                Stored { version: 1, published: Some(mark), messages: messages @ None }
                | Stored { version: 2, published: Some(mark), messages: messages @ Some(_) },
            ) => Ok(Self { mark, messages }),
            Ok(Stored { version: version @ 3.., .. }) => {
                Err(format!("its marker has version {version}, and this holdpoint reads 2"))
            }
            _ => Err("its marker is damaged".into()),
        }
    }
}

#[cfg(test)]
mod kafka_tests {
    use super::*;

    #[test]
    fn a_newer_or_damaged_marker_is_never_taken_for_none() {
        let mark = Mark { epoch: 2, checkpoint: 7 };
        let version_1 = &br#"{"version":1,"published":{"epoch":2,"checkpoint":7}}"#[..];
        let version_2 = br#"{"version":2,"published":{"epoch":2,"checkpoint":7},"messages":5}"#;
        for (stored, messages) in [(version_1, None), (version_2, Some(5))] {
            let marker = Marker { mark, messages };
            assert_eq!((Marker::parse(stored), &*marker.to_json()), (Ok(marker), stored));
            assert!((0..stored.len()).all(|length| Marker::parse(&stored[..length]).is_err()));
            let unsent =
                [6, 7, 8].map(|checkpoint| marker.first_unsent(Mark { checkpoint, ..mark }));
            assert_eq!(unsent, [None, messages, Some(0)]);
        }
        assert!(Marker::parse(br#"{"version":1}"#).unwrap_err().contains("damaged"));
        assert!(Marker::parse(br#"{"version":3}"#).unwrap_err().contains("version 3"));
    }
}
