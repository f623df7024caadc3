//! The leader's connection to the ledger.
//!
//! The table `fence` names the one connection that may commit, and counts the commits. A new connection takes the
//! fence over, which waits for a commit that is under way and stops any later one. The count then says whether a
//! COMMIT whose reply was lost took effect.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use hermes_actors::ports::{Lease, StoreError, StoreResult};

use super::connection::Connection;
use super::schema::Schema;
use super::server::Server;
use super::term::lease_lost;
use super::term::{Term, random_id};
use crate::storage::db::{Db, Sql, WrapsDb};
use crate::storage::ledger::LedgerDb;

/// This has to cover the longest statement, which is a count of a full backlog.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE_BEFORE_RECONNECT: Duration = Duration::from_millis(100);
/// About what an event's small rows and their indexes take.
const EVENT_OVERHEAD_BYTES: u64 = 1500;
/// This is about a thousand events.
pub(super) const WRITES_BETWEEN_SAMPLES: u64 = 10_000;
const IS_LEADER: &str = "EXISTS (SELECT 1 FROM lease WHERE term = ?1 AND expires_at > micros_now())";

pub(super) struct LeaderLedger {
    server: Arc<Server>,
    schema: Schema,
    term: Arc<Term>,
    fenced: FencedConnection,
    /// The size at the last call of `is_larger_than`.
    size: Cell<Size>,
    /// Events have just been removed from `size`, so the next call need not measure.
    is_trimming: Cell<bool>,
}

struct FencedConnection {
    db: Connection,
    id: i64,
    last_commit: i64,
    /// The count of the connection's writes at which the queues are sampled next.
    sample_at: u64,
}

#[derive(Clone, Copy, Default)]
struct Size {
    bytes: u64,
    events: u64,
}

impl FencedConnection {
    fn open(server: &Server, schema: &Schema, term: &Term) -> StoreResult<Self> {
        term.check()?;
        let db = server.connect(&term.connection_name("ledger"), CALL_TIMEOUT)?;
        db.use_schema(&schema.to_string())?;
        let id = random_id();
        // An earlier connection of this term may have been cut off with its locks still held.
        let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE application_name = ?1 AND usename = session_user AND pid != pg_backend_pid()";
        db.run(sql, [term.connection_name("ledger")])?;
        let sql = format!("UPDATE fence SET connection = ?2 WHERE {IS_LEADER} RETURNING last_commit");
        let Some(last_commit) = db.returning(&sql, (term.id, id), |row| row.first_column())?.pop() else {
            term.end();
            return Err(lease_lost());
        };
        Ok(Self { db, id, last_commit, sample_at: 0 })
    }

    /// Tells the planner how long the queues are. A plan for an empty queue may read all of it to find one lane, and
    /// autovacuum would leave that plan in force for the first minute of a storm.
    fn sample_queues_if_due(&mut self) -> StoreResult<()> {
        if self.db.writes_so_far() >= self.sample_at {
            self.sample_at = self.db.writes_so_far() + WRITES_BETWEEN_SAMPLES;
            self.db.run_script("ANALYZE (SKIP_LOCKED) arrivals, outbox, runs, owed, held, bundles")?;
        }
        Ok(())
    }
}

impl LeaderLedger {
    pub fn open(server: &Arc<Server>, schema: &Schema, term: &Arc<Term>) -> StoreResult<Self> {
        Ok(Self {
            fenced: FencedConnection::open(server, schema, term)?,
            server: server.clone(),
            schema: schema.clone(),
            term: term.clone(),
            size: Cell::default(),
            is_trimming: Cell::default(),
        })
    }

    /// Returns how many commits the database has beyond those that this node knows of.
    fn reconnect(&mut self) -> StoreResult<i64> {
        let known = self.fenced.last_commit;
        self.fenced = FencedConnection::open(&self.server, &self.schema, &self.term)?;
        Ok(self.fenced.last_commit - known)
    }

    /// Finds out what became of a COMMIT whose reply was lost. It asks for as long as this node leads.
    fn resolve(&mut self, lost: StoreError) -> StoreResult<()> {
        while self.term.is_held() {
            match self.reconnect() {
                Ok(0) => return Err(lost),
                Ok(1) => return Ok(()),
                Ok(_) => return Err(self.resign()),
                Err(_) => std::thread::sleep(PAUSE_BEFORE_RECONNECT),
            }
        }
        Err(StoreError::transient(format!("{lost}. It is not known whether the change was made")))
    }

