//! Installs what a server needs, once.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, io};

/// A folder that `fill` makes once for each `content`. It appears by a rename, so it is never half full.
pub(crate) fn cached(
    name: &str,
    content: impl Hash,
    fill: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.ok_or_else(|| io::Error::other("there is no home folder"))?;
    // Tests that need the same thing would otherwise each install it.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    let folder = cache.join(format!("holdpoint-services/{name}-{:016x}", hasher.finish()));
    if !folder.exists() {
        let staging = folder.with_file_name(crate::unique_name("staging"));
        fs::create_dir_all(&staging)?;
        let filled = fill(&staging).and_then(|()| fs::rename(&staging, &folder));
        let _ = fs::remove_dir_all(staging);
        if !folder.exists() {
            filled?;
        }
    }
    Ok(folder)
}

/// Runs a program to its end. The error holds all that it printed.
pub(crate) fn run(command: &mut Command) -> io::Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| {
        io::Error::other(format!("cannot run {program}, which the tests need: {error}"))
    })?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Err(io::Error::other(format!("{program} failed:\n{said}")))
}
