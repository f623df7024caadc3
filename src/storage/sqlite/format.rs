//! Opens a database file, and upgrades it to the current format.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior, ffi};

use crate::storage::OpenError;

const BUSY_TIMEOUT: Duration = Duration::from_secs(1);
const CACHED_STATEMENTS: usize = 160;
/// Half of what SQLite keeps by default. Most pages hold payloads, which are written once and seldom read.
const CACHE_KIB: u32 = 1000;

pub struct Format {
    /// Migration `n` takes version `n` to `n + 1`. A released migration is never edited.
    pub(super) migrations: &'static [&'static str],
    pub(super) version: fn(&Connection) -> rusqlite::Result<usize>,
    pub(super) set_version: fn(&Connection, usize) -> rusqlite::Result<()>,
    /// A file that exists already keeps the size that its pages have.
    pub(super) page_bytes: u32,
    /// The write-ahead log is copied to the file at this size. A page that changes often is copied only once.
    pub(super) wal_bytes: u32,
}

impl Format {
    /// Creates or upgrades the file. A file from a newer release is refused before anything is written.
    pub(super) fn open(&self, path: &Path) -> Result<Connection, OpenError> {
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            _ => {}
        }
        let mut db = Connection::open(path)?;
        db.busy_timeout(BUSY_TIMEOUT)?;
        db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        let version = self.known_version(&db)?;
        if db.pragma_query_value(None, "page_count", |row| row.get::<_, u64>(0))? == 0 {
            db.pragma_update(None, "page_size", self.page_bytes)?;
            db.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        }
        let wal_pages =
            self.wal_bytes / db.pragma_query_value(None, "page_size", |row| row.get::<_, u32>(0))?;
        // Only a log that a burst has grown is cut back, since writing over a file is quicker than extending it.
        let longest_wal = self.wal_bytes / 2 * 3;
        db.execute_batch(&format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
             PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = {longest_wal};
             PRAGMA wal_autocheckpoint = {wal_pages}; PRAGMA cache_size = -{CACHE_KIB};"
        ))?;
        if version < self.migrations.len() {
            let upgrade = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for migration in &self.migrations[version..] {
                upgrade.execute_batch(migration)?;
            }
            (self.set_version)(&upgrade, self.migrations.len())?;
            upgrade.commit()?;
        }
        // A restored file has only now been put into WAL mode, and gets its log with the next read.
        self.known_version(&db)?;
        Ok(db)
    }

    /// Returns `None` if no gateway has written the file yet.
    pub(super) fn open_to_read(&self, path: &Path) -> Result<Option<Connection>, OpenError> {
        if !path.try_exists()? {
            return Ok(None);
        }
        let db = open_read_only(path)?;
        Ok((self.known_version(&db)? > 0).then_some(db))
    }

    pub(super) fn is_current(&self, db: &Connection) -> Result<bool, OpenError> {
        Ok(self.known_version(db)? == self.migrations.len())
    }

    /// Reads the whole file for damage, and writes nothing.
    pub fn check(&self, path: &Path) -> Result<(), OpenError> {
        if !path.try_exists()? {
            return Ok(());
        }
        let db = open_read_only(path)?;
        self.known_version(&db)?;
        Ok(quick_check(&db)?)
    }

    fn known_version(&self, db: &Connection) -> Result<usize, OpenError> {
        let found = (self.version)(db)?;
        let known = self.migrations.len();
        if found > known { Err(OpenError::Newer { found, known }) } else { Ok(found) }
    }
}

/// Reads the whole database, up to the first damage.
pub(super) fn quick_check(db: &Connection) -> rusqlite::Result<()> {
    let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict == "ok" { Ok(()) } else { Err(corruption(verdict)) }
}

pub(super) fn corruption(description: String) -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), Some(description))
}

pub(super) fn open_read_only(path: &Path) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    Ok(db)
}
