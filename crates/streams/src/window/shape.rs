use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How a step cuts its records into windows, as its checkpoints record it.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Shape {
    Fixed {
        size_ms: u64,
        slide_ms: u64,
        /// Turning this on later would close the open windows without ever emitting them.
        #[serde(default, skip_serializing_if = "is_default")]
        updates: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        offset_ms: u64,
        #[serde(default, skip_serializing_if = "is_default")]
        zone: Option<String>,
        /// Raising this later would give late results that lack the records of a freed window.
        #[serde(default, skip_serializing_if = "is_default")]
        allowed_lateness_ms: u64,
        #[serde(default, skip_serializing_if = "is_default")]
        processing_time: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        panes: bool,
    },
    Sessions {
        gap_ms: u64,
        #[serde(default, skip_serializing_if = "is_default")]
        allowed_lateness_ms: u64,
    },
    Count {
        size: u64,
        slide: u64,
    },
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Shape {
    pub(super) fn millis(span: Duration) -> u64 {
        span.as_millis().try_into().unwrap_or(u64::MAX)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let span = |millis: &u64| Duration::from_millis(*millis);
        let allowed_lateness_ms = match self {
            Self::Fixed {
                size_ms,
                slide_ms,
                updates,
                offset_ms,
                zone,
                allowed_lateness_ms,
                processing_time,
                panes,
            } => {
                write!(f, "windows of {:?} every {:?}", span(size_ms), span(slide_ms))?;
                if *offset_ms > 0 {
                    write!(f, " offset by {:?}", span(offset_ms))?;
                }
                zone.iter().try_for_each(|zone| write!(f, " in {zone}"))?;
                let flags = [
                    (processing_time, " by processing time"),
                    (panes, " folded by panes"),
                    (updates, " that emit updates"),
                ];
                flags.iter().filter(|flag| *flag.0).try_for_each(|flag| f.write_str(flag.1))?;
                allowed_lateness_ms
            }
            Self::Sessions { gap_ms, allowed_lateness_ms } => {
                write!(f, "sessions with a gap of {:?}", span(gap_ms))?;
                allowed_lateness_ms
            }
            Self::Count { size, slide } => {
                return write!(f, "windows of {size} records every {slide}");
            }
        };
        match allowed_lateness_ms {
            0 => Ok(()),
            millis => write!(f, " and an allowed lateness of {:?}", span(millis)),
        }
    }
}
