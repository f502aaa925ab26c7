//! `cargo xtask api`: checks that the public API keeps all that any release promised, and that
//! `docs/api` lists it as it is today.

mod exports;
mod listing;
mod names;
mod record;
mod releases;
mod rustdoc;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::env;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use crate::names::Names;

const FOLDER: &str = "docs/api";

/// The lines of each package.
type Listings = BTreeMap<String, Vec<String>>;

fn main() -> Result<ExitCode> {
    if let Some(status) = rustdoc::stand_in() {
        return status;
    }
    let settle = match &*env::args().skip(1).collect::<Vec<_>>().join(" ") {
        "" => record::check,
        "--record" => record::write,
        _ => bail!("usage: cargo xtask api [--record]"),
    };
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let released = releases::COMMITS.iter().map(|commit| releases::read(&root, commit));
    let released = released.collect::<Result<Vec<_>>>()?;
    let libraries = rustdoc::document(&root)?;
    let names = Names::new(&libraries, released.last().unwrap_or(&Listings::new()));
    let present = listing::of(&libraries, &names)?;

    let settled = settle(&root.join(FOLDER), &present);
    let broken = |released| releases::broken(released, releases::HARMLESS, &present, &names);
    let broken: Vec<_> = released.iter().flat_map(broken).collect();
    broken.iter().for_each(|line| println!("! {line}"));
    ensure!(
        broken.is_empty(),
        "the items marked ! were released, and are now lost or changed, which can break programs. \
         Put them back. If no program can tell, add the change to HARMLESS in \
         xtask/api/src/releases.rs"
    );
    settled.map(|()| ExitCode::SUCCESS)
}
