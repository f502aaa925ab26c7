use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::shape::{Column, Shape, columns_of};

/// The columns of a table, for a job that learns them only when it runs.
///
/// A record for them serializes as a map or a struct with these names, in this order.
///
/// ```
/// # use holdpoint_columns::Columns;
/// let fields = ["price", "weight"];
/// let columns = Columns::new().column::<String>("key");
/// let columns = fields.into_iter().fold(columns, Columns::column::<Option<f64>>);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Columns(#[doc(hidden)] pub Vec<Column>);

impl Columns {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the column that a struct's field of the type `V` would get.
    #[must_use]
    pub fn column<V: DeserializeOwned>(mut self, name: &str) -> Self {
        #[derive(Deserialize)]
        struct Record<V> {
            _field: V,
        }
        let column = columns_of::<Record<V>>().and_then(|mut columns| columns.pop());
        let (shape, is_optional) =
            column.map_or((Shape::Unknown, false), |it| (it.shape, it.is_optional));
        self.0.push(Column { name: name.to_owned(), shape, is_optional });
        self
    }
}
