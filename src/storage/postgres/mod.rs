//! What only PostgreSQL needs: its driver, its schemas, and what lets several gateways act as one.
//!
//! Every call may block. `membership` holds the lease, `arrivals` is each node's intake, and `ledger` and `sessions`
//! run the shared SQL for the leader.

mod abandoned;
mod arrivals;
mod calls;
mod cipher;
mod connection;
mod documents;
mod errors;
mod ledger;
mod membership;
mod nodes;
#[cfg(test)]
mod plan_tests;
mod pool;
mod reactor;
mod schema;
mod server;
mod sessions;
mod sign_ins;
mod socket;
mod term;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod tls;
pub mod transfer;
mod values;

use std::sync::Arc;
use std::time::Duration;

use hermes_actors::model::names::ProfileName;
use hermes_actors::ports::{ArrivalStore, LedgerStore, SessionStorage, StoreResult};

use self::arrivals::PostgresArrivals;
pub use self::calls::{CallId, CallState, Calls};
use self::cipher::Cipher;
use self::documents::PostgresDocuments;
pub use self::errors::ConnectError;
use self::ledger::{LeaderLedger, Tables, bytes_on_disk};
use self::membership::Presence;
pub use self::membership::{Heartbeat, Membership, News};
pub use self::nodes::PostgresSettings;
use self::pool::{Pool, PooledConnection};
use self::schema::{Format, LEDGER, PROFILE, Schema};
pub use self::server::Server;
use self::sessions::LeaderSessions;
pub use self::sign_ins::{Credential, Issuer, SignIns};
pub use self::term::Term;
use super::LedgerLimits;
use super::ledger::SqlLedger;
use super::reports::SqlReports;
use super::sessions::SqlSessions;
use crate::clock::DatabaseClock;
use crate::config::storage::StorageSettings;
use crate::home::documents::SharedDocuments;
use crate::reports::{ClusterReport, LedgerReports, SessionReports};

const NAME: &str = "PostgreSQL";
/// A sender waits for this twice at most before it gets 503, and GitHub gives up after 10 seconds.
const INTAKE_TIMEOUT: Duration = Duration::from_secs(4);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// Each use has connections of its own, so that none can keep another waiting.
const INTAKE_CONNECTIONS: usize = 3;
const SESSION_CONNECTIONS: usize = 3;
const DOCUMENT_CONNECTIONS: usize = 2;
/// The admin API reads on four threads, each of which may hold the ledger's reports and a profile's at once.
const ADMIN_CONNECTIONS: usize = 8;

/// Status has to answer while a table is locked, since that is when someone asks for it.
const ADMIN_SETUP: &str = "SET lock_timeout = '1s'";

/// One gateway's database. Making one connects to nothing.
pub struct Postgres {
    server: Arc<Server>,
    /// The schema of the gateway's own profile, which holds the ledger and the lease.
    gateway: Schema,
    lease: Duration,
    /// This process's id in the table `nodes`.
    node: i64,
    clock: Arc<DatabaseClock>,
    presence: Arc<Presence>,
    documents: Arc<PostgresDocuments>,
    admin_pool: Arc<Pool>,
}

impl Postgres {
    /// The error says what is wrong with `storage.url`.
    pub fn new(settings: &StorageSettings, gateway: &ProfileName) -> Result<Self, String> {
        let server = Arc::new(Server::parse(&settings.url)?);
        let gateway = Schema::of(gateway);
        let documents = PostgresDocuments::new(
            Pool::new(&server, "hermes documents", DOCUMENT_CONNECTIONS, CALL_TIMEOUT),
            gateway.clone(),
            settings.secret_key.as_ref().and_then(Cipher::new),
        );
        Ok(Self {
            admin_pool: Pool::with_setup(
                ADMIN_SETUP,
                &server,
                "hermes admin",
                ADMIN_CONNECTIONS,
                CALL_TIMEOUT,
            ),
            server,
            gateway,
            lease: settings.lease,
            node: term::random_id(),
            clock: Arc::default(),
            presence: Arc::default(),
            documents: documents.into(),
        })
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    pub fn schema_name(&self) -> &str {
        self.gateway.name()
    }

    pub fn schema_name_of(profile: &ProfileName) -> String {
        Schema::of(profile).name().into()
    }

    pub fn lease(&self) -> Duration {
        self.lease
    }

    /// A node that has sent no heartbeat for this long counts as lost.
    fn lost_after(&self) -> Duration {
        self.lease.max(Duration::from_secs(3))
    }

    /// It follows the database once a `Membership` has had its first heartbeat.
    pub fn clock(&self) -> Arc<DatabaseClock> {
        self.clock.clone()
    }

    /// Returns why this node's last heartbeat failed, if it did.
    pub fn why_unreachable(&self) -> Option<String> {
        self.presence.why_unreachable()
    }

    pub fn documents(&self) -> Arc<dyn SharedDocuments> {
        self.documents.clone()
    }

    pub fn calls(&self) -> Calls<'_> {
        Calls(self)
    }

