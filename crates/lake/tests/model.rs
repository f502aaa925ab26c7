//! Jobs that crash, rescale and go back, on a disk that loses what was not synced, against a list.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{CheckpointId, Epoch, HistoryId, Timestamp};
use holdpoint_lake::{Backlog, Content, Layout, Place, Policy, Publisher, Roll, Seat, Stager};
use holdpoint_storage::testing::SimFileSystem;
use holdpoint_storage::{FileSystem, StorageError};

/// Row `n` has the time `n`, and lies in the partition of its tens.
const ROWS: u64 = 60;
const HEADER: &str = "n\n";

#[derive(Clone, Default)]
struct Checkpoint {
    rows: u64,
    open: Vec<Backlog>,
    rolls: Vec<(usize, Roll)>,
}

struct World {
    disk: SimFileSystem,
    policy: Policy,
    history: u64,
    /// The last epoch and checkpoint that were begun.
    epoch: u64,
    id: u64,
    saved: Checkpoint,
}

struct Run(Vec<(Stager, Publisher)>, u64, Vec<(usize, Roll)>);

impl World {
    fn new(policy: Policy) -> Self {
        Self {
            disk: SimFileSystem::default(),
            policy,
            history: 1,
            epoch: 0,
            id: 0,
            saved: Checkpoint::default(),
        }
    }

    fn start(&mut self, workers: usize) -> Result<Run, StorageError> {
        self.epoch += 1;
        let mut halves = Vec::new();
        for worker in 0..workers {
            let seat = Seat {
                history: HistoryId::new(self.history),
                epoch: Epoch::new(self.epoch),
                worker,
                workers,
            };
            let content = Content::Bytes { header: HEADER.into() };
            let layout = Layout {
                prefix: "part".into(),
                extension: "csv".into(),
                content,
                compression: None,
            };
            let place = Place::folder(Arc::new(self.disk.clone()), "/out".into());
            let own = self.saved.open.iter().skip(worker).step_by(workers).cloned().collect();
            // Any share will do, but only its own backlog lets a worker's files take more rows.
            let (stager, publisher) =
                holdpoint_lake::open(place, seat, layout, self.policy, own, &self.saved.open)?;
            let mut rolls = self.saved.rolls.iter().filter(|(old, _)| old % workers == worker);
            rolls.try_for_each(|(_, roll)| publisher.publish(roll))?;
            halves.push((stager, publisher));
        }
        halves.iter_mut().try_for_each(|(_, publisher)| publisher.discard_stale())?;
        Ok(Run(halves, self.saved.rows, Vec::new()))
    }

