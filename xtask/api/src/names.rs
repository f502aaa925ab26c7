//! Gives each item one name, its *home*, so that two lines can be compared wherever items live.

use std::collections::{BTreeMap, BTreeSet};

use crate::Listings;
use crate::exports::{self, Definition, Export};
use crate::rustdoc::Library;

/// Stands for the path of an item that signatures mention and no program can name.
pub(crate) const UNNAMEABLE: &str = "unnameable";

pub(crate) struct Names {
    /// What each public package exports.
    pub(crate) exports: BTreeMap<String, Vec<Export>>,
    /// The paths that programs can use.
    public: BTreeMap<String, Definition>,
    /// Those, the paths in internal crates, and the definitions themselves.
    any: BTreeMap<String, Definition>,
    homes: BTreeMap<Definition, Home>,
}

pub(crate) struct Home {
    pub(crate) package: String,
    pub(crate) path: String,
}

impl Names {
    /// An item is at home in the crate that defines it. If that is internal, it is where `released`
    /// describes it, so that a move changes no listing; and in the facade only as a last resort.
    pub(crate) fn new(libraries: &[Library], released: &Listings) -> Self {
        let lines = released.values().flatten().filter(|line| !line.starts_with("pub use "));
        let described: BTreeSet<_> =
            lines.flat_map(|line| line.split(|c| !is_in_path(c))).collect();
        let (mut public, mut any) = (BTreeMap::new(), BTreeMap::new());
        let (mut exports, mut candidates) = (BTreeMap::new(), Vec::new());
        let is_ours = |path: &str| libraries.iter().any(|library| library.name == crate_of(path));
        for library in libraries {
            let found = exports::of(library, libraries);
            for Export { path, definition, is_module, is_listed, .. } in &found {
                if *is_module {
                    continue;
                }
                any.insert(path.clone(), definition.clone());
                any.entry(definition.clone()).or_insert_with(|| definition.clone());
                if library.is_internal {
                    continue;
                }
                public.insert(path.clone(), definition.clone());
                if *is_listed && is_ours(definition) {
                    let rank = (
                        crate_of(definition) != library.name,
                        !described.contains(&**path),
                        library.name == "holdpoint",
                        path.len(),
                    );
                    candidates.push((rank, path.clone(), definition.clone(), &library.package));
                }
            }
            if !library.is_internal {
                exports.insert(library.package.clone(), found);
            }
        }
        candidates.sort();
        let mut homes = BTreeMap::new();
        for (_, path, definition, package) in candidates {
            homes.entry(definition).or_insert_with(|| Home { package: package.clone(), path });
        }
        Self { exports, public, any, homes }
    }

    pub(crate) fn home(&self, definition: &str) -> Option<&Home> {
        self.homes.get(definition)
    }

    /// The item that a program gets by `path`, unless that is a module.
    pub(crate) fn resolve(&self, path: &str) -> Option<&Definition> {
        self.public.get(path)
    }

    /// A line of rustdoc's, with every item of ours called by its home.
    pub(crate) fn of_rustdoc(&self, line: &str) -> String {
        self.rename(line, &self.any)
    }

    /// A line of a listing, with every item called by the home of what its path leads to today.
    pub(crate) fn of_listing(&self, line: &str) -> String {
        self.rename(line, &self.public)
    }

    fn rename(&self, line: &str, paths: &BTreeMap<String, Definition>) -> String {
        let rename = |word: &str| {
            if !word.starts_with("holdpoint") || !word.contains("::") {
                return word.to_owned();
            }
            let end = word.trim_end_matches(|c| !is_in_path(c)).len();
            let mut ends = [end].into_iter().chain(word.rmatch_indices("::").map(|(at, _)| at));
            let known = ends.find_map(|end| Some((self.home(paths.get(&word[..end])?)?, end)));
            if let Some((home, end)) = known {
                return format!("{}{}", home.path, &word[end..]);
            }
            let starts = || word.match_indices("::").map(|(at, _)| at + 2);
            let first_type = starts().find(|&at| word[at..].starts_with(char::is_uppercase));
            format!("{UNNAMEABLE}::{}", &word[first_type.or(starts().last()).unwrap_or(0)..])
        };
        // A single colon, as in `field: Type`, ends a word and is no part of the path.
        let words = line.split_inclusive(|c| !is_in_path(c));
        let words =
            words.flat_map(|word| word.strip_suffix(": ").map_or([word, ""], |it| [it, ": "]));
        words.map(rename).collect()
    }
}

fn is_in_path(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == ':'
}

fn crate_of(path: &str) -> &str {
    path.split("::").next().unwrap_or(path)
}
