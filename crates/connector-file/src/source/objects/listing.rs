//! Turns the URLs of buckets into a list of objects, by the rules for folders.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use holdpoint_formats::Refusal;
use holdpoint_storage::objects::{Object, Objects};
use holdpoint_storage::{StorageError, open_bucket};

use crate::InputError;
use crate::input::{Unplaced, is_passed_over};

/// An object, and the bucket that it is in.
#[derive(Clone, Debug)]
pub(super) struct Listed {
    pub(super) bucket: Arc<dyn Objects>,
    pub(super) object: Object,
}

/// Sorted by URL.
pub(super) type Listing = BTreeMap<String, Listed>;

/// The buckets' share of what the user asked to be read.
#[derive(Clone, Debug)]
pub(super) struct Inputs {
    inputs: Vec<Input>,
    /// Each ends in a slash.
    excluded: Vec<String>,
}

#[derive(Clone, Debug)]
struct Input {
    url: String,
    bucket: Arc<dyn Objects>,
    /// `SCHEME://BUCKET/`
    root: String,
    /// The part of the key before any wildcard.
    folder: String,
    pattern: Option<Pattern>,
}

pub(super) fn io_error(error: StorageError) -> io::Error {
    let kind = match error {
        StorageError::NotFound { .. } => io::ErrorKind::NotFound,
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, error)
}

impl Input {
    fn new(url: String) -> Result<Self, InputError> {
        let (root, key) = url
            .match_indices('/')
            .nth(2)
            .map_or((&*url, ""), |(at, _)| (&url[..at], &url[at + 1..]));
        // Unlike the URL, the error holds no secret.
        let refused =
            |error: StorageError| Refusal::new(error.to_string()).of(Path::new("a bucket"));
        let (storage, bucket) = open_bucket(root, None).map_err(refused)?;
        let key = key.trim_end_matches('/');
        let (folder, pattern) = match key.find(['*', '?', '[']) {
            None => (key, None),
            Some(at) => {
                let invalid = |error: glob::PatternError| {
                    Refusal::new(format!("not a valid pattern: {}", error.msg)).of(url.as_ref())
                };
                (
                    key[..at].rsplit_once('/').map_or("", |(folder, _)| folder),
                    Some(Pattern::new(key).map_err(invalid)?),
                )
            }
        };
        Ok(Self { bucket, root: storage.location() + "/", folder: folder.to_owned(), pattern, url })
    }

    fn wants(&self, object: &Object) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let below = object.path.strip_prefix(&self.folder).unwrap_or_default();
        let mut folders_and_file = Path::new(&object.path).ancestors();
        // Some stores list each folder as an empty object.
        (object.size_bytes > 0 || object.path.ends_with(".parquet") || below.is_empty())
            && !below.split('/').any(|name| is_passed_over(Path::new(name)))
            && self
                .pattern
                .as_ref()
                .is_none_or(|it| folders_and_file.any(|path| it.matches_path_with(path, options)))
    }
}

impl Inputs {
    pub(super) fn new(urls: Vec<String>, excluded: &[PathBuf]) -> Result<Self, InputError> {
        let excluded = excluded
            .iter()
            .filter_map(|path| Some(path.to_str()?.trim_end_matches('/').to_owned() + "/"));
        Ok(Self {
            inputs: urls.into_iter().map(Input::new).collect::<Result<_, _>>()?,
            excluded: excluded.collect(),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }

    /// It blocks.
    pub(super) fn list(&self, must_exist: bool) -> Result<Listing, InputError> {
        let mut listing = Listing::new();
        for input in &self.inputs {
            let found = pollster::block_on(input.bucket.find(&input.folder)).map_err(io_error);
            let top = format!("{}{}/", input.root, input.folder);
            let mut is_empty = true;
            for object in found
                .map_err(InputError::io(input.url.as_ref()))?
                .into_iter()
                .filter(|it| input.wants(it))
            {
                let url = format!("{}{}", input.root, object.path);
                if !self
                    .excluded
                    .iter()
                    .any(|folder| url.starts_with(folder) && !top.starts_with(folder))
                {
                    is_empty = false;
                    listing.insert(url, Listed { bucket: Arc::clone(&input.bucket), object });
                }
            }
            if is_empty && must_exist {
                return Err(
                    Refusal::new("no object has this name or lies below it").of(input.url.as_ref())
                );
            }
        }
        Ok(listing)
    }
}
