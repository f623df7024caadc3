//! A node's place in its cluster: its row in `nodes`, the lease, and the news from other nodes.
//!
//! Each statement here is a transaction of its own, so a node that freezes holds no lock that a successor needs.

use std::sync::Arc;
use std::time::Duration;

use hermes_actors::model::names::ProfileName;
use hermes_actors::model::time::duration_between;
use hermes_actors::ports::{Clock, Lease, StoreError, StoreResult};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Postgres;
use super::connection::Connection;
use super::documents::User;
use super::errors::ConnectError;
use super::schema::{LEDGER, PROFILE, Schema};
use super::term::{CONNECTION_NAME, Term, random_id};
use super::transfer::LocalFiles;
use crate::reports::NodeDescription;
use crate::storage::db::{Sql, to_json};

/// A node that was lost is listed for this long, unless one of its name comes back.
const LOST_NODES_KEPT: Duration = Duration::from_secs(3600);
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(600);

/// How this node's last heartbeat went.
#[derive(Default)]
pub(super) struct Presence(Mutex<PresenceState>);

#[derive(Default)]
struct PresenceState {
    has_joined: bool,
    failure: Option<ConnectError>,
}

impl Presence {
    pub fn why_unreachable(&self) -> Option<String> {
        let PresenceState { has_joined, failure } = &*self.0.lock();
        match failure {
            Some(failure) => Some(failure.message.clone()),
            None => (!has_joined).then(|| "this node has not reached PostgreSQL yet".into()),
        }
    }

    /// Returns why the node must not write, such as a format that is too new for it.
    pub fn refusal(&self) -> Option<String> {
        let may_write = {
            let state = self.0.lock();
            state.has_joined && !state.failure.as_ref().is_some_and(|failure| failure.is_refusal)
        };
        if may_write { None } else { self.why_unreachable() }
    }

    fn note<T>(&self, result: &Result<T, ConnectError>) {
        let mut state = self.0.lock();
        state.has_joined |= result.is_ok();
        state.failure = result.as_ref().err().cloned();
    }
}

/// What another node has told all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    Arrivals,
    Calls,
    /// The documents have changed, or the lease is free. A heartbeat finds out which.
    HeartbeatDue,
}

/// What a heartbeat has found.
pub struct Heartbeat {
    pub have_documents_changed: bool,
    /// How long the current lease has yet to run. It is zero if nobody leads.
    pub lease_left: Duration,
}

pub struct Membership {
    postgres: Arc<Postgres>,
    name: String,
    served: Vec<ProfileName>,
    db: Option<Connection>,
    /// The count of `document_changes` at which the documents were last loaded.
    documents_loaded_at: Option<i64>,
    /// These are checked once, before the node first joins.
    local_files: LocalFiles,
}

impl Membership {
    /// From now on this process is a node, and reads the documents only from memory.
    pub fn new(postgres: Arc<Postgres>, name: String, served: Vec<ProfileName>) -> Self {
        postgres.documents.set_user(User::Node(None));
        Self {
            postgres,
            name,
            served,
            db: None,
            documents_loaded_at: None,
            local_files: LocalFiles::default(),
        }
    }

    /// The node then does not join an empty database while these files wait to be imported.
    pub fn with_local_files(self, local_files: LocalFiles) -> Self {
        Self { local_files, ..self }
    }

    /// Renews the node's row and `term`, if there is one, and loads the documents if they have changed.
    pub fn beat(
        &mut self,
        description: &NodeDescription,
        term: Option<&Term>,
    ) -> Result<Heartbeat, ConnectError> {
        let beat = self.connect().and_then(|db| {
            let beat = self.beat_on(&db, description, term);
            self.db = beat.is_ok().then_some(db);
            beat
        });
        self.postgres.presence.note(&beat);
        if let Some(term) = term.filter(|_| beat.as_ref().is_err_and(|error| error.is_refusal)) {
            term.end();
        }
        beat
    }

    fn connect(&mut self) -> Result<Connection, ConnectError> {
        if let Some(db) = self.db.take().filter(Connection::is_usable) {
            return Ok(db);
        }
        let Postgres { server, gateway, lease, presence, .. } = &*self.postgres;
        if presence.refusal().is_some() {
            let db = server.connect("hermes migration", MIGRATION_TIMEOUT)?;
            LEDGER.migrate(&db, gateway)?;
            for profile in &self.served {
                PROFILE.migrate(&db, &Schema::of(profile))?;
            }
            if let Some(files) = self.local_files.not_imported(&db, gateway)? {
                let message = format!("{files}. {}", files.advice());
                if files.is_database_empty {
                    return Err(ConnectError::refusal(message));
                }
                tracing::warn!("{message}");
            }
            self.local_files = LocalFiles::default();
        }
        // A connection that hangs must be replaced while the lease can still be renewed.
        let db = server.connect("hermes heartbeat", (*lease / 2).min(Duration::from_secs(10)))?;
        db.use_schema(&gateway.to_string())?;
        db.run_script(&format!("LISTEN {gateway}"))?;
        self.documents_loaded_at = None;
        Ok(db)
    }

