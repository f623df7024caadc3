//! Messages on their way to a chat, and their receipts.

use hermes_actors::model::event::{Class, Message, Outgoing, Repeat, Stage, State};
use hermes_actors::model::names::EventId;
use hermes_actors::model::place::{Chat, Place};
use hermes_actors::ports::{Claim, NextDelivery, Settlement};
use jiff::Timestamp;
use rusqlite::{Connection, Result};

use super::{ACCEPTED_AT, SqliteLedger, events, origin};
use crate::sqlite::{Cached, Columns, to_json};

fn key(chat: &Chat) -> (&str, &str, &str) {
    (chat.profile.as_str(), &chat.platform, &chat.id)
}

/// The place under the id that its chat has now.
pub(super) fn redirected(db: &Connection, place: &Place) -> Result<Place> {
    let sql = "SELECT new FROM chat_moves WHERE profile = ?1 AND platform = ?2 AND old = ?3";
    Ok(db.value::<String>(sql, key(&place.chat))?.map_or_else(|| place.clone(), |id| place.in_chat(&id)))
}

pub(super) fn add(
    ledger: &mut SqliteLedger,
    event: EventId,
    outgoing: &Outgoing,
    place: &Place,
) -> Result<()> {
    let sql = "SELECT CASE
                   WHEN EXISTS (SELECT 1 FROM steps WHERE event = ?1 AND stage = 'delivered') THEN 'certain'
                   WHEN in_doubt OR EXISTS (SELECT 1 FROM messages JOIN receipts ON message = messages.id WHERE event = ?1)
                       THEN 'possible'
               END FROM events WHERE id = ?1";
    let repeat: Option<String> = ledger.db.value(sql, [event.0])?;
    let (class, (profile, platform, chat)) = (outgoing.class.word(), key(&place.chat));
    let sql = "INSERT INTO messages (event, class, mirror, thread, json) VALUES (?1, ?2, ?3, ?4, ?5)";
    ledger
        .db
        .run(sql, (event.0, class, outgoing.mirror.word(), &place.thread, to_json(&outgoing.message)?))?;
    let sql = "INSERT INTO outbox (message, profile, platform, chat, class, repeat, all_repeat)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6)";
    ledger.db.run(sql, (ledger.db.last_insert_rowid(), profile, platform, chat, class, repeat))?;
    ledger.count_open(1, 0);
    Ok(())
}

/// The oldest unsent message of one class.
struct Head {
    message: i64,
    not_before: Timestamp,
    in_flight: bool,
    is_begun: bool,
}

pub(super) fn claim(ledger: &SqliteLedger, chat: &Chat) -> Result<NextDelivery> {
    let (profile, platform, id) = key(chat);
    let sql = "SELECT message, not_before, in_flight, sent_bytes > 0 AS is_begun FROM outbox
               WHERE profile = ?1 AND platform = ?2 AND chat = ?3 AND class = ?4 ORDER BY message LIMIT 1";
    let mut heads = Vec::new();
    for class in [Class::Answer, Class::Alert] {
        heads.extend(ledger.db.first(sql, (profile, platform, id, class.word()), |row| {
            Ok(Head {
                message: row.get("message")?,
                not_before: row.time("not_before")?.unwrap_or_default(),
                in_flight: row.get("in_flight")?,
                is_begun: row.get("is_begun")?,
            })
        })?);
    }
    let sql = "SELECT until FROM holds WHERE profile = ?1 AND platform = ?2 AND chat = ?3";
    let held_until = ledger.db.first(sql, key(chat), |row| row.time("until"))?.flatten().unwrap_or_default();
    let due = |head: &Head| head.not_before.max(held_until).max(ledger.now);
    // Of two that are due, one that is partly sent goes first, so that its parts stay together.
    match heads.iter().min_by_key(|head| (due(head), !head.is_begun)) {
        None => Ok(NextDelivery::Empty),
        Some(head) if due(head) > ledger.now => Ok(NextDelivery::NotBefore(due(head))),
        Some(head) => {
            Ok(take(ledger, head)?.map_or(NextDelivery::Empty, |claim| NextDelivery::Claimed(claim.into())))
        }
    }
}

fn take(ledger: &SqliteLedger, head: &Head) -> Result<Option<Claim>> {
    let sql = "UPDATE outbox SET in_flight = 1, crashes = crashes + in_flight,
                   repeat = coalesce(repeat, CASE WHEN in_flight THEN 'possible' END)
               WHERE message = ?1";
    ledger.db.run(sql, [head.message])?;
    let sql = format!(
        "SELECT outbox.*, event, mirror, messages.thread, json, kind, route, delivery_id, {ACCEPTED_AT} AS accepted_at
         FROM outbox JOIN messages ON messages.id = message JOIN events ON events.id = event WHERE message = ?1"
    );
    let claim = ledger.db.first(&sql, [head.message], |row| {
        Ok(Claim {
            delivery: head.message,
            event: EventId(row.get("event")?),
            origin: origin(row)?,
            outgoing: events::outgoing(row)?,
            accepted_at: row.time("accepted_at")?.unwrap_or(ledger.now),
            sent_bytes: row.get("sent_bytes")?,
            repeat: row.parsed("repeat", |word| Some(Repeat::from_word(word)))?,
            failures: row.get("failures")?,
            failing_since: row.time("failing_since")?,
            crashes: row.get("crashes")?,
        })
    })?;
    if let Some(claim) = claim.as_ref().filter(|_| head.in_flight) {
        ledger.step(
            claim.event,
            Stage::Attempt.word(),
            "outcome unknown: the gateway stopped in mid-send",
        )?;
    }
    Ok(claim)
}

