//! The file `ledger.db`.

pub(in crate::storage) mod compression;
pub(super) mod delivery_ids;

use std::path::Path;

use hermes_actors::model::names::EventId;
use hermes_actors::ports::{StoreError, StoreResult};
use rusqlite::Connection;

use self::delivery_ids::UnlistedIds;
use super::driver::Sqlite;
use super::format::{Format, quick_check};
use super::identity::{self, Lost, OpenFiles};
use super::older_formats::{Added, show_as_current};
use crate::storage::OpenError;
use crate::storage::db::{Db, Sql, WrapsDb};
use crate::storage::ledger::LedgerDb;

const NAME: &str = "ledger.db";
const BYTES_FREED_AT_ONCE: u32 = 8 << 20;

pub const FORMAT: Format = Format {
    migrations: &[
        include_str!("v1.sql"),
        include_str!("v2.sql"),
        include_str!("v3.sql"),
        include_str!("v4.sql"),
        include_str!("v5.sql"),
        include_str!("v6.sql"),
    ],
    version: |db| db.pragma_query_value(None, "user_version", |row| row.get(0)),
    set_version: |db, version| db.pragma_update(None, "user_version", version),
    page_bytes: 4096,
    wal_bytes: 12 << 20,
};

/// What the reports read and format 1 lacks.
const ADDED_SINCE_FORMAT_1: &[Added] = &[
    Added {
        table: "events",
        columns: &[
            ("cron_job", "NULL"),
            ("parent", "NULL"),
            ("copy_for", "NULL"),
            ("unreadable_message", "NULL"),
            ("is_unparsed", "0"),
            ("is_follow_up", "0"),
        ],
    },
    Added { table: "steps", columns: &[("outcome", OUTCOME_BEFORE_FORMAT_4)] },
    Added { table: "payloads", columns: &[("lz4", "NULL")] },
    Added { table: "held", columns: &[("id", "NULL")] },
    Added { table: "mutes", columns: &[("route", "NULL")] },
    Added { table: "whole_answers", columns: &[("event", "NULL"), ("text", "NULL")] },
    Added { table: "heard", columns: &[("route", "NULL"), ("at", "NULL"), ("is_quiet", "NULL")] },
    Added {
        table: "usage",
        columns: &[
            ("profile", "NULL"),
            ("day", "NULL"),
            ("name", "NULL"),
            ("input", "NULL"),
            ("output", "NULL"),
        ],
    },
    Added {
        table: "alerts",
        columns: &[
            ("id", "NULL"),
            ("profile", "NULL"),
            ("route", "NULL"),
            ("key", "NULL"),
            ("source", "NULL"),
            ("state", "NULL"),
            ("started_at", "NULL"),
        ],
    },
    Added { table: "alert_entries", columns: &[("alert", "NULL"), ("number", "NULL")] },
    Added { table: "word_lists", columns: &[("block", "NULL"), ("words", "NULL")] },
    Added { table: "delivery_ids", columns: &[("delivery_id", "NULL"), ("event", "NULL")] },
    Added { table: "last_listed_event", columns: &[("id", "NULL")] },
    Added { table: "label_mutes", columns: &[("name", "NULL")] },
];

/// The same as v4.sql fills in.
const OUTCOME_BEFORE_FORMAT_4: &str = "CASE
    WHEN stage IN ('mirror', 'run') AND detail GLOB 'failed: *' THEN 'failed'
    WHEN stage = 'mirror' AND detail = 'written' THEN 'written'
    WHEN stage = 'mirror' AND detail GLOB 'skipped: *' THEN 'skipped' END";

/// The gateway's own connection, and the only one that writes.
pub struct LedgerFile {
    db: Sqlite,
    files: OpenFiles,
    changes_at_begin: u64,
    is_checkpoint_due: bool,
    /// While they cannot be read, new events are refused, and all other work goes on.
    unlisted_ids: StoreResult<UnlistedIds>,
}

impl LedgerFile {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let db = connect(path)?;
        Ok(Self {
            db,
            files: OpenFiles::of(path),
            changes_at_begin: 0,
            is_checkpoint_due: false,
            unlisted_ids: Err(StoreError::transient("no transaction has begun")),
        })
    }

    /// Goes on with a new write-ahead log, once all that the removed one holds is in the database.
    fn replace_log(&mut self) -> Result<(), OpenError> {
        identity::save_log(&self.db.connection)?;
        // The old connection has to close first, or the new one would share its index of the old log. If the file
        // then cannot be opened, this empty connection stays until the next attempt.
        self.db.connection = Connection::open_in_memory()?;
        self.db = connect(self.files.path())?;
        self.files = OpenFiles::of(self.files.path());
        tracing::error!(
            "ledger.db-wal or ledger.db-shm was removed. Nothing is lost, since the gateway still had it open. \
             Never remove them: they hold the newest events"
        );
        Ok(())
    }
}

