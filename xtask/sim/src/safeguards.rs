//! Removes each safeguard from a copy of the tree, to show that the simulation notices.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::seeds::FAILURE;

const SEEDS: &str = "1000";

/// In `file`, the text `old` occurs once and becomes `new`.
struct Edit {
    file: &'static str,
    old: &'static str,
    new: &'static str,
}

/// Each set of edits takes away its one safeguard and leaves a program that works without faults.
const SAFEGUARDS: [(&str, &[Edit]); 10] = [
    (
        "the fence check after commit",
        &[Edit {
            file: "crates/checkpoint-store/src/durable/manifests.rs",
            old: "match fence::is_replaced(storage, self.term.epoch).await {",
            new: "match Ok(false) {",
        }],
    ),
    (
        "the adoption",
        &[
            Edit {
                file: "crates/checkpoint-store/src/durable/store.rs",
                old: "list.adopt().await?;",
                new: "let is_fresh = list.state.lock().retained.is_empty();
                      if is_fresh { list.adopt().await? }",
            },
            Edit {
                file: "crates/checkpoint-store/src/durable/manifests.rs",
                old: r#".expect("opening a store commits a manifest")"#,
                new: ".unwrap_or(crate::layout::Horizon::NOTHING_KNOWN.manifest)",
            },
        ],
    ),
    (
        "the epoch limit on deletes",
        &[Edit {
            file: "crates/checkpoint-store/src/layout.rs",
            old: "written < self.settled_below",
            new: "(written < self.settled_below || written.epoch > self.settled_below.epoch)",
        }],
    ),
    (
        "the fsync before commit",
        &[Edit {
            file: "crates/storage/src/filesystem/folder.rs",
            old: "self.file.sync()",
            new: "self.file.flush()",
        }],
    ),
    (
        "commit before clean",
        &[Edit {
            file: "crates/checkpoint-store/src/list/operations.rs",
            old: "change.retained.drain(kept.min(excess)..excess);",
            new: "for old in change.retained.drain(kept.min(excess)..excess) {
                      if self.state.lock().pins.is_empty() {
                          cleaner.discard(old.metadata.iter().map(FileHandle::path));
                      }
                  }",
        }],
    ),
    (
        "idempotent publishing",
        &[Edit {
            file: "crates/file-sink/src/publisher.rs",
            old: "if is_staged { found(disk.rename(&from, &to)) } else { Ok(None) }",
            new: "disk.rename(&from, &to).map(Some)",
        }],
    ),
    (
        "barrier alignment",
        &[Edit {
            file: "crates/exchange/src/channel.rs",
            old: "ends.inbox.entry(barriers).or_default().extend(held);",
            new: "ends.inbox.entry(barriers.min(ends.aligned)).or_default().extend(held);",
        }],
    ),
    (
        "the wait for publishing at the end",
        &[Edit {
            file: "crates/coordinator/src/machine.rs",
            old: "self.phase = Phase::Publishing { id, ending, notified: now.elapsed };",
            new: "self.phase = Phase::Closing(match ending {
                      EndMode::Stop => End::Stopped(id),
                      EndMode::Finish => End::Finished(id),
                  });",
        }],
    ),
    (
        "the output folder's marker",
        &[Edit {
            file: "crates/file-sink/src/publisher.rs",
            old: "marker: self.marker.clone(),",
            new: "marker: None,",
        }],
    ),
    (
        // Either of the two stops a run whose folder was moved.
        "the checks that the checkpoint folder is still there",
        &[
            Edit {
                file: "crates/checkpoint-store/src/fence.rs",
                old: "None => Err(StoreError::gone(storage.location(), epoch)),",
                new: "None => Ok(()),",
            },
            Edit {
                file: "crates/storage/src/filesystem/folder.rs",
                old: "self.has_seen_root.store(true, Ordering::SeqCst);",
                new: "",
            },
        ],
    ),
];

fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("it lies in xtask/")
}

impl Edit {
    fn applied(&self, tree: &Path) -> Result<String> {
        let Self { file, old, new } = self;
        let text =
            fs::read_to_string(tree.join(file)).with_context(|| format!("reading {file}"))?;
        let count = text.matches(old).count();
        ensure!(count == 1, "{file} has `{old}` {count} times; update xtask/sim/src/safeguards.rs");
        Ok(text.replace(old, new))
    }
}

pub(crate) fn remove_each(filter: &str) -> Result<()> {
    let chosen: Vec<_> = SAFEGUARDS.iter().filter(|(name, _)| name.contains(filter)).collect();
    ensure!(!chosen.is_empty(), "no safeguard's name contains `{filter}`");
    let scratch = Scratch(workspace_root().join("target/sim-safeguards"));
    let intact = scratch.run(&[])?;
    let complaint = String::from_utf8_lossy(&intact.stderr);
    ensure!(intact.status.success(), "with every safeguard in place: {complaint}");
    println!("with every safeguard in place: {SEEDS} seeds pass");

    let mut missed = Vec::new();
    for (name, edits) in chosen {
        let complaint = String::from_utf8(scratch.run(edits)?.stderr)?;
        match complaint.split_once(FAILURE).and_then(|(_, rest)| rest.lines().next()) {
            Some(failure) => println!("without {name}: caught at seed {failure}"),
            None => {
                println!("without {name}: NOT caught {complaint}");
                missed.push(*name);
            }
        }
    }
    ensure!(missed.is_empty(), "{SEEDS} seeds pass without {}", missed.join(", "));
    Ok(())
}

/// Holds the copy and its target folder, which are kept so that only edited crates build again.
struct Scratch(PathBuf);

impl Scratch {
    fn run(&self, edits: &[Edit]) -> Result<Output> {
        let (tree, target) = (self.0.join("tree"), self.0.join("target"));
        mirror(workspace_root(), &tree)?;
        for edit in edits {
            fs::write(tree.join(edit.file), edit.applied(&tree)?)?;
        }
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        // Optimising it for each edit would take longer than it runs.
        cargo.args(["--config", "profile.dev.package.xtask-sim.opt-level=0"]);
        cargo.args(["build", "--quiet", "--package", env!("CARGO_PKG_NAME"), "--target-dir"]);
        let built = cargo.arg(&target).current_dir(&tree).output().context("running cargo")?;
        ensure!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        let mut simulation = Command::new(target.join("debug").join(env!("CARGO_PKG_NAME")));
        Ok(simulation.args(["--seeds", SEEDS]).output()?)
    }
}

/// Makes `to` like `from`. It writes only files that differ, since cargo goes by their times.
fn mirror(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(to)? {
        let entry = entry?;
        if !from.join(entry.file_name()).exists() {
            fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()))?;
        }
    }
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        if kind.is_dir() && name != "target" && name != ".git" {
            mirror(&entry.path(), &to.join(name))?;
        } else if kind.is_file() {
            let (bytes, copy) = (fs::read(entry.path())?, to.join(name));
            if fs::read(&copy).ok().as_ref() != Some(&bytes) {
                fs::write(copy, bytes)?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_edit_still_finds_its_place() {
        for edit in SAFEGUARDS.iter().flat_map(|(_, edits)| *edits) {
            edit.applied(workspace_root()).unwrap();
        }
    }
}
