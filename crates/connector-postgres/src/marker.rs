//! The row that says how far one worker's output has been written.

use holdpoint_runtime::HistoryId;
use serde::{Deserialize, Serialize};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Transaction};

use crate::name::TableName;
use crate::session::{Sql, begin};

pub(crate) const DEFAULT_TABLE: &str = "holdpoint_markers";

const COLUMNS: &str = "history text, step text, worker bigint, epoch bigint NOT NULL DEFAULT 0, \
    checkpoint bigint NOT NULL DEFAULT 0, rows_written bigint, PRIMARY KEY (history, step, worker)";

/// Names a commit among those of its worker. Later ones are greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(crate) epoch: u64,
    pub(crate) checkpoint: u64,
}

/// All the commits before `mark` are written, and this many of its own rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reached {
    pub(crate) mark: Mark,
    pub(crate) rows: usize,
}

impl Reached {
    pub(crate) fn all_of(mark: Mark) -> Self {
        Self { mark, rows: usize::MAX }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Marker {
    pub(crate) table: TableName,
    pub(crate) history: HistoryId,
    pub(crate) step: String,
    pub(crate) worker: u32,
}

impl Marker {
    /// Begins a transaction that holds the marker's lock, and reads the marker.
    ///
    /// A session that a paused or vanished process left open would hold the lock for hours. So the
    /// holder goes by the marker's name, and whoever has waited long for it ends that session.
    pub(crate) async fn lock<'a>(&self, client: &'a mut Client) -> Sql<(Transaction<'a>, Reached)> {
        const NAME: &str = "'holdpoint ' || md5(concat_ws(' ', $1, $2, $3))";
        self.table.ensure(COLUMNS, client).await?;
        let (history, worker) = (self.history.to_string(), i64::from(self.worker));
        let key: [(&(dyn ToSql + Sync), _); 3] =
            [(&history, Type::TEXT), (&self.step, Type::TEXT), (&worker, Type::INT8)];
        let transaction = begin(client).await?;
        transaction.batch_execute("SET LOCAL lock_timeout = '10s'; SAVEPOINT waiting").await?;
        let lock = format!(
            "INSERT INTO {} (history, step, worker) VALUES ($1, $2, $3) \
             ON CONFLICT (history, step, worker) DO UPDATE SET worker = $3 \
             RETURNING epoch, checkpoint, rows_written, set_config('application_name', {NAME}, true)",
            self.table
        );
        let row = match transaction.query_typed(&lock, &key).await {
            Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                let end = format!(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
                     WHERE application_name = {NAME} AND usename = session_user \
                     AND xact_start < now()"
                );
                transaction.batch_execute("ROLLBACK TO waiting").await?;
                return transaction.query_typed(&end, &key).await.and(Err(error));
            }
            rows => rows?.remove(0),
        };
        transaction.batch_execute("RELEASE waiting; SET LOCAL lock_timeout TO DEFAULT").await?;
        let number = |column| row.try_get::<_, i64>(column).map(|number| number as u64);
        let mark = Mark { epoch: number(0)?, checkpoint: number(1)? };
        let rows = row.try_get::<_, Option<i64>>(2)?.map_or(usize::MAX, |rows| rows as usize);
        Ok((transaction, Reached { mark, rows }))
    }

    /// Commits the transaction that holds the lock, with the marker at `reached`.
    pub(crate) async fn commit(&self, transaction: Transaction<'_>, reached: Reached) -> Sql<()> {
        let sql = format!(
            "UPDATE {} SET epoch = $4, checkpoint = $5, rows_written = $6 \
             WHERE history = $1 AND step = $2 AND worker = $3",
            self.table
        );
        let Reached { mark: Mark { epoch, checkpoint }, rows } = reached;
        let values: [(&(dyn ToSql + Sync), _); 6] = [
            (&self.history.to_string(), Type::TEXT),
            (&self.step, Type::TEXT),
            (&i64::from(self.worker), Type::INT8),
            (&(epoch as i64), Type::INT8),
            (&(checkpoint as i64), Type::INT8),
            (&(rows != usize::MAX).then_some(rows as i64), Type::INT8),
        ];
        transaction.query_typed(&sql, &values).await?;
        transaction.commit().await
    }
}
