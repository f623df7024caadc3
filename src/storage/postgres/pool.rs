//! Keeps a few connections open between uses, and bounds how many there are.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use hermes_actors::ports::StoreError;
use parking_lot::{ArcMutexGuard, Condvar, Mutex, RawMutex};

use super::NAME;
use super::connection::Connection;
use super::errors::ConnectError;
use super::schema::Schema;
use super::server::Server;
use crate::storage::db::{Db, WrapsDb};

pub(super) struct Pool {
    server: Arc<Server>,
    name: String,
    max_open: usize,
    time_limit: Duration,
    /// It is run on each new connection.
    setup: &'static str,
    state: Mutex<PoolState>,
    returned: Condvar,
}

#[derive(Default)]
struct PoolState {
    idle: Vec<Arc<Mutex<Connection>>>,
    lent: usize,
}

/// It goes back to its pool when it is dropped, and a transaction that is still open is rolled back.
pub(in crate::storage) struct PooledConnection {
    connection: ArcMutexGuard<RawMutex, Connection>,
    loan: Loan,
}

/// Counts against the pool's bound until it is dropped.
struct Loan(Arc<Pool>);

impl Pool {
    pub fn new(server: &Arc<Server>, name: &str, max_open: usize, time_limit: Duration) -> Arc<Self> {
        Self::with_setup("", server, name, max_open, time_limit)
    }

    pub fn with_setup(
        setup: &'static str,
        server: &Arc<Server>,
        name: &str,
        max_open: usize,
        time_limit: Duration,
    ) -> Arc<Self> {
        Arc::new(Self {
            server: server.clone(),
            name: name.into(),
            max_open,
            time_limit,
            setup,
            state: Mutex::default(),
            returned: Condvar::new(),
        })
    }

    /// Returns a connection on which unqualified names are those of `schema`.
    pub fn get(self: &Arc<Self>, schema: &Schema) -> Result<PooledConnection, ConnectError> {
        let loan = self.loan()?;
        let connection = loop {
            let idle = self.state.lock().idle.pop();
            match idle.map(|it| it.lock_arc()) {
                Some(connection) if connection.is_usable() => break connection,
                Some(_) => {}
                None => {
                    let connection =
                        self.server.connect_within(self.time_limit, &self.name, self.time_limit)?;
                    if !self.setup.is_empty() {
                        connection.run_script(self.setup)?;
                    }
                    break Arc::new(Mutex::new(connection)).lock_arc();
                }
            }
        };
        connection.use_schema(&schema.to_string())?;
        Ok(PooledConnection { connection, loan })
    }

    fn loan(self: &Arc<Self>) -> Result<Loan, StoreError> {
        let mut state = self.state.lock();
        if self
            .returned
            .wait_while_for(&mut state, |it| it.lent >= self.max_open, self.time_limit)
            .timed_out()
        {
            return Err(StoreError::transient(format!("{NAME}: every connection is busy")));
        }
        state.lent += 1;
        Ok(Loan(self.clone()))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.state.lock().lent -= 1;
        self.0.returned.notify_one();
    }
}

impl Drop for PooledConnection {
    fn drop(&mut self) {
        self.connection.rollback();
        if !self.connection.is_broken() {
            self.loan.0.state.lock().idle.push(ArcMutexGuard::mutex(&self.connection).clone());
        }
    }
}

impl Deref for PooledConnection {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl WrapsDb for PooledConnection {
    fn inner(&self) -> &dyn Db {
        &*self.connection
    }
}
