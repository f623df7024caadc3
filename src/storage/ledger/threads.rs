//! The first message of each `thread_key`, which later ones go under or replace.

use hermes_actors::model::event::Origin;
use hermes_actors::model::message::place::Place;
use hermes_actors::model::names::EventId;
use hermes_actors::ports::{Claim, FirstInThread, Receipt, StoreResult};

use super::SqlLedger;
use crate::storage::db::{Sql, if_readable};

/// Returns `None` for the first message itself, so that its later parts do not go under its first part.
pub(super) fn first_message(ledger: &SqlLedger, claim: &Claim) -> StoreResult<Option<FirstInThread>> {
    let manner = &claim.outgoing.message.manner;
    let Some(thread) = manner.thread.as_ref().filter(|it| !manner.ended_threads.contains(&it.key)) else {
        return Ok(None);
    };
    let sql = "SELECT message_id, is_whole AND last_event < ?6 AS may_be_replaced FROM threads
               WHERE profile = ?1 AND place = ?2 AND route = ?3 AND key = ?4 AND message != ?5";
    let Origin { profile, route, .. } = &claim.origin;
    let params = (profile, claim.outgoing.place.to_string(), route, &thread.key, claim.delivery, claim.event);
    let first = ledger.db.first(sql, params, |row| {
        Ok(FirstInThread { message_id: row.get("message_id")?, may_be_replaced: row.get("may_be_replaced")? })
    });
    // If the row cannot be read, the message goes as a new one.
    Ok(if_readable(first)?.flatten())
}

pub(super) fn begin_or_continue(
    ledger: &SqlLedger,
    claim: &Claim,
    receipt: &Receipt,
    key: &str,
) -> StoreResult<()> {
    let is_whole = receipt.is_last && claim.sent_bytes == 0 && receipt.together == 1;
    let sql =
        "INSERT INTO threads (profile, place, route, key, message, message_id, is_whole, last_event, used_at)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
        ON CONFLICT (profile, place, route, key) DO UPDATE SET used_at = excluded.used_at,
            last_event = CASE WHEN threads.last_event > ?8 THEN threads.last_event ELSE ?8 END";
    let Origin { profile, route, .. } = &claim.origin;
    let place = claim.outgoing.place.to_string();
    let params =
        (profile, place, route, key, claim.delivery, &receipt.message_id, is_whole, claim.event, ledger.now);
    ledger.db.write(sql, params)
}

pub(super) fn end(ledger: &SqlLedger, origin: &Origin, place: &Place, key: &str) -> StoreResult<()> {
    let sql = "DELETE FROM threads WHERE profile = ?1 AND place = ?2 AND route = ?3 AND key = ?4";
    ledger.db.write(sql, (&origin.profile, place.to_string(), &origin.route, key))
}

/// An event that is given up unread may have ended a thread. So its route's next updates become replies, which
/// notify people, and not edits. A follow-up, such as a picture, ends no thread.
pub(super) fn stop_edits(ledger: &mut SqlLedger, event: EventId) -> StoreResult<()> {
    let sql = "SELECT profile, route FROM events WHERE id = ?1 AND NOT is_follow_up";
    let Some(route) = ledger.db.first(sql, [event], |row| Ok((row.get("profile")?, row.get("route")?)))?
    else {
        return Ok(());
    };
    // The update may look through all of a profile's threads, so a bulk drop runs it only once.
    if ledger.edits_stopped_for.as_ref() != Some(&route) {
        let sql = "UPDATE threads SET is_whole = FALSE WHERE profile = ?1 AND route = ?2 AND is_whole";
        ledger.db.write(sql, route.clone())?;
        ledger.edits_stopped_for = Some(route);
    }
    Ok(())
}
