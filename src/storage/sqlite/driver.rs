//! The seam on a SQLite connection.

use std::borrow::Cow;
use std::cell::OnceCell;

use hermes_actors::ports::{StoreError, StoreResult};
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{CachedStatement, Connection, ToSql, params_from_iter};

use super::errors::store_error;
use super::ledger::delivery_ids::HAS_DELIVERY_ID;
use crate::storage::db::{Cells, Db, SqlDialect, Value};

const DIALECT: SqlDialect = SqlDialect {
    last_id: "last_insert_rowid()",
    has_delivery_id: HAS_DELIVERY_ID,
    unadmitted_events: "0",
    oldest_unadmitted: "NULL",
};

pub struct Sqlite {
    pub(super) connection: Connection,
    name: &'static str,
}

impl Sqlite {
    pub(super) fn new(connection: Connection, name: &'static str) -> Self {
        Self { connection, name }
    }

    pub(super) fn error(&self, error: &rusqlite::Error) -> StoreError {
        store_error(self.name, error)
    }

    pub(super) fn has_table(&self, table: &str) -> StoreResult<bool> {
        self.connection.table_exists(None, table).map_err(|error| self.error(&error))
    }

    fn prepare(&self, sql: &str) -> StoreResult<CachedStatement<'_>> {
        self.connection.prepare_cached(&with_hints(sql)).map_err(|error| self.error(&error))
    }
}

/// Takes the marks off each `/*+ hint */`.
fn with_hints(sql: &str) -> Cow<'_, str> {
    if sql.contains("/*+") { sql.replace("/*+", "").replace("*/", "").into() } else { sql.into() }
}

impl Db for Sqlite {
    fn name(&self) -> &str {
        self.name
    }

    fn dialect(&self) -> &'static SqlDialect {
        &DIALECT
    }

    fn execute(&self, sql: &str, params: &[Value]) -> StoreResult<usize> {
        self.prepare(sql)?.execute(params_from_iter(params)).map_err(|error| self.error(&error))
    }

    /// `RETURNING id` would cost a temporary table for each row.
    fn execute_insert(&self, sql: &str, params: &[Value]) -> StoreResult<Option<i64>> {
        let has_inserted = self.execute(sql, params)? > 0;
        Ok(has_inserted.then(|| self.connection.last_insert_rowid()))
    }

    fn query(
        &self,
        sql: &str,
        params: &[Value],
        on_row: &mut dyn FnMut(&dyn Cells) -> StoreResult<()>,
    ) -> StoreResult<()> {
        let mut statement = self.prepare(sql)?;
        let mut rows = statement.query(params_from_iter(params)).map_err(|error| self.error(&error))?;
        while let Some(row) = rows.next().map_err(|error| self.error(&error))? {
            on_row(&NamedRow { row, names: OnceCell::new() })?;
        }
        Ok(())
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Bool(flag) => ValueRef::Integer((*flag).into()),
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(parameter)
    }
}

/// Asks SQLite for the columns' names once, and not for each column that is read.
struct NamedRow<'r> {
    row: &'r rusqlite::Row<'r>,
    names: OnceCell<Vec<&'r str>>,
}

impl Cells for NamedRow<'_> {
    fn index_of(&self, column: &str) -> Option<usize> {
        let names = self.names.get_or_init(|| self.row.as_ref().column_names().collect());
        names.iter().position(|name| *name == column)
    }

    fn value(&self, index: usize) -> Value<'_> {
        match self.row.get_ref(index).unwrap_or(ValueRef::Null) {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => Value::Integer(number),
            ValueRef::Real(number) => Value::Real(number),
            ValueRef::Text(bytes) => match str::from_utf8(bytes) {
                Ok(text) => Value::Text(text.into()),
                Err(_) => Value::Bytes(bytes.into()),
            },
            ValueRef::Blob(bytes) => Value::Bytes(bytes.into()),
        }
    }
}
