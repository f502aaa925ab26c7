//! Keeps the listing of today's API in `docs/api`, so that every addition shows in review.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::Listings;

pub(crate) fn check(folder: &Path, present: &Listings) -> Result<()> {
    let differences = show_differences(&read(folder)?, present);
    ensure!(differences == 0, "the listing is out of date; run `cargo xtask api --record`");
    Ok(())
}

/// Lines that are there already keep their order, so that only what changed shows as changed.
pub(crate) fn write(folder: &Path, present: &Listings) -> Result<()> {
    let recorded = read(folder)?;
    show_differences(&recorded, present);
    let path = |package: &str| folder.join(format!("{package}.txt"));
    recorded.keys().try_for_each(|package| fs::remove_file(path(package)))?;
    for (package, lines) in present {
        let places: BTreeMap<_, _> = recorded.get(package).into_iter().flatten().zip(0..).collect();
        let mut place = 0;
        let mut placed = Vec::new();
        for line in lines {
            place = places.get(line).copied().unwrap_or(place);
            placed.push((place, line));
        }
        placed.sort_by_key(|(place, _)| *place);
        let text: String = placed.iter().map(|(_, line)| format!("{line}\n")).collect();
        fs::write(path(package), text)?;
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

fn show_differences(recorded: &Listings, present: &Listings) -> usize {
    let mut count = 0;
    for (sign, these, others) in [('-', recorded, present), ('+', present, recorded)] {
        for (package, lines) in these {
            let others: BTreeSet<_> = others.get(package).into_iter().flatten().collect();
            for line in lines.iter().filter(|line| !others.contains(line)) {
                println!("{sign} {package}: {line}");
                count += 1;
            }
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_change_must_be_recorded_and_old_lines_keep_their_order() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let listing = |package: &str, lines: &str| {
            Listings::from([(package.to_owned(), lines.split(' ').map(str::to_owned).collect())])
        };
        assert!(check(folder, &listing("one", "a b")).is_err());
        write(folder, &listing("one", "a b")).unwrap();
        assert!(check(folder, &listing("one", "b a")).is_ok());
        assert!(check(folder, &listing("one", "a")).is_err());
        assert!(check(folder, &listing("two", "a b")).is_err());
        write(folder, &listing("one", "b c a d")).unwrap();
        assert_eq!(read(folder).unwrap(), listing("one", "a d b c"));
        write(folder, &listing("two", "a")).unwrap();
        assert_eq!(read(folder).unwrap(), listing("two", "a"));
    }
}
