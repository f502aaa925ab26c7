//! Writes packed rows as one file.

mod builder;

use std::sync::Arc;
use std::{fmt, io};

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use builder::Builder;
use holdpoint_columns::{Column, Packed};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

/// How many packed bytes become one batch of Arrow.
const BATCH_BYTES: usize = 1 << 20;
/// A row group is held in memory, encoded, until it is complete.
const ROW_GROUP_BYTES: usize = 32 << 20;

/// How a file's pages are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are the names of the codecs")]
pub enum Codec {
    Snappy,
    Gzip,
    Zstd,
}

/// Makes the bytes of one file.
pub struct Writer {
    file: ArrowWriter<Vec<u8>>,
    schema: SchemaRef,
    columns: Vec<Builder>,
    /// How many packed bytes the columns hold.
    held_bytes: usize,
}

impl Writer {
    /// For rows that were packed with these `columns` and decimal `places`.
    ///
    /// # Errors
    /// Parquet has no such columns.
    pub fn new(columns: &[Column], places: u8, codec: Codec) -> io::Result<Self> {
        let columns: Vec<_> = columns.iter().map(|column| Builder::new(column, places)).collect();
        let schema = Arc::new(Schema::new(Vec::from_iter(columns.iter().map(Builder::field))));
        let properties = WriterProperties::builder()
            .set_compression(match codec {
                Codec::Snappy => Compression::SNAPPY,
                Codec::Gzip => Compression::GZIP(Default::default()),
                Codec::Zstd => Compression::ZSTD(Default::default()),
            })
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
        let file = ArrowWriter::try_new(Vec::new(), Arc::clone(&schema), Some(properties.build()))?;
        Ok(Self { file, schema, columns, held_bytes: 0 })
    }

    /// Adds whole rows.
    ///
    /// # Errors
    /// They were packed with other columns.
    pub fn push(&mut self, rows: &[u8]) -> io::Result<()> {
        let mut packed = Packed(rows);
        while !packed.0.is_empty() {
            let before = packed.0.len();
            let row = self.columns.iter_mut().try_for_each(|column| column.push(&mut packed));
            row.ok_or_else(|| io::Error::other("a row ends too early"))?;
            self.held_bytes += before - packed.0.len();
            if self.held_bytes >= BATCH_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.held_bytes = 0;
        let arrays = self.columns.iter_mut().map(Builder::take).collect::<Result<_, _>>();
        let batch =
            arrays.and_then(|arrays| RecordBatch::try_new(Arc::clone(&self.schema), arrays));
        Ok(self.file.write(&batch.map_err(io::Error::other)?)?)
    }

    /// The bytes that are ready. The caller may take them.
    pub fn ready(&mut self) -> &mut Vec<u8> {
        self.file.inner_mut()
    }

    /// The rest of the bytes.
    ///
    /// # Errors
    /// As for [`push`](Self::push).
    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        self.flush()?;
        Ok(self.file.into_inner()?)
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("schema", &self.schema).finish_non_exhaustive()
    }
}
