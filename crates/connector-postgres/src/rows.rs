//! The statements that put rows into a table.
//!
//! Appended rows are copied straight in where the table allows it. All others are copied into a
//! temporary table, which numbers them, and go on from there.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;

use bytes::Bytes;
use futures::SinkExt;
use tokio_postgres::Transaction;

use crate::commit::Target;
use crate::name::{listed, quoted};
use crate::session::Sql;
use crate::table::Table;

const MESSAGE_BYTES: usize = 64 << 10;
/// The temporary table's own columns.
const NUMBER: &str = "\"holdpoint number\"";
const DELETES: &str = "\"holdpoint deletes\"";

#[derive(Debug)]
pub(crate) struct Statements {
    before: String,
    copy: String,
    after: String,
}

impl Statements {
    pub(crate) fn new(target: &Target, described: &Table) -> Self {
        let (Target { table, key, .. }, columns) = (target, listed(&target.columns));
        if key.is_empty() && described.takes_copy {
            let copy = format!("COPY {table} ({columns}) FROM STDIN");
            return Self { before: String::new(), copy, after: String::new() };
        }
        // An index that tells nulls apart would take each such key for a new one.
        let matches_nulls = described.matches_nulls(key).unwrap_or(false);
        let declared = target.columns.iter().filter_map(|name| described.column(name)).map(|it| {
            let nulls = if key.contains(&it.name) && !matches_nulls { "NOT NULL" } else { "" };
            format!("{} {} {nulls}", quoted(&it.name), it.declared)
        });
        let declared = Vec::from_iter(declared).join(", ");
        // A session keeps it, and behind a pooler may serve other sinks too.
        let mut hasher = DefaultHasher::new();
        declared.hash(&mut hasher);
        let staged = format!("pg_temp.holdpoint_{:016x}", hasher.finish());
        let before = format!(
            "CREATE TEMPORARY TABLE IF NOT EXISTS {staged} ({declared}, {DELETES} bool, \
             {NUMBER} bigint GENERATED ALWAYS AS IDENTITY (CACHE 1000)) ON COMMIT DELETE ROWS"
        );
        let insert = format!("INSERT INTO {table} ({columns}) SELECT {columns} FROM");
        if key.is_empty() {
            let copy = format!("COPY {staged} ({columns}) FROM STDIN");
            return Self { before, copy, after: format!("{insert} {staged} ORDER BY {NUMBER}") };
        }

        let others = target.columns.iter().filter(|name| !key.contains(name));
        let set = Vec::from_iter(others.map(|name| format!("{0} = excluded.{0}", quoted(name))));
        let action = match set.is_empty() {
            true => "NOTHING".to_owned(),
            false => format!("UPDATE SET {}", set.join(", ")),
        };
        let is = if matches_nulls { "IS NOT DISTINCT FROM" } else { "=" };
        let same = key.iter().map(|name| format!("kept.{0} {is} gone.{0}", quoted(name)));
        let (same, key) = (Vec::from_iter(same).join(" AND "), listed(key));
        let delete =
            format!("DELETE FROM {table} kept USING {staged} gone WHERE {DELETES} AND {same};");
        let after = format!(
            "{} {insert} (SELECT DISTINCT ON ({key}) * FROM {staged} ORDER BY {key}, {NUMBER} DESC) \
             last WHERE NOT {DELETES} ON CONFLICT ({key}) DO {action}",
            if target.deletes { &delete } else { "" }
        );
        Self { before, copy: format!("COPY {staged} ({columns}, {DELETES}) FROM STDIN"), after }
    }

    /// Writes `lines`, with the effect that they would have one by one.
    pub(crate) async fn write(&self, transaction: &Transaction<'_>, lines: &str) -> Sql<()> {
        transaction.batch_execute(&self.before).await?;
        let mut sink = pin!(transaction.copy_in(&self.copy).await?);
        for message in lines.as_bytes().chunks(MESSAGE_BYTES) {
            sink.feed(Bytes::copy_from_slice(message)).await?;
        }
        sink.finish().await?;
        transaction.batch_execute(&self.after).await
    }
}
