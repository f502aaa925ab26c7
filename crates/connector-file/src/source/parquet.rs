//! Reads one worker's row groups of one Parquet file.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use holdpoint_formats::{ReadOptions, Rows, Wanted};
use holdpoint_parquet::{Fetch, ReadError, Reader, Scan};

use super::content::{Mark, read_at};
use super::cursor::Turn;
use super::plan::{Output, Plan};
use super::position::FilePosition;
use super::ranges::{Done, Share};
use crate::input::{MARK_BYTES, Problem, name_of};

fn problem(error: ReadError) -> Problem {
    match error {
        ReadError::Fetch(error) => Problem::Io(error),
        ReadError::Refused(refusal) => refusal.into(),
        ReadError::Cut => {
            Problem::Cut("it does not end as Parquet does, so it is cut short or is not Parquet")
        }
    }
}

/// The batches of a share of a file, wherever that lies.
pub(super) struct Batches {
    reader: Reader,
    waiting: VecDeque<Range<u64>>,
    /// With the number of its next row.
    scan: Option<(Scan, u64)>,
}

impl Batches {
    pub(super) fn open(
        (size, fetch): (u64, Fetch),
        (wanted, options): (&Wanted, &ReadOptions),
        share: Share,
        done: &Done,
    ) -> Result<Self, Problem> {
        let reader = Reader::open(size, fetch, wanted, options).map_err(problem)?;
        Ok(Self {
            waiting: share.rows_left(reader.groups(), done, size).into(),
            reader,
            scan: None,
        })
    }

    /// How many rows the whole file has.
    pub(super) fn total(&self) -> u64 {
        self.reader.groups().last().map_or(0, |group| group.end)
    }

    pub(super) fn rows(&self) -> Rows {
        self.reader.rows()
    }

    /// Replaces `rows` with the next ones, and gives the number of the first.
    pub(super) fn fill(&mut self, rows: &mut Rows) -> Result<Option<u64>, Problem> {
        loop {
            if let Some((scan, next)) = &mut self.scan {
                scan.fill(rows).map_err(problem)?;
                if !rows.is_empty() {
                    return Ok(Some(std::mem::replace(next, *next + rows.len() as u64)));
                }
            }
            let Some(group) = self.waiting.pop_front() else { return Ok(None) };
            self.scan = Some((self.reader.scan(group.clone()).map_err(problem)?, group.start));
        }
    }
}

pub(super) struct ParquetCursor {
    batches: Batches,
    rows: Rows,
    /// The number of the first of `rows`, and how many of them have been pushed.
    first: u64,
    pushed: usize,
    /// The file's first and last bytes. The last tell of every column and row group.
    marks: [Mark; 2],
}

impl ParquetCursor {
    pub(super) fn open<T>(
        file: File,
        size: u64,
        plan: &Plan<T>,
        share: Share,
        position: &FilePosition,
    ) -> Result<Self, Problem> {
        if !position.matches(&file)? {
            return Err(Problem::Changed);
        }
        let marks = [Mark::read(&file, size.min(MARK_BYTES as u64))?, Mark::read(&file, size)?];
        let fetch = move |Range { start, end }| match read_at(&file, start, end - start)? {
            bytes if bytes.len() as u64 == end - start => Ok(bytes.into()),
            _ => Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "it was truncated while it was being read",
            )),
        };
        let batches = Batches::open(
            (size, Box::new(fetch)),
            (&plan.wanted, &plan.options),
            share,
            &position.done,
        )?;
        Ok(Self { rows: batches.rows(), batches, first: 0, pushed: 0, marks })
    }

    /// Pushes the next rows, and notes them in `position`, even if it then fails.
    pub(super) fn read<T>(
        &mut self,
        plan: &Plan<T>,
        position: &mut FilePosition,
        path: &Path,
        out: &mut impl Output<T>,
    ) -> Result<Turn, Problem> {
        position.rows = Some(self.batches.total());
        self.marks.into_iter().for_each(|mark| mark.add_to(&mut position.marks));
        while out.wanted() > 0 {
            if self.pushed == self.rows.len() {
                self.pushed = 0;
                self.rows.clear();
                let Some(first) = self.batches.fill(&mut self.rows)? else {
                    return Ok(Turn::Drained);
                };
                self.first = first;
            }
            let pushed = (self.pushed..self.rows.len()).take(out.wanted()).try_for_each(|place| {
                out.push(plan.record(&self.rows.get(place), || {
                    (name_of(path), self.first + place as u64 + 1)
                })?);
                self.pushed += 1;
                Ok(())
            });
            position.done.add(self.first..self.first + self.pushed as u64);
            pushed.map_err(Problem::BadRow)?;
        }
        Ok(Turn::More)
    }

    /// Roughly how much of `bytes` is left.
    pub(super) fn left_of(&self, bytes: u64) -> u64 {
        let done = (self.first + self.pushed as u64) as f64 / self.batches.total().max(1) as f64;
        (bytes as f64 * (1.0 - done)) as u64
    }
}
