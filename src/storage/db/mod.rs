//! The seam between the SQL and the database that runs it.
//!
//! Statements are written in the subset that SQLite and PostgreSQL share, with parameters `?1`, `?2` and so on.
//! Times are microseconds since the Unix epoch. Text inside `/*+ … */` is a hint for SQLite's planner, and a
//! comment to any other database.
//!
//! No read is unbounded: `Sql` gives every query a limit, since a database across a network sends all of a
//! result before the first row is used.

mod row;
mod value;

use hermes_actors::ports::{QueuedRow, StoreError, StoreErrorKind, StoreResult};
use serde::Serialize;

pub use self::row::{Cells, Row};
pub use self::value::{FromValue, Params, ToValue, Value};

const PAGE_ROWS: usize = 1000;

/// A connection. Each database has one implementation.
pub trait Db {
    /// What to call the database in an error, such as `ledger.db`.
    fn name(&self) -> &str;
    fn dialect(&self) -> &'static SqlDialect;
    /// Returns how many rows the statement changed.
    fn execute(&self, sql: &str, params: &[Value]) -> StoreResult<usize>;
    /// Runs a statement whose result nobody reads. A database across a network sends it along with the next one that
    /// is waited for, so its failure may be reported by a later call of the same transaction.
    fn execute_unawaited(&self, sql: &str, params: &[Value]) -> StoreResult<()> {
        self.execute(sql, params)?;
        Ok(())
    }
    /// Returns the `id` of the row that the statement inserted, if it inserted one.
    fn execute_insert(&self, sql: &str, params: &[Value]) -> StoreResult<Option<i64>>;
    /// Calls `on_row` for each row, in order. `on_row` must not use the connection.
    fn query(
        &self,
        sql: &str,
        params: &[Value],
        on_row: &mut dyn FnMut(&dyn Cells) -> StoreResult<()>,
    ) -> StoreResult<()>;
}

/// A connection with state of its own around it. It runs statements as that connection does.
pub trait WrapsDb {
    fn inner(&self) -> &dyn Db;
}

impl<W: WrapsDb> Db for W {
    fn name(&self) -> &str {
        self.inner().name()
    }

    fn dialect(&self) -> &'static SqlDialect {
        self.inner().dialect()
    }

    fn execute(&self, sql: &str, params: &[Value]) -> StoreResult<usize> {
        self.inner().execute(sql, params)
    }

    fn execute_unawaited(&self, sql: &str, params: &[Value]) -> StoreResult<()> {
        self.inner().execute_unawaited(sql, params)
    }

    fn execute_insert(&self, sql: &str, params: &[Value]) -> StoreResult<Option<i64>> {
        self.inner().execute_insert(sql, params)
    }

    fn query(
        &self,
        sql: &str,
        params: &[Value],
        on_row: &mut dyn FnMut(&dyn Cells) -> StoreResult<()>,
    ) -> StoreResult<()> {
        self.inner().query(sql, params, on_row)
    }
}

/// The few things that have no shared spelling.
pub struct SqlDialect {
    /// An expression for the id of the row that was inserted last.
    pub last_id: &'static str,
    /// A condition that selects the events whose delivery id is `?1` or `?2`, without reading all events.
    pub has_delivery_id: &'static str,
    /// An expression for the number of events that a cluster's leader has yet to admit.
    pub unadmitted_events: &'static str,
    /// An expression for the time at which the oldest of those arrived. It is NULL if there is none.
    pub oldest_unadmitted: &'static str,
}

/// The ways to run a statement.
pub trait Sql: Db {
    /// Returns how many rows the statement changed.
    fn run(&self, sql: &str, params: impl Params) -> StoreResult<usize> {
        self.execute(sql, &params.values())
    }

    /// Like `run`, when the count is not needed. This costs no round trip.
    fn write(&self, sql: &str, params: impl Params) -> StoreResult<()> {
        self.execute_unawaited(sql, &params.values())
    }

