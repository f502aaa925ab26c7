//! Log rotation can leave a copy of a followed file beside it, compressed or not. Taken for a new
//! file, the copy would repeat every row.

use std::collections::HashMap;
use std::path::Path;

use super::identity::{self, Known, Matching};
use super::position::FilePosition;
use crate::error::Refusal;
use crate::input::{Listed, Window, name_of};
use crate::{InputError, ReadOptions, Setting};

/// Refuses an unread file that is named after one that was read, and starts as that one did.
pub(super) fn refuse_copies(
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
    let mut by_stem = HashMap::<&str, Vec<&FilePosition>>::new();
    for &(position, _) in known.iter().filter(|(position, _)| !position.decoded) {
        by_stem.entry(stem(&position.path)).or_default().push(position);
    }
    for file in unread {
        let name = name_of(&file.path);
        let stems = name.match_indices(['.', '-']).map(|(at, _)| &name[..at]);
        let namesakes: Vec<_> = stems.filter_map(|stem| by_stem.get(stem)).flatten().collect();
        let Some(start) = namesakes.first().and_then(|_| start_of(file, options)) else { continue };
        if let Some(original) = namesakes.iter().find(|position| position.starts_like(&start)) {
            let original = Path::new(&original.path).file_name().unwrap_or_default().display();
            let cause = format!(
                "it is a copy of {original}, which was already read; follow a pattern that leaves \
                 such copies out"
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
