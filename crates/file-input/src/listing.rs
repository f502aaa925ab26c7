//! Turns paths, folders and globs into a list of files.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use holdpoint_formats::Refusal;
use holdpoint_storage::split_url;

use super::Listed;
use crate::InputError;
use crate::error::Unplaced;

const MAX_DEPTH: usize = 64;
/// Names that programs give to a file that they have not finished, or to a backup.
const UNFINISHED: [&str; 10] = [
    ".tmp",
    ".part",
    ".partial",
    ".filepart",
    ".crdownload",
    ".download",
    ".inprogress",
    "._COPYING_",
    ".bak",
    "~",
];

/// What the user asked to be read.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// Files, folders and globs.
    pub patterns: Vec<PathBuf>,
    /// Folders that are not entered on the way down from another.
    pub excluded: Vec<PathBuf>,
    /// Whether they may grow and appear.
    pub follow: bool,
}

impl Inputs {
    /// Every file once, sorted by path. Unless `must_exist`, a missing path gives no files.
    pub fn list(&self, must_exist: bool) -> Result<Vec<Listed>, InputError> {
        let excluded = self.excluded_folders();
        let mut walk = Walk { files: BTreeMap::new(), excluded, found: 0, left_out: 0 };
        for pattern in &self.patterns {
            let before = walk.found;
            let nothing = walk.pattern(pattern, must_exist)?;
            if walk.found == before && must_exist && !self.follow {
                return Err(Refusal::new(nothing).of(pattern));
            }
        }
        // A file that is renamed during the listing can show under both names.
        let mut seen = HashSet::new();
        let is_new = |file: &Listed| file.unique_id().is_none_or(|id| seen.insert(id));
        Ok(walk.files.into_values().filter(is_new).collect())
    }

    /// The excluded folders that exist, free of links.
    pub fn excluded_folders(&self) -> Vec<PathBuf> {
        self.excluded.iter().filter_map(|path| path.canonicalize().ok()).collect()
    }
}

struct Walk {
    files: BTreeMap<PathBuf, Listed>,
    excluded: Vec<PathBuf>,
    found: usize,
    /// How many paths were left out for lying in an excluded folder.
    left_out: usize,
}

impl Walk {
    /// Adds the files of `pattern`, and gives what to say if there were none.
    fn pattern(&mut self, pattern: &Path, must_exist: bool) -> Result<&'static str, InputError> {
        let refuse = |what: &str| {
            let cause = format!("{what} cannot be replayed after a crash; save it to a file");
            Err(Refusal::new(cause).of(pattern))
        };
        let text = pattern.to_str().unwrap_or_default();
        if matches!(text, "-" | "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0") {
            return refuse("standard input");
        }
        if let Some((scheme, _)) = split_url(text) {
            let cause = "a file source reads paths and buckets, not other URLs";
            return Err(Refusal::new(cause).of(Path::new(&format!("{scheme}://"))));
        }
        match fs::metadata(pattern) {
            Ok(metadata) if metadata.is_file() || metadata.is_dir() => {
                self.target(pattern, 0)?;
                Ok("the folder holds no files")
            }
            Ok(_) => refuse("a pipe or a device"),
            Err(_) if text.contains(['*', '?', '[']) => {
                let before = self.left_out;
                self.glob(text)?;
                Ok(match self.left_out == before {
                    true => "no file matches this pattern",
                    false => {
                        "it matches only files in a folder that is left out, such as the output"
                    }
                })
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound && !must_exist => Ok(""),
            Err(error) => Err(InputError::io(pattern)(error)),
        }
    }

    fn glob(&mut self, pattern: &str) -> Result<(), InputError> {
        let matches = glob::glob(pattern).map_err(|error| {
            Refusal::new(format!("no such file, and not a valid pattern: {}", error.msg))
                .of(pattern.as_ref())
        })?;
        // The option of `glob` that hides such names panics on a name that is not UTF-8.
        let hidden = |path: &Path| {
            let is_hidden = |part: &&std::ffi::OsStr| part.as_encoded_bytes().starts_with(b".");
            path.iter().filter(|part| *part != "." && *part != "..").filter(is_hidden).count()
        };
        for found in matches {
            let path = found.map_err(|error| {
                let path = error.path().to_owned();
                InputError::io(&path)(error.into())
            })?;
            if hidden(&path) <= hidden(pattern.as_ref()) {
                self.target(&path, 1)?;
            }
        }
        Ok(())
    }

    /// Adds what `path` leads to. Only at `depth` 0 has the user named it.
    fn target(&mut self, path: &Path, depth: usize) -> Result<(), InputError> {
        let Some(real) = unless_gone(path.canonicalize(), path)? else { return Ok(()) };
        let Some(metadata) = unless_gone(fs::metadata(&real), path)? else { return Ok(()) };
        if depth > 0 && self.excluded.iter().any(|folder| real.parent() == Some(folder)) {
            self.left_out += 1;
            return Ok(());
        }
        self.add(real, &metadata, depth)
    }

    fn add(&mut self, path: PathBuf, metadata: &Metadata, depth: usize) -> Result<(), InputError> {
        if metadata.is_file() {
            self.found += 1;
            self.files.insert(path.clone(), Listed::new(path, metadata));
        } else if metadata.is_dir() && (depth == 0 || !self.excluded.contains(&path)) {
            self.folder(&path, depth)?;
        }
        Ok(())
    }

    fn folder(&mut self, folder: &Path, depth: usize) -> Result<(), InputError> {
        if depth > MAX_DEPTH {
            let cause = format!("folders nest more than {MAX_DEPTH} deep, or links form a loop");
            return Err(Refusal::new(cause).of(folder));
        }
        for entry in unless_gone(fs::read_dir(folder), folder)?.into_iter().flatten() {
            let entry = entry.map_err(InputError::io(folder))?;
            let path = entry.path();
            if is_passed_over(&path) {
                continue;
            }
            match unless_gone(entry.metadata(), &path)? {
                Some(metadata) if metadata.is_symlink() => self.target(&path, depth + 1)?,
                Some(metadata) => self.add(path, &metadata, depth + 1)?,
                None => {}
            }
        }
        Ok(())
    }
}

/// Whether a folder's listing leaves this name out.
pub fn is_passed_over(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(['.', '_']) || UNFINISHED.iter().any(|ending| name.ends_with(ending))
}

fn unless_gone<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>, InputError> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(InputError::io(path)),
    }
}
