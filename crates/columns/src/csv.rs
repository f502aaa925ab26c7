//! Writes records as CSV, after RFC 4180 but with `\n` as the line end.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use holdpoint_formats::Decimal;
use jiff::SignedDuration;
use jiff::civil::date;
use serde::Serialize;

use crate::pack::{Packer, Unfit};
use crate::packed::Packed;
use crate::shape::{Column, Shape};

/// Writes the records of one type.
#[derive(Debug)]
pub struct CsvWriter {
    packer: Packer,
    packed: Vec<u8>,
}

impl CsvWriter {
    /// For the `columns` of the type.
    ///
    /// # Errors
    /// The type is no struct of single values.
    pub fn new(columns: Option<Vec<Column>>) -> Result<Self, Unfit> {
        let packer = Packer::new(columns, None)?;
        let is_nested = |column: &&Column| {
            matches!(column.shape, Shape::List(_) | Shape::Map(_) | Shape::Struct(_))
        };
        match packer.columns().iter().find(is_nested) {
            Some(column) => {
                Err(Unfit::new("CSV cannot hold a list, a map or a struct").within(column))
            }
            None => Ok(Self { packer, packed: Vec::new() }),
        }
    }

    /// The first line of each file.
    pub fn header(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for column in self.packer.columns() {
            text(column.name.as_bytes(), &mut out);
            out.push(b',');
        }
        end_line(&mut out);
        out
    }

    /// Appends the line of `record`.
    ///
    /// # Errors
    /// A value does not fit.
    pub fn write(&mut self, record: &impl Serialize, out: &mut Vec<u8>) -> Result<(), Unfit> {
        self.packed.clear();
        self.packer.pack(record, &mut self.packed)?;
        let (mut packed, start) = (Packed(&self.packed), out.len());
        for column in self.packer.columns() {
            let cause = || Unfit::new("a time must lie in the years 0 to 9999").within(column);
            value(column, &mut packed, out).ok_or_else(cause)?;
            out.push(b',');
        }
        if out.len() == start + 1 {
            // Readers pass over a blank line.
            out.splice(start..start, *b"\"\"");
        }
        end_line(out);
        Ok(())
    }
}

fn end_line(out: &mut Vec<u8>) {
    out.pop();
    out.push(b'\n');
}

fn value(column: &Column, packed: &mut Packed<'_>, out: &mut Vec<u8>) -> Option<()> {
    if column.is_optional && !packed.flag()? {
        return Some(());
    }
    match column.shape {
        Shape::Bool => write!(out, "{}", packed.flag()?),
        Shape::Signed(128) | Shape::Unsigned(128) => {
            write!(out, "{}", i128::from_le_bytes(packed.fixed()?))
        }
        Shape::Signed(_) => write!(out, "{}", i64::from_le_bytes(packed.fixed()?)),
        Shape::Unsigned(_) => write!(out, "{}", u64::from_le_bytes(packed.fixed()?)),
        Shape::Float(32) => write!(out, "{:?}", f32::from_le_bytes(packed.fixed()?)),
        Shape::Float(_) => write!(out, "{:?}", f64::from_le_bytes(packed.fixed()?)),
        Shape::Time => {
            let since = SignedDuration::from_millis(i64::from_le_bytes(packed.fixed()?));
            let time = date(1970, 1, 1).at(0, 0, 0, 0).checked_add(since).ok();
            write!(out, "{}Z", time.filter(|time| time.year() >= 0)?)
        }
        Shape::Bytes => {
            return packed.sized().map(|bytes| text(BASE64_STANDARD.encode(bytes).as_bytes(), out));
        }
        _ => return packed.sized().map(|bytes| text(bytes, out)),
    }
    .ok()
}

