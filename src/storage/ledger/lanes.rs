//! Takes from a lane what it sends next. `lane_order::choose` says which message that is.

use std::sync::LazyLock;

use hermes_actors::model::event::{Class, Repeat, Stage};
use hermes_actors::model::message::lane_order;
use hermes_actors::model::message::lane_order::{Choice, Head, Postponed};
use hermes_actors::model::message::place::Chat;
use hermes_actors::ports::{Claim, LaneStore, NextDelivery, Overdue, QueuedRow, StoreResult};
use jiff::Timestamp;

use super::absent::CachedTable;
use super::rows::{self, ACCEPTED_AT, chat_key};
use super::{SqlLedger, threads, timeline};
use crate::storage::db::{Row, Sql, blaming, if_readable};

/// A digest looks this many messages ahead, of any chat, for the next one in its thread.
const LOOK_AHEAD: usize = 50_000;
const OVERDUE_AT_ONCE: usize = 100;
/// Past this many, the long lanes are forgotten, and each is found again by its next claim.
const MAX_LONG_LANES: usize = 4096;
const IN_LANE: &str = "outbox.profile = ?1 AND outbox.platform = ?2 AND outbox.chat = ?3";
const HEAD_COLUMNS: &str =
    "message, class, not_before, sent_bytes > 0 AS is_begun, failures > 0 AS has_failed, in_flight";

impl LaneStore for SqlLedger {
    /// It seeks from one lane to the next, so that a long lane costs no more than a short one.
    fn lanes(&mut self) -> StoreResult<Vec<Chat>> {
        // The name of every class sorts before '~'.
        let sql = "SELECT message, profile, platform, chat, NULL AS thread FROM outbox
                   WHERE profile >= ?1 AND (profile, platform, chat, class) > (?1, ?2, ?3, '~') ORDER BY profile, platform, chat";
        let read = |row: &Row| blaming(QueuedRow::Message(row.get("message")?), rows::place(row));
        let mut lanes = Vec::new();
        while let Some(next) = self.db.first(sql, lanes.last().map(chat_key).unwrap_or_default(), read)? {
            lanes.push(next.chat);
        }
        Ok(lanes)
    }

    fn is_lane_empty(&mut self, chat: &Chat) -> StoreResult<bool> {
        Ok(!self.db.exists(&format!("SELECT 1 FROM outbox WHERE {IN_LANE}"), chat_key(chat))?)
    }

    fn waiting_alerts(&mut self, chat: &Chat, count_up_to: usize) -> StoreResult<usize> {
        let (profile, platform, id) = chat_key(chat);
        let sql = format!(
            "SELECT count(*) FROM (SELECT 1 FROM outbox WHERE {IN_LANE} AND class IN ('alert', 'page') LIMIT ?4) AS waiting"
        );
        Ok(self.db.value(&sql, (profile, platform, id, count_up_to))?.unwrap_or(0))
    }

    fn claim_next(&mut self, chat: &Chat, postponed: Postponed) -> StoreResult<NextDelivery<Claim>> {
        let heads = match head_of_short_lane(self, chat)? {
            Some(head) => head,
            None => heads(self, chat)?,
        };
        match lane_order::choose(&heads, held_until(self, chat)?, postponed, self.now) {
            Choice::Send { message } => {
                let mut claim = read_message(self, message)?;
                if heads.iter().any(|head| head.message == message && head.is_in_flight) {
                    self.claim(&claim)?;
                } else {
                    // This is all that `claim` would do, but nobody waits to hear that it was done.
                    self.db.write("UPDATE outbox SET in_flight = TRUE WHERE message = ?1", [message])?;
                }
                claim.first_in_thread = threads::first_message(self, &claim)?;
                Ok(NextDelivery::Claimed(claim.into()))
            }
            Choice::WaitUntil(due) => Ok(NextDelivery::NotBefore(due)),
            Choice::Empty => {
                // Any row that is left has a class that cannot be read.
                if self.long_lanes.contains(chat) {
                    blame_unreadable_message(self, chat, 0)?;
                    self.long_lanes.remove(chat);
                }
                Ok(NextDelivery::Empty)
            }
        }
    }

