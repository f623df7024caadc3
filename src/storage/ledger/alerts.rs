//! Alerts and their timelines. `alert::life` says how an alert changes.

use std::time::Duration;

use hermes_actors::model::alert::{
    Alert, AlertChange, AlertEntry, AlertId, AlertIdentity, AlertSource, AlertState,
};
use hermes_actors::model::message::place::Chat;
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::time::before;
use hermes_actors::ports::{AlertHeading, AlertRoute, AlertScope, AlertStore, StoreResult};
use jiff::Timestamp;

use super::SqlLedger;
use super::rows::{self, chat_key};
use crate::storage::db::{Db, Row, Sql, ToValue, if_readable, to_json};

const RESOLVED_KEPT: Duration = Duration::from_secs(400 * 86_400);
/// A resolved alert takes about a quarter of this.
const CAP_BYTES_PER_SAFE_ALERT: u64 = 4096;
const REMOVED_AT_ONCE: usize = 200;
/// A timeline keeps this many of its first entries, and this many of its last.
const FIRST_ENTRIES: u64 = 100;
const LAST_ENTRIES: u64 = 400;
/// An alert that has fired more often than this in a week is said to have fired this often.
const MAX_COUNTED: usize = 9_999;
const OF_IDENTITY: &str = "key = ?1 AND route = ?2 AND profile = ?3 AND source = ?4";
const IN_CHAT: &str = "alert_chats.profile = ?1 AND platform = ?2 AND chat = ?3 AND alert_chats.state = ?4";

impl AlertStore for SqlLedger {
    fn next_alert_id(&mut self) -> StoreResult<AlertId> {
        Ok(AlertId(self.db.value("SELECT max(id) FROM alerts", ())?.unwrap_or(0) + 1))
    }

    fn alert(&mut self, id: AlertId) -> StoreResult<Option<Alert>> {
        alert(&*self.db, id)
    }

    fn alert_state(&mut self, id: AlertId) -> StoreResult<Option<AlertState>> {
        let read = |row: &Row| if_readable(row.parsed("state", AlertState::from_word));
        Ok(self.db.first("SELECT state FROM alerts WHERE id = ?1", [id], read)?.flatten())
    }

    fn latest_alert(&mut self, identity: &AlertIdentity) -> StoreResult<Option<Alert>> {
        latest_alert(&*self.db, identity)
    }

    fn earlier_alerts(&mut self, alert: &Alert, limit: usize) -> StoreResult<Vec<Alert>> {
        earlier_alerts(&*self.db, alert, limit)
    }

    fn count_alerts_since(&mut self, identity: &AlertIdentity, since: Timestamp) -> StoreResult<usize> {
        let AlertIdentity { profile, route, key, source } = identity;
        let sql = format!(
            "SELECT count(*) FROM (SELECT 1 FROM alerts WHERE {OF_IDENTITY} AND started_at >= ?5 LIMIT {MAX_COUNTED}) AS recent"
        );
        Ok(self.db.value(&sql, (key, route, profile, source.word(), since))?.unwrap_or(0))
    }

    fn add_alert(&mut self, alert: &Alert, chats: &[Chat]) -> StoreResult<()> {
        write_row(self, alert)?;
        // SQLite copies each page that an INSERT with a SELECT changes, in case it has to undo the statement.
        let sql =
            "INSERT INTO alert_chats (alert, profile, platform, chat, state) VALUES (?1, ?2, ?3, ?4, ?5)
            ON CONFLICT DO NOTHING";
        for (profile, platform, chat) in chats.iter().map(chat_key) {
            self.db.write(sql, (alert.id, profile, platform, chat, alert.state.word()))?;
        }
        Ok(())
    }

    fn save_alert(&mut self, alert: &Alert) -> StoreResult<()> {
        write_row(self, alert)?;
        copy_state_to_chats(self, alert.id, alert.state)
    }

