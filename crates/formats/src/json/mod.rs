//! Chosen fields of JSON Lines. Every row is checked against the whole grammar, whichever fields
//! are wanted.

mod shape;
mod value;
mod walk;

use std::collections::BTreeSet;

use shape::Shape;
use walk::Walk;

use crate::cell::{Cell, Found, Kind};
use crate::error::{BadRow, Refusal};
use crate::lines::{line, unpadded};
use crate::value::fold_name;

/// Longer rows gain little from a shape, and would make it large.
const MAX_SHAPE_BYTES: usize = 16 << 10;

#[derive(Debug, Default)]
pub(crate) struct JsonParser {
    file: String,
    names: Vec<String>,
    /// For a field that the file spells in another way, its place and that spelling.
    aliases: Vec<(usize, String)>,
    shape: Shape,
    /// How many rows in a row did not have the shape.
    misses: u32,
    values: Vec<Cell>,
    path: Vec<u8>,
}

impl JsonParser {
    pub(crate) fn new(file: &str, names: &[String]) -> Self {
        Self { file: file.to_owned(), names: names.to_vec(), ..Self::default() }
    }

    /// Also finds a field under a name that differs only in case and spacing, if `sample` has just
    /// one such name and not the field's own.
    pub(crate) fn with_aliases_from(mut self, sample: &[u8]) -> Self {
        let mut paths = BTreeSet::new();
        for line in sample.split(|byte| matches!(byte, b'\n' | b'\r')) {
            collect_paths(line, &mut paths);
            if self.names.iter().all(|name| paths.contains(name)) {
                return self;
            }
        }
        for (field, name) in self.names.iter().enumerate().filter(|it| !paths.contains(it.1)) {
            let folded = fold_name(name);
            let mut alike = paths.iter().filter(|path| fold_name(path) == folded);
            if let (Some(alias), None) = (alike.next(), alike.next()) {
                self.aliases.push((field, alias.clone()));
            }
        }
        self
    }

    #[inline(always)]
    pub(crate) fn next(&mut self, bytes: &[u8], is_last: bool, cells: &mut [Cell]) -> Found {
        if let Some(end) = self.shape.matches(bytes, cells) {
            self.misses = 0;
            match bytes[end..] {
                [b'\n', ..] => return Found::Row(end + 1),
                [b'\r', b'\n', ..] => return Found::Row(end + 2),
                _ => {}
            }
        }
        self.next_of_any_shape(bytes, is_last, cells)
    }

    #[inline(never)]
    fn next_of_any_shape(&mut self, bytes: &[u8], is_last: bool, cells: &mut [Cell]) -> Found {
        let Some((line, length)) = line(bytes, is_last) else { return Found::Unfinished };
        if unpadded(line, &self.file).trim_ascii().is_empty() {
            return Found::Nothing(length);
        }
        if let Err(bad) = self.object(line, cells) {
            return Found::Bad(length, bad);
        }
        // Where no two rows are alike, learning from each would only cost time.
        self.misses = self.misses.wrapping_add(1);
        if (self.misses < 4 || self.misses.is_multiple_of(64)) && line.len() <= MAX_SHAPE_BYTES {
            self.shape.learn(line, &self.values, cells);
        }
        Found::Row(length)
    }

    /// Finds the wanted fields in `bytes`, which must hold one object and nothing else.
    pub(crate) fn object(&mut self, bytes: &[u8], cells: &mut [Cell]) -> Result<(), BadRow> {
        cells.fill(Cell::default());
        self.values.clear();
        let mut repeated = None;
        let walked = Walk::run(bytes, &mut self.path, |path, value| {
            if value.kind != Kind::JsonNested && bytes.len() <= MAX_SHAPE_BYTES {
                self.values.push(value);
            }
            let aliases = self.aliases.iter().map(|(field, alias)| (*field, alias));
            for (field, name) in self.names.iter().enumerate().chain(aliases) {
                if name.as_bytes() == path
                    && std::mem::replace(&mut cells[field], value).kind != Kind::Missing
                {
                    repeated = Some(&self.names[field]);
                }
            }
        });
        walked.map_err(BadRow::new)?;
        repeated.map_or(Ok(()), |name| Err(BadRow::new("the row has it twice").in_field(name)))
    }
}

/// Refuses a file that is one JSON document, in which every line would be a bad row.
pub(crate) fn refuse_documents(content: &[u8]) -> Result<(), Refusal> {
    let (first, _) = line(content, true).unwrap_or_default();
    let what = match first.trim_ascii() {
        [b'[', rest @ ..] if matches!(rest.trim_ascii_start(), [] | [b'{', ..]) => {
            "one JSON array; `jq -c '.[]'`"
        }
        b"{" => "indented JSON; `jq -c .`",
        _ => return Ok(()),
    };
    Err(Refusal::new(format!("it holds {what} turns that into JSON Lines, one object a line")))
}

/// Adds the dotted paths in `line` to `paths`.
pub(crate) fn collect_paths(line: &[u8], paths: &mut BTreeSet<String>) {
    const MAX_PATHS: usize = 1000;
    let visit = |path: &[u8], value: Cell| {
        if paths.len() < MAX_PATHS && (value.kind != Kind::JsonNested || value.of(line)[0] == b'[')
        {
            paths.insert(String::from_utf8_lossy(&path[..path.len().min(200)]).into_owned());
        }
    };
    // A malformed row is reported when it is read.
    let _ = Walk::run(line, &mut Vec::new(), visit);
}
