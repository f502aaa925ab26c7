//! The fast way through rows that a program wrote.
//!
//! Such rows differ only in their values. A shape keeps the text between the values of a row that
//! was checked in full. A row that repeats this text, with a valid value in each gap, is valid
//! JSON with the same keys.

use holdpoint_quick_json::word;

use super::value::scalar;
use crate::cell::{Cell, Kind};

/// Up to eight bytes of the text between values, and what follows them.
#[derive(Clone, Copy, Debug)]
struct Piece {
    word: u64,
    mask: u64,
    length: u8,
    then: Then,
}

#[derive(Clone, Copy, Debug)]
enum Then {
    MoreText,
    Value,
    Field(u32),
}

#[derive(Debug, Default)]
pub(super) struct Shape {
    pieces: Vec<Piece>,
    /// The wanted fields that such rows lack.
    missing: Vec<usize>,
}

impl Shape {
    /// Takes the shape of the valid `line`, given its scalar `values` in order and the `cells` of
    /// the wanted fields. Forgets it if a wanted field cannot be found that way.
    pub(super) fn learn(&mut self, line: &[u8], values: &[Cell], cells: &[Cell]) {
        self.pieces.clear();
        self.missing.clear();
        self.missing.extend((0..cells.len()).filter(|&field| cells[field].kind == Kind::Missing));
        let (mut at, mut placed) = (0, self.missing.len());
        for value in values {
            let (start, end) = (value.start as usize, value.end as usize);
            let quote = usize::from(line[start - 1] == b'"');
            let field = cells.iter().position(|cell| cell == value);
            placed += usize::from(field.is_some());
            self.push(
                &line[at..start - quote],
                field.map_or(Then::Value, |f| Then::Field(f as u32)),
            );
            at = end + quote;
        }
        self.push(&line[at..], Then::MoreText);
        if placed < cells.len() {
            self.pieces.clear();
        }
    }

    fn push(&mut self, text: &[u8], then: Then) {
        self.pieces.extend(text.chunks(8).map(|chunk| {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            let mask = u64::MAX >> (64 - 8 * chunk.len());
            let length = chunk.len() as u8;
            Piece { word: u64::from_le_bytes(word), mask, length, then: Then::MoreText }
        }));
        self.pieces.last_mut().expect("text comes before every value").then = then;
    }

    /// The end of the object that starts `bytes`, if it has this shape.
    #[inline(always)]
    pub(super) fn matches(&self, bytes: &[u8], cells: &mut [Cell]) -> Option<usize> {
        let mut at = 0;
        for piece in &self.pieces {
            if word::load(bytes, at)? & piece.mask != piece.word {
                return None;
            }
            at += usize::from(piece.length);
            if !matches!(piece.then, Then::MoreText) {
                let (cell, end) = scalar(bytes, at).ok()?;
                if let Then::Field(field) = piece.then {
                    cells[field as usize] = cell;
                }
                at = end;
            }
        }
        for &field in &self.missing {
            cells[field] = Cell::default();
        }
        (at > 0).then_some(at)
    }
}
