//! A CSV file's dialect, and what a user can say of it.

use crate::error::Refusal;
use crate::lines::END_OF_FILE;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// The characters that give a CSV file its structure.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dialect {
    pub(crate) delimiter: u8,
    pub(crate) quote: Option<u8>,
    pub(crate) escape: Option<u8>,
    /// What a comment line starts with. It is empty if there are none.
    pub(crate) comment: Vec<u8>,
}

impl Dialect {
    /// Whether `bytes` start with an escape and a character that needs one.
    #[inline]
    pub(crate) fn escapes(&self, bytes: &[u8]) -> bool {
        let &[first, next, ..] = bytes else { return false };
        self.escape == Some(first)
            && ([first, self.delimiter, b'\n', b'\r'].contains(&next) || self.quote == Some(next))
    }

    /// Takes out the escapes and, if the value was in quotes, one of each pair of those.
    pub(crate) fn unescape(&self, mut bytes: &[u8], was_quoted: bool) -> Vec<u8> {
        let mut plain = Vec::with_capacity(bytes.len());
        while let Some(&first) = bytes.first() {
            let is_pair = was_quoted && self.quote == Some(first) && bytes.get(1) == Some(&first);
            let at = usize::from(is_pair || self.escapes(bytes));
            plain.push(bytes[at]);
            bytes = &bytes[at + 1..];
        }
        plain
    }
}

/// What becomes of a last row that holds the sums of the rows above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TotalsRow {
    /// It is data.
    Keep,
    /// It is passed over.
    Drop,
}

/// `None` and the empty values stand for what the user has not said.
#[derive(Clone, Debug, Default)]
pub(crate) struct CsvOptions {
    pub(crate) delimiter: Option<u8>,
    pub(crate) quote: Option<Option<u8>>,
    pub(crate) escape: Option<u8>,
    pub(crate) comment: String,
    pub(crate) columns: Vec<String>,
    pub(crate) skip_rows: usize,
    pub(crate) totals_row: Option<TotalsRow>,
}

impl CsvOptions {
    /// The dialects that a file may have, the likeliest first.
    pub(crate) fn dialects(&self) -> Result<Vec<Dialect>, Refusal> {
        let quote = self.quote.unwrap_or(Some(b'"'));
        // A quote escapes itself anyway.
        let escape = self.escape.filter(|&escape| Some(escape) != quote);
        let is_fit =
            |byte: &u8| byte.is_ascii() && !matches!(*byte, 0 | b'\n' | b'\r' | END_OF_FILE);
        let dialects: Vec<_> =
            (self.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref))
                .iter()
                .filter(|&&delimiter| ![quote, escape].contains(&Some(delimiter)))
                .map(|&delimiter| Dialect {
                    delimiter,
                    quote,
                    escape,
                    comment: self.comment.clone().into(),
                })
                .collect();
        if dialects.is_empty() || ![self.delimiter, quote, escape].iter().flatten().all(is_fit) {
            let cause = "the delimiter, the quote and the escape must be different ASCII \
                         characters, and no line ends";
            return Err(Refusal::new(cause));
        }
        Ok(dialects)
    }
}

/// Whether `name` has only what delimits fields in some files.
pub(crate) fn is_only_delimiters(name: &str) -> bool {
    name.bytes().all(|byte| DELIMITERS.contains(&byte))
}
