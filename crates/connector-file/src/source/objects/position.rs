use std::collections::BTreeMap;

use holdpoint_formats::LineCount;
use holdpoint_storage::objects::Object;
use serde::{Deserialize, Serialize};

use crate::source::ranges::Done;

/// How far one object has been read. An object never changes in place, so its version vouches for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::source) struct ObjectPosition {
    pub(super) url: String,
    size: u64,
    version: Option<String>,
    pub(super) progress: Progress,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Progress {
    /// Of text: how much is done, and its encoding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) text: Option<(LineCount, String)>,
    /// Of Parquet: which rows are done, and how many there are.
    #[serde(default, skip_serializing_if = "Done::is_empty")]
    pub(super) rows: Done,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) total: Option<u64>,
    pub(super) is_complete: bool,
}

impl Progress {
    pub(super) fn is_begun(&self) -> bool {
        *self != Self::default()
    }

    /// Called when this worker has read its share.
    pub(super) fn settle(&mut self) {
        if self.text.is_some() || self.total.is_some_and(|total| self.rows.gap(0).start >= total) {
            *self = Self { is_complete: true, ..Self::default() };
        }
    }
}

impl ObjectPosition {
    pub(super) fn new(url: String, object: &Object) -> Self {
        Self {
            url,
            size: object.size_bytes,
            version: object.version.clone(),
            progress: Progress::default(),
        }
    }

    pub(super) fn is_of(&self, object: &Object) -> bool {
        (self.size, &self.version) == (object.size_bytes, &object.version)
    }

    /// One position an object, from those of all workers.
    pub(super) fn merge(saved: Vec<Self>) -> BTreeMap<String, Self> {
        let mut merged = BTreeMap::<String, Self>::new();
        for position in saved {
            let all = &mut merged
                .entry(position.url.clone())
                .or_insert_with(|| position.clone())
                .progress;
            let own = position.progress;
            all.text =
                all.text.take().into_iter().chain(own.text).max_by_key(|(count, _)| count.offset);
            all.rows.add_all(&own.rows);
            all.total = all.total.or(own.total);
            all.is_complete |=
                own.is_complete || all.total.is_some_and(|total| all.rows.gap(0).start >= total);
        }
        merged
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A renamed field would read as absent, and its object would be read again.
    #[test]
    fn positions_of_release_2_mean_the_same() {
        let stored = json!([
            {"url": "s3://b/a.csv", "size": 90, "version": "1", "progress": {
                "text": [{"offset": 40, "ended": 3, "after_return": false}, "UTF-8"], "is_complete": false}},
            {"url": "s3://b/b.parquet", "size": 800, "version": null, "progress": {
                "rows": [[0, 5], [7, 9]], "total": 9, "is_complete": false}},
            {"url": "s3://b/c.csv", "size": 90, "version": "2", "progress": {"is_complete": true}},
        ]);
        let positions: Vec<ObjectPosition> = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(serde_json::to_value(&positions).unwrap(), stored);
        assert_eq!(positions[0].progress.text.as_ref().unwrap().0.offset, 40);
        assert_eq!(positions[1].progress.rows.gap(0), 5..7);
    }
}