    fn save_alert_entry(&mut self, alert: AlertId, number: u64, entry: &AlertEntry) -> StoreResult<()> {
        let AlertEntry { at, change, by, detail, event } = entry;
        let sql = "INSERT INTO alert_entries (alert, number, at, change, person, detail, event)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
            ON CONFLICT (alert, number) DO UPDATE SET at = ?3, change = ?4, person = ?5, detail = ?6, event = ?7";
        self.db.write(sql, (alert, number, at, change.word(), by, detail, event))?;
        if number > FIRST_ENTRIES + LAST_ENTRIES {
            self.db.write(
                "DELETE FROM alert_entries WHERE alert = ?1 AND number = ?2",
                (alert, number - LAST_ENTRIES),
            )?;
        }
        Ok(())
    }

    fn alert_timeline(&mut self, alert: AlertId) -> StoreResult<Vec<AlertEntry>> {
        alert_timeline(&*self.db, alert)
    }

    fn link_alert_to_chat(&mut self, alert: AlertId, chat: &Chat) -> StoreResult<()> {
        let (profile, platform, chat) = chat_key(chat);
        let sql = "INSERT INTO alert_chats (alert, profile, platform, chat, state)
            SELECT id, ?2, ?3, ?4, state FROM alerts WHERE id = ?1 ON CONFLICT DO NOTHING";
        self.db.write(sql, (alert, profile, platform, chat))
    }

    fn is_alert_in_chat(&mut self, alert: AlertId, chat: &Chat) -> StoreResult<bool> {
        let (profile, platform, chat) = chat_key(chat);
        let sql = "SELECT profile = ?2 FROM alert_chats WHERE alert = ?1 AND platform = ?3 AND chat = ?4";
        Ok(self.db.value(sql, (alert, profile, platform, chat))?.unwrap_or(false))
    }

    fn has_alerts_in_chat(&mut self, chat: &Chat) -> StoreResult<bool> {
        // The order is that of the index, so that the planner does not scan the table for a first row.
        let sql = "SELECT alert FROM alert_chats WHERE profile = ?1 AND platform = ?2 AND chat = ?3 ORDER BY state, alert";
        Ok(self.db.first(sql, chat_key(chat), |_| Ok(()))?.is_some())
    }

    fn alert_headings(
        &mut self,
        chat: &Chat,
        state: AlertState,
        limit: usize,
    ) -> StoreResult<Vec<AlertHeading>> {
        let (profile, platform, chat) = chat_key(chat);
        let sql = format!(
            "SELECT id, title, source, started_at
             FROM (SELECT alert FROM alert_chats WHERE {IN_CHAT} ORDER BY alert DESC LIMIT ?5) AS newest
             /*+ CROSS */ JOIN alerts ON id = alert ORDER BY alert DESC"
        );
        let read = |row: &Row| {
            Ok(AlertHeading {
                id: row.get("id")?,
                title: row.get("title")?,
                started_at: row.time("started_at")?.unwrap_or_default(),
                is_test: row.parsed("source", AlertSource::from_word)? == AlertSource::Test,
            })
        };
        let params = (profile, platform, chat, state.word(), limit);
        Ok(self.db.list(&sql, params, limit, |row| if_readable(read(row)))?.into_iter().flatten().collect())
    }

    fn count_alerts(&mut self, scope: &AlertScope, state: AlertState) -> StoreResult<usize> {
        let count = match scope {
            AlertScope::Profile(profile) => self.db.value(
                "SELECT count(*) FROM alerts WHERE state = ?1 AND profile = ?2",
                (state.word(), profile),
            ),
            AlertScope::Chat(chat) => {
                let (profile, platform, chat) = chat_key(chat);
                let sql = format!("SELECT count(*) FROM alert_chats WHERE {IN_CHAT}");
                self.db.value(&sql, (profile, platform, chat, state.word()))
            }
        };
        Ok(count?.unwrap_or(0))
    }

    fn list_alerts(
        &mut self,
        scope: &AlertScope,
        state: AlertState,
        limit: usize,
    ) -> StoreResult<Vec<Alert>> {
        let read = |row: &Row| if_readable(read_alert(row));
        let alerts = match scope {
            AlertScope::Profile(profile) => {
                let sql = "SELECT * FROM alerts WHERE state = ?1 AND profile = ?2 ORDER BY started_at DESC";
                self.db.list(sql, (state.word(), profile), limit, read)
            }
            AlertScope::Chat(chat) => {
                let (profile, platform, chat) = chat_key(chat);
                let sql = format!(
                    "SELECT alerts.* FROM (SELECT alert FROM alert_chats WHERE {IN_CHAT} ORDER BY alert DESC LIMIT ?5) AS newest
                     /*+ CROSS */ JOIN alerts ON id = alert ORDER BY alert DESC"
                );
                self.db.list(&sql, (profile, platform, chat, state.word(), limit), limit, read)
            }
        };
        Ok(alerts?.into_iter().flatten().collect())
    }

