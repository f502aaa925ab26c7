//! Decides which file on disk each position belongs to, after renames, rotations and copies.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;

use holdpoint_formats::Refusal;

use super::position::{FilePosition, read_at};
use crate::error::Unplaced;
use crate::input::{Listed, MARK_BYTES, name_of};
use crate::{InputError, Setting};

/// A position, and its file as it was last seen in this run.
pub(super) type Known<'a> = (&'a FilePosition, Option<&'a Listed>);

#[derive(Debug)]
pub(super) struct Matching {
    /// For each position, its file, or `None` if it is to be forgotten.
    pub(super) files: Vec<Option<Listed>>,
    /// The files that belong to no position.
    pub(super) new: Vec<Listed>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    pub(super) follow: bool,
    pub(super) allow_changed_input: bool,
}

/// Opens `listed`, unless its name has since been given to another file or to none.
pub(super) fn open(listed: &Listed) -> io::Result<Option<File>> {
    let file = match File::open(&listed.path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    let now = Listed::new(listed.path.clone(), &file.metadata()?);
    Ok((now.id == listed.id).then_some(file))
}

/// `None` means that a file moved meanwhile, and that the listing must be made again.
///
/// A file is never taken for a position unless it holds the bytes that were read.
pub(super) fn match_files(
    known: &[Known<'_>],
    listing: Vec<Listed>,
    rules: Rules,
) -> Result<Option<Matching>, InputError> {
    let by_name: HashMap<_, _> =
        listing.iter().enumerate().map(|(at, file)| (name_of(&file.path), at)).collect();
    let by_id: HashMap<_, _> =
        listing.iter().enumerate().filter_map(|(at, file)| Some((file.id?, at))).collect();
    let mut search = Search { free: listing.into_iter().map(Some).collect(), has_moved: false };
    let mut files = vec![None; known.len()];

    // Between two runs the inputs may have been pointed at a copy, which then goes before the original.
    let may_be_copied =
        |&(position, seen): &Known<'_>| seen.is_none() && !by_name.contains_key(&position.path);

    // Surer signs go first for all positions, so that a weak one cannot take another's file.
    for (file, known @ &(position, seen)) in files.iter_mut().zip(known) {
        let named = by_name.get(&position.path).filter(|&&at| search.has_id(at, position));
        let place = named.or_else(|| by_id.get(&position.id?));
        *file = match place {
            Some(&at) => search.take(at, position, seen)?,
            None if may_be_copied(known) => None,
            None => search.outside(position, seen, rules)?,
        };
    }
    for (file, &(position, _)) in files.iter_mut().zip(known).filter(|it| it.0.is_none()) {
        if let Some(&at) = by_name.get(&position.path) {
            *file = search.take(at, position, None)?;
        }
    }
    let mut lookalikes = None;
    for (file, known @ &(position, seen)) in files.iter_mut().zip(known) {
        if file.is_none() && may_be_copied(known) {
            let lookalikes = lookalikes.get_or_insert_with(|| Lookalikes::among(&search.free));
            *file = match search.copy(position, lookalikes, rules)? {
                None => search.outside(position, seen, rules)?,
                copy => copy,
            };
        }
    }
    if search.has_moved {
        return Ok(None);
    }
    for (_, &(position, _)) in files.iter().zip(known).filter(|it| it.0.is_none()) {
        if position.gone {
            continue;
        }
        let is_replaced = by_name.get(&position.path).is_some_and(|&at| search.free[at].is_some());
        give_up(position, is_replaced, rules)?;
    }
    Ok(Some(Matching { files, new: search.free.into_iter().flatten().collect() }))
}

fn give_up(position: &FilePosition, is_replaced: bool, rules: Rules) -> Result<(), InputError> {
    let cause = if is_replaced {
        "it was truncated, edited or replaced after part of it was read; put back what was read"
    } else if !position.is_complete() && !position.done.is_empty() {
        "it was read only in part, and is gone or no longer among the inputs; put it back"
    } else if position.is_complete() {
        tracing::info!(path = position.path, "an input that was read is gone");
        return Ok(());
    } else {
        tracing::warn!(path = position.path, "an input is gone before any row of it was read");
        return Ok(());
    };
    if !rules.allow_changed_input {
        let refusal = Refusal::new(cause).without(Setting::AllowChangedInput);
        return Err(refusal.of(position.path.as_ref()));
    }
    tracing::warn!(path = position.path, "an input changed or is gone; its position is forgotten");
    Ok(())
}

/// Whether both files can be read, and agree as far as both go in their first bytes.
fn start_alike(one: &Path, other: &Path) -> bool {
    let start = |path| read_at(&File::open(path)?, 0, MARK_BYTES as u64);
    let (Ok(one), Ok(other)) = (start(one), start(other)) else { return false };
    one.starts_with(&other) || other.starts_with(&one)
}

/// The places of the free files, by what a copy has in common with its original.
#[derive(Default)]
struct Lookalikes {
    by_name: HashMap<OsString, Vec<usize>>,
    by_size: HashMap<u64, Vec<usize>>,
}

impl Lookalikes {
    fn among(free: &[Option<Listed>]) -> Self {
        let mut all = Self::default();
        for (at, file) in free.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?))) {
            all.by_name
                .entry(file.path.file_name().unwrap_or_default().into())
                .or_default()
                .push(at);
            all.by_size.entry(file.size).or_default().push(at);
        }
        all
    }
}