    fn waiting_behind(&mut self, last: &Claim, limit: usize) -> StoreResult<Vec<Claim>> {
        let place = &last.outgoing.place;
        let (profile, platform, chat) = chat_key(&place.chat);
        let sql = select_claims(&format!(
            "{IN_LANE} AND outbox.class = ?4 AND message > ?5 AND message < ?5 + {LOOK_AHEAD}
             AND messages.thread IS NOT DISTINCT FROM ?6 ORDER BY message"
        ));
        let params = (profile, platform, chat, last.outgoing.class.word(), last.delivery, &place.thread);
        let waiting = self.db.list(&sql, params, limit, |row| read_claim(row, self.now));
        if waiting.as_ref().is_err_and(|error| !error.is_transient()) {
            blame_unreadable_message(self, &place.chat, last.delivery)?;
        }
        waiting
    }

    fn claim(&mut self, message: &Claim) -> StoreResult<()> {
        let sql = "UPDATE outbox SET in_flight = TRUE WHERE message = ?1 AND NOT in_flight";
        let was_in_flight = self.db.run(sql, [message.delivery])? == 0;
        if was_in_flight {
            let sql = "UPDATE outbox SET crashes = ?2, repeat = ?3 WHERE message = ?1";
            self.db.write(sql, (message.delivery, message.crashes, message.repeat.map(Repeat::word)))?;
            let detail = "outcome unknown: the gateway stopped in mid-send";
            timeline::add(self, message.event, Stage::Attempt.word(), detail)?;
        }
        Ok(())
    }

    fn note_key(&mut self, claim: &Claim, key: Option<&str>) -> StoreResult<()> {
        let sql = "UPDATE outbox SET tried_key = ?2, tried_at = ?3 WHERE message = ?1";
        self.db.write(sql, (claim.delivery, key, self.now))
    }

    fn take_overdue(&mut self, chat: &Chat, is_unconnected: bool) -> StoreResult<Overdue> {
        let mut heads = heads(self, chat)?.into_iter();
        let first_alert =
            heads.find(|head| matches!(head.class, Class::Page | Class::Alert) && head.has_failed);
        let is_down = is_unconnected || lane_order::is_down(first_alert, held_until(self, chat)?, self.now);
        if !is_down {
            return Ok(Overdue::default());
        }
        let (profile, platform, id) = chat_key(chat);
        let sql = format!(
            "SELECT message FROM outbox WHERE {IN_LANE} AND fallback_at <= ?4 ORDER BY fallback_at, message"
        );
        let params = (profile, platform, id, self.now);
        let mut overdue = Vec::new();
        for message in self.db.list(&sql, params, OVERDUE_AT_ONCE, |row| row.get("message"))? {
            let Claim { event, outgoing, .. } = read_message(self, message)?;
            self.db.write("UPDATE outbox SET fallback_at = NULL WHERE message = ?1", [message])?;
            overdue.push((event, outgoing));
        }
        let sql =
            format!("SELECT min(fallback_at) AS due FROM outbox WHERE {IN_LANE} AND fallback_at IS NOT NULL");
        let next_due = self.db.first(&sql, chat_key(chat), |row| row.time("due"))?.flatten();
        Ok((overdue, next_due))
    }
}

/// Most lanes hold one message or none, and this finds that far more cheaply than `heads`. It returns `None` for any
/// other lane, which then counts as long until it is empty.
fn head_of_short_lane(ledger: &mut SqlLedger, chat: &Chat) -> StoreResult<Option<Vec<Head>>> {
    static SQL: LazyLock<String> = LazyLock::new(|| {
        format!("SELECT {HEAD_COLUMNS} FROM outbox WHERE {IN_LANE} ORDER BY class, message")
    });
    if ledger.long_lanes.contains(chat) {
        return Ok(None);
    }
    let found = if_readable(ledger.db.list(&SQL, chat_key(chat), 2, read_head))?.filter(|it| it.len() < 2);
    if found.is_none() {
        if ledger.long_lanes.len() >= MAX_LONG_LANES {
            ledger.long_lanes.clear();
        }
        ledger.long_lanes.insert(chat.clone());
    }
    Ok(found)
}

