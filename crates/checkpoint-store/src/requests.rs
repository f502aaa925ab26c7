//! The folder through which a running job is asked for things. The store only knows which of its
//! files nobody waits for any more.

use holdpoint_core::Epoch;
use holdpoint_storage::unfinished_target;

/// The folder.
pub const FOLDER: &str = "requests";

/// The empty file that has a job list the folder.
pub const BELL: &str = "requests/bell";

/// Whether `path` is of no more use once `epoch` has begun, or `None` if it is none of these files.
///
/// Those of the epoch before stay: a job that was stopped can be started again before the one who
/// stopped it has read the answer.
pub fn is_stale(path: &str, epoch: Epoch) -> Option<bool> {
    let path = unfinished_target(path).unwrap_or(path);
    if path == BELL {
        return Some(false);
    }
    let name = path.strip_suffix(".request").or_else(|| path.strip_suffix(".answer"))?;
    let (asked, rest) = name.strip_prefix(FOLDER)?.strip_prefix('/')?.split_once('-')?;
    let is_nonce = |text: &str| text.len() == 16 && text.bytes().all(|it| it.is_ascii_hexdigit());
    rest.split_once('-').filter(|(claim, id)| is_nonce(claim) && is_nonce(id))?;
    Some(asked.parse::<u64>().ok()?.saturating_add(1) < epoch.get())
}
