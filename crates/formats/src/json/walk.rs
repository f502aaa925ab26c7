//! Checks a whole JSON object against the grammar, and reports its members.

use super::value::{Scanned, scalar, string};
use crate::cell::{Cell, Kind};
use crate::lines::padding;
use crate::value::unescape_json;

/// The deepest nesting of objects and lists.
pub(super) const MAX_DEPTH: usize = 128;

/// Calls `visit` with the dotted path of every member outside lists, and its value. An object is
/// visited after its members.
pub(super) struct Walk<'a, F> {
    bytes: &'a [u8],
    path: &'a mut Vec<u8>,
    visit: F,
    too_deep: bool,
}

impl<'a, F: FnMut(&[u8], Cell)> Walk<'a, F> {
    /// Walks `bytes`, which must hold one object and nothing else. `path` is scratch space.
    pub(super) fn run(bytes: &'a [u8], path: &'a mut Vec<u8>, visit: F) -> Result<(), String> {
        path.clear();
        let mut walk = Self { bytes, path, visit, too_deep: false };
        let start = walk.after_spaces(padding(bytes));
        if bytes.get(start) != Some(&b'{') {
            return Err("the row is not a JSON object".to_owned());
        }
        let stop = match walk.value(start, 0, true) {
            Ok((_, end)) if walk.after_spaces(end) == bytes.len() => return Ok(()),
            Ok((_, end)) => walk.after_spaces(end),
            Err(at) => at,
        };
        Err(match &bytes[stop..] {
            _ if walk.too_deep => format!("the row is nested more than {MAX_DEPTH} levels deep"),
            [] => "the row is not valid JSON: it ends too soon".to_owned(),
            rest => format!(
                "the row is not valid JSON: unexpected {} at byte {}",
                crate::error::quoted(&rest[..rest.len().min(16)]),
                stop + 1
            ),
        })
    }

    /// `is_named` is false inside a list.
    fn value(&mut self, start: usize, depth: usize, is_named: bool) -> Scanned {
        let closing = match self.bytes.get(start) {
            Some(b'{') => b'}',
            Some(b'[') => b']',
            _ => return scalar(self.bytes, start),
        };
        if depth == MAX_DEPTH {
            self.too_deep = true;
            return Err(start);
        }
        let mut at = self.after_spaces(start + 1);
        if self.bytes.get(at) != Some(&closing) {
            loop {
                let end = match closing {
                    b'}' => self.member(at, depth, is_named)?,
                    _ => self.value(at, depth + 1, false)?.1,
                };
                at = self.after_spaces(end);
                match self.bytes.get(at) {
                    Some(b',') => at = self.after_spaces(at + 1),
                    Some(&byte) if byte == closing => break,
                    _ => return Err(at),
                }
            }
        }
        Ok((Cell::new(start, at + 1, Kind::JsonNested), at + 1))
    }

    fn member(&mut self, start: usize, depth: usize, is_named: bool) -> Result<usize, usize> {
        if self.bytes.get(start) != Some(&b'"') {
            return Err(start);
        }
        let (key, end) = string(self.bytes, start)?;
        let colon = self.after_spaces(end);
        if self.bytes.get(colon) != Some(&b':') {
            return Err(colon);
        }
        let at = self.after_spaces(colon + 1);
        if !is_named {
            return Ok(self.value(at, depth + 1, false)?.1);
        }
        let parent = self.path.len();
        if depth > 0 {
            self.path.push(b'.');
        }
        let name = key.of(self.bytes);
        match key.kind {
            Kind::JsonEscaped => {
                self.path.extend(unescape_json(name).unwrap_or_else(|_| name.into()))
            }
            _ => self.path.extend_from_slice(name),
        }
        let (cell, end) = self.value(at, depth + 1, true)?;
        (self.visit)(self.path, cell);
        self.path.truncate(parent);
        Ok(end)
    }

    fn after_spaces(&self, mut at: usize) -> usize {
        while matches!(self.bytes.get(at), Some(b' ' | b'\t' | b'\n' | b'\r')) {
            at += 1;
        }
        at
    }
}
