//! The JSON Lines events that `aggregate` reads, and the check of the totals that it writes.
//!
//! Line `i` is `{"ts":T,"user":"uU","amount":A}`: `T` is 1,700,000,000,000 + `i` plus a jitter of up
//! to 15 ms, `U` is uniform below the number of keys, and `A` is uniform from 1 to 1,000.

use std::collections::HashMap;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use sha3::Shake128;
use sha3::digest::{ExtendableOutput, Update, XofReader};

const START_MS: u64 = 1_700_000_000_000;
/// The events that one hash's output decides.
const BLOCK: u64 = 65_536;

struct Event {
    ts: u64,
    user: usize,
    amount: u64,
}

fn generate(lines: Range<u64>, keys: usize) -> impl Iterator<Item = Event> {
    let (start, end) = (lines.start, lines.end);
    let blocks = (start - start % BLOCK..end).step_by(BLOCK as usize);
    let events = blocks.flat_map(move |first| {
        let mut noise = Shake128::default().chain(format!("1:{first}")).finalize_xof();
        (first..end.min(first + BLOCK)).map(move |line| {
            let mut word = [0; 8];
            noise.read(&mut word);
            let word = u64::from_le_bytes(word);
            let (user, amount) =
                ((word >> 24) as usize % keys, ((word >> 4) & 0xF_FFFF) % 1000 + 1);
            Event { ts: START_MS + line + (word & 15), user, amount }
        })
    });
    events.skip((start % BLOCK) as usize)
}

pub(crate) fn write(lines: Range<u64>, keys: usize, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 20, out);
    for Event { ts, user, amount } in generate(lines, keys) {
        writeln!(out, r#"{{"ts":{ts},"user":"u{user}","amount":{amount}}}"#)?;
    }
    out.flush()
}

/// Like [`write()`], with each event's user and a tab before it.
pub(crate) fn write_keyed(lines: Range<u64>, keys: usize, mut out: impl Write) -> io::Result<()> {
    generate(lines, keys).try_for_each(|Event { ts, user, amount }| {
        writeln!(out, "u{user}\t{{\"ts\":{ts},\"user\":\"u{user}\",\"amount\":{amount}}}")
    })
}

/// Checks an output that has each user's totals after each of that user's events.
pub(crate) struct Updates {
    totals: Vec<(u64, u64)>,
    first_wrong: Option<String>,
}

impl Updates {
    pub(crate) fn new(keys: usize) -> Self {
        Self { totals: vec![(0, 0); keys], first_wrong: None }
    }

    pub(crate) fn note(&mut self, key: &str, line: &str) {
        let row = serde_json::from_str::<Row>(line).ok().filter(|row| row.key == key);
        let last =
            key.strip_prefix('u').and_then(|user| self.totals.get_mut(user.parse::<usize>().ok()?));
        match (row, last) {
            (Some(row), Some(last)) if row.count == last.0 + 1 => *last = (row.count, row.sum),
            _ => self.first_wrong = self.first_wrong.take().or_else(|| Some(line.to_owned())),
        }
    }

    /// Fails unless each user's counts went from 1 up in order, and ended in the right totals.
    pub(crate) fn check(self, count: u64) -> Result<()> {
        ensure!(self.first_wrong.is_none(), "{:?} is out of turn", self.first_wrong);
        ensure!(self.totals == totals(count, self.totals.len()), "the last totals differ");
        Ok(())
    }
}

/// Each user's count and sum.
fn totals(count: u64, keys: usize) -> Vec<(u64, u64)> {
    let mut totals = vec![(0, 0); keys];
    for Event { user, amount, .. } in generate(0..count, keys) {
        totals[user] = (totals[user].0 + 1, totals[user].1 + amount);
    }
    totals
}

#[derive(Deserialize)]
struct Row {
    #[serde(alias = "user")]
    key: String,
    count: u64,
    sum: u64,
}

/// Fails unless the visible files of `output` hold each user once, with the right count and sum.
pub(crate) fn check_totals(count: u64, keys: usize, output: &Path) -> Result<()> {
    let seen = totals(count, keys).into_iter().enumerate().filter(|(_, (count, _))| *count > 0);
    let mut expected: HashMap<_, _> =
        seen.map(|(user, total)| (format!("u{user}"), total)).collect();
    for entry in fs::read_dir(output)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        for line in fs::read_to_string(entry.path())?.lines() {
            let row: Row = serde_json::from_str(line).with_context(|| format!("bad row {line}"))?;
            let right = expected.remove(&row.key);
            ensure!(right == Some((row.count, row.sum)), "{line} should be {right:?}");
        }
    }
    ensure!(expected.is_empty(), "{} users are missing from the output", expected.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_never_change_however_they_are_split() {
        let mut bytes = Vec::new();
        write(0..1234, 1000, &mut bytes).unwrap();
        write(1234..70_000, 1000, &mut bytes).unwrap();
        let mut digest = [0; 8];
        Shake128::digest_xof(&bytes, &mut digest);
        assert_eq!(format!("{:016x}", u64::from_be_bytes(digest)), "5419516d55716dfd");
    }

    #[test]
    fn wrong_repeated_and_missing_totals_are_caught() {
        let sum: u64 = generate(0..3, 1).map(|event| event.amount).sum();
        let row = |count| format!("{{\"key\":\"u0\",\"count\":{count},\"sum\":{sum}}}\n");
        let passes = |text: &str| {
            let output = tempfile::tempdir().unwrap();
            fs::write(output.path().join("part-0.jsonl"), text).unwrap();
            fs::write(output.path().join(".staged"), row(3)).unwrap();
            check_totals(3, 1, output.path()).is_ok()
        };
        assert!(passes(&row(3)));
        assert!(!passes(&row(2)) && !passes(&row(3).repeat(2)) && !passes(""));

        let updates_pass = |counts: &[u64]| {
            let mut updates = Updates::new(1);
            counts.iter().for_each(|count| updates.note("u0", &row(*count)));
            updates.check(3).is_ok()
        };
        assert!(updates_pass(&[1, 2, 3]));
        assert!(!updates_pass(&[1, 2]) && !updates_pass(&[1, 2, 2, 3]) && !updates_pass(&[1, 3]));
    }
}
