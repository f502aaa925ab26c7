//! One file that a worker reads, open or not.

use std::fs::File;
use std::io::{self, Seek};
use std::time::Instant;

use encoding_rs::Encoding;
use holdpoint_formats::{Parser, Refusal, is_parquet};

use super::cursor::{Cursor, Turn};
#[cfg(feature = "parquet")]
use super::parquet::ParquetCursor;
use super::plan::{Output, Plan};
use super::position::{FilePosition, has_parquet};
use super::presence::{Place, Presence};
use super::ranges::{Done, Share};
use crate::input::{Listed, Problem, Unplaced, Window};
use crate::{InputError, Setting};

const NO_LINE_END: &str = "its last row has no line end, or an open quote";

pub(super) enum Open {
    Text(Box<Cursor>),
    #[cfg(feature = "parquet")]
    Parquet(Box<ParquetCursor>),
}

pub(super) struct Tracked<I> {
    pub(super) position: FilePosition,
    /// As it was last seen.
    pub(super) file: Listed,
    pub(super) presence: Presence,
    /// Its id in the job, once it is declared.
    pub(super) input: Option<I>,
    /// Whether it has been read as far as it went when it was last listed.
    pub(super) is_drained: bool,
    /// Why the end of a followed file could not be read.
    pub(super) unfinished: Option<&'static str>,
    pub(super) cursor: Option<Open>,
    share: Share,
    /// How many of its bytes are this worker's, and how many of those are left.
    pub(super) share_bytes: u64,
    pub(super) left_bytes: u64,
}

impl<I> Tracked<I> {
    pub(super) fn new(position: FilePosition, file: Listed, presence: Presence) -> Self {
        let mut tracked = Self {
            position,
            file,
            presence,
            input: None,
            is_drained: false,
            unfinished: None,
            cursor: None,
            share: Share::WHOLE,
            share_bytes: 0,
            left_bytes: 0,
        };
        tracked.look_again();
        tracked
    }

    /// Takes note of a file that holds what was read.
    pub(super) fn seen(&mut self, file: Listed, now: Instant) {
        if file == self.file {
            return;
        }
        if file.id != self.file.id {
            (self.cursor, self.presence.handle) = (None, None);
        }
        if file.path != self.file.path || !self.position.has_marks() {
            self.presence.stirred_at = now;
        }
        self.position.found_at(&file);
        (self.file, self.presence.changed_at, self.presence.is_final) = (file, now, false);
        self.look_again();
    }

    /// Has the file read on, unless its position shows that nothing is left.
    pub(super) fn look_again(&mut self) {
        // Even Parquet without rows has a footer, so opening this one will say that it is cut.
        let is_empty = self.file.size == 0 && !is_parquet(&self.file.path, &[]);
        let is_known = self.position.has_marks() || self.position.skipped.is_some() || is_empty;
        (self.is_drained, self.unfinished) = (is_known && self.position.is_complete(), None);
        self.measure();
    }

    pub(super) fn set_share(&mut self, share: Share) {
        self.share = share;
        self.measure();
    }

    /// Whether the job counts it among its inputs.
    pub(super) fn is_input(&self) -> bool {
        self.position.skipped.is_none() && !matches!(self.presence.place, Place::Gone(_))
    }

    pub(super) fn has_rows_to_read(&self) -> bool {
        !self.is_drained && !self.presence.waits && self.presence.is_there()
    }

    fn measure(&mut self) {
        self.share_bytes = self.share.bytes_left(&Done::default(), self.file.size);
        self.left_bytes = match self.position.decoded {
            _ if self.is_drained => 0,
            true => self.share_bytes,
            false => self.share.bytes_left(&self.position.done, self.file.size),
        };
    }

    /// Whether it is cheap to open again, or has to be: a compressed file is read up to its end,
    /// and a short one has yet to show how it spells its values.
    pub(super) fn is_better_closed(&self) -> bool {
        let Some(Open::Text(cursor)) = &self.cursor else { return true };
        cursor.window.is_compressed() || cursor.window.offset() < Parser::SAMPLE_BYTES as u64
    }

    /// Reads for one turn.
    pub(super) fn read<T>(
        &mut self,
        plan: &Plan<T>,
        out: &mut impl Output<T>,
    ) -> Result<(), InputError> {
        let turn = match self.turn(plan, out) {
            // The next listing shows what became of the file.
            Err(problem @ (Problem::Cut(_) | Problem::Changed)) if plan.inputs.follow => {
                self.cursor = None;
                match problem {
                    Problem::Cut(cause) => self.unfinished = Some(cause),
                    _ => self.file.forget_time(),
                }
                Turn::Drained
            }
            other => other.map_err(|problem| problem.of(&self.file.path))?,
        };
        if turn == Turn::Drained {
            (self.is_drained, self.left_bytes) = (true, 0);
        }
        Ok(())
    }

