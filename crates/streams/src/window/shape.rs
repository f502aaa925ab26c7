use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How a step cuts time into windows, as its checkpoints record it.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Shape {
    Fixed {
        size_ms: u64,
        slide_ms: u64,
        /// Turning this on later would close the open windows without ever emitting them.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        updates: bool,
    },
    Sessions {
        gap_ms: u64,
    },
}

impl Shape {
    pub(super) fn fixed(size: Duration, slide: Duration, updates: bool) -> Self {
        Self::Fixed { size_ms: millis(size), slide_ms: millis(slide), updates }
    }

    pub(super) fn sessions(gap: Duration) -> Self {
        Self::Sessions { gap_ms: millis(gap) }
    }
}

fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let span = Duration::from_millis;
        match *self {
            Self::Fixed { size_ms, slide_ms, updates } => {
                let emitting = if updates { " that emit updates" } else { "" };
                write!(f, "windows of {:?} every {:?}{emitting}", span(size_ms), span(slide_ms))
            }
            Self::Sessions { gap_ms } => write!(f, "sessions with a gap of {:?}", span(gap_ms)),
        }
    }
}