pub(super) fn settle(
    ledger: &mut SqliteLedger,
    claim: &Claim,
    settlement: &Settlement,
) -> Result<Option<State>> {
    let (event, message) = (claim.event, claim.delivery);
    // False if someone dropped it while it was in flight.
    let is_wanted = ledger.db.run("UPDATE outbox SET in_flight = 0 WHERE message = ?1", [message])? > 0;
    let (state, detail) = match settlement {
        Settlement::Sent { chat, message_id, up_to, is_last } => {
            let (profile, platform, _) = key(&claim.outgoing.place.chat);
            let sql = "INSERT INTO receipts (message, profile, platform, chat, message_id, from_byte, to_byte, repeat)
                       SELECT id, ?2, ?3, ?4, ?5, ?6, ?7, ?8 FROM messages WHERE id = ?1";
            let repeat = claim.repeat.map(Repeat::word);
            ledger
                .db
                .run(sql, (message, profile, platform, chat, message_id, claim.sent_bytes, up_to, repeat))?;
            let marked = if repeat.is_some() { ", marked as a repeat" } else { "" };
            let detail = format!("to {} as message {message_id}{marked}", claim.outgoing.place);
            if !(*is_last && is_wanted) {
                let sql = "UPDATE outbox SET sent_bytes = ?2, repeat = all_repeat, crashes = 0, failures = 0,
                               failing_since = NULL WHERE message = ?1";
                ledger.db.run(sql, (message, up_to))?;
                return ledger.step(event, Stage::Sent.word(), &format!("a part, {detail}")).map(|()| None);
            }
            (State::Delivered, detail)
        }
        Settlement::Retry { not_before, holds_lane, in_doubt, reason } => {
            let sql = "UPDATE outbox SET not_before = ?2, failures = failures + 1,
                           repeat = coalesce(repeat, CASE WHEN ?3 THEN 'possible' END),
                           failing_since = coalesce(failing_since, ?4)
                       WHERE message = ?1";
            let until = not_before.as_microsecond();
            ledger.db.run(sql, (message, until, in_doubt, ledger.micros()))?;
            if *holds_lane {
                let (profile, platform, chat) = key(&claim.outgoing.place.chat);
                ledger.db.run(
                    "INSERT OR REPLACE INTO holds VALUES (?1, ?2, ?3, ?4)",
                    (profile, platform, chat, until),
                )?;
            }
            return ledger.step(event, Stage::Attempt.word(), reason).map(|()| None);
        }
        Settlement::Rewritten { document, reason } => {
            let rewritten = Message { document: document.clone(), ..claim.outgoing.message.clone() };
            ledger.db.run("UPDATE messages SET json = ?2 WHERE id = ?1", (message, to_json(&rewritten)?))?;
            return ledger.step(event, Stage::Attempt.word(), reason).map(|()| None);
        }
        Settlement::Dead { reason, in_doubt } if is_wanted => {
            if *in_doubt || claim.repeat.is_some() {
                events::hold_in_doubt(ledger, event)?;
            }
            (State::Dead, reason.clone())
        }
        Settlement::Dead { .. } | Settlement::Released => return Ok(None),
    };
    ledger.db.run("DELETE FROM outbox WHERE message = ?1", [message])?;
    ledger.count_open(0, 1);
    events::end(ledger, event, state, &detail).map(|()| Some(state))
}

pub(super) fn delivered(
    ledger: &SqliteLedger,
    chat: &Chat,
    message_id: &str,
) -> Result<Option<(Message, String)>> {
    let (profile, platform, id) = key(chat);
    let sql = "SELECT json, from_byte, to_byte FROM receipts JOIN messages ON messages.id = message
               WHERE profile = ?1 AND platform = ?2 AND chat = ?3 AND message_id = ?4 ORDER BY receipts.id DESC";
    ledger.db.first(sql, (profile, platform, id, message_id), |row| {
        let message: Message = row.json("json")?;
        let part = message
            .document
            .text()
            .get(row.get("from_byte")?..row.get("to_byte")?)
            .unwrap_or(&message.text)
            .into();
        Ok((message, part))
    })
}

pub(super) fn move_chat(ledger: &SqliteLedger, chat: &Chat, to: &str) -> Result<bool> {
    let (profile, platform, old) = key(chat);
    let moved = (profile, platform, old, to);
    ledger.db.run("UPDATE outbox SET chat = ?4 WHERE profile = ?1 AND platform = ?2 AND chat = ?3", moved)?;
    Ok(ledger.db.run("INSERT OR IGNORE INTO chat_moves VALUES (?1, ?2, ?3, ?4)", moved)? > 0)
}
