//! Tumbling and sliding windows.
//!
//! Flink keeps a window's contents under the window as a namespace, with a timer at its last
//! millisecond. We keep a map from each window's start, with a timer at its end. Both close it at the
//! same moment.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::replace;
use std::time::Duration;

use holdpoint_core::Timestamp;
use holdpoint_edit::{Editor, State};
use holdpoint_flink::{Entry, Namespace, Value};
use serde::Serialize;

use crate::error::BoxError;
use crate::feed::Read;
use crate::plan::Taker;
use crate::takers::{Data, Keys};

/// The windows of a step, as both jobs have them. Flink's savepoint is checked against this, and so is
/// the job that starts from ours.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct FixedWindows {
    size_ms: i64,
    slide_ms: i64,
    offset_ms: i64,
    pub(crate) by_clock: bool,
    is_merging: bool,
    pub(crate) version: u32,
}

fn millis(span: Duration) -> i64 {
    (Timestamp::default() + span).as_millis()
}

/// What a step of windows saves of itself.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Shape {
    Fixed { size_ms: i64, slide_ms: i64, offset_ms: i64, processing_time: bool, panes: bool },
}

impl FixedWindows {
    /// Windows of `size` that follow each other.
    pub fn tumbling(size: Duration) -> Self {
        Self::sliding(size, size)
    }

    /// Windows of `size`, one starting every `slide`.
    pub fn sliding(size: Duration, slide: Duration) -> Self {
        let (size_ms, slide_ms) = (millis(size), millis(slide));
        Self { size_ms, slide_ms, offset_ms: 0, by_clock: false, is_merging: false, version: 1 }
    }

    /// They start this much later. For an offset of Flink's that is negative, add the slide to it.
    pub fn offset(self, offset: Duration) -> Self {
        Self { offset_ms: millis(offset), ..self }
    }

    /// They go by the clock.
    pub fn by_processing_time(self) -> Self {
        Self { by_clock: true, ..self }
    }

    /// The step uses `fold_merging` and not `fold`.
    pub fn merging(self) -> Self {
        Self { is_merging: true, ..self }
    }

    /// The version of the step's value. It is 1 otherwise.
    pub fn version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    pub(crate) fn has_panes(self) -> bool {
        self.is_merging && self.size_ms > self.slide_ms
    }

    pub(crate) fn shape(self) -> Shape {
        let Self { size_ms, slide_ms, offset_ms, by_clock: processing_time, .. } = self;
        Shape::Fixed { size_ms, slide_ms, offset_ms, processing_time, panes: self.has_panes() }
    }

    /// The start and the end of an entry's window, if it is one of these.
    fn of(self, entry: &Entry) -> Result<(i64, i64), BoxError> {
        let Self { size_ms, slide_ms, offset_ms, .. } = self;
        let Namespace::Window { start, end } = entry.namespace else {
            return Err("it belongs to no window of time".into());
        };
        let phase = start.checked_sub(offset_ms).and_then(|it| it.checked_rem_euclid(slide_ms));
        if phase == Some(0) && size_ms > 0 && start.checked_add(size_ms) == Some(end) {
            return Ok((start, end));
        }
        Err(format!(
            "its window from {start} to {end} is not one of {size_ms} ms that start every {slide_ms} ms \
             with an offset of {offset_ms} ms"
        )
        .into())
    }
}

/// Where a step keeps its open windows.
pub(crate) enum Open<K, V> {
    /// The editor sets their timers.
    Windows(State<K, BTreeMap<i64, V>>),
    /// A pane holds the records that are in the same windows, and is known by the last and the first of
    /// those. So a window's value can stand as a pane that is in that window alone.
    Panes(State<K, BTreeMap<(i64, i64), V>>, State<K, BTreeSet<Timestamp>>),
}

pub(crate) struct Windows<K, V> {
    pub(crate) windows: FixedWindows,
    pub(crate) keys: Keys<K>,
    pub(crate) open: Open<K, V>,
    pub(crate) read: Read<V>,
    /// The indexes of Flink's states of contents, and of the timers in the windows' own kind of time.
    pub(crate) contents: usize,
    pub(crate) timers: Option<usize>,
    pub(crate) holds_lists: bool,
    /// The key and the window whose list is coming, and its items so far.
    pub(crate) list: Option<(K, (i64, i64), Vec<Value>)>,
    /// How many windows there were, and how many timers.
    pub(crate) counts: [u64; 2],
}

const OTHER_TRIGGER: &str = "the Flink job has an allowed lateness or a trigger of its own, and such windows \
    do not carry over; let them close with `flink stop --drain`, or leave them behind";

impl<K: Data, V: Data> Windows<K, V> {
    fn put(
        &mut self,
        key: &K,
        (start, end): (i64, i64),
        contents: &Value,
        editor: &mut Editor,
    ) -> Result<(), BoxError> {
        let value = (self.read)(contents)
            .map_err(|cause| format!("in the window from {start}: {cause}"))?;
        self.counts[0] += 1;
        match self.open {
            Open::Windows(windows) => windows.insert(editor, key, &start, &value)?,
            Open::Panes(panes, timers) => {
                panes.insert(editor, key, &(start, start), &value)?;
                timers.set_timer(editor, key, Timestamp::from_millis(end))?;
            }
        }
        Ok(())
    }

    fn end_list(&mut self, editor: &mut Editor) -> Result<(), BoxError> {
        self.list.take().map_or(Ok(()), |(key, window, items)| {
            self.put(&key, window, &Value::List(items), editor)
        })
    }
}

impl<K: Data, V: Data> Taker for Windows<K, V> {
    fn take(
        &mut self,
        entry: &mut Entry,
        _: Option<Timestamp>,
        editor: &mut Editor,
    ) -> Result<(), BoxError> {
        if entry.is_first {
            self.end_list(editor)
                .map_err(|cause| format!("the list before this entry: {cause}"))?;
        }
        let window = self.windows.of(entry)?;
        if entry.state != self.contents {
            let time: i64 = entry.value.to()?;
            self.counts[1] += 1;
            if Some(entry.state) != self.timers {
                let cause = "it has a timer in the other kind of time; either `by_processing_time` is wrong, or";
                return Err(format!("{cause} {OTHER_TRIGGER}").into());
            } else if time != window.1 - 1 {
                return Err(format!(
                    "its window from {} has a timer at {time}, so {OTHER_TRIGGER}",
                    window.0
                )
                .into());
            }
        } else if self.holds_lists {
            let list = match &mut self.list {
                Some(list) => list,
                none => none.insert((self.keys.of(entry)?, window, Vec::new())),
            };
            list.2.push(replace(&mut entry.value, Value::Null));
        } else {
            self.put(&self.keys.of(entry)?, window, &entry.value, editor)?;
        }
        Ok(())
    }

    fn finish(&mut self, editor: &mut Editor) -> Result<(), BoxError> {
        self.end_list(editor)?;
        match self.counts {
            [windows, timers] if windows == timers => Ok(()),
            [windows, timers] => {
                Err(format!("{windows} windows have {timers} timers, so {OTHER_TRIGGER}").into())
            }
        }
    }
}
