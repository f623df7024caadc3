//! Routes whose events are kept and not sent.

use std::collections::HashMap;

use hermes_actors::model::event::{Kind, Message, Origin, RunSpec, State};
use hermes_actors::model::names::EventId;
use hermes_actors::ports::{Mute, MuteStore, StoreResult};
use jiff::Timestamp;

use super::absent::CachedTable;
use super::{SqlLedger, events, rows};
use crate::storage::db::{Db, Row, Sql, if_readable, to_json};

pub(super) const REASON: &str = "its route is muted";

impl MuteStore for SqlLedger {
    fn mute(&mut self, mute: &Mute) -> StoreResult<Mute> {
        // An event counts once, however many of its copies were waiting.
        let mut events_by_original = HashMap::new();
        for (event, original) in idle_events(self, mute)? {
            if let Some(original) = original {
                events_by_original.insert(original, events_held_by(self, event)?);
            }
            events::withdraw(self, event, State::Muted, REASON)?;
        }
        let muted: usize = events_by_original.into_values().sum();
        self.absent.forget();
        let sql = "INSERT INTO mutes (route, profile, until, events, asked_in) VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT (route) DO UPDATE SET profile = ?2, until = ?3, events = mutes.events + ?4, asked_in = ?5";
        self.db.write(sql, (&mute.route, &mute.profile, mute.until, muted, to_json(&mute.asked_in)?))?;
        self.db.one("SELECT * FROM mutes WHERE route = ?1", [&mute.route], read)
    }

    fn mutes(&mut self) -> StoreResult<Vec<Mute>> {
        self.absent.all_rows(CachedTable::Mutes, || all_mutes(&*self.db))
    }

    fn unmute(&mut self, route: &str, if_due_by: Timestamp) -> StoreResult<Option<Mute>> {
        let sql = "DELETE FROM mutes WHERE route = ?1 AND until <= ?2 RETURNING *";
        let ended = self.db.returning(sql, (route, if_due_by), read)?.pop();
        // A muted event may have ended a thread, and then the next alert must not be a silent edit.
        if let Some(Mute { profile, events: 1.., .. }) = &ended {
            self.db.write("DELETE FROM threads WHERE profile = ?1 AND route = ?2", (profile, route))?;
        }
        Ok(ended)
    }
}

pub fn all_mutes(db: &dyn Db) -> StoreResult<Vec<Mute>> {
    db.all_by("route", "SELECT * FROM mutes", (), read)
}

pub(super) fn is_muted(ledger: &SqlLedger, origin: &Origin) -> StoreResult<bool> {
    let Origin { kind: Kind::Webhook, profile, route, .. } = origin else { return Ok(false) };
    let sql = "SELECT until > ?3 FROM mutes WHERE route = ?1 AND profile = ?2";
    let is_in_force = || ledger.db.value(sql, (route, profile, ledger.now));
    Ok(ledger.absent.look_up(CachedTable::Mutes, &[profile.as_str(), route], is_in_force)?.unwrap_or(false))
}

pub(super) fn count_event(ledger: &SqlLedger, origin: &Origin) -> StoreResult<()> {
    ledger.db.write("UPDATE mutes SET events = events + 1 WHERE route = ?1", [&origin.route])
}

/// Returns the route's open events on which no work has begun, each with its original. A follow-up has none, since
/// its original has been sent.
fn idle_events(ledger: &SqlLedger, mute: &Mute) -> StoreResult<Vec<(EventId, Option<EventId>)>> {
    let sql = "SELECT id, CASE WHEN NOT is_follow_up THEN coalesce(parent, id) END AS original FROM events
        WHERE route = ?1 AND profile = ?2 AND kind = 'webhook' AND id IN (
            SELECT event FROM runs WHERE NOT claimed AND trail IS NULL
            UNION ALL SELECT event FROM held
            UNION ALL SELECT event FROM outbox JOIN messages ON messages.id = message WHERE NOT in_flight AND sent_bytes = 0)";
    ledger
        .db
        .all_by("id", sql, (&mute.route, &mute.profile), |row| Ok((row.get("id")?, row.get("original")?)))
}

/// The event that a group went on as holds all the events of that group.
fn events_held_by(ledger: &SqlLedger, event: EventId) -> StoreResult<usize> {
    let sql = "SELECT (SELECT json FROM messages WHERE event = ?1 ORDER BY id LIMIT 1) AS message,
                      (SELECT json FROM jobs WHERE event = ?1) AS job";
    ledger.db.one(sql, [event], |row| {
        let of_message = if_readable(row.json::<Message>("message"))?.and_then(|message| message.events);
        let of_job = match if_readable(row.json("job"))? {
            Some(RunSpec::Agent(job)) => job.events,
            _ => 1,
        };
        Ok(of_message.unwrap_or(of_job).max(1))
    })
}

fn read(row: &Row) -> StoreResult<Mute> {
    Ok(Mute {
        // A mute has to be able to end, whatever else of it cannot be read.
        profile: if_readable(rows::profile(row))?.unwrap_or_default(),
        route: row.get("route")?,
        until: row.time("until")?.unwrap_or_default(),
        events: if_readable(row.get("events"))?.unwrap_or(0),
        asked_in: if_readable(row.json("asked_in"))?.flatten(),
    })
}
