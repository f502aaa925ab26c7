//! Reads a footer as its writer meant it, where the library would take it otherwise.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Type};
use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

/// Spark puts this key in its files.
const SPARK: &str = "org.apache.spark.version";

/// The file's own types decide, not the hints that a writer left for its Arrow.
pub(super) fn decode(footer: &[u8]) -> Result<ArrowReaderMetadata> {
    let metadata = ParquetMetaDataReader::decode_metadata(footer)?;
    let metadata = Arc::new(without_false_dictionaries(metadata)?);
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(Arc::clone(&metadata), options.clone())?;

    // The old kind of time does not say whether it is in UTC. Spark's always is.
    let mut keys = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let zone = keys.any(|pair| pair.key == SPARK).then(|| "UTC".into());
    let mut changes = plain.parquet_schema().columns().iter().map(|leaf| {
        match (leaf.physical_type(), leaf.converted_type()) {
            // As nanoseconds, it would wrap around outside the years 1677 to 2262.
            (Type::INT96, _) => Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
            // The library gives an enum's symbols as bytes.
            (_, ConvertedType::ENUM) => Some(DataType::Utf8),
            _ => None,
        }
    });
    if changes.clone().all(|change| change.is_none()) {
        return Ok(plain);
    }
    let fields = plain.schema().fields().iter().map(|field| changed(field, &mut changes));
    let schema = Arc::new(Schema::new(Fields::from_iter(fields)));
    ArrowReaderMetadata::try_new(metadata, options.with_schema(schema))
}

/// `changes` has an item for each leaf, in order.
fn changed(field: &FieldRef, changes: &mut dyn Iterator<Item = Option<DataType>>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(changed(item, changes)),
        DataType::Map(entry, is_sorted) => DataType::Map(changed(entry, changes), *is_sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|it| changed(it, changes)).collect())
        }
        leaf => changes.next().flatten().unwrap_or_else(|| leaf.clone()),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// Some writers give 0 as the place of a dictionary that a column lacks. The library would look
/// for the column at the start of the file.
fn without_false_dictionaries(metadata: ParquetMetaData) -> Result<ParquetMetaData> {
    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if chunk.dictionary_page_offset() == Some(0) {
            *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
        }
    }
    Ok(builder.set_row_groups(groups).build())
}
