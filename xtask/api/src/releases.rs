//! Holds the API to what each release promised: the listing in its commit, which cannot be edited.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::names::Names;
use crate::rustdoc::output;
use crate::{FOLDER, Listings};

/// The commit of each release, oldest first.
pub(crate) const COMMITS: &[&str] = &["b3f09cafd3c0157cd1b989cf19701f5355b53d6c"];

/// Changes that no program can notice, such as a loosened bound: a released line, and the line that
/// stands for it now. Say why beside each.
pub(crate) const HARMLESS: &[(&str, &str)] = &[];

pub(crate) fn read(root: &Path, commit: &str) -> Result<Listings> {
    let git = |words: &[&str]| output(Command::new("git").args(words).current_dir(root));
    let folder = format!("{commit}:{FOLDER}");
    let files = git(&["ls-tree", "--full-tree", "--name-only", &folder]).with_context(|| {
        format!(
            "cannot read the released API in commit {commit}. This needs a git clone with its \
             history: in a shallow one, run `git fetch --unshallow`"
        )
    })?;
    let mut listings = Listings::new();
    for package in files.lines().filter_map(|file| file.strip_suffix(".txt")) {
        let text = git(&["show", &format!("{folder}/{package}.txt")])?;
        listings.insert(package.to_owned(), text.lines().map(str::to_owned).collect());
    }
    Ok(listings)
}

/// The lines of `released` that no longer hold, each after its package's name.
pub(crate) fn broken(
    released: &Listings,
    harmless: &[(&str, &str)],
    present: &Listings,
    names: &Names,
) -> Vec<String> {
    let all: BTreeSet<_> = present.values().flatten().map(|line| names.of_listing(line)).collect();
    let exports = || names.exports.values().flatten();
    let is_module = |path: &str| exports().any(|it| it.is_module && it.path == path);
    let lines = released.values().flatten().filter(|line| !line.starts_with("pub use "));
    let words =
        lines.flat_map(|line| line.split([' ', '<', '('])).map(|it| it.trim_end_matches(':'));
    let described: Vec<_> = words.filter_map(|path| Some((path, names.resolve(path)?))).collect();
    // A listing does not say where a re-export leads, but it describes a namesake if that is ours.
    let leads_where_it_did = |path: &str, definition: &String| {
        let name = path.rfind("::").map_or(path, |at| &path[at..]);
        let mut namesakes = described.iter().filter(|(path, _)| path.ends_with(name)).peekable();
        namesakes.peek().is_none() || namesakes.any(|(_, namesake)| *namesake == definition)
    };
    let holds = |package: &str, line: &str| {
        if line.starts_with("feature ") {
            present.get(package).is_some_and(|lines| lines.iter().any(|it| it == line))
        } else if let Some(path) = line.strip_prefix("pub mod ") {
            is_module(path)
        } else if let Some(path) = line.strip_prefix("pub use ") {
            is_module(path) || names.resolve(path).is_some_and(|it| leads_where_it_did(path, it))
        } else {
            let line = harmless.iter().find(|(old, _)| *old == line).map_or(line, |(_, new)| new);
            all.contains(&names.of_listing(line))
        }
    };
    let lines = released.iter().flat_map(|(package, all)| all.iter().map(move |it| (package, it)));
    let lost = lines.filter(|(package, line)| !holds(package, line));
    lost.map(|(package, line)| format!("{package}: {line}")).collect()
}
