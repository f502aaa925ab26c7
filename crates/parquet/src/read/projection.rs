//! Finds the wanted fields among a file's columns.

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, FieldRef, Fields};
use holdpoint_formats::{Refusal, Wanted, places_of, unknown_field};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::values::{self, Values};

pub(super) struct Projection {
    pub(super) mask: ProjectionMask,
    pub(super) names: Vec<String>,
    fields: Vec<Field>,
}

struct Field {
    /// The column, and the way into its structs.
    path: Vec<String>,
    is_uuid: bool,
}

impl Projection {
    pub(super) fn new(metadata: &ArrowReaderMetadata, wanted: &Wanted) -> Result<Self, Refusal> {
        let top = metadata.schema().fields();
        let unknown = |name: &str| Refusal::new(unknown_field(name, &paths_in(top)));
        let mut found = Vec::new();
        match wanted {
            Wanted::Lines => return Err(Refusal::new("it is Parquet, not JSON Lines")),
            Wanted::Columns([]) => found.extend(top.iter().map(|it| (it.name().clone(), vec![it]))),
            Wanted::Columns(names) => {
                for name in *names {
                    found.extend(find(name, top)?.map(|path| (name.to_string(), path)));
                }
                if found.is_empty() {
                    return Err(unknown(names[0]));
                }
            }
            Wanted::Fields(names) => {
                for name in names {
                    found.push((name.clone(), find(name, top)?.ok_or_else(|| unknown(name))?));
                }
            }
        }
        let (schema, mut leaves, mut fields) = (metadata.parquet_schema(), Vec::new(), Vec::new());
        for (name, path) in &found {
            if let Some(other) = values::unreadable(path[path.len() - 1].data_type()) {
                return Err(Refusal::new(format!(
                    "field {name:?} has the type {other}, which cannot be read"
                )));
            }
            let is_uuid = values::is_uuid(path[path.len() - 1]);
            let path = Vec::from_iter(path.iter().map(|field| field.name().clone()));
            for (index, leaf) in schema.columns().iter().enumerate() {
                leaves.extend(leaf.path().parts().starts_with(&path).then_some(index));
            }
            fields.push(Field { path, is_uuid });
        }
        let names = found.into_iter().map(|(name, _)| name).collect();
        Ok(Self { mask: ProjectionMask::leaves(schema, leaves), names, fields })
    }

    pub(super) fn columns<'a>(&self, batch: &'a RecordBatch) -> Vec<Values<'a>> {
        let column = |Field { path, is_uuid }: &Field| {
            let mut array = batch.column_by_name(&path[0])?;
            let mut nulls = array.logical_nulls();
            for name in &path[1..] {
                array = array.as_struct_opt()?.column_by_name(name)?;
                nulls = NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref());
            }
            Some(Values::new(array, nulls, *is_uuid))
        };
        self.fields
            .iter()
            .map(|field| column(field).expect("a batch has the columns of the mask"))
            .collect()
    }
}

/// The field `name`, which may be a dotted path into structs.
fn find<'a>(name: &str, fields: &'a Fields) -> Result<Option<Vec<&'a FieldRef>>, Refusal> {
    let names: Vec<_> = fields.iter().map(|field| field.name().clone()).collect();
    let only = |name: &str| match places_of(name, &names)[..] {
        [] => Ok(None),
        [place] => Ok(Some(&fields[place])),
        _ => Err(Refusal::new(format!("several columns are called {name:?}"))),
    };
    if let Some(field) = only(name)? {
        return Ok(Some(vec![field]));
    }
    for (dot, _) in name.match_indices('.') {
        if let Some(outer) = only(&name[..dot])?
            && let DataType::Struct(inner) = outer.data_type()
            && let Some(rest) = find(&name[dot + 1..], inner)?
        {
            return Ok(Some([vec![outer], rest].concat()));
        }
    }
    Ok(None)
}

fn paths_in(fields: &Fields) -> Vec<String> {
    let paths = |field: &FieldRef| match field.data_type() {
        DataType::Struct(inner) => {
            paths_in(inner).iter().map(|path| format!("{}.{path}", field.name())).collect()
        }
        _ => vec![field.name().clone()],
    };
    fields.iter().flat_map(paths).collect()
}