fn connect(path: &Path) -> Result<Sqlite, OpenError> {
    let connection = FORMAT.open(path)?;
    compression::add_payload_view(&connection)?;
    Ok(Sqlite::new(connection, NAME))
}

/// Returns `None` if no gateway has written the file yet.
pub fn open_to_read(path: &Path) -> Result<Option<Sqlite>, OpenError> {
    let Some(connection) = FORMAT.open_to_read(path)? else { return Ok(None) };
    if !FORMAT.is_current(&connection)? {
        show_as_current(&connection, ADDED_SINCE_FORMAT_1)?;
    }
    compression::add_payload_view(&connection)?;
    Ok(Some(Sqlite::new(connection, NAME)))
}

impl WrapsDb for LedgerFile {
    fn inner(&self) -> &dyn Db {
        &self.db
    }
}

impl LedgerDb for LedgerFile {
    fn begin(&mut self) -> StoreResult<()> {
        match self.files.lost() {
            None => {}
            Some(Lost::Database) => {
                return Err(StoreError::transient(
                    "ledger.db was moved or removed. Move the same file back, or restart the gateway",
                ));
            }
            Some(Lost::Log) => self.replace_log().map_err(|error| {
                StoreError::transient(format!(
                    "ledger.db-wal was removed, and cannot be replaced yet: {error}"
                ))
            })?,
        }
        if self.unlisted_ids.as_ref().map_or(true, UnlistedIds::is_due) {
            self.unlisted_ids = UnlistedIds::read(&self.db);
        }
        self.changes_at_begin = self.db.connection.total_changes();
        self.db.run("BEGIN IMMEDIATE", ())?;
        Ok(())
    }

    fn has_written(&self) -> bool {
        self.db.connection.total_changes() > self.changes_at_begin
    }

    fn commit(&mut self) -> StoreResult<()> {
        self.db.run("COMMIT", ())?;
        if std::mem::take(&mut self.is_checkpoint_due)
            && let Err(error) = identity::save_log(&self.db.connection)
        {
            tracing::warn!(
                "The latest commits stay in ledger.db-wal, where the next start finds them: {error}"
            );
        }
        Ok(())
    }

    fn checkpoint_at_commit(&mut self) {
        self.is_checkpoint_due = true;
    }

    fn rollback(&mut self) {
        // This fails if SQLite has rolled back by itself.
        let _ = self.db.connection.execute_batch("ROLLBACK");
        // On a full disk, a checkpoint lets the log be reused.
        let _ = self.db.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
    }

    fn events_by_delivery_id(&self, delivery_id: &str) -> StoreResult<Option<Vec<EventId>>> {
        self.unlisted_ids.as_ref().map_err(Clone::clone)?.candidates(&self.db, delivery_id).map(Some)
    }

    fn note_delivery_id(&mut self, delivery_id: &str, event: EventId) {
        if let Ok(unlisted) = &mut self.unlisted_ids {
            unlisted.add(delivery_id, event);
        }
    }

    fn compress_payload(&self, json: &str) -> Option<Vec<u8>> {
        compression::compress(json)
    }

    fn is_larger_than(&self, bytes: u64) -> StoreResult<bool> {
        let sql = "SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        Ok(self.db.value(sql, ())? > Some(bytes))
    }

    fn release_free_space(&self) -> StoreResult<()> {
        let pages: u32 =
            self.db.value("SELECT ?1 / page_size FROM pragma_page_size", [BYTES_FREED_AT_ONCE])?.unwrap_or(1);
        // The pragma frees one page for each row that is read.
        self.db.query(&format!("PRAGMA incremental_vacuum({pages})"), &[], &mut |_| Ok(()))
    }

    fn check_for_damage(&self) -> StoreResult<()> {
        quick_check(&self.db.connection).map_err(|error| self.db.error(&error))
    }
}

#[cfg(test)]
mod tests {
    use crate::storage::db::Sql;
    use crate::storage::sqlite::transfer::DatabaseKind;

    /// An index whose condition has a list makes each write build a temporary table.
    #[test]
    fn no_index_makes_an_insert_build_a_temporary_table() {
        let db = DatabaseKind::Ledger.blank().unwrap();
        for table in ["events", "outbox", "receipts", "runs", "alerts", "alert_posts"] {
            let sql = format!("EXPLAIN INSERT INTO {table} DEFAULT VALUES");
            let opcodes: Vec<String> = db.returning(&sql, (), |row| row.get("opcode")).unwrap();
            assert!(opcodes.iter().any(|it| it.contains("IdxInsert")), "{table}");
            assert!(!opcodes.iter().any(|it| it.contains("OpenEphemeral")), "{table}");
        }
    }
}
