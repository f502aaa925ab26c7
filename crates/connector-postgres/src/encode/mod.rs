//! Records as lines in the text format of `COPY`.

mod record;
mod value;

use serde::Serialize;
use serde::ser::Error as _;
pub(crate) use value::Form;

use self::record::Fields;

/// serde_json's, since nested values are written by it.
pub(crate) type Error = serde_json::Error;

const NULL: &str = "\\N";

/// The `Serializer` methods for a type of value that has no place here.
macro_rules! refuse {
    ($error:expr; $($method:ident($($argument:ty),*) -> $result:ty;)+) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$result, Self::Error> {
            Err($error)
        }
    )+};
}
use refuse;

pub(crate) struct Encoder {
    columns: Vec<(String, Form)>,
    /// Each column's value in the record at hand.
    values: Vec<String>,
}

impl Encoder {
    pub(crate) fn new(columns: Vec<(String, Form)>) -> Self {
        Self { values: vec![String::new(); columns.len()], columns }
    }

    /// Appends a struct or a map, without a line end. A field that it leaves out is null.
    pub(crate) fn fields(
        &mut self,
        record: &impl Serialize,
        out: &mut String,
    ) -> Result<(), Error> {
        self.values.iter_mut().for_each(|value| NULL.clone_into(value));
        record.serialize(Fields { encoder: self, next: 0 })?;
        for (index, value) in self.values.iter().enumerate() {
            if index > 0 {
                out.push('\t');
            }
            out.push_str(value);
        }
        Ok(())
    }

    /// The place of the column `name`, which is mostly the `expected` one.
    #[inline]
    fn place(&self, name: &str, expected: usize) -> Result<usize, Error> {
        if self.columns.get(expected).is_some_and(|(column, _)| column == name) {
            return Ok(expected);
        }
        let found = self.columns.iter().position(|(column, _)| column == name);
        found.ok_or_else(|| Error::custom(format!("its field `{name}` is not among the columns")))
    }

    #[inline]
    fn set(&mut self, place: usize, value: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        let ((name, form), out) = (&self.columns[place], &mut self.values[place]);
        out.clear();
        form.write(value, out).map_err(|error| Error::custom(format!("field `{name}`: {error}")))
    }
}

/// Appends `record` as the one JSON value of a line.
pub(crate) fn whole(record: &impl Serialize, out: &mut String) -> Result<(), Error> {
    serde_json::to_string(record).map(|json| escape(&json, out))
}

#[inline]
fn escape(mut text: &str, out: &mut String) {
    while let Some(at) = text.bytes().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r'))
    {
        out.push_str(&text[..at]);
        out.push_str(match text.as_bytes()[at] {
            b'\t' => "\\t",
            b'\n' => "\\n",
            b'\r' => "\\r",
            _ => "\\\\",
        });
        text = &text[at + 1..];
    }
    out.push_str(text);
}

/// The values of one line.
pub(crate) fn decode(line: &str) -> impl Iterator<Item = Option<String>> {
    line.trim_end_matches('\n').split('\t').map(|value| {
        let unescape =
            |part: &str| part.replace("\\t", "\t").replace("\\n", "\n").replace("\\r", "\r");
        (value != NULL).then(|| Vec::from_iter(value.split("\\\\").map(unescape)).join("\\"))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn any_texts_make_one_line_that_reads_back() {
        let (mut random, names) = (fastrand::Rng::with_seed(1), ["c", "a", "b"]);
        let mut encoder = Encoder::new(names.map(|name| (name.to_owned(), Form::Plain)).into());
        for _ in 0..2000 {
            let values = names.map(|_| {
                let letters = ['\\', 'N', 't', 'n', '\t', '\n', '\r', '.', 'é'];
                let text = (0..random.usize(..5)).map(|_| random.choice(letters).unwrap());
                Some(String::from_iter(text)).filter(|_| random.u8(..5) > 0)
            });
            let mut line = String::new();
            encoder.fields(&BTreeMap::from_iter(names.iter().zip(&values)), &mut line).unwrap();
            assert!(!line.contains(['\n', '\r']), "{line:?}");
            assert_eq!(Vec::from_iter(decode(&line)), values);
        }
    }
}