    /// What this node has in memory no longer fits the database, as after a failover to a standby that was behind.
    fn resign(&self) -> StoreError {
        tracing::error!(
            "PostgreSQL has lost commits that it had confirmed. Use a synchronous standby to prevent that"
        );
        self.term.end();
        StoreError::transient("the database has lost commits")
    }

    fn measure(&self) -> StoreResult<Size> {
        let texts = [
            ("payloads", "json"),
            ("scripted", "json"),
            ("jobs", "json"),
            ("messages", "json"),
            ("whole_answers", "text"),
            ("exchanges", "json"),
            ("attachments", "bytes"),
            ("alerts", "alerts.*"),
            ("alert_entries", "alert_entries.*"),
        ];
        let sums = texts.map(|(table, column)| {
            format!("(SELECT coalesce(sum(pg_column_size({column})), 0) FROM {table})")
        });
        let sql = format!("SELECT {} AS bytes, (SELECT count(*) FROM events) AS events", sums.join(" + "));
        self.one(&sql, (), |row| {
            let events: u64 = row.get("events")?;
            Ok(Size { bytes: row.get::<u64>("bytes")? + events * EVENT_OVERHEAD_BYTES, events })
        })
    }
}

/// The bytes that a schema's tables take on disk, with their indexes and their free space.
pub(super) fn bytes_on_disk(db: &dyn Db, tables: Tables) -> StoreResult<u64> {
    let sql = "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_catalog.pg_class
        WHERE relnamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = current_schema())
            AND relkind = 'r' AND starts_with(relname, 'gw_') = ?1";
    Ok(db.value(sql, [tables == Tables::Sessions])?.unwrap_or(0))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tables {
    Ledger,
    Sessions,
}

impl WrapsDb for LeaderLedger {
    fn inner(&self) -> &dyn Db {
        &self.fenced.db
    }
}

impl LedgerDb for LeaderLedger {
    fn begin(&mut self) -> StoreResult<()> {
        self.term.check()?;
        if !self.fenced.db.is_usable() && self.reconnect()? != 0 {
            return Err(self.resign());
        }
        self.fenced.sample_queues_if_due()?;
        self.fenced.db.begin()
    }

    fn has_written(&self) -> bool {
        self.fenced.db.may_have_written()
    }

    fn commit(&mut self) -> StoreResult<()> {
        let FencedConnection { db, id, last_commit, .. } = &self.fenced;
        if !db.may_have_written() {
            return db.commit();
        }
        let sql = format!(
            "WITH passed AS (UPDATE fence SET last_commit = ?3 WHERE connection = ?2 AND {IS_LEADER} RETURNING 1)
             SELECT require_lease(EXISTS (SELECT 1 FROM passed))"
        );
        db.write(&sql, (self.term.id, id, last_commit + 1))?;
        match db.commit() {
            Ok(()) => {
                self.fenced.last_commit += 1;
                Ok(())
            }
            Err(lost) if db.is_broken() => self.resolve(lost),
            Err(refused) => Err(refused),
        }
    }

    fn rollback(&mut self) {
        self.is_trimming.set(false);
        self.fenced.db.rollback();
    }

    fn compress_payload(&self, _: &str) -> Option<Vec<u8>> {
        None
    }

    /// A table's file does not shrink when rows are removed, so once the files are too large the rows are measured.
    fn is_larger_than(&self, bytes: u64) -> StoreResult<bool> {
        if !self.is_trimming.take() {
            if bytes_on_disk(self, Tables::Ledger)? <= bytes {
                return Ok(false);
            }
            self.size.set(self.measure()?);
        }
        Ok(self.size.get().bytes > bytes)
    }

    fn note_removed(&self, removed: usize) {
        let Size { bytes, events } = self.size.get();
        let removed = events.min(removed as u64);
        self.size.set(Size { bytes: bytes - bytes / events.max(1) * removed, events: events - removed });
        self.is_trimming.set(removed > 0);
    }

    /// Autovacuum makes the space free for new rows.
    fn release_free_space(&self) -> StoreResult<()> {
        Ok(())
    }

    /// PostgreSQL's own tools check its files. Damage that is still there is met again, and reported again.
    fn check_for_damage(&self) -> StoreResult<()> {
        Ok(())
    }
}
