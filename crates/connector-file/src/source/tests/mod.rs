//! Drives readers by hand, so that a test decides where each checkpoint and crash falls.

mod csv;
mod follow;
mod json;
mod moves;
mod properties;
mod releases;
mod resume;
mod rotation;
mod rotations;
mod typed;

use std::cell::RefCell;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::files::{Files, Next, Seat};
use super::plan::Output;
use super::position::FilePosition;
use super::presence::QUIET;
use crate::{FileSource, InputError, ReadOptions};

struct Collector<T> {
    records: Vec<T>,
    limit: usize,
}

impl<T> Output<T> for Collector<T> {
    type Input = ();

    fn wanted(&self) -> usize {
        self.limit - self.records.len()
    }

    fn push(&mut self, record: T) {
        assert!(self.wanted() > 0, "a reader pushes no more than is wanted");
        self.records.push(record);
    }

    fn add_input(&mut self, _: &str) {}
    fn select(&mut self, (): ()) {}
    fn caught_up(&mut self, (): ()) {}
    fn end_input(&mut self, (): ()) {}
    fn remove_input(&mut self, (): ()) {}

    fn is_ahead(&self, (): ()) -> bool {
        false
    }
}

/// With a clock of its own.
struct Reader<T>(Files<T, ()>, Instant);

impl<T> Reader<T> {
    fn open(source: FileSource<T>, saved: &[FilePosition]) -> Result<Self, InputError> {
        Self::seated(source, Seat { worker: 0, workers: 1, in_order: false }, saved)
    }

    fn seated(
        source: FileSource<T>,
        seat: Seat,
        saved: &[FilePosition],
    ) -> Result<Self, InputError> {
        let stored = serde_json::to_string(saved).unwrap();
        let now = Instant::now();
        listen();
        let mut files = Files::open(source.plan, seat, serde_json::from_str(&stored).unwrap())?;
        files.postpone_listing();
        Ok(Self(files, now))
    }

    /// Up to `limit` more records.
    fn take(&mut self, limit: usize) -> Result<Vec<T>, InputError> {
        let mut out = Collector { records: Vec::new(), limit };
        while out.wanted() > 0 && self.0.read(&mut out)? == Next::Now {}
        Ok(out.records)
    }

    fn rest(&mut self) -> Result<Vec<T>, InputError> {
        self.take(usize::MAX)
    }

    fn list_after(&mut self, pause: Duration) -> Result<(), InputError> {
        self.1 += pause;
        self.0.list_again(self.1, &mut Collector { records: Vec::new(), limit: 0 })?;
        self.0.postpone_listing();
        Ok(())
    }

    /// What a following reader finds when it next looks.
    fn poll(&mut self) -> Result<Vec<T>, InputError> {
        self.list_after(Duration::from_millis(1))?;
        self.rest()
    }

    /// What it finds if nothing more changes.
    fn settle(&mut self) -> Result<Vec<T>, InputError> {
        let mut found = self.poll()?;
        for _ in 0..4 {
            self.list_after(QUIET + Duration::from_millis(1))?;
            found.extend(self.rest()?);
        }
        Ok(found)
    }
}

thread_local!(static WARNINGS: RefCell<String> = const { RefCell::new(String::new()) });

struct Warning;

impl Write for Warning {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        WARNINGS.with_borrow_mut(|all| all.push_str(&String::from_utf8_lossy(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn listen() {
    static ONCE: Once = Once::new();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).without_time();
    ONCE.call_once(|| subscriber.with_writer(|| Warning).init());
}

/// What this test's readers have warned of since it last asked.
fn warnings() -> String {
    WARNINGS.take()
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn root(&self) -> &Path {
        self.0.path()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let mut file = fs::File::options().append(true).open(self.path(name)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::create_dir_all(self.path(to).parent().unwrap()).unwrap();
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    fn copy(&self, from: &str, to: &str) {
        self.write(to, self.read(from));
    }

    /// Does what `gzip` does.
    fn pack(&self, name: &str) {
        self.write(&format!("{name}.gz"), gzip(self.read(name)));
        self.remove(name);
    }
}

/// Reads the text `k` and the number `v` as `k=v`, with `-` for a value that is absent.
fn pairs(input: impl Into<PathBuf>) -> FileSource<String> {
    FileSource::rows(input, ["k", "v"], |row| {
        let value = row.decimal(1)?.map_or("-".to_owned(), |value| value.to_string());
        Ok(format!("{}={value}", row.text(0)?.unwrap_or("-".into())))
    })
}

/// The pairs in a file with these bytes, or the error with the folder left out.
fn read_with(name: &str, bytes: impl AsRef<[u8]>, options: ReadOptions) -> String {
    let folder = Folder::new();
    let source = pairs(folder.write(name, bytes)).options(options);
    match Reader::open(source, &[]).and_then(|mut reader| reader.rest()) {
        Ok(pairs) => pairs.join(" "),
        Err(error) => error.to_string().split_once(name).unwrap().1.to_owned(),
    }
}

fn read(name: &str, bytes: impl AsRef<[u8]>) -> String {
    read_with(name, bytes, ReadOptions::new())
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[track_caller]
fn assert_says(message: impl ToString, part: &str) {
    let message = message.to_string();
    assert!(message.contains(part), "{message:?} does not say {part:?}");
}
