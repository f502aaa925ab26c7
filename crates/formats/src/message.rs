use crate::error::BadRow;
use crate::lines::without_line_end;
use crate::options::ReadOptions;
use crate::parser::Parser;
use crate::row::Row;
use crate::unseen::UnseenFields;

/// Reads chosen fields from JSON objects that come one at a time, such as messages, by the same
/// rules as a file source.
///
/// It cannot look ahead for a misspelt field. It logs a warning if the first object lacks one, unless
/// [unseen fields](ReadOptions::allow_unseen_fields) are allowed.
///
/// ```
/// # use holdpoint_formats::{ReadOptions, RowReader};
/// let mut reader = RowReader::json(["order.total"], &ReadOptions::new());
/// let total = reader.read(br#"{"order": {"total": "12.50"}}"#, |row| row.decimal(0))?;
/// assert_eq!(total.unwrap().to_string(), "12.5");
/// # Ok::<(), holdpoint_formats::BadRow>(())
/// ```
#[derive(Debug)]
pub struct RowReader {
    parser: Parser,
    options: ReadOptions,
    warns_of_unseen: bool,
}

impl RowReader {
    /// A reader for `fields`, which may be dotted paths.
    pub fn json(fields: impl IntoIterator<Item: Into<String>>, options: &ReadOptions) -> Self {
        let names = fields.into_iter().map(Into::into).collect();
        Self {
            parser: Parser::for_messages(names, options),
            options: options.clone(),
            warns_of_unseen: !options.allow_unseen_fields,
        }
    }

    /// Hands the object in `bytes` to `convert`.
    ///
    /// # Errors
    /// `bytes` are not one JSON object, or `convert` rejects it. The error holds the text; add its
    /// place with [`BadRow::at`].
    pub fn read<T>(
        &mut self,
        bytes: &[u8],
        convert: impl FnOnce(&Row<'_>) -> Result<T, BadRow>,
    ) -> Result<T, BadRow> {
        if bytes.len() > self.options.max_row_bytes {
            return Err(self.options.long_row().with_bytes(without_line_end(bytes)));
        }
        let converted = self.parser.message(bytes).and_then(|()| {
            let row = self.parser.row(bytes);
            if std::mem::take(&mut self.warns_of_unseen) {
                warn_of_unseen(&row);
            }
            convert(&row)
        });
        converted.map_err(|bad| bad.with_bytes(without_line_end(bytes)))
    }
}

fn warn_of_unseen(row: &Row<'_>) {
    let names: Vec<_> = row.context.fields.iter().map(|field| field.name.clone()).collect();
    let mut unseen = UnseenFields::new(&names);
    unseen.observe(row);
    if let Some(known) = unseen.first() {
        tracing::warn!("a missing field is read as null, and in the first message {known}");
    }
}
