//! The seam on a PostgreSQL connection.
//!
//! Writes whose result nobody reads are queued, and travel with the next statement that is waited for. After a
//! failure inside a transaction, every call fails with that same error until `rollback`.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::maybe_done;
use futures_util::stream;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use hermes_actors::ports::{StoreError, StoreResult};
use tokio_postgres::types::{BorrowToSql, Type};
use tokio_postgres::{Client, Config, Error, SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::NAME;
use super::abandoned::{AbandonedBackends, Backend};
use super::errors::{ConnectError, SHARED_SESSION, describe, is_refusal};
use super::reactor::block_on;
use super::socket::DatabaseSocket;
use super::values::type_of;
use crate::storage::db::{Cells, Db, Row, Sql, SqlDialect, Value};

const DIALECT: SqlDialect = SqlDialect {
    last_id: "lastval()",
    has_delivery_id: "delivery_id IN (?1, ?2)",
    unadmitted_events: "(SELECT count(event) FROM arrivals)",
    oldest_unadmitted: "(SELECT at FROM arrivals WHERE event IS NOT NULL ORDER BY id LIMIT 1)",
};
const MAX_QUEUED_WRITES: usize = 512;
const MAX_STATEMENTS: usize = 400;

/// Queues are nearly always empty when they are planned for, and then the planner would choose to read whole
/// tables. Every statement here is written for an index and a nested loop, as SQLite runs it.
const SESSION_SETTINGS: &str = "
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET plan_cache_mode = force_generic_plan; SET jit = off; SET max_parallel_workers_per_gather = 0;
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;
    SET idle_in_transaction_session_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(in crate::storage) struct Connection {
    client: Arc<Client>,
    /// A connection that is dropped while it is broken adds its server process to this list.
    backend: Option<(Backend, Arc<AbandonedBackends>)>,
    socket: RefCell<DatabaseSocket>,
    statements: RefCell<HashMap<(String, Vec<Type>), Statement>>,
    /// The schema that unqualified names refer to.
    schema: RefCell<String>,
    time_limit: Cell<Duration>,
    is_in_transaction: Cell<bool>,
    may_have_written: Cell<bool>,
    unawaited_writes: Cell<u64>,
}

impl Connection {
    pub(super) fn open(
        config: &Config,
        tls: MakeRustlsConnect,
        abandoned: &Arc<AbandonedBackends>,
        timeout: Duration,
        time_limit: Duration,
    ) -> Result<Self, ConnectError> {
        let (client, mut driver) = block_on(timeout, config.connect(tls))?
            .ok_or_else(|| StoreError::transient(format!("no answer within {timeout:?}")))?
            .map_err(|error| ConnectError { message: describe(&error), is_refusal: is_refusal(&error) })?;
        if let Some(other) =
            driver.parameter("server_encoding").filter(|it| !["UTF8", "SQL_ASCII"].contains(it))
        {
            let advice = "Create the database with: createdb --encoding=UTF8 --template=template0";
            return Err(ConnectError::refusal(format!(
                "its encoding is {other}, which cannot hold all text. {advice}"
            )));
        }
        let socket = DatabaseSocket::new(stream::poll_fn(move |task| driver.poll_message(task)).boxed());
        let mut connection = Self {
            client: client.into(),
            backend: None,
            socket: socket.into(),
            statements: RefCell::default(),
            schema: RefCell::default(),
            time_limit: timeout.into(),
            is_in_transaction: false.into(),
            may_have_written: false.into(),
            unawaited_writes: 0.into(),
        };
        connection.claim_session()?;
        let backend = Backend {
            pid: connection.one("SELECT pg_backend_pid()", (), |row| row.first_column())?,
            application_name: config.get_application_name().unwrap_or_default().into(),
        };
        connection.backend = Some((backend, abandoned.clone()));
        abandoned.end_all(&connection);
        connection.run_script(SESSION_SETTINGS)?;
        connection.time_limit.set(time_limit);
        Ok(connection)
    }

    /// Marks the server's session as ours. If it has the mark already, a pooler is sharing it between clients, and
    /// one client's prepared statement could be run in the place of another's.
    fn claim_session(&self) -> Result<(), ConnectError> {
        let sql = "SELECT 1 WHERE current_setting('hermes.session', true) = 'claimed'; SET hermes.session = claimed";
        let answer = self.wait(self.client.simple_query(sql))?;
        if answer.iter().any(|message| matches!(message, SimpleQueryMessage::Row(_))) {
            return Err(ConnectError::refusal(SHARED_SESSION));
        }
        Ok(())
    }

    /// Runs statements that have no parameters, in one round trip.
    pub fn run_script(&self, sql: &str) -> StoreResult<()> {
        self.wait(self.client.batch_execute(sql))
    }

    /// `schema` is quoted already. Call this outside a transaction, since a rollback would undo it.
    pub fn use_schema(&self, schema: &str) -> StoreResult<()> {
        if *self.schema.borrow() != schema {
            self.run_script(&format!("SET search_path = {schema}"))?;
            self.schema.replace(schema.into());
        }
        Ok(())
    }

    pub fn begin(&self) -> StoreResult<()> {
        self.execute_unawaited("BEGIN", &[])?;
        self.is_in_transaction.set(true);
        self.may_have_written.set(false);
        Ok(())
    }

    pub fn may_have_written(&self) -> bool {
        self.may_have_written.get()
    }

    /// How many writes this connection has queued since it was opened.
    pub fn writes_so_far(&self) -> u64 {
        self.unawaited_writes.get()
    }

    /// If this fails and the connection is broken, the transaction may have been committed all the same.
    pub fn commit(&self) -> StoreResult<()> {
        self.execute("COMMIT", &[])?;
        self.is_in_transaction.set(false);
        Ok(())
    }

    pub fn rollback(&self) {
        if !self.is_in_transaction.replace(false) || self.is_broken() {
            return;
        }
        self.socket.borrow_mut().failure = None;
        // A queued write may fail on the way, which the rollback makes good.
        let _ = self.run_script("ROLLBACK");
    }

    /// Whether the server has turned a statement down, as for a right that the user lacks.
    pub fn was_refused(&self) -> bool {
        self.socket.borrow().was_refused
    }

    pub fn is_broken(&self) -> bool {
        self.socket.borrow().is_broken
    }

    /// Whether the connection is still open, as far as can be told without a round trip.
    pub fn is_usable(&self) -> bool {
        self.wait(async { Ok(()) }).is_ok()
    }

    /// Returns the payloads of the notifications that have come, and waits up to `limit` for one if there is none.
    pub fn notifications(&self, limit: Duration) -> StoreResult<Vec<String>> {
        let mut socket = self.socket.borrow_mut();
        let has_news = poll_fn(|task| {
            let _ = socket.poll(task);
            if socket.is_broken || !socket.notifications.is_empty() { Poll::Ready(()) } else { Poll::Pending }
        });
        block_on(limit, has_news)?;
        socket.check()?;
        Ok(std::mem::take(&mut socket.notifications))
    }

    /// Runs a statement whose parameters are all arrays, each cast to its type. This is how a batch takes one round
    /// trip whatever its size.
    pub fn query_arrays<T>(
        &self,
        sql: &str,
        arrays: &[Vec<Value>],
        mut read: impl FnMut(&Row) -> StoreResult<T>,
    ) -> StoreResult<Vec<T>> {
        let rows = self.fetch(&self.prepare(sql, &[])?, arrays)?;
        rows.iter().map(|row| read(&Row::new(NAME, row))).collect()
    }

    /// Hands each row to `on_row` as it comes, so that only a few are in memory. Returns how many there were.
    /// `on_row` must not use the connection.
    pub fn stream(
        &self,
        sql: &str,
        on_row: &mut dyn FnMut(&dyn Cells) -> StoreResult<()>,
    ) -> StoreResult<usize> {
        let statement = self.prepare(sql, &[])?;
        self.wait(async {
            let mut rows = pin!(self.client.query_raw(&statement, Vec::<Value>::new()).await?);
            let mut count = 0;
            while let Some(row) = rows.try_next().await? {
                if let Err(error) = on_row(&row) {
                    return Ok(Err(error));
                }
                count += 1;
            }
            Ok(Ok(count))
        })?
    }

    fn fetch<P: BorrowToSql>(
        &self,
        statement: &Statement,
        params: impl IntoIterator<Item = P, IntoIter: ExactSizeIterator>,
    ) -> StoreResult<Vec<tokio_postgres::Row>> {
        self.wait(async { self.client.query_raw(statement, params).await?.try_collect().await })
    }

    fn prepare(&self, sql: &str, params: &[Value]) -> StoreResult<Statement> {
        let key = (sql.to_owned(), params.iter().map(type_of).collect::<Vec<_>>());
        if let Some(statement) = self.statements.borrow().get(&key) {
            return Ok(statement.clone());
        }
        let statement = self.wait(self.client.prepare_typed(&sql.replace('?', "$"), &key.1))?;
        let mut statements = self.statements.borrow_mut();
        if statements.len() >= MAX_STATEMENTS {
            statements.clear();
        }
        statements.insert(key, statement.clone());
        Ok(statement)
    }

    /// Waits for `work` and for every queued write, and fails with the first error among them.
    fn wait<T>(&self, work: impl Future<Output = Result<T, Error>>) -> StoreResult<T> {
        let mut socket = self.socket.borrow_mut();
        socket.check()?;
        let mut work = pin!(maybe_done(work));
        let all_answered = poll_fn(|task| {
            // The first poll hands the request to the socket, so it has to come first.
            let is_done = work.as_mut().poll(task).is_ready();
            let is_idle = socket.poll(task).is_ready();
            if socket.is_broken || (is_done && is_idle) { Poll::Ready(()) } else { Poll::Pending }
        });
        let time_limit = self.time_limit.get();
        if block_on(time_limit, all_answered)?.is_none() {
            socket.break_off(&format!("no answer within {time_limit:?}"));
        }
        let output =
            work.take_output().and_then(|result| result.inspect_err(|error| socket.fail(error)).ok());
        let checked = socket.check();
        if !self.is_in_transaction.get() && !socket.is_broken {
            socket.failure = None;
        }
        checked?;
        output.ok_or_else(|| StoreError::transient(format!("{NAME}: the request was dropped")))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some((backend, abandoned)) = self.backend.take().filter(|_| self.is_broken()) {
            abandoned.add(backend);
        }
    }
}

impl Db for Connection {
    fn name(&self) -> &str {
        NAME
    }

    fn dialect(&self) -> &'static SqlDialect {
        &DIALECT
    }

    fn execute(&self, sql: &str, params: &[Value]) -> StoreResult<usize> {
        let changed = self.wait(self.client.execute_raw(&self.prepare(sql, params)?, params))?;
        self.may_have_written.update(|before| before || changed > 0);
        Ok(usize::try_from(changed).unwrap_or(usize::MAX))
    }

    fn execute_unawaited(&self, sql: &str, params: &[Value]) -> StoreResult<()> {
        self.may_have_written.set(true);
        self.unawaited_writes.update(|count| count + 1);
        if self.socket.borrow().queued_writes.len() >= MAX_QUEUED_WRITES {
            return self.execute(sql, params).map(drop);
        }
        let statement = self.prepare(sql, params)?;
        let mut socket = self.socket.borrow_mut();
        socket.check()?;
        let client = self.client.clone();
        let params: Vec<_> = params.iter().map(|value| value.clone().into_owned()).collect();
        let mut write = async move { client.execute_raw(&statement, params).await }.boxed();
        // The first poll puts the statement in line, which keeps the statements in the order of these calls.
        match (&mut write).now_or_never() {
            None => socket.queued_writes.push_back(write),
            Some(Err(error)) => socket.fail(&error),
            Some(Ok(_)) => {}
        }
        socket.check()
    }

    fn execute_insert(&self, sql: &str, params: &[Value]) -> StoreResult<Option<i64>> {
        let mut id = None;
        self.query(&format!("{sql} RETURNING id"), params, &mut |cells| {
            id = Row::new(NAME, cells).first_column()?;
            Ok(())
        })?;
        Ok(id)
    }

    fn query(
        &self,
        sql: &str,
        params: &[Value],
        on_row: &mut dyn FnMut(&dyn Cells) -> StoreResult<()>,
    ) -> StoreResult<()> {
        let rows = self.fetch(&self.prepare(sql, params)?, params)?;
        self.may_have_written.update(|before| before || (!rows.is_empty() && sql.contains("RETURNING")));
        rows.iter().try_for_each(|row| on_row(row))
    }
}
