//! Programs from conda-forge, installed on first use.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo;

/// A folder outside the checkout, which outlasts `cargo clean`.
pub(crate) fn cache_folder() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.context("there is no home folder")?.join("holdpoint-services"))
}

/// The path of `program`, from `package`, which is kept in `folder` of the cache.
pub(crate) fn program(program: &str, package: &str, folder: &str) -> Result<PathBuf> {
    let prefix = cache_folder()?.join(folder);
    let program = prefix.join("bin").join(program);
    if !program.exists() {
        let mut install = Command::new("micromamba");
        install.args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]);
        cargo::run(install.arg(&prefix).arg(package))?;
    }
    Ok(program)
}
