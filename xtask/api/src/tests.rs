//! Small workspaces before and after a change, as the real rustdoc describes them.

use std::fs;
use std::process::Command;

use super::*;
use crate::rustdoc::{Library, output};

/// Each crate is its name after `holdpoint_` and its source, and may use those before it.
fn listed(crates: &[(&str, &str)], released: &Listings) -> (Listings, Names) {
    let folder = tempfile::tempdir().unwrap();
    let (mut libraries, mut externs) = (Vec::new(), Vec::new());
    for (name, source) in crates {
        let name = format!("holdpoint_{name}");
        let file = format!("{name}.rs");
        fs::write(folder.path().join(&file), source).unwrap();
        let tools = [("rustc", "--emit=metadata"), ("rustdoc", "--output-format=json")];
        for (tool, flag) in tools {
            let mut command = Command::new(tool);
            command.args([&file, flag, "-Zunstable-options", "--crate-type=lib", "--edition=2024"]);
            command.args(["--out-dir=.", "-L.", "--cap-lints=allow"]).args(&externs);
            output(command.env("RUSTC_BOOTSTRAP", "1").current_dir(folder.path())).unwrap();
        }
        externs.push(format!("--extern={name}=lib{name}.rmeta"));
        let json = folder.path().join(format!("{name}.json"));
        libraries.push(Library::read(&name, Vec::new(), json).unwrap());
    }
    let names = Names::new(&libraries, released);
    (listing::of(&libraries, &names).unwrap(), names)
}

const ITEMS: &str = "
    mod private { pub struct Row { pub line: u8 } pub trait Sealed {} }
    pub use private::Row;
    impl Row { pub fn parse(text: &str) -> Option<Row> { None } }
    pub trait Source: private::Sealed { fn read(&self) -> Row; }
    pub mod testing { pub fn check(row: &super::Row) {} }
";
const FACADE: (&str, &str) = ("top", "pub use holdpoint_a::Row; pub use holdpoint_a as a;");
const INTERNAL: &str = "//! This crate is internal.\n";
const RE_EXPORTS: &str = "pub use holdpoint_b::{Row, Source, testing};";

fn released() -> Listings {
    listed(&[("a", ITEMS), FACADE], &Listings::new()).0
}

fn broken(crates: &[(&str, &str)], harmless: &[(&str, &str)]) -> Vec<String> {
    let released = released();
    let (present, names) = listed(crates, &released);
    releases::broken(&released, harmless, &present, &names)
}

#[test]
fn a_move_into_an_internal_crate_changes_no_listing() {
    let plumbing = "pub trait Node { type Out; } impl Node for Row { type Out = u8; }";
    let moved = format!("{INTERNAL}{ITEMS}{plumbing}");
    let sorted = |mut listings: Listings| {
        listings.values_mut().for_each(|lines| lines.sort());
        listings
    };
    let crates = [("b", &*moved), ("a", RE_EXPORTS), FACADE];
    assert_eq!(sorted(listed(&crates, &released()).0), sorted(released()));
    assert_eq!(broken(&crates, &[]), [""; 0]);
}

#[test]
fn a_move_into_a_public_crate_is_no_break() {
    assert_eq!(broken(&[("b", ITEMS), ("a", "pub use holdpoint_b::*;"), FACADE], &[]), [""; 0]);
}

#[test]
fn a_change_behind_a_re_export_is_a_break_unless_it_is_declared_harmless() {
    let changed = format!("{INTERNAL}{}", ITEMS.replace("text: &str", "text: &[u8]"));
    let crates = [("b", &*changed), ("a", RE_EXPORTS), FACADE];
    let old = "pub fn holdpoint_a::Row::parse(&str) -> core::option::Option<holdpoint_a::Row>";
    assert_eq!(broken(&crates, &[]), [format!("holdpoint_a: {old}")]);
    assert_eq!(broken(&crates, &[(old, &old.replace("&str", "&[u8]"))]), [""; 0]);
    assert_eq!(broken(&crates, &[(old, &old.replace("&str", "u8"))]).len(), 1);
}

#[test]
fn a_move_that_leaves_no_re_export_is_a_break() {
    let found = broken(&[("b", ITEMS), ("a", "pub use holdpoint_b::{Row, Source};"), FACADE], &[]);
    let check = "holdpoint_a: pub fn holdpoint_a::testing::check(&holdpoint_a::Row)";
    assert_eq!(found, ["holdpoint_a: pub mod holdpoint_a::testing", check]);
}

#[test]
fn a_re_export_that_leads_elsewhere_is_a_break() {
    let found = broken(&[("a", ITEMS), ("top", "pub struct Row; pub use holdpoint_a as a;")], &[]);
    assert_eq!(found, ["holdpoint_top: pub use holdpoint_top::Row"]);
}

#[test]
fn a_release_is_read_from_its_commit_and_a_clone_without_it_is_told_what_to_do() {
    let root = tempfile::tempdir().unwrap();
    let git = |words: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]);
        output(git.args(words.split(' ')).current_dir(root.path())).unwrap()
    };
    let file = root.path().join(FOLDER).join("one.txt");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    git("init --quiet");
    for lines in ["promised\n", "edited\n"] {
        fs::write(&file, lines).unwrap();
        git("add .");
        git("commit --quiet --no-gpg-sign --message=listing");
    }
    let released = releases::read(root.path(), git("rev-parse HEAD~").trim()).unwrap();
    assert_eq!(released["one"], ["promised"]);
    let error = releases::read(root.path(), releases::COMMITS[0]).unwrap_err();
    assert!(error.to_string().contains("git fetch --unshallow"), "{error}");
}
