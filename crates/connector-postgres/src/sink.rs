use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use holdpoint_runtime::{BoxError, Hook, HookContext, HookError, Sink, StepContext};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::commit::Target;
use crate::database::Database;
use crate::encode::{self, Encoder};
use crate::error::PostgresError;
use crate::fields::{self, Kind};
use crate::marker::{self, Mark, Marker};
use crate::name::TableName;
use crate::publisher::{JSON_COLUMN, PostgresPublisher};
use crate::rows::Statements;
use crate::session::{Session, begin};
use crate::table::Table;
use crate::writer::{Encode, Writer};

/// At a first start, an absent server is more likely a mistyped address than an outage.
const FIRST_PATIENCE: Duration = Duration::from_secs(10);

type IsDeletion<T> = Box<dyn Fn(&T) -> bool>;

/// Writes records to a table exactly once, when their checkpoint commits.
///
/// A table is named `TABLE` or `SCHEMA.TABLE`, letter for letter and without quotes. The sink also
/// keeps a row for each worker in [a table of its own](Self::marker_table).
pub struct PostgresSink<T> {
    database: Database,
    table: String,
    columns: Columns,
    key: Option<Vec<String>>,
    is_deletion: Option<IsDeletion<T>>,
    marker_table: Option<String>,
    dead_letter_table: Option<String>,
    allows_missing_output: bool,
    buffer_bytes: usize,
}

enum Columns {
    Named(Vec<(String, Kind)>),
    /// The record's type does not say.
    Unknown,
    Json,
}

impl<T: Serialize + DeserializeOwned> PostgresSink<T> {
    /// Appends each record, a struct, as a row whose columns have the names of its fields.
    ///
    /// The table must exist. Before the job reads anything it is checked against the names and types
    /// that `T` deserializes, where an alias counts as a field.
    pub fn new(database: &Database, table: impl Into<String>) -> Self {
        let fields = holdpoint_columns::columns_of::<T>().map(fields::of);
        Self::of(database, table.into(), fields.map_or(Columns::Unknown, Columns::Named))
    }
}

impl<T: Serialize> PostgresSink<T> {
    /// Like [`new`](Self::new), for a map, or a struct that has flattened fields or aliases or cannot
    /// be deserialized. The table is checked against `columns`.
    pub fn with_columns(
        database: &Database,
        table: impl Into<String>,
        columns: crate::Columns,
    ) -> Self {
        Self::of(database, table.into(), Columns::Named(fields::of(columns.0)))
    }

    /// Appends each record, of any type, as JSON in the column `record`. If the table is missing, it
    /// is created for the first record. This suits late records and dead letters.
    pub fn json(database: &Database, table: impl Into<String>) -> Self {
        Self::of(database, table.into(), Columns::Json)
    }
}

impl<T> PostgresSink<T> {
    fn of(database: &Database, table: String, columns: Columns) -> Self {
        Self {
            database: database.clone(),
            table,
            columns,
            key: None,
            is_deletion: None,
            marker_table: None,
            dead_letter_table: None,
            allows_missing_output: false,
            buffer_bytes: 16 << 20,
        }
    }

    /// Has a record replace the row with its values in the columns `key`, which need a primary key or
    /// a unique index. Other columns than the record's keep their values.
    ///
    /// One worker's records take effect in order, though a trigger may see only a key's last. So all
    /// of a key's records must come from one worker, as they do after a step with that key.
    #[must_use]
    pub fn upsert(self, key: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { key: Some(key.into_iter().map(Into::into).collect()), ..self }
    }

    /// With [`upsert`](Self::upsert), has the records that `is_deletion` picks delete their key's row.
    #[must_use]
    pub fn delete_when(self, is_deletion: impl Fn(&T) -> bool + 'static) -> Self {
        Self { is_deletion: Some(Box::new(is_deletion)), ..self }
    }

    /// Where to put a row that the table refuses, with the cause. It is created for the first such
    /// row. By default that is a [`PostgresError::Row`]. This applies to rows in checkpoints too.
    #[must_use]
    pub fn dead_letter_table(self, table: impl Into<String>) -> Self {
        Self { dead_letter_table: Some(table.into()), ..self }
    }

    /// The table in which the sink notes what it has written. It is created if missing, and jobs may
    /// share it. The default is `holdpoint_markers`, in the schema that the table's name has, if any.
    #[must_use]
    pub fn marker_table(self, table: impl Into<String>) -> Self {
        Self { marker_table: Some(table.into()), ..self }
    }

    /// Goes on, with a warning, when the database has lost output. By default that is a
    /// [`PostgresError::MissingOutput`].
    #[must_use]
    pub fn allow_missing_output(self, allow: bool) -> Self {
        Self { allows_missing_output: allow, ..self }
    }

    /// How much output a worker gathers before sources pause and it asks for an early checkpoint. The
    /// default is 16 MiB.
    #[must_use]
    pub fn buffer_bytes(self, bytes: usize) -> Self {
        Self { buffer_bytes: bytes.max(1), ..self }
    }

