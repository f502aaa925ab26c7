//! Names, which are the only text of users that goes into a statement.

use std::fmt;

use serde::{Deserialize, Serialize};
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use crate::error::PostgresError;
use crate::session::{Sql, begin};

/// PostgreSQL cuts a longer name short without a word.
const LONGEST_BYTES: usize = 63;

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Each name quoted, with commas between.
pub(crate) fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(names.into_iter().map(|name| quoted(name))).join(", ")
}

/// A table's name. It is displayed as SQL spells it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TableName {
    schema: Option<String>,
    name: String,
}

impl TableName {
    /// `TABLE` or `SCHEMA.TABLE`, letter for letter.
    pub(crate) fn parse(text: &str) -> Result<Self, PostgresError> {
        let (schema, name) = text.split_once('.').map_or((None, text), |(s, name)| (Some(s), name));
        let is_wrong =
            |part: &str| !(1..=LONGEST_BYTES).contains(&part.len()) || part.contains('\0');
        if is_wrong(name) || schema.is_some_and(is_wrong) {
            return Err(PostgresError::Setting(format!(
                "{text:?} is not TABLE or SCHEMA.TABLE, each of 1 to {LONGEST_BYTES} bytes"
            )));
        }
        Ok(Self { schema: schema.map(str::to_owned), name: name.to_owned() })
    }

    /// Another table of the same schema.
    pub(crate) fn beside(&self, name: &str) -> Self {
        Self { schema: self.schema.clone(), name: name.to_owned() }
    }

    pub(crate) async fn exists(&self, client: &Client) -> Sql<bool> {
        let sql = "SELECT to_regclass($1) IS NOT NULL";
        client.query_typed(sql, &[(&self.to_string(), Type::TEXT)]).await?[0].try_get(0)
    }

    /// Creates it unless it exists, in which case no permission to create is needed.
    pub(crate) async fn ensure(&self, columns: &str, client: &mut Client) -> Sql<()> {
        if self.exists(client).await? {
            return Ok(());
        }
        // Two sessions that create one table at once would otherwise collide.
        let lock = "SELECT pg_advisory_xact_lock(hashtext('holdpoint creates a table'))";
        let transaction = begin(client).await?;
        transaction.batch_execute(lock).await?;
        transaction
            .batch_execute(&format!("CREATE TABLE IF NOT EXISTS {self} ({columns})"))
            .await?;
        transaction.commit().await
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{}.", quoted(schema)))?;
        f.write_str(&quoted(&self.name))
    }
}
