use std::io;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::evolve::Evolution;
use crate::named::Names;
use crate::typed::Typed;
use crate::{BoxError, json, write};

/// A schema that is whole.
#[derive(Debug)]
pub struct Schema {
    root: apache_avro::Schema,
    names: Names,
}

/// One value that has been read.
#[derive(Debug)]
pub struct Datum<'a> {
    value: Value,
    schema: &'a Schema,
}

impl Schema {
    /// Parses `text`, which may name the types in `references`.
    ///
    /// # Errors
    /// If one of them is no schema, or a name is not defined.
    pub fn parse(text: &str, references: &[String]) -> Result<Self, BoxError> {
        let (mut root, others) = apache_avro::Schema::parse_str_with_list(text, references)?;
        root.denormalize(&others)?;
        Ok(Self { names: Names::of(&root)?, root })
    }

    /// Reads `data` that was written with this schema, and converts it to `reader` if there is one.
    ///
    /// # Errors
    /// If the data is not exactly one such value, or `reader` cannot take it.
    pub fn read<'a>(
        &'a self,
        data: &[u8],
        reader: Option<&'a Self>,
    ) -> Result<Datum<'a>, BoxError> {
        let mut data = Data { rest: data, is_short: false };
        let value = GenericDatumReader::builder(&self.root).build()?.read_value(&mut data);
        let value = match (value, data.rest.len()) {
            _ if data.is_short => return Err("it ends before its schema says that it does".into()),
            (Ok(_), left @ 1..) => {
                return Err(format!("{left} bytes follow what its schema describes").into());
            }
            (value, _) => value?,
        };
        let Some(reader) = reader else { return Ok(Datum { value, schema: self }) };
        let evolution = Evolution { writer: &self.names, reader: &reader.names };
        Ok(Datum { value: evolution.convert(&value, &self.root, &reader.root)?, schema: reader })
    }

    /// Appends `record` to `out`.
    ///
    /// # Errors
    /// If it does not fit the schema.
    pub fn write(&self, record: &impl Serialize, out: &mut Vec<u8>) -> Result<(), BoxError> {
        let value = write::fit(&apache_avro::to_value(record)?, &self.root, &self.names)?;
        GenericDatumWriter::builder(&self.root).build()?.write_value(out, value)?;
        Ok(())
    }
}

impl Datum<'_> {
    /// It as a `T`, whose fields are matched by name.
    ///
    /// # Errors
    /// If it does not fit.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, BoxError> {
        Ok(T::deserialize(Typed::new(&self.value, &self.schema.root, &self.schema.names))?)
    }

    /// It as the JSON that a person would write.
    ///
    /// # Errors
    /// If a time lies beyond the year 9999.
    pub fn to_json(&self) -> Result<Vec<u8>, BoxError> {
        let mut out = Vec::with_capacity(256);
        json::write(&mut out, &self.value, &self.schema.root, &self.schema.names)?;
        Ok(out)
    }
}

/// Notes a read past the end, so that the error can say so.
struct Data<'a> {
    rest: &'a [u8],
    is_short: bool,
}

impl io::Read for Data<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.is_short |= self.rest.is_empty() && !buffer.is_empty();
        self.rest.read(buffer)
    }
}