struct Search {
    /// The listed files that no position has taken.
    free: Vec<Option<Listed>>,
    has_moved: bool,
}

impl Search {
    fn has_id(&self, at: usize, position: &FilePosition) -> bool {
        self.free[at].as_ref().is_some_and(|file| file.id == position.id)
    }

    fn take(
        &mut self,
        at: usize,
        position: &FilePosition,
        seen: Option<&Listed>,
    ) -> Result<Option<Listed>, InputError> {
        let Some(file) = self.free[at].take() else { return Ok(None) };
        if self.holds(&file, position, seen)? {
            return Ok(Some(file));
        }
        self.free[at] = Some(file);
        Ok(None)
    }

    /// The file under a name that the inputs do not cover, as a rotated log is.
    fn outside(
        &mut self,
        position: &FilePosition,
        seen: Option<&Listed>,
        rules: Rules,
    ) -> Result<Option<Listed>, InputError> {
        let path = seen.map_or(position.path.as_ref(), |seen| seen.path.as_path());
        match position
            .id
            .filter(|_| rules.follow && !position.gone)
            .and_then(|id| Listed::near(path, id))
        {
            Some(file) if self.holds(&file, position, seen)? => Ok(Some(file)),
            _ => Ok(None),
        }
    }

    /// A copy of the file, as when the inputs were moved to another disk between runs. New files
    /// are expected in a followed folder, so there a copy must also have kept its name.
    fn copy(
        &mut self,
        position: &FilePosition,
        lookalikes: &Lookalikes,
        rules: Rules,
    ) -> Result<Option<Listed>, InputError> {
        let is_unread = position.marks.is_empty();
        let named = Path::new(&position.path).file_name().and_then(|it| lookalikes.by_name.get(it));
        let sized = lookalikes.by_size.get(&position.size).filter(|_| !rules.follow && !is_unread);
        for &at in named.into_iter().chain(sized).flatten() {
            // An unread file has no marks, so it is compared with the original.
            let fits =
                |file: &Listed| !is_unread || start_alike(position.path.as_ref(), &file.path);
            if self.free[at].as_ref().is_some_and(fits)
                && let Some(file) = self.take(at, position, None)?
            {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }

    fn holds(
        &mut self,
        file: &Listed,
        position: &FilePosition,
        seen: Option<&Listed>,
    ) -> Result<bool, InputError> {
        if seen == Some(file) || position.marks.is_empty() {
            return Ok(true);
        }
        let opened = open(file).map_err(InputError::io(&file.path))?;
        self.has_moved |= opened.is_none();
        opened.map_or(Ok(false), |it| position.matches(&it).map_err(InputError::io(&file.path)))
    }
}