    fn target(&self) -> Result<Target, PostgresError> {
        let wrong = |cause: &str| Err(PostgresError::Setting(cause.to_owned()));
        let columns = match (&self.columns, &self.key) {
            (Columns::Unknown, _) => {
                return wrong("its records are no plain struct, so it needs `with_columns`");
            }
            (Columns::Named(named), _) if named.is_empty() => return wrong("it has no columns"),
            (_, Some(key)) if key.is_empty() => return wrong("`upsert` needs a column"),
            (_, None) if self.is_deletion.is_some() => {
                return wrong("`delete_when` needs `upsert`");
            }
            (Columns::Json, Some(_)) => return wrong("records as JSON cannot be upserted"),
            (Columns::Json, None) => vec![JSON_COLUMN.to_owned()],
            (Columns::Named(named), _) => named.iter().map(|(name, _)| name.clone()).collect(),
        };
        Ok(Target {
            table: TableName::parse(&self.table)?,
            columns,
            key: self.key.clone().unwrap_or_default(),
            deletes: self.is_deletion.is_some(),
            creates: matches!(self.columns, Columns::Json),
        })
    }
}

impl<T: Serialize + 'static> PostgresSink<T> {
    /// Checks the table, and tries the sink's statements on no rows, which checks its permissions.
    fn encoder(
        &mut self,
        target: &Target,
        session: &mut Session,
    ) -> Result<Encode<T>, PostgresError> {
        let Columns::Named(named) = &self.columns else {
            return Ok(Box::new(|record, out| encode::whole(record, out)));
        };
        let table = Table::of(target, session)?;
        let forms = table.forms(target, &Vec::from_iter(named.iter().map(|(_, kind)| *kind)))?;
        let how = Statements::new(target, &table);
        session.persist(async |client| how.write(&begin(client).await?, "").await)?;

        let mut encoder = Encoder::new(target.columns.iter().cloned().zip(forms).collect());
        let (upserts, is_deletion) = (self.key.is_some(), self.is_deletion.take());
        Ok(Box::new(move |record, out| {
            encoder.fields(record, out)?;
            if upserts {
                let deletes = is_deletion.as_ref().is_some_and(|picks| picks(record));
                out.push_str(if deletes { "\tt" } else { "\tf" });
            }
            Ok(())
        }))
    }
}

impl<T: Serialize + 'static> Sink<T> for PostgresSink<T> {
    type Writer = Writer<T>;
    type Publisher = PostgresPublisher;

    fn open(
        mut self,
        context: &mut StepContext,
    ) -> Result<(Writer<T>, PostgresPublisher), BoxError> {
        let named = |table: &Option<String>| {
            table.as_deref().map(TableName::parse).transpose().map_err(PostgresError::for_job)
        };
        let target = self.target().map_err(PostgresError::for_job)?;
        let dead_letters = named(&self.dead_letter_table)?;
        let marker = Marker {
            table: named(&self.marker_table)?.unwrap_or(target.table.beside(marker::DEFAULT_TABLE)),
            history: context.history(),
            step: context.step().to_owned(),
            worker: context.worker() as u32,
        };
        let mut session = Session::new(self.database.clone())?;
        if !context.is_restored() {
            session.database.patience = self.database.patience.min(FIRST_PATIENCE);
        }
        let encode = self.encoder(&target, &mut session).map_err(PostgresError::for_job)?;
        session.database = self.database;

        let (expected, marks) = keep_marks(&marker, context)?;
        let (table, epoch) = (target.table.clone(), context.epoch().get());
        let writer = Writer {
            table,
            encode,
            epoch,
            buffer_bytes: self.buffer_bytes,
            rows: String::new(),
            marks,
        };
        let publisher = PostgresPublisher {
            session,
            target,
            marker,
            previous: Mark::default(),
            expected,
            dead_letters,
            allows_missing_output: self.allows_missing_output,
        };
        Ok((writer, publisher))
    }
}

/// Has every checkpoint hold each marker's last mark, since it drops a commit once that is published.
/// Returns this worker's share of the restored marks, and the way to note a new one.
fn keep_marks(
    own: &Marker,
    context: &mut StepContext,
) -> Result<(BTreeMap<Marker, Mark>, Hook<Mark>), BoxError> {
    let mut restored = BTreeMap::<Marker, Mark>::new();
    for attachment in context.attachments()? {
        // A start from a savepoint is a new history, which may well write to a new database.
        for (marker, mark) in marks_in(&attachment)?.filter(|(it, _)| it.history == own.history) {
            let last = restored.entry(marker).or_default();
            *last = mark.max(*last);
        }
    }
    let (mut marks, own) = (restored.clone(), own.clone());
    let hook = context.hook(async move |sealed: &mut Vec<Mark>, context: &HookContext| {
        marks.extend(sealed.drain(..).map(|mark| (own.clone(), mark)));
        context.attach(serde_json::to_vec(&Vec::from_iter(&marks)).map_err(HookError::fatal)?);
        Ok(())
    });
    Ok((restored, hook))
}

fn marks_in(attachment: &[u8]) -> serde_json::Result<impl Iterator<Item = (Marker, Mark)>> {
    serde_json::from_slice(attachment).map(Vec::into_iter)
}

impl<T> fmt::Debug for PostgresSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresSink")
            .field("database", &self.database)
            .field("table", &self.table)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attachment_of_release_2_means_the_same() {
        let stored =
            br#"[[{"table":{"schema":null,"name":"m"},"history":171,"step":"out","worker":1},
            {"epoch":3,"checkpoint":5}]]"#;
        let [(marker, mark)] = &Vec::from_iter(marks_in(stored).unwrap())[..] else { panic!() };
        assert_eq!(marker.history.to_string(), "00000000000000ab");
        assert_eq!((&*marker.table.to_string(), &*marker.step, marker.worker), ("\"m\"", "out", 1));
        assert_eq!(*mark, Mark { epoch: 3, checkpoint: 5 });
    }
}
