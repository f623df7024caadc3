//! How far each bot has read its platform's stream.

use hermes_actors::model::names::ProfileName;
use rusqlite::{Connection, Result};

use crate::sqlite::Cached;

/// Returns the position that was stored, and replaces it if one is given.
pub(super) fn swap(
    db: &Connection,
    profile: &ProfileName,
    stream: &str,
    position: Option<&str>,
) -> Result<Option<String>> {
    let sql = "SELECT position FROM bookmarks WHERE profile = ?1 AND stream = ?2";
    let stored = db.value(sql, (profile.as_str(), stream))?;
    if position.is_some() {
        db.run("INSERT OR REPLACE INTO bookmarks VALUES (?1, ?2, ?3)", (profile.as_str(), stream, position))?;
    }
    Ok(stored)
}
