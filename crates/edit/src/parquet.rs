//! Entries as Parquet, with a file for each state and columns of its types.
//!
//! The types are known only after the last entry, and the states of a step come by turns. So entries
//! wait in a sorter.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_codec::{Decoder, Dictionary, Value, ValueWriter};
use holdpoint_columns::{Column, Shape};
use holdpoint_core::FileHandle;
use holdpoint_inspect::{StateEntries, StateEntry};
use holdpoint_parquet::{Codec, Writer};
use holdpoint_storage::{Storage, Upload};

use crate::error::{Error, Result};
use crate::origin::open_location;
use crate::sorter::{SORT_BYTES, Sorter};
use crate::types::{Form, Type, integer_holds};

/// What lies deeper is written as JSON.
const MAX_DEPTH: usize = 16;
const MAX_NAME_BYTES: usize = 100;

/// What one state's entries have shown.
#[derive(Default)]
struct Table {
    name: String,
    kind: String,
    key: Option<Type>,
    value: Type,
    expires: bool,
}

/// Writes `entries` to the new or empty `folder`, which may be a URL, and returns the files.
///
/// Each state that has entries gets the file `STEP.STATE.parquet`, with the columns `key`, `value`
/// and `expires_at` as far as it has those. Structs, tuples, lists and maps keep their parts. Where
/// values have several forms, as those of an enum do, the column is text, with JSON for all but text.
///
/// # Errors
/// [`Error::Refused`] if the folder holds anything; [`Error::Storage`] if a file cannot be read or
/// written. The files so far are then deleted.
pub fn write_parquet(entries: StateEntries, folder: impl AsRef<OsStr>) -> Result<Vec<FileHandle>> {
    let storage = open_location(folder.as_ref())?;
    if !block_on(storage.list(""))?.is_empty() {
        return Err(Error::refused(format_args!("{} is not empty", storage.location())));
    }
    let mut files = Vec::new();
    write(entries, &*storage, &mut files).inspect_err(|_| {
        let _ =
            block_on(storage.delete(&Vec::from_iter(files.iter().map(|it| it.path().to_owned()))));
    })?;
    Ok(files)
}

fn write(entries: StateEntries, storage: &dyn Storage, files: &mut Vec<FileHandle>) -> Result<()> {
    let (tables, sorter, dictionary) = gather(entries)?;
    let (mut open, mut row) = (None::<File>, Vec::new());
    sorter.drain(&mut |place, bytes| {
        let table =
            u32::from_be_bytes(*place.first_chunk().expect("it starts with its table")) as usize;
        files.extend(open.take_if(|file| file.table != table).map(File::finish).transpose()?);
        let file = match &mut open {
            Some(file) => file,
            none => none.insert(File::create(storage, table, &tables[table])?),
        };
        let decoder = &mut Decoder::new(bytes, &dictionary);
        let mut cells = [Value::Unit, Value::Unit, Value::Unit];
        for cell in &mut cells {
            *cell = Value::read(decoder).map_err(Error::codec)?;
        }
        row.clear();
        let cells = &cells[usize::from(tables[table].key.is_none())..];
        file.columns.iter().zip(cells).for_each(|(column, cell)| pack(cell, column, &mut row));
        file.push(&row)
    })?;
    files.extend(open.map(File::finish).transpose()?);
    Ok(())
}

fn gather(entries: StateEntries) -> Result<(Vec<Table>, Sorter, Arc<Dictionary>)> {
    let (mut tables, mut indexes) = (Vec::<Table>::new(), BTreeMap::new());
    let (mut sorter, mut dictionary, mut bytes) =
        (Sorter::new(SORT_BYTES), Arc::default(), Vec::new());
    for (number, entry) in (0_u64..).zip(entries) {
        let StateEntry { step, state, kind, key, value, expires_at, .. } =
            entry.map_err(|error| match error {
                holdpoint_inspect::Error::Storage(error) => Error::Storage(error),
                other => Error::refused(other),
            })?;
        let index =
            *indexes.entry((step, state, kind)).or_insert_with_key(|(step, state, kind)| {
                let name = file_name(step, state, &tables);
                tables.push(Table { name, kind: kind.clone(), ..Table::default() });
                tables.len() - 1
            });
        let table = &mut tables[index];
        key.iter().for_each(|key| table.key.get_or_insert_default().learn(key));
        table.value.learn(&value);
        table.expires |= expires_at.is_some();
        let expiry = expires_at.map_or(Value::Unit, |time| match time.as_millis() {
            millis @ ..0 => Value::Negative(millis.into()),
            millis => Value::Unsigned(millis.unsigned_abs().into()),
        });
        bytes.clear();
        let mut writer = ValueWriter::new(&mut bytes, &mut dictionary);
        let cells = [&key.unwrap_or(Value::Unit), &value, &expiry];
        cells.into_iter().try_for_each(|cell| writer.put(cell)).map_err(Error::codec)?;
        sorter.push(&[&(index as u32).to_be_bytes(), &number.to_be_bytes()], &[&bytes])?;
    }
    Ok((tables, sorter, dictionary))
}

