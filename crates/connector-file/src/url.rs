use std::path::Path;

/// The scheme of a path that is meant as a URL. Only this may be shown: the rest can hold a password.
pub(crate) fn scheme(path: &Path) -> Option<&str> {
    let is_scheme = |text: &&str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'+');
    path.to_str()?.split_once("://").map(|(scheme, _)| scheme).filter(is_scheme)
}
