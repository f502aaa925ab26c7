use crate::StorageError;

/// Below S3's limit of 1,024 bytes for a key, with room for a prefix.
const MAX_PATH_BYTES: usize = 512;

/// Parts the name of an unfinished write from its random suffix.
pub(crate) const UNFINISHED: char = '~';

/// Checks that `path` stays inside a storage's root and means the same on every back end.
///
/// A path has at most 512 bytes. Its parts are joined by `/`, are not empty, `.` or `..`, and hold
/// no backslash, colon or control character.
///
/// # Errors
/// [`StorageError::Refused`], with the rule that the path breaks.
pub fn check_path(path: &str) -> Result<(), StorageError> {
    let cause = if path.len() > MAX_PATH_BYTES {
        "a path has at most 512 bytes"
    } else if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
        "a path is relative, and has no empty, `.` or `..` part"
    } else if path.bytes().any(|byte| byte.is_ascii_control() || matches!(byte, b'\\' | b':')) {
        "a path has no backslash, colon or control character"
    } else {
        return Ok(());
    };
    let shown: String = path.chars().take(100).collect();
    Err(StorageError::refused(format!("the path {shown:?}"), cause))
}

/// Like [`check_path`], but allows the root.
pub(crate) fn check_folder(folder: &str) -> Result<(), StorageError> {
    if folder.is_empty() { Ok(()) } else { check_path(folder) }
}

/// If a listed `path` is what an unfinished write left, the path that it was writing.
///
/// ```
/// # use holdpoint_storage::unfinished_target;
/// assert_eq!(unfinished_target("state/1-7-0-3~00c0ffee00c0ffee"), Some("state/1-7-0-3"));
/// assert_eq!(unfinished_target("state/1-7-0-3"), None);
/// ```
pub fn unfinished_target(path: &str) -> Option<&str> {
    let (target, suffix) = path.rsplit_once(UNFINISHED)?;
    (suffix.len() == 16 && suffix.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(target)
}