/// Names are any text, so all but plain letters become `_`, and a number keeps two files apart.
fn file_name(step: &str, state: &str, earlier: &[Table]) -> String {
    let plain = |name: &str| -> String {
        let letter = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        name.chars().take(MAX_NAME_BYTES).map(letter).collect()
    };
    let name = format!("{}.{}.parquet", plain(step), plain(state));
    match earlier.iter().any(|table| table.name.eq_ignore_ascii_case(&name)) {
        true => format!("{}.{}.{}.parquet", plain(step), plain(state), earlier.len()),
        false => name,
    }
}

fn named(name: &str, shape: Shape) -> Column {
    Column { name: name.to_owned(), shape, is_optional: false }
}

fn column(name: &str, holds: &Type, depth: usize) -> Column {
    let part = |name: &str, holds| column(name, holds, depth + 1);
    let forms = Vec::from_iter(holds.0.iter().filter(|form| !matches!(form, Form::NotFinite)));
    let shape = match forms[..] {
        _ if depth > MAX_DEPTH => Shape::Text,
        [Form::Option(holds)] if !holds.0.iter().any(|it| matches!(it, Form::Option(_))) => {
            return Column { is_optional: true, ..part(name, holds) };
        }
        [Form::Bool] => Shape::Bool,
        [Form::Integer(_, low, high)] if integer_holds("i64", *low, *high) => Shape::Signed(64),
        [Form::Integer(_, low, high)] if integer_holds("u64", *low, *high) => Shape::Unsigned(64),
        [Form::F32] => Shape::Float(32),
        [Form::F64] | [Form::F32, Form::F64] | [Form::F64, Form::F32] => Shape::Float(64),
        [Form::Bytes] => Shape::Bytes,
        [Form::List(holds)] => Shape::List(Box::new(part("element", holds))),
        [Form::Tuple(types)] => {
            let parts = Vec::from_iter(types.iter().map(|holds| part("element", holds)));
            match parts.iter().all(|it| *it == parts[0]) {
                true => Shape::List(Box::new(
                    parts.into_iter().next().unwrap_or(named("element", Shape::Text)),
                )),
                false => {
                    let number = |(index, part)| Column { name: format!("_{index}"), ..part };
                    Shape::Struct(parts.into_iter().enumerate().map(number).collect())
                }
            }
        }
        [Form::Map(keys, values)] => {
            // The key of a map is never null.
            let key = Some(part("key", keys)).filter(|key| !key.is_optional);
            Shape::Map(Box::new([key.unwrap_or(named("key", Shape::Text)), part("value", values)]))
        }
        [Form::Struct(_), ..] => {
            // Structs differ if they leave fields out, or the job has gained one.
            let mut all = Vec::<(&str, Type, usize)>::new();
            for form in &forms {
                let Form::Struct(fields) = form else { return named(name, Shape::Text) };
                for field in fields {
                    let at = all.iter().position(|it| *it.0 == *field.name).unwrap_or_else(|| {
                        all.push((&field.name, Type::default(), 0));
                        all.len() - 1
                    });
                    all[at].1.merge(field.holds.clone());
                    all[at].2 += 1;
                }
            }
            let field = |(name, holds, count): &(&str, Type, usize)| {
                let column = column(name, holds, depth + 1);
                Column { is_optional: column.is_optional || *count < forms.len(), ..column }
            };
            if all.is_empty() {
                Shape::Text
            } else {
                Shape::Struct(all.iter().map(field).collect())
            }
        }
        _ => Shape::Text,
    };
    named(name, shape)
}

