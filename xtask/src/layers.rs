//! Checks that each crate depends only on lower layers, is small and has no circles inside, and that
//! the stand-alone crates stay light.

mod shape;
mod source;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, cargo};

/// The packages of each layer, lowest first, without their `holdpoint-` prefix.
const LAYERS: &[&[&str]] = &[
    &[
        "core",
        "mailbox-batching",
        "codec",
        "kafka-client",
        "kafka-avro",
        "quick-json",
        "flink-values",
    ],
    &[
        "storage",
        "shared-state-registry",
        "cleaner",
        "operator-async-snapshot",
        "async-state",
        "slots",
        "calendar",
        "decimal",
        "lookups",
    ],
    &["checkpoint-store", "state-files", "formats", "gauges", "flink"],
    &["state-store", "coordinator", "inspect", "control", "columns"],
    &["state-cells", "driver", "mesh", "exchange", "records", "parquet"],
    &["keyed-state", "watermarks", "lake", "edit"],
    &["worker", "flink-import"],
    &["keyed-steps"],
    &["streams", "supervisor"],
    &["runtime"],
    &["file-sink", "file-input"],
    &["connector-file", "connector-kafka", "connector-postgres", "status", "operators"],
    &["holdpoint"],
    &["cli"],
];

/// The crates that people import one at a time.
const STAND_ALONE: &[&str] = &[
    "checkpoint-store",
    "cleaner",
    "mailbox-batching",
    "operator-async-snapshot",
    "shared-state-registry",
];

/// What a stand-alone crate must not pull in with its default features.
const HEAVY: &[&str] = &["object_store", "timely", "tokio"];

pub(crate) fn run() -> Result<()> {
    let violations = violations(cargo::workspace_root())?;
    ensure!(violations.is_empty(), "the layers are broken:\n  {}", violations.join("\n  "));
    Ok(())
}

fn short_name(package: &str) -> &str {
    package.strip_prefix("holdpoint-").unwrap_or(package)
}

fn layer(package: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&short_name(package)))
}

fn violations(root: &Path) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for package in cargo::packages(root)? {
        let name = package["name"].as_str().context("a package has no name")?;
        if name.starts_with("xtask") {
            continue;
        }
        let Some(own) = layer(name) else {
            found.push(format!("{name} has no layer; give it one in xtask/src/layers.rs"));
            continue;
        };
        let dependencies = package["dependencies"].as_array().into_iter().flatten();
        let ours = dependencies.filter(|used| used["kind"] != "dev" && used["path"].is_string());
        for used in ours.filter_map(|used| used["name"].as_str()) {
            let is_ours = used.starts_with("holdpoint") || used.starts_with("xtask");
            if is_ours && layer(used).is_none_or(|theirs| theirs >= own) {
                found
                    .push(format!("{name} (layer {own}) depends on {used}, which is not below it"));
            } else if is_ours && short_name(name) == "cli" && used != "holdpoint" {
                found.push(format!("{name} depends on {used}, but may use only the facade"));
            }
        }
        for target in package["targets"].as_array().into_iter().flatten() {
            if target["kind"][0] == "lib" || target["kind"][0] == "bin" {
                let root = target["src_path"].as_str().context("a target has no source")?;
                found.extend(shape::violations(name, Path::new(root))?);
            }
        }
        if STAND_ALONE.contains(&short_name(name)) {
            let heavy = heavy_dependencies(root, name)?;
            found.extend(heavy.iter().map(|used| format!("{name} pulls in {used} by default")));
        }
    }
    Ok(found)
}

/// Asks about one package alone, since the workspace as a whole turns on more features.
fn heavy_dependencies(root: &Path, package: &str) -> Result<Vec<&'static str>> {
    let mut command = cargo("tree --quiet --edges normal,build --prefix none --package");
    let tree = cargo::output(command.arg(package).current_dir(root))?;
    let is_used = |heavy: &&str| tree.lines().any(|line| line.split(' ').next() == Some(heavy));
    Ok(HEAVY.iter().copied().filter(is_used).collect())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Checks a real workspace of empty packages, each given as its name and its manifest's tail.
    /// The tails may depend on `../../tokio`, which stands for the real one.
    fn check(packages: &[(&str, &str)]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        let write_package = |folder: &Path, name: &str, tail: &str| {
            fs::create_dir_all(folder.join("src")).unwrap();
            fs::write(folder.join("src/lib.rs"), "").unwrap();
            let head = format!("[package]\nname = '{name}'\nedition = '2024'\n");
            fs::write(folder.join("Cargo.toml"), head + tail).unwrap();
        };
        write_package(&root.path().join("tokio"), "tokio", "");
        let workspace = "[workspace]\nresolver = '3'\nmembers = ['crates/*']\nexclude = ['tokio']";
        fs::write(root.path().join("Cargo.toml"), workspace).unwrap();
        for (name, tail) in packages {
            let folder = root.path().join("crates").join(name);
            write_package(&folder, &format!("holdpoint-{name}"), tail);
        }
        violations(root.path()).unwrap()
    }

    fn on(table: &str, name: &str) -> String {
        format!("[{table}]\nholdpoint-{name}.path = '../{name}'\n")
    }

    #[test]
    fn downward_and_dev_dependencies_pass() {
        let (down, up) = (on("dependencies", "core"), on("dev-dependencies", "storage"));
        assert_eq!(check(&[("storage", &down), ("core", &up)]), [""; 0]);
    }

    #[test]
    fn upward_and_sideways_dependencies_fail() {
        let (up, sideways) = (on("build-dependencies", "storage"), on("dependencies", "storage"));
        assert_eq!(
            check(&[("cleaner", &sideways), ("core", &up), ("storage", "")]),
            [
                "holdpoint-cleaner (layer 1) depends on holdpoint-storage, which is not below it",
                "holdpoint-core (layer 0) depends on holdpoint-storage, which is not below it",
            ]
        );
    }

    #[test]
    fn the_command_may_not_reach_past_the_facade() {
        assert_eq!(
            check(&[("cli", &on("dependencies", "core")), ("core", "")]),
            ["holdpoint-cli depends on holdpoint-core, but may use only the facade"]
        );
    }

    #[test]
    fn a_crate_without_a_layer_fails() {
        assert!(check(&[("utils", "")])[0].starts_with("holdpoint-utils has no layer"));
    }

    #[test]
    fn a_heavy_dependency_counts_only_when_on_by_default() {
        let store = on("dependencies", "storage");
        let optional = "[dependencies]\ntokio = { path = '../../tokio', optional = true }\n";
        assert_eq!(check(&[("checkpoint-store", &store), ("storage", optional)]), [""; 0]);
        let by_default = format!("{optional}[features]\ndefault = ['dep:tokio']\n");
        assert_eq!(
            check(&[("checkpoint-store", &store), ("storage", &by_default)]),
            ["holdpoint-checkpoint-store pulls in tokio by default"]
        );
    }
}
