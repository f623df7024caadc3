//! A profile's file `state.db`.

pub(super) mod import;
mod trigrams;

use std::path::Path;

use hermes_actors::ports::{StoreError, StoreErrorKind, StoreResult};
use jiff::Timestamp;
use rusqlite::config::DbConfig;

use super::driver::Sqlite;
use super::format::Format;
use super::identity::{self, Lost, OpenFiles};
use super::older_formats::{Added, show_as_current};
use super::rename_with_logs;
use crate::home::Home;
use crate::storage::OpenError;
use crate::storage::db::Sql;
use crate::storage::sessions::{Intent, SessionDb, TranscriptDb, mark_as_replacement};

const NAME: &str = "state.db";

pub const FORMAT: Format = Format {
    migrations: &[include_str!("v1.sql"), include_str!("v2.sql")],
    version: |db| {
        if !db.table_exists(None, "gw_schema_version")? {
            return Ok(0);
        }
        db.query_row("SELECT version FROM gw_schema_version", [], |row| row.get(0))
    },
    set_version: |db, version| db.execute("UPDATE gw_schema_version SET version = ?1", [version]).map(drop),
    // A turn adds one short row to each of many pages, and its commit writes them all.
    page_bytes: 1024,
    wal_bytes: 4 << 20,
};

const ADDED_SINCE_FORMAT_1: &[Added] = &[Added {
    table: "gw_turns",
    columns: &[("untrusted", "0"), ("event", "NULL"), ("delivery_id", "NULL")],
}];

/// Opens its file on first use, and again after a failure, so that a bad file never stops a start.
pub struct SessionFile {
    home: Home,
    open: Option<(Sqlite, OpenFiles)>,
    /// The file was damaged or removed, and the new one does not say so yet.
    is_replacing: bool,
}

/// Returns `None` if no gateway has written the file yet.
pub fn open_to_read(path: &Path) -> Result<Option<Sqlite>, OpenError> {
    let Some(connection) = FORMAT.open_to_read(path)? else { return Ok(None) };
    if !FORMAT.is_current(&connection)? {
        show_as_current(&connection, ADDED_SINCE_FORMAT_1)?;
    }
    Ok(Some(Sqlite::new(connection, NAME)))
}

impl SessionFile {
    /// Fails only for a file from a newer release, which waiting would not cure.
    pub fn new(home: &Home) -> Result<Self, OpenError> {
        match FORMAT.open_to_read(&home.state_db()) {
            Err(newer @ OpenError::Newer { .. }) => Err(newer),
            _ => Ok(Self { home: home.clone(), open: None, is_replacing: false }),
        }
    }

    fn connection(&mut self) -> StoreResult<&Sqlite> {
        self.close_if_lost().map_err(named)?;
        let (db, files) = match self.open.take() {
            Some(open) => open,
            None => {
                let db = Sqlite::new(FORMAT.open(&self.home.state_db()).map_err(named)?, NAME);
                import::once(&db, &self.home)?;
                (db, OpenFiles::of(&self.home.state_db()))
            }
        };
        if self.is_replacing {
            mark_as_replacement(&db)?;
            self.is_replacing = false;
        }
        Ok(&self.open.insert((db, files)).0)
    }

    /// Lets go of files that are no longer where the next start looks for them.
    fn close_if_lost(&mut self) -> Result<(), OpenError> {
        let Some((db, files)) = &self.open else { return Ok(()) };
        let Some(lost) = files.lost() else { return Ok(()) };
        identity::save_log(&db.connection)?;
        let path = files.path().display();
        match lost {
            Lost::Log => {
                tracing::error!("The write-ahead log of {path} was removed. Nothing is lost. Never remove it")
            }
            Lost::Database if files.path().exists() => {
                tracing::warn!("{path} was replaced, so the new file is used")
            }
            Lost::Database => {
                tracing::error!("{path} was moved or removed, so sessions start afresh");
                self.is_replacing = true;
            }
        }
        self.open = None;
        Ok(())
    }

    fn set_aside(&mut self, damage: &StoreError) -> Result<(), OpenError> {
        if let Some((db, _)) = self.open.take() {
            db.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        }
        let suffix = format!(".corrupt-{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ"));
        let kept = rename_with_logs(&self.home.state_db(), &suffix)?;
        self.is_replacing = true;
        tracing::error!(
            "{} is damaged ({damage}). It is kept as {}, and sessions start afresh",
            self.home.state_db().display(),
            kept.display()
        );
        Ok(())
    }
}

impl SessionDb for SessionFile {
    fn transact(
        &mut self,
        intent: Intent,
        work: &mut dyn FnMut(&dyn TranscriptDb) -> StoreResult<()>,
    ) -> StoreResult<()> {
        match self.connection().and_then(|db| in_transaction(db, intent, || work(db))) {
            Err(damage) if damage.kind == StoreErrorKind::Corrupt => {
                let error = self.set_aside(&damage).err().map_or(damage, named);
                // A new file takes the place of the damaged one, so the same call works next time.
                Err(StoreError::transient(error.message))
            }
            result => result,
        }
    }

    fn is_being_replaced(&self) -> bool {
        self.is_replacing
    }
}

fn in_transaction<T>(db: &Sqlite, intent: Intent, work: impl FnOnce() -> StoreResult<T>) -> StoreResult<T> {
    /// Rolls back on an error or a panic. After a commit it does nothing.
    struct RollBack<'d>(&'d Sqlite);

    impl Drop for RollBack<'_> {
        fn drop(&mut self) {
            if !self.0.connection.is_autocommit() {
                let _ = self.0.run("ROLLBACK", ());
            }
        }
    }

    db.run(if intent == Intent::Write { "BEGIN IMMEDIATE" } else { "BEGIN" }, ())?;
    let _roll_back = RollBack(db);
    let output = work()?;
    db.run("COMMIT", ())?;
    Ok(output)
}

fn named(error: OpenError) -> StoreError {
    let kind = if let OpenError::Store(error) = &error { error.kind } else { StoreErrorKind::Transient };
    StoreError { message: format!("{NAME}: {error}"), kind, row: None }
}
