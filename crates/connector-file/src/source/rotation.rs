//! What log rotation leaves beside a followed file: copies, which would repeat every row if taken
//! for new files, and generations that came and went unseen, whose rows would be lost.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use holdpoint_formats::Refusal;

use super::identity::{self, Known, Matching};
use super::position::FilePosition;
use crate::error::Unplaced;
use crate::input::{Listed, Window, name_of};
use crate::{InputError, ReadOptions, Setting};

/// The files that had a followed name only between two listings, or while the job was down.
///
/// Such a file is younger than one that was just rotated away, and is named as that one now is.
pub(super) fn missed(known: &[Known<'_>], matching: &Matching) -> Vec<Listed> {
    let rotated = known.iter().zip(&matching.files).filter_map(|((position, _), file)| {
        let file = file.as_ref()?;
        Some((file, Naming::between(position.path.as_ref(), &file.path)?))
    });
    let mut missed = Vec::new();
    for (file, naming) in rotated {
        let younger = Listed::beside(&file.path).filter(|other| other.born() > file.born());
        missed.extend(younger.filter(|other| naming.fits(&other.path)));
    }
    if !missed.is_empty() {
        let listed = matching.files.iter().flatten().chain(&matching.new);
        let mut seen: HashSet<_> = listed.map(|file| file.id).collect();
        missed.retain(|file| seen.insert(file.id));
        missed.sort_by_key(Listed::born);
    }
    missed
}

/// How rotation names the old files of one log: `app.log.N`, or `app-N-N-N.log`.
struct Naming {
    /// What the log's own name starts with too.
    start: String,
    /// The rest, with each number as `0`.
    end: String,
}

impl Naming {
    /// `None` unless the renaming put a number into the name.
    fn between(old: &Path, new: &Path) -> Option<Self> {
        (old != new && old.parent() == new.parent()).then_some(())?;
        let (old, new) = (old.file_name()?.to_str()?, new.file_name()?.to_str()?);
        let common = old.chars().zip(new.chars()).take_while(|(a, b)| a == b);
        let start: String = common.map(|(both, _)| both).collect();
        let [was, end] = [old, new].map(|name| without_numbers(&name[start.len()..]));
        (end.contains('0') && !was.contains('0')).then_some(Self { start, end })
    }

    fn fits(&self, path: &Path) -> bool {
        let rest = path.file_name().and_then(|name| name.to_str()?.strip_prefix(&self.start));
        rest.is_some_and(|rest| without_numbers(rest) == self.end)
    }
}

fn without_numbers(name: &str) -> String {
    let mut shape: Vec<char> =
        name.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    shape.dedup_by(|a, b| (*a, *b) == ('0', '0'));
    shape.into_iter().collect()
}

/// Refuses an unread file that is named after one of the `originals`, and starts as that one did or
/// seems to be that one unpacked.
pub(super) fn refuse_copies<'a>(
    originals: impl Iterator<Item = &'a FilePosition>,
    known: &[Known<'_>],
    matching: &Matching,
    options: &ReadOptions,
) -> Result<(), InputError> {
    // An archive that is still being written shows its content only at a later listing.
    let grown = known.iter().zip(&matching.files).filter_map(|((position, seen), file)| {
        file.as_ref().filter(|file| position.done.is_empty() && *seen != Some(file))
    });
    let unread: Vec<&Listed> = matching.new.iter().chain(grown).collect();
    if unread.is_empty() {
        return Ok(());
    }
    let (mut by_stem, mut archives) = (HashMap::<&str, Vec<&FilePosition>>::new(), HashMap::new());
    for position in originals.filter(|position| !position.done.is_empty()) {
        let unpacked = [".gz", ".zst"].iter().find_map(|end| position.path.strip_suffix(end));
        match position.decoded {
            true => archives.extend(unpacked.map(|name| (name, position))),
            false => by_stem.entry(stem(&position.path)).or_default().push(position),
        }
    }
    for file in unread {
        let name = name_of(&file.path);
        let stems = name.match_indices(['.', '-']).map(|(at, _)| &name[..at]);
        let namesakes = stems.filter_map(|stem| by_stem.get(stem)).flatten();
        // A file that went and is back is no copy of itself.
        let namesakes: Vec<_> = namesakes.filter(|it| !(it.gone && it.id == file.id)).collect();
        let start = namesakes.first().and_then(|_| start_of(file, options)).unwrap_or_default();
        let copied = namesakes.into_iter().find(|position| position.starts_like(&start));
        // An archive's marks are of its packed bytes, so there the name has to do.
        if let Some(original) = copied.or_else(|| archives.get(&*name)) {
            let original = Path::new(&original.path).file_name().unwrap_or_default().display();
            let cause = format!(
                "it is a copy of {original}, which was already read; name inputs that leave such \
                 copies out"
            );
            return Err(Refusal::new(cause).without(Setting::AllowChangedInput).of(&file.path));
        }
    }
    Ok(())
}

/// `app.log` for `app.log`, `app.log.1` and `app.log-20240201`.
fn stem(path: &str) -> &str {
    let numbered = path.rsplit_once(['.', '-']);
    numbered
        .filter(|(_, end)| end.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(path, |it| it.0)
}

/// A file that cannot be read is reported when its turn comes.
fn start_of(file: &Listed, options: &ReadOptions) -> Option<Vec<u8>> {
    let mut window = Window::open(identity::open(file).ok()??, options, true).ok()?;
    window.fill().ok()?;
    Some(window.unread().to_vec())
}