/// Returns the oldest message of each class that the lane has.
fn heads(ledger: &SqlLedger, chat: &Chat) -> StoreResult<Vec<Head>> {
    static SQL: LazyLock<String> = LazyLock::new(|| {
        let classes: Vec<_> = Class::WORDS.iter().map(|class| format!("('{class}')")).collect();
        format!(
            "SELECT {HEAD_COLUMNS} FROM (VALUES {}) AS classes /*+ CROSS */ JOIN outbox AS head
             ON message = (SELECT min(message) FROM outbox WHERE {IN_LANE} AND class = column1)",
            classes.join(", ")
        )
    });
    ledger.db.list(&SQL, chat_key(chat), Class::WORDS.len(), read_head)
}

fn read_head(row: &Row) -> StoreResult<Head> {
    Ok(Head {
        message: row.get("message")?,
        class: row.parsed("class", Class::from_word)?,
        not_before: row.time("not_before")?.unwrap_or_default(),
        is_begun: row.get("is_begun")?,
        has_failed: row.get("has_failed")?,
        is_in_flight: row.get("in_flight")?,
    })
}

/// Returns the end of the wait that the platform last asked for.
fn held_until(ledger: &SqlLedger, chat: &Chat) -> StoreResult<Timestamp> {
    let sql = "SELECT until FROM holds WHERE profile = ?1 AND platform = ?2 AND chat = ?3";
    let find = || ledger.db.first(sql, chat_key(chat), |row| row.time("until"));
    let key = <[&str; 3]>::from(chat_key(chat));
    Ok(ledger.absent.look_up(CachedTable::Holds, &key, find)?.flatten().unwrap_or_default())
}

/// Returns a query for the rows that `read_claim` reads.
fn select_claims(condition: &str) -> String {
    format!(
        "SELECT outbox.*, event, mirror, messages.thread, json, kind, route, delivery_id, {ACCEPTED_AT} AS accepted_at
         FROM outbox /*+ CROSS */ JOIN messages ON messages.id = message /*+ CROSS */ JOIN events ON events.id = event
         WHERE {condition}"
    )
}

fn read_message(ledger: &SqlLedger, message: i64) -> StoreResult<Claim> {
    static SQL: LazyLock<String> = LazyLock::new(|| select_claims("message = ?1"));
    let claim = ledger.db.one(&SQL, [message], |row| read_claim(row, ledger.now));
    blaming(QueuedRow::Message(message), claim)
}

/// Fails for the first of a lane's messages past `after` that cannot be read. A query of several rows does not
/// say at which of them it failed.
fn blame_unreadable_message(ledger: &SqlLedger, chat: &Chat, after: i64) -> StoreResult<()> {
    let (profile, platform, id) = chat_key(chat);
    let sql = format!("SELECT message FROM outbox WHERE {IN_LANE} AND message > ?4 ORDER BY class, message");
    for message in
        ledger.db.list(&sql, (profile, platform, id, after), LOOK_AHEAD, |row| row.get("message"))?
    {
        read_message(ledger, message)?;
    }
    Ok(())
}

/// Reads a message as it will be once it is claimed. If it is in flight already, the last gateway crashed
/// while sending it.
fn read_claim(row: &Row, now: Timestamp) -> StoreResult<Claim> {
    let repeat_in = |column| row.parsed(column, |word| Some(Repeat::from_word(word)));
    let has_crashed: bool = row.get("in_flight")?;
    let repeat = repeat_in("repeat")?.or(has_crashed.then_some(Repeat::Possible));
    // A key says nothing of a doubt that comes from an earlier message of the event, or from a backup.
    let is_doubt_its_own = repeat.is_some() && repeat_in("all_repeat")?.is_none();
    let tried = row.get::<Option<String>>("tried_key")?.zip(row.time("tried_at")?);
    Ok(Claim {
        delivery: row.get("message")?,
        event: row.get("event")?,
        origin: rows::origin(row)?,
        outgoing: rows::outgoing(row)?,
        accepted_at: row.time("accepted_at")?.unwrap_or(now),
        sent_bytes: row.get("sent_bytes")?,
        repeat,
        failures: row.get("failures")?,
        failing_since: row.time("failing_since")?,
        crashes: row.get::<u32>("crashes")?.saturating_add(has_crashed.into()),
        tried: tried.filter(|_| is_doubt_its_own),
        first_in_thread: None,
    })
}
