//! What was sent: the receipt of each part, and the first message of each `thread_key`.

use hermes_actors::model::event::{Class, Message, Repeat};
use hermes_actors::model::place::Chat;
use hermes_actors::ports::{Claim, Delivered, FirstInThread, Receipt};
use rusqlite::Result;

use super::SqliteLedger;
use super::outbox::key;
use crate::sqlite::{Cached, Columns};

/// Of a digest or a long thread, this many are read from each end.
const READ_FROM_EACH_END: usize = 20;

fn thread_of(claim: &Claim) -> Option<(&str, String, &str, &str)> {
    let (origin, outgoing) = (&claim.origin, &claim.outgoing);
    let thread = outgoing.message.manner.thread.as_ref()?;
    Some((origin.profile.as_str(), outgoing.place.to_string(), &origin.route, &thread.key))
}

/// The later parts of a first message do not go under it.
pub(super) fn first_in_thread(ledger: &SqliteLedger, claim: &Claim) -> Result<Option<FirstInThread>> {
    let Some((profile, place, route, key)) = thread_of(claim) else { return Ok(None) };
    let sql = "SELECT message_id, is_whole AND last_event < ?6 AS may_be_replaced FROM threads
               WHERE profile = ?1 AND place = ?2 AND route = ?3 AND key = ?4 AND message != ?5";
    ledger.db.first(sql, (profile, place, route, key, claim.delivery, claim.event.0), |row| {
        Ok(FirstInThread { message_id: row.get("message_id")?, may_be_replaced: row.get("may_be_replaced")? })
    })
}

pub(super) fn end_thread(ledger: &SqliteLedger, claim: &Claim) -> Result<()> {
    let sql = "DELETE FROM threads WHERE profile = ?1 AND place = ?2 AND route = ?3 AND key = ?4";
    thread_of(claim).into_iter().try_for_each(|thread| ledger.db.run(sql, thread).map(drop))
}

/// Returns what the timeline says of it.
pub(super) fn add(ledger: &SqliteLedger, claim: &Claim, receipt: &Receipt) -> Result<String> {
    let Receipt { place, message_id, under, together, .. } = receipt;
    let ((profile, platform, chat), mark) = (key(&place.chat), receipt.mark.map(Repeat::word));
    let sql = "INSERT INTO receipts (message, profile, platform, chat, message_id, from_byte, to_byte, repeat, under)
               SELECT id, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9 FROM messages WHERE id = ?1";
    ledger.db.run(
        sql,
        (claim.delivery, profile, platform, chat, message_id, claim.sent_bytes, receipt.up_to, mark, under),
    )?;
    if receipt.is_last && claim.outgoing.message.manner.thread.as_ref().is_some_and(|thread| thread.is_last) {
        end_thread(ledger, claim)?;
    } else if let Some((profile, place, route, key)) = thread_of(claim) {
        let is_whole = receipt.is_last && claim.sent_bytes == 0 && *together == 1;
        let sql = "INSERT INTO threads VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
                   ON CONFLICT DO UPDATE SET last_event = max(last_event, ?8), used_at = ?9";
        ledger.db.run(
            sql,
            (
                profile,
                place,
                route,
                key,
                claim.delivery,
                message_id,
                is_whole,
                claim.event.0,
                ledger.micros(),
            ),
        )?;
    }
    let how = match &claim.first_in_thread {
        _ if *together > 1 => format!(", in a digest of {together}"),
        _ if receipt.is_edit => ", by editing it".into(),
        Some(first) => format!(", under message {}", first.message_id),
        None => String::new(),
    };
    let marked = if mark.is_some() { ", marked as a repeat" } else { "" };
    Ok(format!("to {} as message {message_id}{how}{marked}", claim.outgoing.place))
}

pub(super) fn delivered(ledger: &SqliteLedger, chat: &Chat, message_id: &str) -> Result<Vec<Delivered>> {
    let (profile, platform, id) = key(chat);
    let sql = "WITH found AS (
                   SELECT id FROM receipts WHERE profile = ?1 AND platform = ?2 AND chat = ?3 AND message_id = ?4 UNION
                   SELECT id FROM receipts WHERE profile = ?1 AND platform = ?2 AND chat = ?3 AND under = ?4)
               SELECT json, class, from_byte, to_byte, message_id = ?4 AS is_itself
               FROM receipts JOIN messages ON messages.id = message
               WHERE receipts.id IN (SELECT * FROM (SELECT id FROM found ORDER BY id LIMIT ?5)
                                     UNION SELECT * FROM (SELECT id FROM found ORDER BY id DESC LIMIT ?5))
               ORDER BY receipts.id";
    ledger.db.all(sql, (profile, platform, id, message_id, READ_FROM_EACH_END), |row| {
        let message: Message = row.json("json")?;
        let part = message
            .document
            .text()
            .get(row.get("from_byte")?..row.get("to_byte")?)
            .unwrap_or(&message.text)
            .into();
        Ok(Delivered {
            message,
            part,
            class: row.parsed("class", Class::from_word)?,
            is_itself: row.get("is_itself")?,
        })
    })
}
