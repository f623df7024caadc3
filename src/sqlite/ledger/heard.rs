//! When each route with `expect_every` last had an event.

use hermes_actors::ports::Heard;
use rusqlite::{Connection, Result};

use super::SqliteLedger;
use crate::sqlite::{Cached, Columns, to_json};

fn get(db: &Connection, route: &str) -> Result<Option<Heard>> {
    db.first("SELECT * FROM heard WHERE route = ?1", [route], |row| {
        Ok(Heard { at: row.time("at")?.unwrap_or_default(), is_quiet: row.get("is_quiet")? })
    })
}

pub(super) fn set(db: &Connection, route: &str, heard: Heard) -> Result<Option<Heard>> {
    let before = get(db, route)?;
    db.run(
        "INSERT OR REPLACE INTO heard VALUES (?1, ?2, ?3)",
        (route, heard.at.as_microsecond(), heard.is_quiet),
    )?;
    Ok(before)
}

pub(super) fn expect_only(ledger: &SqliteLedger, routes: &[&str]) -> Result<Vec<Heard>> {
    ledger
        .db
        .run("DELETE FROM heard WHERE route NOT IN (SELECT value FROM json_each(?1))", [to_json(&routes)?])?;
    let fresh = Heard { at: ledger.now, is_quiet: false };
    let known = |route: &&str| {
        get(&ledger.db, route)?.map_or_else(|| set(&ledger.db, route, fresh).map(|_| fresh), Ok)
    };
    routes.iter().map(known).collect()
}