    pub fn sign_ins(&self) -> SignIns<'_> {
        SignIns(self)
    }

    pub fn open_arrivals(&self, max_backlog: usize) -> Arc<dyn ArrivalStore> {
        let pool = Pool::new(&self.server, "hermes intake", INTAKE_CONNECTIONS, INTAKE_TIMEOUT);
        Arc::new(PostgresArrivals::new(
            pool,
            self.gateway.clone(),
            self.clock(),
            self.presence.clone(),
            max_backlog,
        ))
    }

    /// Once this returns, no earlier leader can commit, so whatever one had claimed may be taken back.
    pub fn open_ledger(&self, term: &Arc<Term>, limits: LedgerLimits) -> StoreResult<Box<dyn LedgerStore>> {
        let db = LeaderLedger::open(&self.server, &self.gateway, term)?;
        Ok(Box::new(SqlLedger::new(Box::new(db), limits)?))
    }

    /// Returns a function that opens a profile's sessions for this term.
    pub fn sessions_opener(&self, term: &Arc<Term>) -> impl Fn(&ProfileName) -> Box<dyn SessionStorage> {
        let pool =
            Pool::new(&self.server, &term.connection_name("sessions"), SESSION_CONNECTIONS, CALL_TIMEOUT);
        move |profile| {
            Box::new(SqlSessions::new(Box::new(LeaderSessions {
                pool: pool.clone(),
                schema: Schema::of(profile),
                gateway: self.gateway.clone(),
                term: term.clone(),
            })))
        }
    }

    /// Returns `None` if no gateway has used the database yet.
    pub fn ledger_reports(&self) -> Result<Option<Box<dyn LedgerReports>>, ConnectError> {
        Ok(self.if_created(&LEDGER, &self.gateway)?.map(|db| Box::new(SqlReports::new(Box::new(db))) as _))
    }

    /// Returns `None` if no gateway has served the profile yet.
    pub fn session_reports(
        &self,
        profile: &ProfileName,
    ) -> Result<Option<Box<dyn SessionReports>>, ConnectError> {
        Ok(self
            .if_created(&PROFILE, &Schema::of(profile))?
            .map(|db| Box::new(SqlReports::new(Box::new(db))) as _))
    }

    /// Returns `None` if no gateway has used the database yet.
    pub fn cluster_report(&self) -> Result<Option<ClusterReport>, ConnectError> {
        Ok(self.if_created(&LEDGER, &self.gateway)?.map(|db| nodes::report(self, &db)).transpose()?)
    }

    pub fn server_settings(&self) -> Result<PostgresSettings, ConnectError> {
        Ok(nodes::server_settings(&self.admin_pool.get(&self.gateway)?)?)
    }

    /// Makes every node's heartbeat come at once, this one's too.
    pub fn hurry_heartbeats(&self) -> StoreResult<()> {
        self.for_admin()?.run_script("SELECT pg_notify(current_schema(), 'lease')")
    }

    pub fn ledger_bytes(&self) -> StoreResult<u64> {
        bytes_on_disk(&self.for_admin()?, Tables::Ledger)
    }

    pub fn session_bytes(&self, profile: &ProfileName) -> StoreResult<u64> {
        bytes_on_disk(&self.admin_pool.get(&Schema::of(profile))?, Tables::Sessions)
    }

    fn if_created(&self, format: &Format, schema: &Schema) -> Result<Option<PooledConnection>, ConnectError> {
        let db = self.admin_pool.get(schema)?;
        Ok(format.exists(&db, schema)?.then_some(db))
    }

    fn for_admin(&self) -> StoreResult<PooledConnection> {
        Ok(self.admin_pool.get(&self.gateway)?)
    }
}
