//! How rotation names the old files of a log. A name says only where to look: it never proves that
//! two files are the same.

use std::path::Path;

use super::name_of;

/// How the names of compressed files end.
pub const PACKED_ENDINGS: [&str; 3] = [".gz", ".zst", ".zstd"];

/// The last part of `path`, as text.
pub fn file_name(path: &Path) -> String {
    name_of(path.file_name().unwrap_or_default().as_ref())
}

/// `name` without the ending of a compressed file.
pub fn unpacked(name: &str) -> &str {
    PACKED_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name)
}

/// The names that become `name` when a number or a date is put at their end or before their
/// extension, and the file is then perhaps compressed.
pub fn rotated_from(name: &str) -> impl Iterator<Item = String> {
    let name = unpacked(name);
    name.match_indices(['.', '-', '_']).filter_map(|(at, _)| {
        let (stem, rest) = (&name[..at], &name[at + 1..]);
        let extension =
            rest.trim_start_matches(|c: char| c.is_ascii_digit() || "-_.:TZ".contains(c));
        let number = &rest[..rest.len() - extension.len()];
        match extension {
            _ if !number.starts_with(|c: char| c.is_ascii_digit()) => None,
            "" => Some(stem.to_owned()),
            _ => number.ends_with('.').then(|| format!("{stem}.{extension}")),
        }
    })
}

/// What the old files of one log have in common: the unpacked name, with each number as `0`.
pub fn shape_of(name: &str) -> String {
    let mut shape: Vec<char> =
        unpacked(name).chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    shape.dedup_by(|a, b| (*a, *b) == ('0', '0'));
    shape.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_common_rotations_lead_back_to_their_log() {
        let is_of_log = |name: &&str| rotated_from(name).any(|log| log == "app.log");
        let rotated = [
            "app.log.1",
            "app.log.12.gz",
            "app.log-20240301.zst",
            "app.log.2024-03-01_15",
            "app.1.log",
            "app-2024-03-01_1.log.gz",
            "app-2024-03-01T15-04-05.000.log",
        ];
        assert_eq!(rotated.into_iter().filter(is_of_log).collect::<Vec<_>>(), rotated);
        let others =
            ["app.log", "app2.log", "app.log.old", "app-eu.log.1", "app.log.1.xz", "app-1x.log"];
        assert_eq!(others.into_iter().find(is_of_log), None);
    }
}
