//! A log is written and rotated, one step at a time, while its reader lists, reads, crashes and comes
//! back at any point. The model is the rows written.

use std::collections::VecDeque;
use std::fs::File;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::follow::follow;
use super::properties::config;
use super::*;

const LOG: &str = "in/app.log";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Rename,
    CopyAndTruncate,
    /// Renamed to a temporary name, and copied from there, as to another disk.
    RenameAndCopy,
}

#[derive(Clone, Copy, Debug)]
struct Setup {
    input: &'static str,
    mode: Mode,
    /// The old files' names, with `#` for a number.
    pattern: &'static str,
    /// Whether each rotation counts all old files up, so that the newest is number 1.
    shifts: bool,
    /// The ending of archives, and whether packing waits for the next rotation.
    packing: Option<(&'static str, bool)>,
    is_csv: bool,
    row_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Write(usize),
    /// So many steps of the rotation under way, or of a new one.
    Rotate(usize),
    List,
    ListMuchLater,
    Read(usize),
    Checkpoint,
    Crash,
    Restart,
}

#[derive(Debug)]
enum Step {
    Rename(String, String),
    Create,
    Reopen,
    /// The first half of a copy or an archive, and then the rest.
    Copy(String, String, bool),
    Truncate,
    Remove(String),
}

struct World {
    folder: Folder,
    setup: Setup,
    writer: File,
    /// The old files, the oldest first.
    old: Vec<String>,
    steps: VecDeque<Step>,
    /// Whether the log has been copied and is yet to be truncated.
    drops_rows: bool,
    written: usize,
    dropped: Vec<usize>,
    reader: Option<Reader<String>>,
    read: Vec<String>,
    /// The positions, and how many rows had been read.
    checkpoint: (Vec<FilePosition>, usize),
}

impl World {
    fn new(setup: Setup) -> Self {
        let folder = Folder::new();
        let writer = File::options().append(true).open(folder.write(LOG, "")).unwrap();
        let (old, steps, drops_rows, written, dropped, reader, read, checkpoint) =
            Default::default();
        Self {
            folder,
            setup,
            writer,
            old,
            steps,
            drops_rows,
            written,
            dropped,
            reader,
            read,
            checkpoint,
        }
    }

    fn write(&mut self) {
        let (key, value) = ("k".repeat(self.setup.row_bytes), self.written);
        let row = match self.setup.is_csv {
            true if self.writer.metadata().unwrap().len() == 0 => format!("k,v\n{key},{value}\n"),
            true => format!("{key},{value}\n"),
            false => format!("{{\"k\":\"{key}\",\"v\":{value}}}\n"),
        };
        self.writer.write_all(row.as_bytes()).unwrap();
        self.dropped.extend(self.drops_rows.then_some(value));
        self.written += 1;
    }

    fn plan_rotation(&mut self) {
        let Setup { mode, pattern, shifts, packing, .. } = self.setup;
        let (name, count) =
            (|number: usize| pattern.replace('#', &number.to_string()), self.old.len());
        for (at, old) in self.old.iter_mut().enumerate().filter(|_| shifts) {
            let new = old.replace(&name(count - at), &name(count - at + 1));
            self.steps.push_back(Step::Rename(std::mem::replace(old, new.clone()), new));
        }
        let newest = name(if shifts { 1 } else { 100 + count });
        let copy =
            |from: &str, to: &str| [false, true].map(|all| Step::Copy(from.into(), to.into(), all));
        let rename = |to: &str| [Step::Rename(LOG.into(), to.into()), Step::Create, Step::Reopen];
        match mode {
            Mode::Rename => self.steps.extend(rename(&newest)),
            Mode::CopyAndTruncate => {
                self.steps.extend(copy(LOG, &newest).into_iter().chain([Step::Truncate]))
            }
            Mode::RenameAndCopy => {
                let aside = format!("{LOG}.tmp");
                self.steps.extend(rename(&aside).into_iter().chain(copy(&aside, &newest)));
                self.steps.push_back(Step::Remove(aside));
            }
        }
        self.old.push(newest);
        if let Some((ending, waits)) = packing
            && let Some(plain) = self.old.iter_mut().rev().nth(usize::from(waits))
        {
            let packed = format!("{plain}{ending}");
            self.steps.extend(copy(plain, &packed));
            self.steps.push_back(Step::Remove(std::mem::replace(plain, packed)));
        }
    }

