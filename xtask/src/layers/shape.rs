//! Checks the inside of a crate: that it is small, and that its top-level modules depend one way.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use anyhow::Result;

use super::source::Source;

/// Comments count, and tests do not.
const MAX_LINES: usize = 4500;

type Imports<'a> = BTreeMap<&'a str, BTreeMap<&'a str, &'a str>>;

/// What is wrong with the crate whose root is the file `root`.
pub(super) fn violations(package: &str, root: &Path) -> Result<Vec<String>> {
    let source = Source::read(root)?;
    let mut found = Vec::new();
    if source.lines > MAX_LINES {
        let lines = source.lines;
        found.push(format!("{package} has {lines} lines of source, above {MAX_LINES}; split it"));
    }
    let (imports, mut seen) = (source.imports(), BTreeSet::new());
    for circle in imports.keys().filter_map(|module| shortest_circle(&imports, module)) {
        if seen.insert(BTreeSet::from_iter(circle.clone())) {
            let steps = circle.windows(2).map(|pair| {
                format!("{} uses {} ({})", pair[0], pair[1], imports[pair[0]][pair[1]])
            });
            found.push(format!("{package} has a circle: {}", Vec::from_iter(steps).join(", ")));
        }
    }
    Ok(found)
}

/// The modules on the shortest way from `start` back to it, with `start` at both ends.
fn shortest_circle<'a>(imports: &Imports<'a>, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut ways, mut reached) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(way) = ways.pop_front() {
        for &next in imports.get(way.last()?).into_iter().flat_map(BTreeMap::keys) {
            let longer = [&way[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            if reached.insert(next) {
                ways.push_back(longer);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn check(files: &[(&str, &str)]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let src = folder.path().join("src");
        for (name, text) in files {
            fs::create_dir_all(src.join(name).parent().unwrap()).unwrap();
            fs::write(src.join(name), text).unwrap();
        }
        violations("it", &src.join("lib.rs")).unwrap()
    }

    /// `high` uses `low`, and `low/inner.rs` holds the given text.
    fn with_inner(text: &str) -> Vec<String> {
        check(&[
            ("lib.rs", "mod high; mod low; pub use high::{Other, deep::Job as Work};"),
            ("high.rs", "use crate::low::Pipe;"),
            ("low/mod.rs", "mod inner;"),
            ("low/inner.rs", text),
        ])
    }

    #[test]
    fn a_circle_is_found_however_the_path_is_written() {
        assert_eq!(
            with_inner("\nuse crate::{low::Pipe, Work};"),
            [
                "it has a circle: high uses low (low at high.rs:1), low uses high (Work at low/inner.rs:2)"
            ]
        );
        for text in [
            "use crate::high::Job;",
            "use super::super::high;",
            "mod nested { use super::super::super::Other; }",
            "pub(crate) fn f() { assert!(crate::Other::new()); }",
            "#[cfg(test)] use a::{b, c}; use crate::Other;",
        ] {
            assert_eq!(with_inner(text).len(), 1, "{text}");
        }
    }

    #[test]
    fn comments_tests_and_a_modules_own_names_make_no_circle() {
        for text in [
            "/// See [`crate::Work`].\nconst A: &str = \"crate::high\";",
            "#[cfg(test)] mod tests { use crate::high::Job; }",
            "#[cfg(test)] mod missing;",
            "use super::high; pub(super) struct Other; use crate::low::Work;",
        ] {
            assert_eq!(with_inner(text), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_longer_circle_is_told_once() {
        let root = "mod a { use crate::b; } mod b { use crate::c; } mod c { use super::a; }";
        assert_eq!(check(&[("lib.rs", root)]).len(), 1);
    }

    #[test]
    fn lines_are_counted_without_tests() {
        let with_lines = |lines: usize| {
            let text = "//\n".repeat(lines - 1) + "#[cfg(test)]\nmod tests {\n\n}\n";
            check(&[("lib.rs", "mod a;"), ("a.rs", &text)])
        };
        assert_eq!(with_lines(4500), [""; 0]);
        assert_eq!(with_lines(4501), ["it has 4501 lines of source, above 4500; split it"]);
    }
}