    /// Runs a statement that writes and has a `RETURNING` clause.
    fn returning<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> StoreResult<T>,
    ) -> StoreResult<Vec<T>> {
        collect(self, sql, &params.values(), read)
    }

    /// Runs an `INSERT` of one row, and returns the `id` that the database gave it.
    fn insert(&self, sql: &str, params: impl Params) -> StoreResult<i64> {
        self.execute_insert(sql, &params.values())?.ok_or_else(|| missing_row(self))
    }

    /// Returns the first `limit` rows of a query.
    fn list<T>(
        &self,
        sql: &str,
        params: impl Params,
        limit: usize,
        read: impl FnMut(&Row) -> StoreResult<T>,
    ) -> StoreResult<Vec<T>> {
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        // Unlike `format!`, this allocates the long text only once.
        collect(self, &[sql, " LIMIT ", &limit.to_string()].concat(), &params.values(), read)
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> StoreResult<T>,
    ) -> StoreResult<Option<T>> {
        Ok(self.list(sql, params, 1, read)?.pop())
    }

    /// Like `first`, for a row that has to exist.
    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> StoreResult<T>,
    ) -> StoreResult<T> {
        self.first(sql, params, read)?.ok_or_else(|| missing_row(self))
    }

    /// Returns the first column of the first row. NULL counts as no row.
    fn value<T: FromValue>(&self, sql: &str, params: impl Params) -> StoreResult<Option<T>> {
        Ok(self.first(sql, params, |row| row.first_column())?.flatten())
    }

    fn exists(&self, sql: &str, params: impl Params) -> StoreResult<bool> {
        Ok(self.first(sql, params, |_| Ok(()))?.is_some())
    }

    /// Returns every row of a query, fetched a page at a time in the order of its unique column `key`.
    fn all_by<T>(
        &self,
        key: &str,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> StoreResult<T>,
    ) -> StoreResult<Vec<T>> {
        let mut params = params.values();
        let after_last = format!("WHERE {key} > ?{}", params.len() + 1);
        let mut all = Vec::new();
        loop {
            let condition = if all.is_empty() { "" } else { &after_last };
            let page_sql =
                format!("SELECT * FROM ({sql}) AS page {condition} ORDER BY {key} LIMIT {PAGE_ROWS}");
            let mut last_key = Value::Null;
            let page = collect(self, &page_sql, &params, |row| {
                last_key = row.value(key)?.into_owned();
                read(row)
            })?;
            let is_last_page = page.len() < PAGE_ROWS;
            if !all.is_empty() {
                params.pop();
            }
            params.push(last_key);
            all.extend(page);
            if is_last_page {
                return Ok(all);
            }
        }
    }
}

impl<D: Db + ?Sized> Sql for D {}

fn collect<T>(
    db: &(impl Db + ?Sized),
    sql: &str,
    params: &[Value],
    mut read: impl FnMut(&Row) -> StoreResult<T>,
) -> StoreResult<Vec<T>> {
    let mut rows = Vec::new();
    db.query(sql, params, &mut |cells| {
        rows.push(read(&Row::new(db.name(), cells))?);
        Ok(())
    })?;
    Ok(rows)
}

fn missing_row(db: &(impl Db + ?Sized)) -> StoreError {
    StoreError::permanent(format!("{}: a row that it needs is missing", db.name()))
}

/// Blames `row` for an error that will not pass, so that `Ledger` sets the row aside.
pub fn blaming<T>(row: QueuedRow, result: StoreResult<T>) -> StoreResult<T> {
    result.map_err(|error| if error.is_transient() { error } else { StoreError { row: Some(row), ..error } })
}

/// For a value that its reader can do without. Returns `None` if the value cannot be decoded.
pub fn if_readable<T>(result: StoreResult<T>) -> StoreResult<Option<T>> {
    match result {
        Err(error) if error.kind == StoreErrorKind::Permanent => Ok(None),
        other => other.map(Some),
    }
}

pub fn to_json(value: &impl Serialize) -> StoreResult<String> {
    serde_json::to_string(value).map_err(|error| StoreError::permanent(error.to_string()))
}

/// A pattern for `LIKE … ESCAPE '\'` that matches any text which holds `part`.
pub fn like_pattern(part: &str) -> String {
    format!("%{}%", part.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_"))
}
