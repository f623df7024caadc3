//! Makes, checks and marks the copy of a database that a backup holds.

use std::fs::{File, OpenOptions};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rusqlite::{Connection, OpenFlags, Params};

use super::format::{corruption, open_read_only};
use super::ledger;
use crate::storage::OpenError;

const HEADER: &[u8; 16] = b"SQLite format 3\0";
/// "HBAK" in ASCII.
const LISTED_MARK: i32 = 0x4842_414b;

/// Copies a database as of one moment, while others may be writing it.
pub fn snapshot(source: &Path, copy: &Path) -> Result<(), OpenError> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(copy)?;
    let db = Connection::open_with_flags(source, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    db.execute("VACUUM INTO ?1", [copy.to_string_lossy()])?;
    Ok(File::open(copy)?.sync_all()?)
}

/// The original ledger may yet send what is open or dead now, so the copy marks all of that as possible repeats.
/// The copy keeps its format, so that the release that wrote it can restore it.
pub fn snapshot_ledger(source: &Path, copy: &Path) -> Result<(), OpenError> {
    let is_written = ledger::FORMAT.open_to_read(source)?.is_some();
    snapshot(source, copy)?;
    if is_written { mark_as_possible_repeats(copy) } else { Ok(()) }
}

pub(super) fn mark_as_possible_repeats(copy: &Path) -> Result<(), OpenError> {
    let db = Connection::open(copy)?;
    db.execute_batch(
        "UPDATE events SET in_doubt = 1 WHERE finished_at IS NULL;
         UPDATE outbox SET repeat = coalesce(repeat, 'possible'), all_repeat = coalesce(all_repeat, 'possible');",
    )?;
    if db.column_exists(None, "events", "restored")? {
        db.execute_batch("UPDATE events SET restored = 1 WHERE finished_at IS NULL")?;
    }
    Ok(())
}

pub fn is_database(path: &Path) -> bool {
    let mut start = [0; HEADER.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *HEADER
}

/// Reads every page, and compares each index with its table.
pub fn check_integrity(path: &Path) -> Result<(), OpenError> {
    let db = open_read_only(path)?;
    let length = path.metadata()?.len();
    let number = |name| db.pragma_query_value(None, name, |row| row.get::<_, u64>(0));
    // To SQLite, an empty file is a sound database, and the lost end of the last page is zeros.
    if length == 0 || length < number("page_count")? * number("page_size")? {
        return Err(corruption(format!("it is cut off after {length} bytes")).into());
    }
    match verdicts(&db)?.iter().find(|verdict| *verdict != "ok") {
        Some(damage) => Err(corruption(damage.lines().take(2).collect::<Vec<_>>().join(" ")).into()),
        None => Ok(()),
    }
}

fn verdicts(db: &Connection) -> rusqlite::Result<Vec<String>> {
    let tables =
        |kind| texts(db, "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = ?1", [kind]);
    if tables("virtual")?.iter().all(|name| name.starts_with("gw_")) {
        return texts(db, "PRAGMA integrity_check", []);
    }
    // Python Hermes's search indexes may need a tokenizer that we lack, so only the tables that store them are read.
    let mut verdicts = Vec::new();
    for table in [tables("table")?, tables("shadow")?].concat() {
        verdicts.extend(texts(db, "SELECT * FROM pragma_integrity_check(?1)", [table])?);
    }
    Ok(verdicts)
}

fn texts(db: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<Vec<String>> {
    db.prepare(sql)?.query_map(params, |row| row.get(0))?.collect()
}

/// Notes in the file that a manifest lists it, which tells a backup that has lost its manifest from one that
/// never had any.
pub fn mark_as_listed(path: &Path) -> Result<(), OpenError> {
    let db = Connection::open(path)?;
    Ok(db.pragma_update(None, "application_id", listed_mark(&db)?)?)
}

pub fn is_marked_as_listed(path: &Path) -> bool {
    let is_marked = |db: Connection| {
        Ok(db.pragma_query_value(None, "application_id", |row| row.get::<_, i32>(0))? == listed_mark(&db)?)
    };
    open_read_only(path).and_then(is_marked).unwrap_or(false)
}

/// `VACUUM INTO` keeps `application_id` and raises `schema_version`. So the mark does not pass from a restored
/// file to a backup that an older release makes of it.
fn listed_mark(db: &Connection) -> rusqlite::Result<i32> {
    Ok(LISTED_MARK ^ db.pragma_query_value(None, "schema_version", |row| row.get::<_, i32>(0))?)
}

/// Whether a gateway has written this `state.db`, and not only Python Hermes.
pub fn has_gateway_sessions(path: &Path) -> bool {
    open_read_only(path).and_then(|db| db.table_exists(None, "gw_schema_version")).unwrap_or(false)
}