    fn firing_alerts(&mut self, profile: &ProfileName, route: Option<&str>) -> StoreResult<Vec<AlertId>> {
        // With a plain id, the planner may walk all alerts in its order to fill a page.
        let sql = "SELECT id + 0 AS id FROM alerts WHERE state = 'firing' AND profile = ?1 AND route = coalesce(?2, route)";
        self.db.all_by("id", sql, (profile, route), |row| row.get("id"))
    }

    /// It seeks from one route to the next, so that many alerts cost no more than a few.
    fn routes_with_timers(&mut self) -> StoreResult<Vec<AlertRoute>> {
        let sql = "SELECT profile, route FROM alerts /*+ INDEXED BY alerts_by_timer */
            WHERE due_at IS NOT NULL AND (profile, route, due_at) > (?1, ?2, ?3) ORDER BY profile, route, due_at";
        let mut routes = Vec::new();
        let mut last = (String::new(), String::new());
        let read = |row: &Row| Ok((row.get("profile")?, row.get("route")?));
        while let Some(next) = self.db.first(sql, (&last.0, &last.1, i64::MAX), read)? {
            last = next;
            routes.extend(last.0.parse().map(|profile| AlertRoute { profile, route: last.1.clone() }));
        }
        Ok(routes)
    }

    fn next_timers(&mut self, route: &AlertRoute, limit: usize) -> StoreResult<Vec<(AlertId, Timestamp)>> {
        let sql = "SELECT id, due_at FROM alerts WHERE profile = ?1 AND route = ?2 AND due_at IS NOT NULL ORDER BY due_at";
        self.db.list(sql, (&route.profile, &route.route), limit, |row| {
            Ok((row.get("id")?, row.time("due_at")?.unwrap_or_default()))
        })
    }

    fn close_unreadable_alert(&mut self, alert: AlertId) -> StoreResult<()> {
        let sql = "UPDATE alerts SET state = 'resolved', resolved_at = ?2, owned_until = NULL, due_at = NULL,
            json = '{\"has_expired\":true}' WHERE id = ?1";
        self.db.write(sql, (alert, self.now))?;
        copy_state_to_chats(self, alert, AlertState::Resolved)
    }
}

fn write_row(ledger: &SqlLedger, alert: &Alert) -> StoreResult<()> {
    let sql = "INSERT INTO alerts (id, profile, route, key, source, state, title, severity, started_at, acked_at,
            resolved_at, last_event_at, unowned_since, owned_until, due_at, json)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16)
        ON CONFLICT (id) DO UPDATE SET state = ?6, title = ?7, severity = ?8, acked_at = ?10, resolved_at = ?11,
            last_event_at = ?12, unowned_since = ?13, owned_until = ?14, due_at = ?15, json = ?16";
    let AlertIdentity { profile, route, key, source } = &alert.identity;
    let json = to_json(&alert.details)?;
    let params: [&dyn ToValue; 16] = [
        &alert.id,
        profile,
        route,
        key,
        &source.word(),
        &alert.state.word(),
        &alert.title,
        &alert.severity,
        &alert.started_at,
        &alert.acked_at,
        &alert.resolved_at,
        &alert.last_event_at,
        &alert.unowned_since,
        &alert.owned_until,
        &alert.due_at,
        &json,
    ];
    ledger.db.write(sql, params)
}

fn copy_state_to_chats(ledger: &SqlLedger, alert: AlertId, state: AlertState) -> StoreResult<()> {
    ledger
        .db
        .write("UPDATE alert_chats SET state = ?2 WHERE alert = ?1 AND state != ?2", (alert, state.word()))
}

/// Returns how many it has removed.
pub(super) fn prune(ledger: &SqlLedger) -> StoreResult<usize> {
    remove_resolved(ledger, before(ledger.now, RESOLVED_KEPT), REMOVED_AT_ONCE)
}