/// Quotes keep the empty text apart from no value, and spaces and other separators inside the value.
fn text(text: &[u8], out: &mut Vec<u8>) {
    let is_number = || str::from_utf8(text).is_ok_and(|text| text.parse::<Decimal>().is_ok());
    let is_formula = match (text, text.trim_ascii_start()) {
        ([b'\t' | b'\r', ..], _) | (_, [b'=' | b'@', ..]) => true,
        (_, [b'+' | b'-', ..]) => !is_number(),
        _ => false,
    };
    let is_special = |byte: &u8| b",;\t|\"\r\n".contains(byte);
    if !is_formula && !text.is_empty() && text.trim_ascii() == text && !text.iter().any(is_special)
    {
        return out.extend_from_slice(text);
    }
    // A spreadsheet takes what follows an apostrophe as text.
    out.extend_from_slice(if is_formula { b"\"'" } else { b"\"" });
    for &byte in text {
        out.extend((byte == b'"').then_some(byte).into_iter().chain([byte]));
    }
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use holdpoint_core::Timestamp;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde::Deserialize;

    use super::*;
    use crate::columns_of;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Note {
        text: String,
        number: Option<i64>,
        float: f64,
    }

    fn lines<T: Serialize + serde::de::DeserializeOwned>(records: &[T]) -> Result<String, Unfit> {
        let mut writer = CsvWriter::new(columns_of::<T>())?;
        let mut out = writer.header();
        records.iter().try_for_each(|record| writer.write(record, &mut out))?;
        Ok(String::from_utf8(out).unwrap())
    }

    #[test]
    fn what_a_spreadsheet_would_run_stays_text_and_numbers_stay_numbers() {
        #[derive(Serialize, Deserialize)]
        struct Line {
            key: String,
            at: Timestamp,
            sum: Decimal,
        }
        for (key, written) in [
            ("=1+1", r#""'=1+1""#),
            (" @SUM(A1)", r#""' @SUM(A1)""#),
            ("-2+3", r#""'-2+3""#),
            ("\tx", "\"'\tx\""),
            ("a;=b", r#""a;=b""#),
            ("-5", "-5"),
        ] {
            let line = Line {
                key: key.to_owned(),
                at: Timestamp::from_millis(1500),
                sum: "-0.50".parse().unwrap(),
            };
            assert_eq!(
                lines(&[line]).unwrap(),
                format!("key,at,sum\n{written},1970-01-01T00:00:01.5Z,-0.5\n")
            );
        }
    }

    #[test]
    fn a_map_fills_named_columns_only_if_it_has_each_in_its_place() {
        let columns = crate::Columns::new().column::<u8>("a").column::<Option<u8>>("b");
        let write = |names: &[&str]| {
            let record = std::collections::BTreeMap::from_iter(names.iter().zip(1_u8..));
            let (mut writer, mut out) =
                (CsvWriter::new(Some(columns.0.clone())).unwrap(), Vec::new());
            let written = writer.write(&record, &mut out);
            written.map_or_else(|unfit| unfit.to_string(), |()| String::from_utf8(out).unwrap())
        };
        assert_eq!(write(&["a", "b"]), "1,2\n");
        assert_eq!(write(&["a", "c"]), "\"c\" is not the next column");
        assert_eq!(write(&["a", "b", "c"]), "\"c\" is not the next column");
        assert_eq!(write(&["a"]), "field `b`: the record lacks it");
    }

    #[test]
    fn a_type_that_does_not_fit_is_named_before_any_record() {
        #[derive(Serialize, Deserialize)]
        struct Tagged {
            tags: Vec<String>,
        }
        assert!(
            lines::<Tagged>(&[]).unwrap_err().to_string().starts_with("field `tags`: CSV cannot")
        );
        assert!(
            lines::<(u8, u8)>(&[]).unwrap_err().to_string().contains("struct with named fields")
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]
        #[test]
        fn the_csv_crate_reads_back_what_was_written(
            notes in prop::collection::vec(("(?s)([a,\"\né].{0,6})?", any::<Option<i64>>(), any::<f64>()), 0..8),
        ) {
            let notes = notes.into_iter().filter(|note| !note.0.trim_start().starts_with(['=', '@', '+', '-']));
            let notes: Vec<_> = notes.map(|(text, number, float)| Note { text, number, float }).collect();
            let text = lines(&notes).unwrap();
            let read: Result<Vec<Note>, _> = csv::Reader::from_reader(text.as_bytes()).deserialize().collect();
            prop_assert_eq!(read.unwrap(), notes);
        }
    }
}
