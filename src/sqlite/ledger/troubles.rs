//! What the operator has been told, so that they are told once.

use rusqlite::Result;

use super::SqliteLedger;
use crate::sqlite::Cached;

/// A trouble that returns within this time must stay away for as long before it counts as ended.
const CALM_MICROS: i64 = 600_000_000;

pub(super) fn set(ledger: &SqliteLedger, key: &str, present: bool) -> Result<bool> {
    let sql = "SELECT present, flapping, ?2 - at < ?3 FROM troubles WHERE key = ?1";
    let known = ledger.db.first(sql, (key, ledger.micros(), CALM_MICROS), |row| row.try_into())?;
    let (was_present, was_flapping, is_recent): (bool, bool, bool) = known.unwrap_or_default();
    if !present && (!was_present || (was_flapping && is_recent)) {
        return Ok(false);
    }
    let flapping = if was_present { was_flapping } else { is_recent };
    let sql = "INSERT OR REPLACE INTO troubles VALUES (?1, ?2, ?3, ?4)";
    ledger.db.run(sql, (key, present, flapping, ledger.micros()))?;
    Ok(present != was_present)
}

pub(super) fn forget(ledger: &SqliteLedger, key: &str) -> Result<()> {
    ledger.db.run("DELETE FROM troubles WHERE key = ?1", [key]).map(drop)
}
