//! How a record becomes a staged row.

#[cfg(feature = "parquet")]
use holdpoint_columns::Packer;
use holdpoint_columns::{Column, CsvWriter, Unfit};
use holdpoint_lake::Content;
use holdpoint_runtime::BoxError;

use crate::folder::OutputError;

pub(crate) type Encode<T> = Box<dyn FnMut(&T, &mut Vec<u8>) -> Result<(), BoxError>>;

/// A typed format's function is kept here, so that a sink's other methods need no bounds on `T`.
type Write<W, T> = fn(&mut W, &T, &mut Vec<u8>) -> Result<(), Unfit>;

pub(crate) enum Encoding<T> {
    Bytes(Encode<T>),
    Csv(Option<Vec<Column>>, Write<CsvWriter, T>),
    #[cfg(feature = "parquet")]
    Parquet(Option<Vec<Column>>, Write<Packer, T>),
}

impl<T: 'static> Encoding<T> {
    /// Checks the record's type against the format.
    #[cfg_attr(not(feature = "parquet"), expect(unused_variables))]
    pub(crate) fn start(self, decimal_places: u8) -> Result<(Encode<T>, Content), OutputError> {
        Ok(match self {
            Self::Bytes(encode) => (encode, Content::Bytes { header: Vec::new() }),
            Self::Csv(columns, write) => {
                let csv = CsvWriter::new(columns).map_err(unfit)?;
                let header = csv.header();
                (bound(csv, write), Content::Bytes { header })
            }
            #[cfg(feature = "parquet")]
            Self::Parquet(columns, write) => {
                let packer = Packer::new(columns, Some(decimal_places)).map_err(unfit)?;
                let columns = packer.columns().to_vec();
                (bound(packer, write), Content::Parquet { columns, decimal_places })
            }
        })
    }
}

fn bound<W: 'static, T: 'static>(mut writer: W, write: Write<W, T>) -> Encode<T> {
    Box::new(move |record, out| Ok(write(&mut writer, record, out).map_err(unfit)?))
}

fn unfit(cause: Unfit) -> OutputError {
    OutputError::Unfit { cause: cause.to_string() }
}
