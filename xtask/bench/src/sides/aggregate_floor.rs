//! The floor for `aggregate`: two threads, no engine, no checkpoints, and a parser that knows the
//! one layout of the generated events. Each thread totals half of the file in a table of its own.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{BuildHasherDefault, Hasher};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::run::Run;

const CHUNK_BYTES: usize = 128 << 10;
/// Longer than any event.
const SLACK_BYTES: usize = 128;

/// A count and a sum for each user, whose name is packed into an integer.
type Totals = HashMap<u64, (u64, u64), BuildHasherDefault<Multiply>>;

#[derive(Default)]
struct Multiply(u64);

impl Hasher for Multiply {
    fn write(&mut self, _: &[u8]) {
        unreachable!("keys are integers");
    }

    fn write_u64(&mut self, key: u64) {
        let wide = u128::from(key) * 0x9E37_79B9_7F4A_7C15;
        self.0 = (wide >> 64) as u64 ^ wide as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let (input, output) = (File::open(run.path("input")?)?, run.path("output")?);
    let started = Instant::now();
    let size = input.metadata()?.len();
    let mut around = [0; SLACK_BYTES];
    input.read_at(&mut around, size / 2)?;
    let line_end = around.iter().position(|&byte| byte == b'\n').context("no events")?;
    let middle = size / 2 + line_end as u64 + 1;
    let (first, second) = thread::scope(|scope| {
        let second = scope.spawn(|| total(&input, middle..size));
        (total(&input, 0..middle), second.join().expect("totalling does not panic"))
    });
    let mut totals = first?;
    for (user, (count, sum)) in second? {
        let both = totals.entry(user).or_default();
        *both = (both.0 + count, both.1 + sum);
    }

    fs::create_dir_all(&output)?;
    let mut file = BufWriter::new(File::create(output.join("part.jsonl"))?);
    for (user, (count, sum)) in &totals {
        let name = user.to_le_bytes();
        let name = str::from_utf8(&name)?.trim_end_matches('\0');
        writeln!(file, r#"{{"key":"{name}","count":{count},"sum":{sum}}}"#)?;
    }
    file.into_inner()?.sync_all()?;
    let rows: u64 = totals.values().map(|(count, _)| count).sum();
    run.put("job_records_per_s", rows as f64 / started.elapsed().as_secs_f64());
    Ok(())
}

fn total(file: &File, Range { mut start, end }: Range<u64>) -> Result<Totals> {
    let (mut totals, mut buffer) = (Totals::default(), vec![0; CHUNK_BYTES]);
    while start < end {
        let chunk = &mut buffer[..CHUNK_BYTES.min((end - start) as usize)];
        file.read_exact_at(chunk, start)?;
        let whole = chunk.iter().rposition(|&byte| byte == b'\n').context("no line end")? + 1;
        let mut rest = &chunk[..whole];
        while !rest.is_empty() {
            let (user, amount) = event(&mut rest).context("a line is not a generated event")?;
            let (count, sum) = totals.entry(user).or_default();
            (*count, *sum) = (*count + 1, *sum + amount);
        }
        start += whole as u64;
    }
    Ok(totals)
}

/// Takes `{"ts":1700000000000,"user":"u17","amount":5}`, with a name of up to eight bytes.
#[inline]
fn event(bytes: &mut &[u8]) -> Option<(u64, u64)> {
    let rest = bytes.strip_prefix(br#"{"ts":"#)?.get(13..)?.strip_prefix(br#","user":""#)?;
    let word = u64::from_le_bytes(*rest.first_chunk()?);
    let others = word ^ 0x2222_2222_2222_2222;
    let quotes = others.wrapping_sub(0x0101_0101_0101_0101) & !others & 0x8080_8080_8080_8080;
    let length = quotes.trailing_zeros() / 8;
    let user = word & u64::MAX.unbounded_shr(64 - 8 * length);
    let mut rest = rest[length as usize..].strip_prefix(br#"","amount":"#)?;
    let mut amount = 0;
    while let [digit @ b'0'..=b'9', more @ ..] = rest {
        (amount, rest) = (amount * 10 + u64::from(digit - b'0'), more);
    }
    *bytes = rest.strip_prefix(b"}\n")?;
    Some((user, amount))
}
