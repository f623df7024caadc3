//! SQLite's end of `hermes storage import` and `export`: a private file in the current format, and what its tables are.

use std::fs::File;
use std::path::Path;

use hermes_actors::ports::StoreResult;
use rusqlite::Connection;

use super::driver::Sqlite;
use super::format::{Format, open_read_only};
use super::{backups, ledger, sessions};
use crate::home::Home;
use crate::storage::OpenError;
use crate::storage::db::Sql;

const MAX_NAMES: usize = 10_000;

/// The two kinds of database that a home has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatabaseKind {
    Ledger,
    Sessions,
}

pub struct SqliteTable {
    pub name: String,
    /// Those of the primary key come first.
    pub columns: Vec<String>,
    /// SQLite remembers the highest id that it has given out, even once that row is gone.
    pub is_autoincrement: bool,
    pub references: Vec<Reference>,
}

pub struct Reference {
    pub column: String,
    pub parent: String,
    pub parent_column: String,
}

impl DatabaseKind {
    fn format(self) -> &'static Format {
        match self {
            Self::Ledger => &ledger::FORMAT,
            Self::Sessions => &sessions::FORMAT,
        }
    }

    pub fn file_name(self) -> &'static str {
        match self {
            Self::Ledger => "ledger.db",
            Self::Sessions => "state.db",
        }
    }

    /// Returns an empty database of the current format, in memory.
    pub fn blank(self) -> Result<Sqlite, OpenError> {
        let connection = Connection::open_in_memory()?;
        for migration in self.format().migrations {
            connection.execute_batch(migration)?;
        }
        Ok(Sqlite::new(connection, self.file_name()))
    }

    /// Lists the tables that hold data, in the order in which the migrations create them. That puts each after those
    /// that it refers to. The search index and the list of delivery ids are left out, since they are made from the rest.
    pub fn tables(self) -> Result<Vec<SqliteTable>, OpenError> {
        let db = self.blank()?;
        let sql = "SELECT name, instr(sql, 'AUTOINCREMENT') > 0 AS is_autoincrement
            FROM sqlite_schema JOIN pragma_table_list AS list USING (name)
            WHERE list.type = 'table' AND name NOT IN ('sqlite_sequence', 'gw_schema_version', 'delivery_ids', 'last_listed_event')
            ORDER BY sqlite_schema.rowid";
        let names =
            db.list(sql, (), MAX_NAMES, |row| Ok((row.get("name")?, row.get("is_autoincrement")?)))?;
        names.into_iter().map(|(name, is_autoincrement)| Ok(describe(&db, name, is_autoincrement)?)).collect()
    }

    /// Opens or creates a file that is thrown away if the command fails, and so needs no journal.
    pub fn open_work_file(self, path: &Path) -> Result<Sqlite, OpenError> {
        let connection = self.format().open(path)?;
        connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
        Ok(Sqlite::new(connection, self.file_name()))
    }

    /// Copies the profile's database to `copy`, and does to the copy what a gateway's start would do to the original.
    pub fn upgraded_copy(self, home: &Home, copy: &Path) -> Result<Sqlite, OpenError> {
        let source = home.folder().join(self.file_name());
        if source.try_exists()? {
            backups::snapshot(&source, copy)?;
        }
        let db = self.open_work_file(copy)?;
        if self == Self::Sessions {
            sessions::import::once(&db, home)?;
        }
        Ok(db)
    }
}

fn describe(db: &Sqlite, name: String, is_autoincrement: bool) -> StoreResult<SqliteTable> {
    let sql = "SELECT name FROM pragma_table_info(?1) ORDER BY pk = 0, pk, cid";
    let columns = db.list(sql, [&name], MAX_NAMES, |row| row.first_column())?;
    let sql = r#"SELECT "from", "table",
            coalesce("to", (SELECT name FROM pragma_table_info("table") WHERE pk = 1)) AS parent_column
        FROM pragma_foreign_key_list(?1)"#;
    let references = db.list(sql, [&name], MAX_NAMES, |row| {
        Ok(Reference {
            column: row.get("from")?,
            parent: row.get("table")?,
            parent_column: row.get("parent_column")?,
        })
    })?;
    Ok(SqliteTable { name, columns, is_autoincrement, references })
}

impl SqliteTable {
    /// Removes the rows whose parent is gone, which `sqlite3` leaves behind when a person deletes an event. Returns
    /// how many there were.
    pub fn remove_orphans(&self, db: &Sqlite) -> StoreResult<usize> {
        // A cascade would remove rows without counting them.
        db.connection.execute_batch("PRAGMA foreign_keys = OFF").map_err(|error| db.error(&error))?;
        let mut removed = 0;
        for Reference { column, parent, parent_column } in &self.references {
            let name = &self.name;
            let sql = format!(
                r#"DELETE FROM "{name}" WHERE "{column}" IS NOT NULL
                   AND NOT EXISTS (SELECT 1 FROM "{parent}" WHERE "{parent_column}" = "{name}"."{column}")"#
            );
            removed += db.run(&sql, ())?;
        }
        Ok(removed)
    }

    /// Returns the highest id that the table has ever held, as far as SQLite knows.
    pub fn last_id(&self, db: &Sqlite) -> StoreResult<i64> {
        let held = db.value(&format!(r#"SELECT max(rowid) FROM "{}""#, self.name), ())?;
        let given_out = if self.is_autoincrement {
            db.value("SELECT seq FROM sqlite_sequence WHERE name = ?1", [&self.name])?
        } else {
            None
        };
        Ok(held.max(given_out).unwrap_or(0))
    }

    /// Makes new rows get ids above `last_id`.
    pub fn continue_after(&self, db: &Sqlite, last_id: i64) -> StoreResult<()> {
        if !self.is_autoincrement {
            return Ok(());
        }
        let last_id = last_id.max(self.last_id(db)?);
        db.write("DELETE FROM sqlite_sequence WHERE name = ?1", [&self.name])?;
        db.write("INSERT INTO sqlite_sequence (name, seq) VALUES (?1, ?2)", (&self.name, last_id))
    }
}

/// Makes a closed work file what a backup's database is: one checked file, on disk, with no log beside it.
pub fn finish_export(kind: DatabaseKind, path: &Path) -> Result<(), OpenError> {
    Connection::open(path)?.execute_batch("PRAGMA journal_mode = DELETE")?;
    if kind == DatabaseKind::Ledger {
        list_delivery_ids(path)?;
        backups::mark_as_possible_repeats(path)?;
        backups::mark_as_listed(path)?;
    }
    backups::check_integrity(path)?;
    Ok(File::open(path)?.sync_all()?)
}

/// Otherwise the first event after the export would have to wait for this.
fn list_delivery_ids(path: &Path) -> Result<(), OpenError> {
    let db = Sqlite::new(Connection::open(path)?, DatabaseKind::Ledger.file_name());
    db.run("BEGIN", ())?;
    ledger::delivery_ids::list_due(&db)?;
    db.run("COMMIT", ())?;
    Ok(())
}

/// Describes a ledger's newest event, in any format. Returns `None` if it has no events.
pub fn newest_event(path: &Path) -> Result<Option<String>, OpenError> {
    if ledger::FORMAT.open_to_read(path)?.is_none() {
        return Ok(None);
    }
    let db = Sqlite::new(open_read_only(path)?, DatabaseKind::Ledger.file_name());
    Ok(db.value("SELECT id || ' at ' || received_at FROM events ORDER BY id DESC", ())?)
}
