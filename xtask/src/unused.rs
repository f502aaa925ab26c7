//! Finds the dependencies that a package's code never names.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::cargo;

/// These are there only to turn on their features for another dependency.
const FOR_FEATURES: &[&str] = &["reqwest"];

pub(crate) fn run() -> Result<()> {
    let found = unused(cargo::workspace_root())?;
    ensure!(found.is_empty(), "these dependencies are not used:\n  {}", found.join("\n  "));
    Ok(())
}

fn unused(root: &Path) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for package in cargo::packages(root)? {
        let manifest = package["manifest_path"].as_str().context("a package has no manifest")?;
        let folder = Path::new(manifest).parent().context("a manifest is in no folder")?;
        let (name, own) = (&package["name"], code(&folder.join("src"))?);
        // The manual's code is in the pages that it includes.
        if name == "xtask-manual" {
            continue;
        }
        let all = code(folder)?;
        for dependency in package["dependencies"].as_array().into_iter().flatten() {
            let used = dependency["rename"].as_str().or(dependency["name"].as_str());
            let used = used.context("a dependency has no name")?;
            let code = if dependency["kind"].is_null() { &own } else { &all };
            if !FOR_FEATURES.contains(&used) && !names(code, &used.replace('-', "_")) {
                found.push(format!("{used} in {name}"));
            }
        }
    }
    Ok(found)
}

/// Whether `code` has a path that starts with `library`, or imports or names it as a whole.
fn names(code: &str, library: &str) -> bool {
    code.match_indices(library).any(|(at, _)| {
        let (before, after) = (&code[..at], &code[at + library.len()..]);
        !before.ends_with(|last: char| last.is_alphanumeric() || last == '_')
            && ["::", " as ", ";", "\")"].iter().any(|next| after.starts_with(next))
    })
}

/// All Rust files in and below `folder`, joined.
fn code(folder: &Path) -> Result<String> {
    let mut all = String::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_dir() {
            all += &code(&path)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            all += &fs::read_to_string(path)?;
        }
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependency_must_be_named_by_the_code_that_it_is_for() {
        let root = tempfile::tempdir().unwrap();
        let manifest = "[package]\nname = 'a'\nedition = '2024'\n\
                        [dependencies]\nin-use = '1'\nuse = '1'\nfor-tests = '1'\n\
                        [dev-dependencies]\nchecks = '1'\n";
        for (path, text) in [
            ("Cargo.toml", manifest),
            ("src/lib.rs", "pub use in_use::Thing;"),
            ("tests/all.rs", "use checks::check; use for_tests::fake;"),
        ] {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        }
        assert_eq!(unused(root.path()).unwrap(), ["for-tests in \"a\"", "use in \"a\""]);
    }
}
