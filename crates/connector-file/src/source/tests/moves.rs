//! Inputs that move, are copied, vanish and grow between runs. The model is the rows written.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::properties::config;
use super::*;

const FILES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy, Debug)]
enum Change {
    Move,
    /// The inputs are pointed at a copy, and the originals stay.
    Copy,
    /// A run starts without the files, as before a volume is mounted.
    Vanish,
    Append(usize),
}

#[derive(Clone, Copy, Debug)]
struct Run {
    follow: bool,
    workers: usize,
    rows_each: usize,
}

struct World {
    folder: Folder,
    /// The name of the folder that holds the inputs.
    place: usize,
    saved: Vec<FilePosition>,
    written: Vec<String>,
    read: Vec<String>,
}

impl World {
    fn new() -> Self {
        let (saved, written, read) = Default::default();
        let mut world = Self { folder: Folder::new(), place: 0, saved, written, read };
        for (file, name) in FILES.iter().enumerate() {
            world.folder.write(&format!("0/{name}"), "k,v\n");
            (0..3).for_each(|_| world.change(Change::Append(file)));
        }
        world
    }

    fn change(&mut self, change: Change) {
        let (here, next) = (self.place.to_string(), (self.place + 1).to_string());
        match change {
            Change::Move => self.folder.rename(&here, &next),
            Change::Copy => {
                for name in FILES {
                    let bytes = fs::read(self.folder.path(&format!("{here}/{name}"))).unwrap();
                    self.folder.write(&format!("{next}/{name}"), bytes);
                }
            }
            Change::Vanish => {
                self.folder.rename(&here, "away");
                fs::create_dir(self.folder.path(&here)).unwrap();
                let ran = self.run(Run { follow: true, workers: 1, rows_each: 1 });
                ran.unwrap_or_else(|error| assert_says(error, "it was read only in part"));
                self.folder.rename("away", &here);
            }
            Change::Append(file) => {
                let (name, value) = (FILES[file], self.written.len());
                self.folder.append(&format!("{here}/{name}"), format!("{name},{value}\n"));
                self.written.push(format!("{name}={value}"));
            }
        }
        self.place += usize::from(matches!(change, Change::Move | Change::Copy));
    }

    fn run(&mut self, Run { follow, workers, rows_each }: Run) -> Result<(), InputError> {
        let mut positions = Vec::new();
        for worker in 0..workers {
            let mut source = pairs(self.folder.path(&self.place.to_string())).follow(follow);
            source.plan.block_bytes = 8;
            let seat = Seat { worker, workers, in_order: false };
            let mut reader = Reader::seated(source, seat, &self.saved)?;
            self.read.extend(reader.take(rows_each)?);
            positions.extend(reader.0.positions());
        }
        self.saved = positions;
        Ok(())
    }
}

fn changes() -> impl Strategy<Value = Change> {
    let others = select(&[Change::Move, Change::Copy, Change::Vanish][..]);
    prop_oneof![3 => others, 1 => (0..FILES.len()).prop_map(Change::Append)]
}

fn runs() -> impl Strategy<Value = Run> {
    (any::<bool>(), 1..4_usize, select(&[0, 1, 3, 100][..]))
        .prop_map(|(follow, workers, rows_each)| Run { follow, workers, rows_each })
}

proptest! {
    #![proptest_config(config(128))]

    #[test]
    fn each_row_is_read_once_wherever_its_file_goes(
        steps in vec((runs(), vec(changes(), 0..3)), 1..5), last in runs(),
    ) {
        let mut world = World::new();
        for (run, changes) in steps {
            world.run(run).unwrap();
            changes.into_iter().for_each(|change| world.change(change));
        }
        world.run(Run { rows_each: usize::MAX, ..last }).unwrap();
        world.read.sort();
        world.written.sort();
        prop_assert_eq!(world.read, world.written);
    }
}
