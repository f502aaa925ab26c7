//! What a user can say of a CSV file.

use super::split::Dialect;
use crate::error::Refusal;
use crate::lines::END_OF_FILE;

const DELIMITERS: [u8; 4] = *b",;\t|";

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
    pub(super) fn dialects(&self) -> Result<Vec<Dialect>, Refusal> {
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
pub(super) fn is_only_delimiters(name: &str) -> bool {
    name.bytes().all(|byte| DELIMITERS.contains(&byte))
}