/// Makes room under the size cap, and returns how many it has removed. A few alerts are left alone, since they are not
/// what fills the ledger, and a backlog that passes must not cost a year's history.
pub(super) fn trim(ledger: &SqlLedger, limit: usize) -> StoreResult<usize> {
    let sql = "SELECT (SELECT max(id) FROM alerts) - (SELECT min(id) FROM alerts)";
    let at_most_stored: u64 = ledger.db.value(sql, ())?.unwrap_or(0);
    if at_most_stored < ledger.limits.max_bytes / CAP_BYTES_PER_SAFE_ALERT {
        return Ok(0);
    }
    remove_resolved(ledger, Timestamp::MAX, limit)
}

/// The newest alert always stays, so that no id is given twice.
fn remove_resolved(ledger: &SqlLedger, resolved_before: Timestamp, limit: usize) -> StoreResult<usize> {
    let sql = format!(
        "DELETE FROM alerts WHERE id IN (
            SELECT id FROM alerts /*+ INDEXED BY alerts_by_start */ WHERE started_at < ?1 AND resolved_at < ?1
            ORDER BY started_at LIMIT {limit})
        AND id + 0 != (SELECT max(id) FROM alerts)"
    );
    ledger.db.run(&sql, [resolved_before])
}

pub fn alert(db: &dyn Db, id: AlertId) -> StoreResult<Option<Alert>> {
    Ok(db.first("SELECT * FROM alerts WHERE id = ?1", [id], |row| if_readable(read_alert(row)))?.flatten())
}

pub fn latest_alert(db: &dyn Db, identity: &AlertIdentity) -> StoreResult<Option<Alert>> {
    let AlertIdentity { profile, route, key, source } = identity;
    let sql = format!("SELECT * FROM alerts WHERE {OF_IDENTITY} ORDER BY started_at DESC");
    Ok(db.first(&sql, (key, route, profile, source.word()), |row| if_readable(read_alert(row)))?.flatten())
}

pub fn earlier_alerts(db: &dyn Db, alert: &Alert, limit: usize) -> StoreResult<Vec<Alert>> {
    let AlertIdentity { profile, route, key, source } = &alert.identity;
    let sql =
        format!("SELECT * FROM alerts WHERE {OF_IDENTITY} AND started_at < ?5 ORDER BY started_at DESC");
    let params = (key, route, profile, source.word(), alert.started_at);
    Ok(db.list(&sql, params, limit, |row| if_readable(read_alert(row)))?.into_iter().flatten().collect())
}

pub fn alert_timeline(db: &dyn Db, alert: AlertId) -> StoreResult<Vec<AlertEntry>> {
    let read = |row: &Row| {
        Ok(AlertEntry {
            at: row.time("at")?.unwrap_or_default(),
            change: row.parsed("change", AlertChange::from_word)?,
            by: row.get("person")?,
            detail: row.get("detail")?,
            event: row.get("event")?,
        })
    };
    let sql = "SELECT * FROM alert_entries WHERE alert = ?1 ORDER BY number";
    let entries =
        db.list(sql, [alert], (FIRST_ENTRIES + LAST_ENTRIES) as usize, |row| if_readable(read(row)))?;
    Ok(entries.into_iter().flatten().collect())
}

pub fn read_alert(row: &Row) -> StoreResult<Alert> {
    Ok(Alert {
        id: row.get("id")?,
        identity: AlertIdentity {
            profile: rows::profile(row)?,
            route: row.get("route")?,
            key: row.get("key")?,
            source: row.parsed("source", AlertSource::from_word)?,
        },
        state: row.parsed("state", AlertState::from_word)?,
        title: row.get("title")?,
        severity: row.get("severity")?,
        started_at: row.time("started_at")?.unwrap_or_default(),
        acked_at: row.time("acked_at")?,
        resolved_at: row.time("resolved_at")?,
        last_event_at: row.time("last_event_at")?.unwrap_or_default(),
        unowned_since: row.time("unowned_since")?.unwrap_or_default(),
        owned_until: row.time("owned_until")?,
        due_at: row.time("due_at")?,
        details: row.json("json")?,
    })
}
