//! Keeps the ledger from growing without end. Open events are never removed.

use std::time::Duration;

use hermes_actors::model::pacing::before;
use rusqlite::Result;

use super::SqliteLedger;
use crate::sqlite::Cached;

const BATCH: usize = 200;
/// Rows beside the payload, roughly.
const EVENT_OVERHEAD_BYTES: u64 = 1024;
/// A mirror that no `state.db` has taken for this long is given up with its event.
const OWED_FOR: Duration = Duration::from_secs(90 * 86_400);
const DEAD_LETTERS_SAFE_FOR: Duration = Duration::from_secs(30 * 86_400);
const PAGES_FREED_AT_ONCE: u32 = 2000;

pub(super) fn prune(ledger: &SqliteLedger) -> Result<bool> {
    let aged = match ledger.limits.max_age {
        Some(age) => remove_finished(ledger, before(ledger.now, age).as_microsecond(), BATCH)?,
        None => 0,
    };
    let removed = aged + trim(ledger)?;
    if removed > 0 {
        // It frees one page for each row that is read.
        ledger.db.all(&format!("PRAGMA incremental_vacuum({PAGES_FREED_AT_ONCE})"), [], |_| Ok(()))?;
    }
    Ok(removed > 0)
}

/// A flood would outrun the timer, so the size is also checked each time a sixteenth of the cap has come in.
pub(super) fn after_storing(ledger: &mut SqliteLedger, payload_bytes: usize) -> Result<()> {
    ledger.bytes_since_size_check += payload_bytes as u64 + EVENT_OVERHEAD_BYTES;
    if ledger.bytes_since_size_check > ledger.limits.max_bytes / 16 && trim(ledger)? == 0 {
        ledger.bytes_since_size_check = 0;
    }
    Ok(())
}

/// If the ledger is past its size cap, removes some of the oldest finished events, else old dead letters.
fn trim(ledger: &SqliteLedger) -> Result<usize> {
    let sql = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    if ledger.db.value(sql, [])?.unwrap_or(0) <= ledger.limits.max_bytes {
        return Ok(0);
    }
    let finished = remove_finished(ledger, i64::MAX, BATCH / 10)?;
    if finished > 0 {
        return Ok(finished);
    }
    let sql = "DELETE FROM events WHERE id IN (
                   SELECT id FROM events WHERE finished_at IS NULL AND state = 'dead' AND received_at < ?1
                       AND NOT EXISTS (SELECT 1 FROM owed WHERE event = events.id)
                   ORDER BY id LIMIT ?2)";
    let dead =
        ledger.db.run(sql, (before(ledger.now, DEAD_LETTERS_SAFE_FOR).as_microsecond(), BATCH / 10))?;
    if dead > 0 {
        tracing::warn!(
            "Removed {dead} dead letters older than 30 days, to keep ledger.db within retention.max_ledger_mb"
        );
    }
    Ok(dead)
}

fn remove_finished(ledger: &SqliteLedger, before_micros: i64, limit: usize) -> Result<usize> {
    let sql = "DELETE FROM events WHERE id IN (
                   SELECT id FROM events WHERE finished_at < ?1
                       AND (finished_at < ?2 OR NOT EXISTS (SELECT 1 FROM owed WHERE event = events.id))
                   ORDER BY finished_at LIMIT ?3)";
    ledger.db.run(sql, (before_micros, before(ledger.now, OWED_FOR).as_microsecond(), limit))
}
