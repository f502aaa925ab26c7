use serde::{Deserialize, Serialize};

use crate::marker::{Mark, Marker};
use crate::name::TableName;

/// Where rows go, and how.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Target {
    pub(crate) table: TableName,
    pub(crate) columns: Vec<String>,
    /// The columns by which rows are upserted. Each row then ends with whether it is a deletion.
    /// With none, rows are appended.
    pub(crate) key: Vec<String>,
    /// Whether any row may be a deletion. Otherwise no permission to delete is needed.
    pub(crate) deletes: bool,
    /// Whether the table is one for whole records as JSON, which the sink creates.
    pub(crate) creates: bool,
}

/// One worker's output for one checkpoint. It names its own tables, so that it is published as it
/// was meant to be even if the job's settings or workers have changed since.
#[derive(Debug, Serialize, Deserialize)]
pub struct Commit {
    pub(crate) target: Target,
    pub(crate) marker: Marker,
    pub(crate) mark: Mark,
    /// What the marker must have reached, or else the database has lost output.
    pub(crate) previous: Mark,
    /// Lines in the text format of `COPY`.
    pub(crate) rows: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_commit_means_the_same() {
        let stored = r#"{
            "target": {"table": {"schema": "s", "name": "t"}, "columns": ["k", "v"], "key": ["k"],
                "deletes": true, "creates": false},
            "marker": {"table": {"schema": null, "name": "m"}, "history": 171, "step": "out",
                "worker": 1},
            "mark": {"epoch": 3, "checkpoint": 5}, "previous": {"epoch": 2, "checkpoint": 4},
            "rows": "a\t1\tf\n"}"#;
        let commit: Commit = serde_json::from_str(stored).unwrap();
        let written = serde_json::to_value(&commit).unwrap();
        assert_eq!(written, serde_json::from_str::<serde_json::Value>(stored).unwrap());
        assert_eq!(commit.target.table.to_string(), r#""s"."t""#);
        assert_eq!(commit.marker.history.to_string(), "00000000000000ab");
    }
}