    /// Writes the rows up to `until`, and takes a checkpoint, which may be aborted.
    fn step(
        &mut self,
        Run(halves, rows, rolls): &mut Run,
        until: u64,
        commits: bool,
    ) -> Result<(), StorageError> {
        for row in *rows..until {
            let (worker, end) =
                (row as usize % halves.len(), Timestamp::from_millis(row as i64 / 10 * 10 + 10));
            let end = self.policy.marks_success.then_some(end);
            halves[worker].0.write(
                &format!("tens={}/", row / 10),
                end,
                format!("{row}\n").as_bytes(),
            )?;
        }
        (*rows, self.id) = (until, self.id + 1);
        let (mut open, now) = (Vec::new(), Timestamp::from_millis(self.id as i64));
        for (worker, (stager, _)) in halves.iter_mut().enumerate() {
            // Each worker's watermark lags by another amount.
            let watermark = if until == ROWS { i64::MAX } else { until as i64 - 7 * worker as i64 };
            stager.advance(Timestamp::from_millis(watermark));
            open.extend(stager.snapshot(CheckpointId::new(self.id), now, until == ROWS));
            rolls.extend(
                stager
                    .seal()
                    .map(|mut sealed| sealed.prepare())
                    .transpose()?
                    .map(|roll| (worker, roll)),
            );
        }
        if commits {
            self.saved = Checkpoint { rows: until, open, rolls: rolls.clone() };
            for (worker, roll) in rolls.drain(..) {
                halves[worker].1.publish(&roll)?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, workers: usize) {
        let mut run = self.start(workers).unwrap();
        self.step(&mut run, ROWS, true).unwrap();
    }

    fn files(&self) -> BTreeMap<String, String> {
        let files = self.disk.files().into_iter();
        files
            .map(|(path, bytes)| {
                (path.to_str().unwrap().to_owned(), String::from_utf8_lossy(&bytes).into())
            })
            .collect()
    }

    /// Sorted. It also checks that each file is whole, and that a marked partition is complete.
    fn visible(&self) -> Vec<u64> {
        let (mut rows, mut marked) = (Vec::new(), Vec::new());
        for (path, text) in self.files().iter().filter(|(path, _)| !path.contains("/.")) {
            let tens: u64 = path["/out/tens=".len()..][..1].parse().unwrap();
            if path.ends_with("/_SUCCESS") {
                marked.extend(tens * 10..tens * 10 + 10);
                continue;
            }
            assert!(path.ends_with(".csv") && text.ends_with('\n'), "{path}: {text}");
            let own =
                text.strip_prefix(HEADER).unwrap().lines().map(|row| row.parse::<u64>().unwrap());
            rows.extend(own.inspect(|row| assert_eq!(row / 10, tens)));
        }
        assert!(
            marked.iter().all(|row| rows.contains(row)),
            "a marker came early: {:?}",
            self.files()
        );
        rows.sort_unstable();
        rows
    }

    fn count(&self, part: &str) -> usize {
        self.files().keys().filter(|path| path.contains(part)).count()
    }
}

fn for_ever() -> Policy {
    Policy { age: Duration::MAX, ..Policy::default() }
}

fn all() -> Vec<u64> {
    (0..ROWS).collect()
}

#[test]
fn every_row_appears_once_through_crashes_aborts_and_rescales() {
    for seed in 0..400 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let (size_bytes, age) = (dice.u64(1..40), Duration::from_millis(dice.u64(..8)));
        let mut world = World::new(Policy { size_bytes, age, marks_success: dice.bool() });
        let mut workers = 2;
        while world.saved.rows < ROWS {
            workers = if dice.bool() { workers } else { dice.usize(1..=3) };
            world.disk.fail_from(world.disk.operations() + dice.u64(..400), ErrorKind::Other);
            let _died = world.start(workers).and_then(|mut run| {
                while world.saved.rows < ROWS {
                    let until = ROWS.min(run.1 + dice.u64(..9));
                    world.step(&mut run, until, dice.u8(..4) > 0)?;
                }
                Ok(())
            });
            match dice.u8(..3) {
                0 => world.disk.heal(),
                1 => world.disk.cut_power(),
                _ => world.disk.cut_power_randomly(dice.u64(..)),
            }
            let visible = world.visible();
            assert!(
                visible.is_sorted_by(|a, b| a < b) && visible.last() < Some(&world.saved.rows),
                "seed {seed}"
            );
        }
        world.start(dice.usize(1..=3)).unwrap();
        assert_eq!(
            world.count("/.") - world.count("/done/"),
            0,
            "seed {seed}: {:?}",
            world.files().keys()
        );
        world.disk.cut_power();
        assert_eq!(world.visible(), all(), "seed {seed}");
        assert_eq!(
            world.count("_SUCCESS"),
            if world.policy.marks_success { 6 } else { 0 },
            "seed {seed}"
        );
    }
}

#[test]
fn files_follow_the_policy_and_not_checkpoints_or_restarts() {
    let files = |policy| {
        let mut world = World::new(policy);
        for until in 1..=ROWS {
            let mut run = world.start(1).unwrap();
            world.step(&mut run, until, true).unwrap();
        }
        assert_eq!(world.visible(), all());
        world.count("/part-")
    };
    assert_eq!(files(for_ever()), 6);
    // The rows of the first partition have two bytes, and the others three.
    assert_eq!(files(Policy { size_bytes: 15, ..for_ever() }), 2 + 5 * 2);
    assert_eq!(files(Policy { age: Duration::from_millis(3), ..for_ever() }), 6 * 3);
    assert_eq!(files(Policy::default()), 60);
}

/// A world whose newest checkpoint has the first 15 rows in open files.
fn with_open_files(policy: Policy) -> (World, Checkpoint, Run) {
    let mut world = World::new(policy);
    let mut run = world.start(2).unwrap();
    world.step(&mut run, 15, true).unwrap();
    assert!(world.visible().is_empty());
    let saved = world.saved.clone();
    (world, saved, run)
}

#[test]
fn f33_open_files_appear_once_however_often_their_checkpoint_is_restored() {
    for history in [1, 2] {
        let (mut world, saved, _) = with_open_files(for_ever());
        for _ in 0..2 {
            world.finish(2);
            world.saved = saved.clone();
            world.history += history - 1;
        }
        world.finish(3);
        // As with any sink, what follows the checkpoint appears each time.
        let expected = all().into_iter().flat_map(|row| vec![row; if row < 15 { 1 } else { 3 }]);
        assert_eq!(world.visible(), Vec::from_iter(expected));
    }
}

#[test]
fn f33_a_job_that_starts_from_anothers_checkpoint_takes_nothing_from_it() {
    let (mut world, _, mut original) = with_open_files(for_ever());
    world.history = 2;
    let mut fork = world.start(2).unwrap();
    world.step(&mut fork, 15, true).unwrap();
    assert_eq!(world.visible(), Vec::from_iter(0..15));
    world.step(&mut original, ROWS, true).unwrap();
    assert_eq!(world.visible().len() as u64, 15 + ROWS);
}

#[test]
fn a_published_file_that_was_moved_away_does_not_come_back() {
    let (mut world, _, mut run) =
        with_open_files(Policy { age: Duration::from_millis(1), ..for_ever() });
    // The new files keep the segment that they share with the rolled ones.
    world.step(&mut run, 25, true).unwrap();
    for path in world.files().keys().filter(|path| path.contains("/part-")) {
        world.disk.remove_file(path.as_ref()).unwrap();
    }
    world.finish(2);
    assert_eq!(world.visible(), Vec::from_iter(20..ROWS));
}

#[test]
fn a_start_without_the_staged_rows_is_refused_and_loses_nothing() {
    let (mut world, ..) = with_open_files(for_ever());
    let mounted = std::mem::take(&mut world.disk);
    let error = world.start(2).err().unwrap();
    assert!(error.to_string().contains("mount the volume"), "{error}");
    world.disk = mounted;
    world.finish(2);
    assert_eq!(world.visible(), all());
}

#[test]
fn a_damaged_segment_is_an_error_and_publishes_nothing_of_its_files() {
    use std::io::Write;
    let (mut world, _, mut run) = with_open_files(for_ever());
    let (path, mut bytes) =
        world.disk.files().into_iter().find(|(path, _)| path.ends_with("1_0_0")).unwrap();
    bytes[20] ^= 1;
    world.disk.remove_file(&path).unwrap();
    world.disk.create(&path).unwrap().write_all(&bytes).unwrap();
    let error = world.step(&mut run, ROWS, true).unwrap_err();
    assert!(
        matches!(error, StorageError::Damaged { .. }) && error.file().ends_with("1_0_0"),
        "{error}"
    );
    assert!(world.visible().is_empty());
}
