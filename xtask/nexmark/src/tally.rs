//! Where a query's rows end: a count of the final result, and the sum of its digests.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use std::{fs, io};

use holdpoint::{BoxError, Operator, Output};
use parking_lot::Mutex;

use crate::row::{Effect, Row};

#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) rows: u64,
    pub(crate) sum: u64,
    /// When the last worker had its last row.
    pub(crate) finished: Option<Instant>,
}

impl Totals {
    fn add(&mut self, rows: u64, sum: u64) {
        self.rows += rows;
        self.sum = self.sum.wrapping_add(sum);
    }

    /// Takes each line of the folder's visible files as a row.
    pub(crate) fn add_lines(&mut self, folder: &Path) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(b"part-") {
                let text = fs::read_to_string(entry.path())?;
                text.lines().for_each(|line| self.add(1, Row::new().text(line).digest()));
            }
        }
        Ok(())
    }
}

/// One worker's share. It stands for a table outside the job, so it is in no checkpoint.
pub(crate) struct Tally {
    own: Totals,
    by_key: HashMap<u64, u64, BuildHasherDefault<AlreadyMixed>>,
    shared: Arc<Mutex<Totals>>,
}

impl Tally {
    pub(crate) fn new(shared: Arc<Mutex<Totals>>) -> Self {
        Self { own: Totals::default(), by_key: HashMap::default(), shared }
    }
}

impl Operator<Row> for Tally {
    type Output = ();

    #[inline]
    fn process(&mut self, row: Row, _: &mut Output<()>) -> Result<(), BoxError> {
        let digest = row.digest();
        match row.effect {
            Effect::Add(times) => self.own.add(times, digest.wrapping_mul(times)),
            Effect::Replace(key) => match self.by_key.insert(key, digest) {
                Some(old) => self.own.add(0, digest.wrapping_sub(old)),
                None => self.own.add(1, digest),
            },
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut Output<()>) -> Result<(), BoxError> {
        let mut shared = self.shared.lock();
        shared.add(self.own.rows, self.own.sum);
        shared.finished = Some(Instant::now());
        Ok(())
    }
}

#[derive(Default)]
struct AlreadyMixed(u64);

impl Hasher for AlreadyMixed {
    fn write(&mut self, _: &[u8]) {
        unreachable!("a key is one u64");
    }

    fn write_u64(&mut self, key: u64) {
        self.0 = key;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
