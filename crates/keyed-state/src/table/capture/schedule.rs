use holdpoint_codec::Span;
use holdpoint_state_files::ResumedState;

/// How many bytes are rewritten for each byte of changes. Storage settles near `1 + 1 / RATE` times
/// the live state, and a checkpoint costs `1 + RATE` times its changes.
const RATE: f64 = 1.25;
/// The least share of the range that is rewritten at once, which bounds the list of floors.
const LEAST_SHARE: f64 = 1.0 / 256.0;
/// What any checkpoint with a change is taken to cost, which bounds the number of blocks.
const LEAST_CHANGE_BYTES: u64 = 256;

/// Decides which part of a worker's range each checkpoint rewrites, so that old files fall out of
/// use as fast as new ones come.
#[derive(Debug)]
pub(super) struct RewriteSchedule {
    span: Span,
    /// Where the next rewrite starts.
    next: u64,
    /// The share of the range that the changes so far call for, and that is not yet rewritten.
    pub(super) due: f64,
    /// The size of the state before compression, as the last turn measured it.
    pub(super) live_bytes: u64,
    /// How many positions and bytes the current turn through the range has rewritten.
    turn: (u64, u64),
}

impl RewriteSchedule {
    pub(super) fn new(span: Span) -> Self {
        Self { span, next: span.start, due: 0.0, live_bytes: 0, turn: (0, 0) }
    }

    pub(super) fn resume(&mut self, saved: &ResumedState) {
        (self.next, self.due) = (saved.stalest_position, saved.rewrite_due);
        self.live_bytes = saved.live_bytes;
    }

    /// A removal costs few bytes but frees many, so it is counted in keys.
    pub(super) fn note_removals(&mut self, removed_keys: u64, keys: u64) {
        self.due += RATE * removed_keys as f64 / (removed_keys + keys).max(1) as f64;
    }

    /// Takes account of a finished snapshot.
    pub(super) fn note_snapshot(
        &mut self,
        rewritten: Span,
        rewritten_bytes: u64,
        change_bytes: u64,
    ) {
        if rewritten.start == self.span.start && !rewritten.is_empty() {
            self.turn = (0, 0);
        }
        self.turn = (self.turn.0 + rewritten.len(), self.turn.1 + rewritten_bytes);
        let (positions, bytes) = self.turn;
        self.live_bytes =
            if positions >= self.span.len() { bytes } else { self.live_bytes.max(bytes) };
        if change_bytes > 0 {
            let change_bytes = change_bytes.max(LEAST_CHANGE_BYTES);
            self.due += RATE * change_bytes as f64 / self.live_bytes.max(1) as f64;
        }
    }

    /// The span to rewrite now, which may be empty.
    pub(super) fn take(&mut self, all: bool) -> Span {
        if all || self.due >= 1.0 {
            (self.next, self.due) = (self.span.start, 0.0);
            return self.span;
        }
        if self.due < LEAST_SHARE {
            return Span::default();
        }
        let length = (self.due * self.span.len() as f64).ceil() as u64;
        let span = Span { start: self.next, end: (self.next + length).min(self.span.end) };
        self.due = (self.due - span.len() as f64 / self.span.len() as f64).max(0.0);
        self.next = if span.end == self.span.end { self.span.start } else { span.end };
        span
    }
}
