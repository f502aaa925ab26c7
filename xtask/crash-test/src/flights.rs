use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// A table without quotes, read without any of holdpoint's code.
pub(crate) struct Flights {
    pub(crate) path: PathBuf,
    pub(crate) header: String,
    pub(crate) rows: Vec<String>,
}

impl Flights {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text =
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut lines = text.lines().map(str::to_owned);
        let header = lines.next().context("the input is empty")?;
        Ok(Self { path: path.to_owned(), header, rows: lines.collect() })
    }

    pub(crate) fn column(&self, name: &str) -> Result<usize> {
        let place = self.header.split(',').position(|column| column == name);
        place.with_context(|| format!("the input has no column {name}"))
    }

    /// Writes a copy to `folder` in which `column` has 8 MB of keys that do not compress. Each comes
    /// twice, half the file apart.
    pub(crate) fn lengthen(&self, folder: &Path, column: usize) -> Result<Self> {
        let keys = self.rows.len().div_ceil(2);
        let lengthen = |(place, row): (usize, &String)| {
            let mut random = fastrand::Rng::with_seed((place % keys) as u64);
            let key = String::from_iter((0..8_000_000 / keys).map(|_| random.alphabetic()));
            let mut cells: Vec<&str> = row.split(',').collect();
            cells[column] = &key;
            cells.join(",")
        };
        self.write(folder, "long-keys.csv", self.rows.iter().enumerate().map(lengthen).collect())
    }

    fn write(&self, folder: &Path, name: &str, rows: Vec<String>) -> Result<Self> {
        let path = folder.canonicalize()?.join(name);
        fs::write(&path, format!("{}\n{}\n", self.header, rows.join("\n")))?;
        Ok(Self { path, header: self.header.clone(), rows })
    }

    /// Deals the rows out to three files in `folder`, and spoils `column` in a few.
    pub(crate) fn scatter(&self, folder: &Path, column: usize) -> Result<Vec<Self>> {
        let spoil = |(place, row): (usize, &String)| {
            let mut cells: Vec<&str> = row.split(',').collect();
            if place % 97 == 0 {
                cells[column] = "spoilt";
            }
            cells.join(",")
        };
        let file = |first: usize| {
            let rows: Vec<_> =
                self.rows.iter().enumerate().skip(first).step_by(3).map(spoil).collect();
            self.write(folder, &format!("flights-{first}.csv"), rows)
        };
        (0..3).map(file).collect()
    }
}