    fn turn<T>(&mut self, plan: &Plan<T>, out: &mut impl Output<T>) -> Result<Turn, Problem> {
        if self.cursor.is_none() {
            self.cursor = self.open(plan)?;
        }
        let cursor = match &mut self.cursor {
            None => return Ok(Turn::Drained),
            Some(Open::Text(cursor)) => cursor,
            #[cfg(feature = "parquet")]
            Some(Open::Parquet(cursor)) => {
                let turn = cursor.read(plan, &mut self.position, &self.file.path, out);
                self.left_bytes = cursor.left_of(self.share_bytes);
                return turn;
            }
        };
        let before = cursor.read_bytes;
        let turn = cursor.read(plan, self.share, &mut self.position, &self.file.path, out);
        let mut file = cursor.window.file();
        self.left_bytes = match cursor.window.is_decoded() {
            true => self.file.size.saturating_sub(file.stream_position()?),
            false => self.left_bytes.saturating_sub(cursor.read_bytes - before),
        };
        // Workers that saw two sizes would leave rows out, and a last row may be half written.
        if !plan.inputs.follow
            && (cursor.is_last || !matches!(turn, Ok(Turn::More)))
            && file.metadata()?.len() != self.file.size
        {
            let refusal = Refusal::new("its size changed while it was being read");
            return Err(refusal.without(Setting::Follow).into());
        }
        self.position.drained = matches!(turn, Ok(Turn::Drained))
            && self.share.is_whole()
            && cursor.window.unread().is_empty();
        if plan.inputs.follow {
            let rest = cursor.window.unread();
            self.unfinished = (!rest.trim_ascii().is_empty()).then_some(NO_LINE_END);
            if !cursor.window.is_decoded() {
                // It may have grown since it was listed, and must not seem complete if it now goes.
                let end = cursor.window.offset() + rest.len() as u64;
                self.position.size = self.position.size.max(end);
            }
        }
        turn
    }

    fn open<T>(&mut self, plan: &Plan<T>) -> Result<Option<Open>, Problem> {
        let file = self.open_file()?.ok_or(Problem::Changed)?;
        let (path, follow) = (&self.file.path, plan.inputs.follow && !self.presence.is_final);
        if has_parquet(&file, path)? {
            #[cfg(not(feature = "parquet"))]
            return Err(crate::source::no_parquet());
            #[cfg(feature = "parquet")]
            return ParquetCursor::open(file, self.file.size, plan, self.share, &self.position)
                .map(|cursor| Some(Open::Parquet(Box::new(cursor))));
        }
        let Some(cursor) = Cursor::open(file, path, &plan.wanted, &plan.options, follow)? else {
            let has_text = self.file.size > 0 && !self.position.packed;
            self.unfinished = (follow && has_text).then_some(NO_LINE_END);
            return if self.position.done.is_empty() { Ok(None) } else { Err(Problem::Changed) };
        };
        // Only the content that a listing saw is known not to be a copy.
        let is_unchecked = plan.inputs.follow
            && !self.position.has_marks()
            && self.presence.place != Place::Held
            && cursor.first_row != self.position.first_row;
        if is_unchecked || !self.position.matches(cursor.window.file())? {
            return Err(Problem::Changed);
        }
        if cursor.window.is_decoded() && !self.share.is_whole() {
            if !self.share.is_first() {
                self.share_bytes = 0;
                return Ok(None);
            }
            self.set_share(Share::WHOLE);
        }
        let encoding = cursor.window.encoding();
        if self.position.encoding() != encoding.name() {
            if self.position.is_complete() {
                return Ok(None);
            }
            self.check_new_encoding(encoding, plan)?;
        }
        Ok(Some(Open::Text(Box::new(cursor))))
    }

    fn open_file(&self) -> io::Result<Option<File>> {
        self.presence
            .handle
            .as_ref()
            .map_or_else(|| self.file.open(), |it| it.try_clone().map(Some))
    }

    /// Offsets count converted bytes, so under another encoding only those within ASCII still hold.
    fn check_new_encoding<T>(&self, now: &'static Encoding, plan: &Plan<T>) -> Result<(), Problem> {
        let (before, end) =
            (self.position.encoding(), self.position.done.row_start_up_to(u64::MAX));
        if end == 0 {
            return Ok(());
        }
        let file = self.file.open()?.ok_or(Problem::Changed)?;
        if Encoding::for_label(before.as_bytes()).is_some_and(Encoding::is_ascii_compatible)
            && now.is_ascii_compatible()
            && Window::open(file, &plan.options, plan.inputs.follow)?.is_ascii_up_to(end)?
        {
            return Ok(());
        }
        let cause = format!(
            "a part of it was read as {before}, so it cannot go on as {}; keep the earlier \
             encoding, or start the job afresh",
            now.name()
        );
        Err(Refusal::new(cause).into())
    }
}
