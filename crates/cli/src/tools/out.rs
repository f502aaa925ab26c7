//! Standard output: lines and tables for people, JSON for scripts. It has no colour.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use anyhow::Context;
use indicatif::DecimalBytes;
use serde::Serialize;

use crate::text;

const CANNOT_WRITE: &str = "cannot write to standard output";

pub(crate) struct Out(BufWriter<StdoutLock<'static>>);

/// Runs `write`. A reader that has had enough, as `head` does, is no error.
pub(crate) fn print(write: impl FnOnce(&mut Out) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut out = Out(BufWriter::with_capacity(64 << 10, io::stdout().lock()));
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match write(&mut out).and_then(|()| out.0.flush().context(CANNOT_WRITE)) {
        Err(error) if error.downcast_ref().is_some_and(is_closed) => Ok(()),
        result => result,
    }
}

impl Out {
    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        self.0.write_all(bytes).context(CANNOT_WRITE)
    }

    pub(crate) fn line(&mut self, line: impl Display) -> anyhow::Result<()> {
        writeln!(self.0, "{}", text::visible(&line.to_string())).context(CANNOT_WRITE)
    }

    pub(crate) fn json(&mut self, value: &impl Serialize) -> anyhow::Result<()> {
        writeln!(self.0, "{}", text::json(value)?).context(CANNOT_WRITE)
    }

    /// A heading that starts with `>` marks a column that is aligned to the right.
    pub(crate) fn table<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> anyhow::Result<()> {
        let mut all = vec![headings.map(|heading| heading.trim_start_matches('>').to_owned())];
        all.extend(rows.into_iter().map(|row| row.map(|cell| text::visible(&cell))));
        let widest = |at: usize| all.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
        let widths: [usize; N] = std::array::from_fn(widest);
        for row in &all {
            let cells = row.iter().zip(widths).zip(headings).map(|((cell, width), heading)| {
                let gap = " ".repeat(width - cell.chars().count());
                if heading.starts_with('>') { gap + cell } else { format!("{cell}{gap}") }
            });
            self.line(cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}

pub(crate) fn size(bytes: u64) -> String {
    DecimalBytes(bytes).to_string()
}

pub(crate) fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
