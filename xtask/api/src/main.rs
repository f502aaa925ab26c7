//! `cargo xtask api`: compares every published crate's API with its listing in `docs/api`.

mod listing;
mod rustdoc;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Result, bail, ensure};

/// The lines of each package.
type Listings = BTreeMap<String, Vec<String>>;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Check,
    RecordAdditions,
    RecordAll,
}

fn main() -> Result<ExitCode> {
    if let Some(status) = rustdoc::stand_in() {
        return status;
    }
    let mode = match &*env::args().skip(1).collect::<Vec<_>>().join(" ") {
        "" => Mode::Check,
        "--record" => Mode::RecordAdditions,
        "--record --breaking" => Mode::RecordAll,
        _ => bail!("usage: cargo xtask api [--record [--breaking]]"),
    };
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    settle(&root.join("docs/api"), &listing::of(&rustdoc::document(&root)?)?, mode)?;
    Ok(ExitCode::SUCCESS)
}

fn settle(folder: &Path, present: &Listings, mode: Mode) -> Result<()> {
    let recorded = read(folder)?;
    let (lost, added) = (only_in(&recorded, present), only_in(present, &recorded));
    lost.iter().for_each(|line| println!("- {line}"));
    added.iter().for_each(|line| println!("+ {line}"));
    ensure!(
        lost.is_empty() || mode == Mode::RecordAll,
        "the items marked - are lost or changed, which can break programs. Put them back; if \
         no program can tell, run `cargo xtask api --record --breaking`, and say why in the commit"
    );
    if mode == Mode::Check {
        ensure!(added.is_empty(), "the items marked + are new; run `cargo xtask api --record`");
        return Ok(());
    }
    let path = |package: &str| folder.join(format!("{package}.txt"));
    recorded.keys().try_for_each(|package| fs::remove_file(path(package)))?;
    for (package, lines) in present {
        fs::write(path(package), lines.join("\n") + "\n")?;
    }
    Ok(())
}

fn read(folder: &Path) -> Result<Listings> {
    let mut listings = Listings::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if let Some(package) = entry.file_name().to_string_lossy().strip_suffix(".txt") {
            let lines = fs::read_to_string(entry.path())?.lines().map(str::to_owned).collect();
            listings.insert(package.to_owned(), lines);
        }
    }
    Ok(listings)
}

fn only_in(these: &Listings, others: &Listings) -> Vec<String> {
    let mut found = Vec::new();
    for (package, lines) in these {
        let others: BTreeSet<_> = others.get(package).into_iter().flatten().collect();
        let lines = lines.iter().filter(|line| !others.contains(line));
        found.extend(lines.map(|line| format!("{package}: {line}")));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn additions_must_be_recorded_and_losses_must_be_meant() {
        let folder = tempfile::tempdir().unwrap();
        let passes = |package: &str, lines: &str, mode| {
            let lines = lines.split(' ').map(str::to_owned).collect();
            settle(folder.path(), &[(package.to_owned(), lines)].into(), mode).is_ok()
        };
        assert!(!passes("one", "a b", Mode::Check));
        assert!(passes("one", "a b", Mode::RecordAdditions));
        assert!(passes("one", "b a", Mode::Check));
        assert!(!passes("one", "a", Mode::Check));
        assert!(!passes("one", "a c", Mode::RecordAdditions));
        assert!(!passes("two", "a b", Mode::RecordAdditions));
        assert!(passes("two", "a", Mode::RecordAll));
        assert!(passes("two", "a", Mode::Check));
    }
}
