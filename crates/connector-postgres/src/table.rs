//! What the catalog says of a table, and whether records fit it.

use std::collections::BTreeSet;

use tokio_postgres::Client;
use tokio_postgres::types::Type;

use crate::commit::Target;
use crate::encode::Form;
use crate::error::PostgresError;
use crate::fields::Kind;
use crate::name::listed;
use crate::session::{Session, Sql};

#[derive(Debug)]
pub(crate) struct Column {
    pub(crate) name: String,
    /// As SQL spells it, with any length.
    pub(crate) declared: String,
    /// The type's short name, or that of the type under its domain.
    base: String,
    /// `A` for arrays, `N` for numbers, `S` for strings.
    category: String,
    needs_value: bool,
    is_generated: bool,
}

#[derive(Debug)]
pub(crate) struct Table {
    columns: Vec<Column>,
    /// `COPY` cannot write to a view or under row security, and ignores rules.
    pub(crate) takes_copy: bool,
    is_logged: bool,
    /// The columns of each unique index, and whether it takes nulls for equal.
    unique: Vec<(BTreeSet<String>, bool)>,
}

const RELATION: &str = "
    SELECT relkind IN ('r', 'p') AND NOT relhasrules AND NOT row_security_active(oid),
        relpersistence = 'p' AND NOT EXISTS (SELECT FROM pg_partition_tree(to_regclass($1))
            JOIN pg_class part ON part.oid = relid WHERE part.relpersistence <> 'p')
    FROM pg_class WHERE oid = to_regclass($1)";

const COLUMNS: &str = "
    SELECT attname::text, format_type(atttypid, atttypmod), base.typname::text,
        base.typcategory::text, attnotnull AND NOT atthasdef AND attidentity = '',
        attgenerated <> '' OR attidentity = 'a'
    FROM pg_attribute JOIN pg_type own ON own.oid = atttypid
        JOIN pg_type base ON base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// Before version 15, the catalog has no column for how an index takes nulls.
const UNIQUE: &str = "
    SELECT array(SELECT attname::text FROM pg_attribute
            WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])),
        coalesce((to_jsonb(pg_index) ->> 'indnullsnotdistinct')::bool, false)
    FROM pg_index WHERE indrelid = to_regclass($1) AND indisunique AND indimmediate AND indisvalid
        AND indpred IS NULL AND indexprs IS NULL";

impl Table {
    /// The target's table, if it has the target's columns and key.
    pub(crate) fn of(target: &Target, session: &mut Session) -> Result<Self, PostgresError> {
        let name = target.table.to_string();
        let Some(table) = session.persist(async |client| Self::read(&name, client).await)? else {
            let cause = "there is none of that name; upper and lower case count".to_owned();
            return Err(PostgresError::Table { table: name, cause });
        };
        refuse(target, table.misfits(target)).map(|()| table)
    }

    async fn read(name: &str, client: &Client) -> Sql<Option<Self>> {
        let ask = async |sql| client.query_typed(sql, &[(&name, Type::TEXT)]).await;
        let (relation, columns, unique) =
            futures::try_join!(ask(RELATION), ask(COLUMNS), ask(UNIQUE))?;
        let Some(relation) = relation.first() else { return Ok(None) };
        let columns = columns.iter().map(|row| Column {
            name: row.get(0),
            declared: row.get(1),
            base: row.get(2),
            category: row.get(3),
            needs_value: row.get(4),
            is_generated: row.get(5),
        });
        let unique =
            unique.iter().map(|row| (BTreeSet::from_iter(row.get::<_, Vec<_>>(0)), row.get(1)));
        Ok(Some(Self {
            columns: columns.collect(),
            takes_copy: relation.get(0),
            is_logged: relation.get(1),
            unique: unique.collect(),
        }))
    }

    pub(crate) fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Whether the index on `key` takes nulls for equal. `None` if there is no such index.
    pub(crate) fn matches_nulls(&self, key: &[String]) -> Option<bool> {
        let key = BTreeSet::from_iter(key.iter().cloned());
        self.unique.iter().filter(|(columns, _)| *columns == key).map(|(_, nulls)| *nulls).max()
    }

    fn misfits(&self, Target { columns, key, .. }: &Target) -> Vec<String> {
        let mut misfits = Vec::new();
        for name in columns {
            match self.column(name) {
                None => misfits.push(format!("it has no column `{name}`")),
                Some(column) if column.is_generated => {
                    misfits.push(format!("its column `{name}` is always generated"));
                }
                Some(_) => {}
            }
        }
        let unfilled =
            self.columns.iter().filter(|it| it.needs_value && !columns.contains(&it.name));
        misfits.extend(unfilled.map(|Column { name, .. }| {
            format!("its column `{name}` is NOT NULL and has no default, and records lack it")
        }));
        if let Some(name) = key.iter().find(|name| !columns.contains(name)) {
            misfits.push(format!("records lack the key's column `{name}`"));
        } else if !key.is_empty() && self.matches_nulls(key).is_none() {
            misfits
                .push(format!("it has no primary key or unique index on just ({})", listed(key)));
        }
        if !self.is_logged {
            misfits.push("it or a partition is unlogged, so a crash would empty it".to_owned());
        }
        misfits
    }

    /// How each of the target's columns takes its field, whose kind is in `kinds`.
    pub(crate) fn forms(
        &self,
        target: &Target,
        kinds: &[Kind],
    ) -> Result<Vec<Form>, PostgresError> {
        let (mut forms, mut misfits) = (Vec::new(), Vec::new());
        for (column, kind) in target.columns.iter().filter_map(|name| self.column(name)).zip(kinds)
        {
            let Column { name, declared, .. } = column;
            match column.form(*kind) {
                Some(form) => forms.push(form),
                None => misfits.push(format!(
                    "its column `{name}` is {declared}, and the field is {}",
                    kind.in_words()
                )),
            }
        }
        refuse(target, misfits).map(|()| forms)
    }
}

fn refuse(target: &Target, misfits: Vec<String>) -> Result<(), PostgresError> {
    match misfits.is_empty() {
        true => Ok(()),
        false => {
            Err(PostgresError::Table { table: target.table.to_string(), cause: misfits.join("; ") })
        }
    }
}

impl Column {
    fn form(&self, kind: Kind) -> Option<Form> {
        use Kind::{Bool, Bytes, Float, Integer, List, Other, Text, Time};
        Some(match (kind, &*self.category, &*self.base) {
            (_, _, "json" | "jsonb") => Form::Json,
            (Bytes | List | Other, _, "bytea") => Form::Bytes,
            (List | Other, "A", _) => Form::Array,
            (Time, "S", _) | (Time, _, "timestamp" | "timestamptz") => Form::Time,
            (Bytes, ..) | (_, "A", _) | (_, _, "bytea") => return None,
            (Text, "B", _) | (Text, _, "int2" | "int4" | "int8" | "float4" | "float8") => {
                return None;
            }
            (Text | Other, ..) | (_, "S", _) | (Bool, "B", _) | (Integer, "N", _) => Form::Plain,
            (Float, _, "float4" | "float8" | "numeric") | (Time, _, "int8" | "numeric") => {
                Form::Plain
            }
            _ => return None,
        })
    }
}