    fn step(&mut self) {
        if self.steps.is_empty() {
            self.plan_rotation();
        }
        let open =
            |name: &str| File::options().append(true).create(true).open(self.folder.path(name));
        match self.steps.pop_front().unwrap() {
            Step::Rename(from, to) => self.folder.rename(&from, &to),
            Step::Create => drop(open(LOG).unwrap()),
            Step::Reopen => self.writer = open(LOG).unwrap(),
            Step::Copy(from, to, is_whole) => {
                let bytes = match self.folder.read(&from) {
                    text if to.ends_with(".gz") => gzip(text),
                    text if to.ends_with(".zst") => zstd::encode_all(&text[..], 1).unwrap(),
                    text => text,
                };
                match is_whole {
                    true => self.folder.append(&to, &bytes[self.folder.read(&to).len()..]),
                    false => drop(self.folder.write(&to, &bytes[..bytes.len() / 2])),
                }
                // Rows of a log that was empty when it was copied leave no trace, so none are written.
                self.drops_rows = is_whole && from == LOG;
            }
            Step::Truncate => {
                self.writer.set_len(0).unwrap();
                self.drops_rows = false;
            }
            Step::Remove(name) => self.folder.remove(&name),
        }
    }

    fn handle(&mut self, event: Event) -> Result<(), InputError> {
        // A copy that stays for long under a name such as `app-1.log` is a file of its own.
        let is_copying = match self.steps.front() {
            Some(Step::Truncate | Step::Remove(_)) => self.setup.pattern.ends_with(".log"),
            step => matches!(step, Some(Step::Copy(_, _, true))),
        };
        match (event, &mut self.reader) {
            (Event::Write(_), _)
                if self.drops_rows && self.writer.metadata().unwrap().len() == 0 => {}
            (Event::Write(rows), _) => (0..rows).for_each(|_| self.write()),
            (Event::Rotate(steps), _) => (0..steps).for_each(|_| self.step()),
            (Event::ListMuchLater, Some(reader)) if !is_copying => reader.list_after(QUIET)?,
            (Event::List | Event::ListMuchLater, Some(reader)) => {
                reader.list_after(Duration::from_millis(1))?
            }
            (Event::Read(rows), Some(reader)) => self.read.extend(reader.take(rows)?),
            (Event::Checkpoint, Some(reader)) => {
                self.checkpoint = (reader.0.positions(), self.read.len())
            }
            (Event::Crash, _) => self.reader = None,
            (Event::Restart, None) => {
                self.read.truncate(self.checkpoint.1);
                self.reader =
                    Some(follow(&self.folder.path(self.setup.input), &self.checkpoint.0)?);
            }
            _ => {}
        }
        Ok(())
    }
}

fn setups() -> impl Strategy<Value = Setup> {
    let input = select(&[LOG, "in", "in/*.log", "in/app*"][..]);
    let mode =
        select(&[Mode::Rename, Mode::Rename, Mode::CopyAndTruncate, Mode::RenameAndCopy][..]);
    let pattern =
        select(&["in/app.log.#", "in/app.log-#", "in/old/app.log.#", "in/app-2024030#.log"][..]);
    let packing = proptest::option::weighted(0.7, (select(&[".gz", ".zst"][..]), any::<bool>()));
    (input, mode, pattern, any::<bool>(), packing, any::<bool>(), select(&[1, 100, 1500][..]))
        .prop_map(|(input, mode, pattern, shifts, packing, is_csv, row_bytes)| Setup {
            input,
            mode,
            pattern,
            shifts,
            packing,
            is_csv,
            row_bytes,
        })
}

fn events() -> impl Strategy<Value = Event> {
    prop_oneof![
        5 => (1..5_usize).prop_map(Event::Write),
        5 => select(&[1, 1, 1, 2, 3, 7][..]).prop_map(Event::Rotate),
        4 => Just(Event::List),
        1 => Just(Event::ListMuchLater),
        4 => select(&[1, 3, 1000][..]).prop_map(Event::Read),
        2 => Just(Event::Checkpoint),
        1 => Just(Event::Crash),
        2 => Just(Event::Restart),
    ]
}

proptest! {
    #![proptest_config(config(256))]

    #[test]
    fn f27_each_row_is_read_once_however_its_log_is_rotated(
        setup in setups(), events in vec(events(), 0..80),
    ) {
        let mut world = World::new(setup);
        let events = [Event::Restart, Event::Checkpoint].into_iter().chain(events);
        events.chain([Event::Restart]).try_for_each(|event| world.handle(event))?;
        while !world.steps.is_empty() {
            world.step();
        }
        world.read.extend(world.reader.unwrap().settle()?);
        let values = world.read.iter().map(|row| row.rsplit('=').next().unwrap().parse().unwrap());
        let mut values: Vec<usize> = values.collect();
        values.sort_unstable();
        let is_due = |value: &usize| !world.dropped.contains(value) || values.contains(value);
        prop_assert_eq!(&values, &(0..world.written).filter(is_due).collect::<Vec<_>>(), "{}", warnings());
        warnings();
    }
}
