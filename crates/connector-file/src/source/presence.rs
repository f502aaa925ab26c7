//! Where a known file is, and what has lately happened to it.

use std::fs::File;
use std::time::{Duration, Instant};

/// A rotation has several steps, and a writer takes a moment to reopen its log. A file that has not
/// changed for so long is taken to be past all that.
pub(super) const QUIET: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// Among the inputs.
    Listed,
    /// Under a name that the inputs do not cover, as a rotated log is.
    Outside,
    /// Under no known name, but still open.
    Held,
    /// Out of reach, and being looked for.
    Lost,
    /// Read, and remembered only in case it comes back. So many files had gone once it had.
    Gone(usize),
}

/// What it means if a file that is lost stays so.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Loss {
    #[default]
    Deleted,
    /// Nobody saw its end.
    WhileDown,
    /// A new file has its name.
    Recreated,
    /// The file that has its name may repeat its rows, or stand where unread ones were.
    Replaced,
    /// Its rows are in another file.
    Harmless,
}

#[derive(Debug)]
pub(super) struct Presence {
    pub(super) place: Place,
    /// Keeps a followed file within reach when it is moved or deleted.
    pub(super) handle: Option<File>,
    pub(super) changed_at: Instant,
    /// When it last did more than grow: then its neighbours may have been rotated too.
    pub(super) stirred_at: Instant,
    /// Whether it is held and has no name left.
    pub(super) is_deleted: bool,
    /// Whether it will not grow, so that its last row needs no line end.
    pub(super) is_final: bool,
    /// Whether it is lost because its bytes were overwritten.
    pub(super) is_truncated: bool,
    pub(super) loss: Loss,
    /// Whether it is not to be read yet, because it may turn out to continue another file.
    pub(super) waits: bool,
    /// Whether it was among the inputs at the job's first start, where every file counts.
    pub(super) is_from_start: bool,
    /// Whether a warning has told of its unfinished end, and of a file that may be its old one.
    pub(super) has_warned: bool,
    pub(super) has_doubted: bool,
}

impl Presence {
    pub(super) fn new(place: Place, now: Instant) -> Self {
        Self {
            place,
            handle: None,
            changed_at: now,
            stirred_at: now,
            is_deleted: false,
            is_final: false,
            is_truncated: false,
            loss: Loss::default(),
            waits: false,
            is_from_start: false,
            has_warned: false,
            has_doubted: false,
        }
    }

    /// Notes that the file has a name.
    pub(super) fn found(&mut self, place: Place) {
        (self.place, self.loss) = (place, Loss::default());
        (self.is_deleted, self.is_truncated) = (false, false);
    }

    pub(super) fn has_name(&self) -> bool {
        matches!(self.place, Place::Listed | Place::Outside)
    }

    pub(super) fn is_there(&self) -> bool {
        self.has_name() || self.place == Place::Held
    }

    pub(super) fn is_missing(&self) -> bool {
        matches!(self.place, Place::Held | Place::Lost)
    }

    pub(super) fn is_quiet(&self, now: Instant) -> bool {
        now >= self.changed_at + QUIET
    }

    pub(super) fn is_stirred(&self, now: Instant) -> bool {
        now <= self.stirred_at + QUIET || self.place == Place::Lost && self.loss != Loss::Harmless
    }
}