    fn beat_on(
        &mut self,
        db: &Connection,
        description: &NodeDescription,
        term: Option<&Term>,
    ) -> Result<Heartbeat, ConnectError> {
        let Postgres { gateway, clock, .. } = &*self.postgres;
        let asked_at = clock.monotonic();
        let sql = "SELECT micros_now() AS now, expires_at, (SELECT version FROM ledger_format) AS format,
                (SELECT count FROM document_changes) AS document_changes FROM lease";
        let (format, changes, mut heartbeat) = db.one(sql, (), |row| {
            let now = row.time("now")?.unwrap_or_else(Timestamp::now);
            clock.set(now, asked_at);
            let heartbeat = Heartbeat {
                have_documents_changed: false,
                lease_left: duration_between(now, row.time("expires_at")?.unwrap_or(now)),
            };
            Ok((row.get("format")?, row.get("document_changes")?, heartbeat))
        })?;
        LEDGER.refuse_newer(format, gateway)?;
        if self.documents_loaded_at != Some(changes) {
            self.load_documents(db)?;
            self.documents_loaded_at = Some(changes);
            heartbeat.have_documents_changed = true;
        }
        self.write_row(db, description)?;
        // This comes last, so that a node whose heartbeats keep failing in any way loses the lease.
        if let Some(term) = term {
            self.renew(db, term)?;
        }
        Ok(heartbeat)
    }

    fn renew(&self, db: &Connection, term: &Term) -> StoreResult<()> {
        let Postgres { clock, lease, .. } = &*self.postgres;
        let asked_at = clock.monotonic();
        let sql =
            "UPDATE lease SET expires_at = micros_now() + ?2 WHERE term = ?1 AND expires_at > micros_now()";
        if term.is_held() && db.run(sql, (term.id, micros(*lease)))? > 0 {
            term.extend(asked_at, *lease);
        } else {
            term.end();
        }
        Ok(())
    }

    /// A node that cannot read the subscriptions would answer 404 for their routes, so it does not join.
    fn load_documents(&self, db: &Connection) -> Result<(), ConnectError> {
        for profile in &self.served {
            PROFILE.exists(db, &Schema::of(profile))?;
            let snapshot = self.postgres.documents.load(db, profile)?;
            if let Some(why) = snapshot.values().find_map(|document| document.text.as_ref().err()) {
                return Err(ConnectError::refusal(why));
            }
        }
        Ok(())
    }

    fn write_row(&self, db: &Connection, description: &NodeDescription) -> StoreResult<()> {
        let sql = "WITH forgotten AS (
                DELETE FROM nodes WHERE id IN (
                    SELECT id FROM nodes WHERE id != ?1 AND seen_at < micros_now() - CASE WHEN name = ?2 THEN ?4 ELSE ?5 END
                    FOR UPDATE SKIP LOCKED))
            INSERT INTO nodes (id, name, started_at, seen_at, json, documents_loaded_at)
            VALUES (?1, ?2, micros_now(), micros_now(), ?3, ?6)
            ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, json = excluded.json, documents_loaded_at = ?6";
        let loaded_at = self.documents_loaded_at.unwrap_or(0);
        let lost_after = micros(self.postgres.lost_after());
        db.run(
            sql,
            (
                self.postgres.node,
                &self.name,
                to_json(description)?,
                lost_after,
                micros(LOST_NODES_KEPT),
                loaded_at,
            ),
        )?;
        Ok(())
    }

    /// Takes the lease if it has lapsed, or if it is this node's own from a term that is over.
    pub fn try_to_lead(&self) -> StoreResult<Option<Arc<Term>>> {
        let Postgres { clock, lease, node, documents, .. } = &*self.postgres;
        let db = self.connection()?;
        let is_free = "(expires_at <= micros_now() OR node = ?1)";
        // The last leader may be frozen in a transaction, with locks on the rows that this node is about to need.
        let sql = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE starts_with(application_name, (SELECT ?2 || term || ' ' FROM lease WHERE {is_free}))
                 AND usename = session_user"
        );
        db.run(&sql, (node, CONNECTION_NAME))?;
        let id = random_id();
        let asked_at = clock.monotonic();
        let sql =
            format!("UPDATE lease SET term = ?2, node = ?1, expires_at = micros_now() + ?3 WHERE {is_free}");
        if db.run(&sql, (node, id, micros(*lease)))? == 0 {
            return Ok(None);
        }
        let term = Arc::new(Term::new(id, asked_at, *lease));
        documents.set_user(User::Node(Some(term.clone())));
        Ok(Some(term))
    }

    /// Frees the lease if this node holds it, and tells the others. Its term must have ended.
    pub fn release(&self) -> StoreResult<()> {
        let sql = "WITH released AS (
                UPDATE lease SET expires_at = least(expires_at, micros_now()), node = 0 WHERE node = ?1 RETURNING 1)
            SELECT pg_notify(current_schema(), 'lease') FROM released";
        self.connection()?.run(sql, [self.postgres.node])?;
        Ok(())
    }

    /// Takes the node off the list, so that it is not reported as lost.
    pub fn leave(&self) -> StoreResult<()> {
        self.connection()?.run("DELETE FROM nodes WHERE id = ?1", [self.postgres.node])?;
        Ok(())
    }

    /// Returns as soon as there is news, and after `limit` at the latest.
    pub fn wait_for_news(&mut self, limit: Duration) -> Vec<News> {
        let Some(db) = &self.db else {
            std::thread::sleep(limit);
            return Vec::new();
        };
        let news = |payload: &String| match payload.as_str() {
            "arrivals" => News::Arrivals,
            "calls" => News::Calls,
            _ => News::HeartbeatDue,
        };
        db.notifications(limit)
            .map_or_else(|_| vec![News::HeartbeatDue], |all| all.iter().map(news).collect())
    }

    fn connection(&self) -> StoreResult<&Connection> {
        self.db.as_ref().ok_or_else(|| StoreError::transient("this node has no connection to PostgreSQL"))
    }
}

pub(super) fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}
