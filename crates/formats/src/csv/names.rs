//! Knows a header that comes again, as in files that were joined with `cat`.

use std::collections::HashSet;

use crate::cell::Cell;
use crate::value::is_number;

/// The names in a header, as they are written.
#[derive(Debug)]
pub(super) struct Names {
    names: Vec<Vec<u8>>,
    /// A bit for each name, by a hash of its ends and its length. It rules out most values at once.
    filter: [u64; 64],
}

/// How much a row is like the header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Likeness {
    None,
    /// It names the wanted columns alike, whatever its quotes and its case.
    Same,
    /// It has most of the names, but elsewhere.
    Reordered,
}

#[inline]
fn slot(value: &[u8]) -> Option<(usize, u64)> {
    let ends =
        u32::from_le_bytes([value.first()? | 0x20, value.last()? | 0x20, value.len() as u8, 0]);
    let hash = ends.wrapping_mul(0x9E37_79B1) >> 20;
    Some((hash as usize / 64, 1 << (hash % 64)))
}

impl Names {
    pub(super) fn new(names: Vec<Vec<u8>>) -> Self {
        let mut filter = [0; 64];
        for (place, bit) in names.iter().filter_map(|name| slot(name)) {
            filter[place] |= bit;
        }
        Self { names, filter }
    }

    #[inline]
    pub(super) fn may_hold(&self, value: &[u8]) -> bool {
        slot(value).is_some_and(|(place, bit)| self.filter[place] & bit != 0)
    }

    /// A single name proves nothing, since a value may equal it.
    pub(super) fn likeness(&self, row: &[u8], cells: &[Cell], wanted: &[usize]) -> Likeness {
        let values = || cells.iter().map(|cell| cell.of(row).trim_ascii());
        let is_in_place = |column: usize| {
            let value = cells.get(column).map(|cell| cell.of(row).trim_ascii());
            value.is_some_and(|value| value.eq_ignore_ascii_case(&self.names[column]))
        };
        let filled = || self.names.iter().filter(|name| !name.is_empty());
        let is_most = |count: usize| count * 2 > filled().count();
        if self.names.len() < 2 || !is_most(values().filter(|it| self.may_hold(it)).count()) {
            return Likeness::None;
        }
        if (0..self.names.len()).all(is_in_place) {
            return Likeness::Same;
        }
        let seen = HashSet::<Vec<u8>>::from_iter(values().map(<[u8]>::to_ascii_lowercase));
        let found = filled().filter(|name| seen.contains(&name.to_ascii_lowercase())).count();
        if found < 2 || !is_most(found) || values().any(is_number) {
            Likeness::None
        } else if wanted.iter().copied().all(is_in_place) {
            Likeness::Same
        } else {
            Likeness::Reordered
        }
    }
}
