use holdpoint_runtime::HistoryId;
use serde::{Deserialize, Serialize};

use super::marker::{self, Mark, Marker};
use super::messages::Messages;

/// One worker's output for one checkpoint. It names its own topics and transactional id, so that it
/// is published as it was meant to be even if the job's settings or workers have changed since.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit {
    /// For the messages that name none.
    pub(super) topic: String,
    pub(super) marker_topic: String,
    /// The transactional id, without the worker's number.
    #[serde(rename = "lanes")]
    pub(super) id_prefix: String,
    pub(super) worker: usize,
    pub(super) workers: usize,
    pub(super) history: HistoryId,
    pub(super) mark: Mark,
    /// The mark of this worker's commit before it in the same run, which is published first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) previous: Option<Mark>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) marker_topic_id: Option<String>,
    pub(super) messages: Messages,
}

pub(super) fn transactional_id(prefix: &str, worker: usize) -> String {
    format!("{prefix}-{worker}")
}

impl Commit {
    pub(super) fn transactional_id(&self) -> String {
        transactional_id(&self.id_prefix, self.worker)
    }

    pub(super) fn marker_key(&self) -> String {
        marker::key(&self.transactional_id(), self.history)
    }

    /// Whether the marker topic, which has this id and holds `found`, has lost markers, and so
    /// cannot say that this commit is unpublished.
    pub(super) fn has_lost_its_marker(
        &self,
        found: Option<Marker>,
        topic_id: Option<&String>,
    ) -> bool {
        let is_other_topic =
            self.marker_topic_id.as_ref().zip(topic_id).is_some_and(|(then, now)| then != now);
        let lacks_previous = |previous| found.unwrap_or_default().first_unsent(previous).is_some();
        self.previous.is_some_and(lacks_previous) || is_other_topic && found.is_none()
    }
}

#[cfg(test)]
mod kafka_tests {
    use super::super::messages::MessageRef;
    use super::*;

    /// A field that is not found reads as empty, so a renamed `value` would publish tombstones.
    #[test]
    fn a_commit_of_version_1_means_the_same() {
        let stored = r#"{"topic": "t", "marker_topic": "m", "lanes": "l", "worker": 1, "workers": 2,
            "history": 171, "mark": {"epoch": 3, "checkpoint": 4}, "messages": [
                {"key": [107], "value": [118], "headers": [["h", [120]]], "time_ms": 5},
                {"key": [107]}]}"#;
        let commit: Commit = serde_json::from_str(stored).unwrap();
        assert_eq!((&*commit.topic, &*commit.marker_topic, commit.workers), ("t", "m", 2));
        assert_eq!(commit.mark, Mark { epoch: 3, checkpoint: 4 });
        let tombstone = MessageRef {
            key: Some(b"k"),
            value: None,
            time_ms: None,
            topic: None,
            headers: vec![],
        };
        let full = MessageRef {
            value: Some(b"v"),
            time_ms: Some(5),
            headers: vec![("h", b"x")],
            ..tombstone.clone()
        };
        assert_eq!(Vec::from_iter(commit.messages.iter()), [full, tombstone]);
        assert_eq!(commit.marker_key(), "l-1-00000000000000ab");
        assert!(!commit.has_lost_its_marker(None, Some(&"any".into())));
    }

    #[test]
    fn a_commit_of_release_2_means_the_same() {
        let messages = b"\x1f\x01\0\0\0k\x01\0\0\0v\x05\0\0\0\0\0\0\0\x01\0\0\0u\
            \x01\0\0\0\x01\0\0\0h\x01\0\0\0x\x01\x01\0\0\0k";
        let stored = serde_json::json!({"topic": "t", "marker_topic": "m", "lanes": "l", "worker": 1,
            "workers": 2, "history": 171, "mark": {"epoch": 3, "checkpoint": 4},
            "previous": {"epoch": 3, "checkpoint": 2}, "marker_topic_id": "ab", "messages": []});
        let mut commit: Commit = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(serde_json::to_value(&commit).unwrap(), stored);
        assert_eq!(commit.previous, Some(Mark { epoch: 3, checkpoint: 2 }));

        // JSON would turn the bytes into a list, which is the form of version 1.
        let bytes = serde::de::value::BytesDeserializer::<serde::de::value::Error>::new(messages);
        commit.messages = Messages::deserialize(bytes).unwrap();
        let tombstone = MessageRef {
            key: Some(b"k"),
            value: None,
            time_ms: None,
            topic: None,
            headers: vec![],
        };
        let full = MessageRef {
            key: Some(b"k"),
            value: Some(b"v"),
            time_ms: Some(5),
            topic: Some("u"),
            headers: vec![("h", b"x")],
        };
        assert_eq!(Vec::from_iter(commit.messages.iter()), [full, tombstone]);
    }
}