/// Appends `value` as `holdpoint_columns::Packed` describes. The column was made from a type that admits it.
fn pack(mut value: &Value, column: &Column, out: &mut Vec<u8>) {
    if column.is_optional {
        let is_there = !matches!(value, Value::Unit | Value::Option(None));
        out.push(is_there.into());
        match value {
            Value::Option(Some(inner)) => value = inner,
            _ if is_there => {}
            _ => return,
        }
    }
    let mut sized = |bytes: &[u8]| {
        out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        out.extend_from_slice(bytes);
    };
    match (&column.shape, value) {
        (Shape::Text, Value::Text(text)) => sized(text.as_bytes()),
        (Shape::Text, Value::Variant(name, None)) => sized(name.as_bytes()),
        (Shape::Text, _) => {
            sized(&serde_json::to_vec(value).expect("a value can be written as JSON"))
        }
        (_, Value::Bytes(bytes)) => sized(bytes),
        (_, Value::Bool(value)) => out.push((*value).into()),
        (_, Value::Unsigned(number)) => out.extend_from_slice(&(*number as u64).to_le_bytes()),
        (_, Value::Negative(number)) => out.extend_from_slice(&(*number as i64).to_le_bytes()),
        (Shape::Float(32), Value::F32(number)) => out.extend_from_slice(&number.to_le_bytes()),
        (_, Value::F32(number)) => out.extend_from_slice(&f64::from(*number).to_le_bytes()),
        (_, Value::F64(number)) => out.extend_from_slice(&number.to_le_bytes()),
        (Shape::List(column), Value::Sequence(items)) => {
            for item in items {
                out.push(1);
                pack(item, column, out);
            }
            out.push(0);
        }
        (Shape::Map(columns), Value::Map(pairs)) => {
            for (key, value) in pairs {
                out.push(1);
                pack(key, &columns[0], out);
                pack(value, &columns[1], out);
            }
            out.push(0);
        }
        (Shape::Struct(columns), Value::Sequence(items)) => {
            items.iter().zip(columns).for_each(|(item, column)| pack(item, column, out));
        }
        (Shape::Struct(columns), Value::Struct(fields)) => {
            for column in columns {
                let field = fields.iter().find(|field| *field.0 == *column.name);
                pack(field.map_or(&Value::Unit, |field| &field.1), column, out);
            }
        }
        _ => unreachable!("a column admits the values that it was made from"),
    }
}

struct File {
    table: usize,
    path: String,
    columns: Vec<Column>,
    writer: Writer,
    upload: Box<dyn Upload>,
    size_bytes: u64,
}

fn unwritable(path: &str, cause: std::io::Error) -> Error {
    Error::refused(format_args!("cannot write {path}: {cause}"))
}

impl File {
    fn create(storage: &dyn Storage, index: usize, table: &Table) -> Result<Self> {
        let value = match (&*table.kind, &table.value.0[..]) {
            ("timers", _) => named("value", Shape::List(Box::new(named("element", Shape::Time)))),
            ("list", [Form::Tuple(types)]) => {
                column("value", &Type::of(Form::List(Type::merged(types.iter().cloned()))), 0)
            }
            _ => column("value", &table.value, 0),
        };
        let expiry = Column { is_optional: true, ..named("expires_at", Shape::Time) };
        let key = table.key.as_ref().map(|key| column("key", key, 0));
        let columns =
            Vec::from_iter(key.into_iter().chain([value]).chain(table.expires.then_some(expiry)));
        let path = table.name.clone();
        let writer = Writer::new(&columns, 0, Codec::Snappy).map_err(|it| unwritable(&path, it))?;
        let upload = block_on(storage.upload(&path))?;
        Ok(Self { table: index, path, columns, writer, upload, size_bytes: 0 })
    }

    fn push(&mut self, row: &[u8]) -> Result<()> {
        self.writer.push(row).map_err(|cause| unwritable(&self.path, cause))?;
        let ready = std::mem::take(self.writer.ready());
        self.size_bytes += ready.len() as u64;
        if ready.is_empty() { Ok(()) } else { Ok(block_on(self.upload.write(ready.into()))?) }
    }

    fn finish(mut self) -> Result<FileHandle> {
        let rest = self.writer.finish().map_err(|cause| unwritable(&self.path, cause))?;
        let file = FileHandle::new(self.path, self.size_bytes + rest.len() as u64);
        block_on(self.upload.write(rest.into()))?;
        Ok(block_on(self.upload.finish()).map(|()| file)?)
    }
}
