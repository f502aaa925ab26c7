//! Has rustdoc describe the published libraries as JSON.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::exports;

/// Rustdoc's JSON is unstable, and so are the paths in it of the standard library's types. A
/// listing therefore holds for one release of Rust.
const RUST: &str = "1.95";
const STANDING_IN: &str = "XTASK_API_IS_RUSTDOC";

/// With these words at its root, a crate promises nothing and has no listing of its own.
const INTERNAL: &str = "this crate is internal";

pub(crate) struct Library {
    pub(crate) package: String,
    /// As it is written in paths.
    pub(crate) name: String,
    pub(crate) features: Vec<String>,
    pub(crate) is_internal: bool,
    pub(crate) file: PathBuf,
    pub(crate) json: Value,
    pub(crate) definitions: BTreeMap<String, Value>,
}

impl Library {
    pub(crate) fn read(package: &str, features: Vec<String>, file: PathBuf) -> Result<Self> {
        let bytes = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let json: Value = serde_json::from_slice(&bytes)?;
        let root = &json["index"][json["root"].to_string()];
        let words: Vec<_> = root["docs"].as_str().unwrap_or_default().split_whitespace().collect();
        Ok(Self {
            package: package.to_owned(),
            name: root["name"].as_str().context("a crate has no name")?.to_owned(),
            features,
            is_internal: words.join(" ").to_lowercase().contains(INTERNAL),
            definitions: exports::definitions(&json),
            file,
            json,
        })
    }
}

/// Acts as rustdoc, if cargo has called this program for that.
///
/// JSON needs `RUSTC_BOOTSTRAP`. Build scripts watch that variable, so setting it for all of cargo
/// would compile every dependency again.
pub(crate) fn stand_in() -> Option<Result<ExitCode>> {
    env::var_os(STANDING_IN)?;
    let status =
        Command::new("rustdoc").args(env::args_os().skip(1)).env("RUSTC_BOOTSTRAP", "1").status();
    let code = status.map(|it| if it.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    Some(code.context("cannot run rustdoc"))
}

pub(crate) fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output().context(program.clone())?;
    ensure!(output.status.success(), "{program} failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// The words that run a cargo of the release [`RUST`].
fn cargo_words() -> Result<Vec<String>> {
    if output(Command::new("rustdoc").arg("-V"))?.starts_with(&format!("rustdoc {RUST}.")) {
        return Ok(vec!["cargo".to_owned()]);
    }
    let words = ["rustup", "run", &format!("{RUST}.0"), "cargo"].map(str::to_owned);
    output(Command::new(&words[0]).args(&words[1..]).arg("-V")).with_context(|| {
        format!("the listing is made with Rust {RUST}; run `rustup toolchain install {RUST}.0`")
    })?;
    Ok(words.into())
}

pub(crate) fn document(root: &Path) -> Result<Vec<Library>> {
    let words = cargo_words()?;
    let cargo = |arguments: &str| {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args(arguments.split(' ')).current_dir(root);
        command
    };
    // The whole workspace selects the same features as clippy, whose work is then used again.
    let mut doc = cargo("doc --quiet --locked --workspace --lib --all-features --no-deps");
    doc.env("RUSTDOC", env::current_exe()?).env(STANDING_IN, "1");
    output(doc.env("RUSTDOCFLAGS", "-Z unstable-options --output-format json"))?;

    let metadata = output(&mut cargo("metadata --no-deps --format-version 1"))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let target = metadata["target_directory"].as_str().context("cargo names no target folder")?;
    let library = |package: &Value| {
        let targets = package["targets"].as_array().filter(|_| package["publish"].is_null())?;
        let name = targets.iter().find(|target| target["kind"][0] == "lib")?["name"].as_str()?;
        let defaults = package["features"]["default"].as_array().into_iter().flatten();
        let defaults = defaults.filter_map(|name| Some(format!("{}, by default", name.as_str()?)));
        let features = package["features"].as_object()?.keys().cloned().chain(defaults).collect();
        let file = Path::new(target).join(format!("doc/{name}.json"));
        Some(Library::read(package["name"].as_str()?, features, file))
    };
    metadata["packages"].as_array().into_iter().flatten().filter_map(library).collect()
}
