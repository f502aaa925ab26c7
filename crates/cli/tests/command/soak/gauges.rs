//! What the job holds in memory and in storage, and whether that grows.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Each gauge's readings in order, and the growth that counts as noise.
#[derive(Default)]
pub(super) struct Gauges(BTreeMap<String, (Vec<u64>, u64)>);

impl Gauges {
    fn note(&mut self, name: String, value: u64, noise: u64) {
        self.0.entry(name).or_insert((Vec::new(), noise)).0.push(value);
    }

    pub(super) fn read_process(&mut self, name: &str, id: u32) {
        let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        let field = |field| {
            status
                .lines()
                .find_map(|it| it.strip_prefix(field)?.split_whitespace().next()?.parse().ok())
        };
        // One that has just ended has no memory. Its exit status tells why.
        let Some(memory) = field("RssAnon:") else { return };
        let open = entries(format!("/proc/{id}/fd").as_ref());
        let files = open.iter().filter_map(|path| fs::metadata(path).ok());
        let unnamed = files.filter(|file| file.is_file() && file.nlink() == 0);
        self.note(format!("{name}: KiB of memory"), memory, 1024);
        self.note(format!("{name}: threads"), field("Threads:").unwrap(), 1);
        self.note(format!("{name}: descriptors"), open.len() as u64, 1);
        self.note(
            format!("{name}: KiB of local state"),
            unnamed.map(|it| it.blocks() / 2).sum(),
            512,
        );
    }

    /// Leaves out `epochs`, which keeps a marker of 56 bytes for every run.
    pub(super) fn read_folder(&mut self, name: &str, folder: &Path) {
        let (mut files, mut bytes, mut waiting) = (0, 0, entries(folder));
        while let Some(path) = waiting.pop() {
            match fs::metadata(&path) {
                Ok(file) if file.is_file() => (files, bytes) = (files + 1, bytes + file.len()),
                _ if path.ends_with("epochs") => {}
                _ => waiting.extend(entries(&path)),
            }
        }
        self.note(format!("{name}: files"), files, 4);
        self.note(format!("{name}: KiB"), bytes >> 10, 64);
    }

    /// Prints the quarters of each gauge, and names those that have grown.
    pub(super) fn report(self) -> Vec<String> {
        let has_grown = |(name, (readings, noise)): (String, (Vec<u64>, u64))| {
            let medians = [0, 1, 2, 3].map(|quarter| percentile(&readings, quarter, 50));
            eprintln!("{name:<58}{medians:>7?}");
            grows(&readings, noise).then_some(name)
        };
        self.0.into_iter().filter_map(has_grown).collect()
    }
}

/// Files come and go while the job runs, so what cannot be listed is empty.
fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn percentile(readings: &[u64], quarter: usize, percent: usize) -> u64 {
    let mut part =
        readings[readings.len() * quarter / 4..readings.len() * (quarter + 1) / 4].to_vec();
    part.sort_unstable();
    part[part.len() * percent / 100]
}

/// The first quarter is for warming up. Most gauges rise and fall, so the last quarter's usual
/// reading is held to the second's high ones.
fn grows(readings: &[u64], noise: u64) -> bool {
    let high = percentile(readings, 1, 90);
    percentile(readings, 3, 50) > high + high / 20 + noise
}

#[test]
fn the_kafka_soak_sees_growth_in_a_slow_leak_and_none_in_a_sawtooth() {
    let sawtooth = |time: u64| (time * 10).min(1000) + time % 20 * 5;
    assert!(!grows(&Vec::from_iter((0..400).map(sawtooth)), 1));
    assert!(grows(&Vec::from_iter((0..400).map(|time| sawtooth(time) + time)), 1));
}
