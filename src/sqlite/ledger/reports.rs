//! Reads the ledger for people, with or without a running gateway.

use std::path::Path;

use hermes_actors::model::event::{Kind, Message, Repeat, Stage, State};
use hermes_actors::model::names::{EventId, ProfileName};
use hermes_actors::model::place::Chat;
use hermes_actors::ports::StoredEvent;
use jiff::Timestamp;
use rusqlite::{Connection, Result, Row, named_params};
use serde::{Deserialize, Serialize};

use super::{FORMAT, events};
use crate::sqlite::{Cached, Columns, DbError};

pub struct LedgerReader(Connection);

/// Every field that is set must match.
#[derive(Default)]
pub struct EventFilter {
    pub profile: Option<ProfileName>,
    pub route: Option<String>,
    pub state: Option<State>,
    /// An id, or `platform:id`.
    pub chat: Option<String>,
    /// A dead letter also matches by the time of its death.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct EventSummary {
    pub id: EventId,
    pub delivery_id: String,
    pub kind: Kind,
    pub profile: String,
    pub route: String,
    pub event_type: String,
    pub target: Option<String>,
    pub state: State,
    pub received_at: Timestamp,
    /// The last thing that happened to it.
    pub last_step: String,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub at: Option<Timestamp>,
    pub stage: String,
    pub detail: String,
}

/// Something that was delivered to a chat.
#[derive(Debug, Serialize, Deserialize)]
pub struct FeedItem {
    pub id: i64,
    pub event: String,
    pub route: Option<String>,
    pub text: String,
}

const SUMMARY: &str = "SELECT events.*, platform || ':' || chat || coalesce(':' || thread, '') AS target,
    (SELECT stage || ': ' || detail FROM steps WHERE event = id ORDER BY number DESC LIMIT 1) AS last_step FROM events";

impl LedgerReader {
    /// `None` if no gateway has run on this home yet.
    pub fn open(path: &Path) -> std::result::Result<Option<Self>, DbError> {
        Ok(FORMAT.open_to_read(path)?.map(Self))
    }

    /// Newest first.
    pub fn list(&self, filter: &EventFilter) -> Result<Vec<EventSummary>> {
        let is_unfinished = filter.state.is_some_and(|state| state.is_open() || state == State::Dead);
        let indexed = if is_unfinished { "finished_at IS NULL" } else { "true" };
        let sql = format!(
            "{SUMMARY} WHERE {indexed} AND (:profile IS NULL OR profile = :profile) AND (:route IS NULL OR route = :route)
                AND (:state IS NULL OR state = :state) AND (:chat IS NULL OR :chat IN (chat, platform || ':' || chat, target))
                AND received_at <= :until AND (received_at >= :since
                    OR state = 'dead' AND (SELECT max(at) FROM steps WHERE event = id) >= :since)
             ORDER BY id DESC LIMIT :limit"
        );
        let values = named_params! {
            ":profile": filter.profile.as_ref().map(ProfileName::as_str),
            ":route": filter.route,
            ":state": filter.state.map(State::word),
            ":chat": filter.chat,
            ":since": filter.since.map_or(i64::MIN, |at| at.as_microsecond()),
            ":until": filter.until.map_or(i64::MAX, |at| at.as_microsecond()),
            ":limit": filter.limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1),
        };
        self.0.all(&sql, values, summary)
    }

    /// By our id, else by the sender's, which several routes may have been given.
    pub fn find(&self, id: &str) -> Result<Vec<EventSummary>> {
        let ours =
            self.0.all(&format!("{SUMMARY} WHERE id = ?1"), [EventId::parse(id).map(|id| id.0)], summary)?;
        if ours.is_empty() {
            self.0.all(&format!("{SUMMARY} WHERE delivery_id = ?1 ORDER BY id"), [id], summary)
        } else {
            Ok(ours)
        }
    }

    pub fn timeline(&self, event: EventId) -> Result<Vec<Step>> {
        let sql = "SELECT at, stage, detail FROM steps WHERE event = ?1 ORDER BY number";
        let read = |row: &Row| {
            Ok(Step { at: row.time("at")?, stage: row.get("stage")?, detail: row.get("detail")? })
        };
        let mut steps = self.0.all(sql, [event.0], read)?;
        if self.0.value::<bool>("SELECT true FROM owed WHERE event = ?1", [event.0])?.is_some() {
            steps.push(Step {
                at: None,
                stage: Stage::Mirror.word().into(),
                detail: "owed: state.db has yet to take it".into(),
            });
        }
        Ok(steps)
    }

    pub fn contents(&self, event: EventId) -> Result<Option<StoredEvent>> {
        events::stored(&self.0, event)
    }

    /// The first `limit` messages after `after`, or else the last `limit`. Oldest first.
    pub fn feed(&self, chat: &Chat, after: Option<i64>, limit: usize) -> Result<Vec<FeedItem>> {
        let order = if after.is_some() { "ASC" } else { "DESC" };
        let sql = format!(
            "SELECT receipts.id, event, repeat, json, CASE kind WHEN 'chat' THEN NULL ELSE route END AS route
             FROM receipts NOT INDEXED JOIN messages ON messages.id = message JOIN events ON events.id = event
             WHERE receipts.id > ?4 AND receipts.profile = ?1 AND receipts.platform = ?2 AND receipts.chat = ?3
             ORDER BY receipts.id {order} LIMIT ?5"
        );
        let mut items = self.0.all(
            &sql,
            (chat.profile.as_str(), &chat.platform, &chat.id, after.unwrap_or(0), limit),
            |row| {
                let message: Message = row.json("json")?;
                let repeat = row.parsed("repeat", |word| Some(Repeat::from_word(word)))?;
                Ok(FeedItem {
                    id: row.get("id")?,
                    event: EventId(row.get("event")?).to_string(),
                    route: row.get("route")?,
                    text: repeat.map(|repeat| message.under(repeat.line())).unwrap_or(message).text,
                })
            },
        )?;
        items.sort_by_key(|item| item.id);
        Ok(items)
    }

    /// Where a feed that wants only what is new starts.
    pub fn last_receipt(&self) -> Result<i64> {
        Ok(self.0.value("SELECT max(id) FROM receipts", [])?.unwrap_or(0))
    }
}

fn summary(row: &Row) -> Result<EventSummary> {
    Ok(EventSummary {
        id: EventId(row.get("id")?),
        delivery_id: row.get("delivery_id")?,
        kind: row.parsed("kind", Kind::from_word)?,
        profile: row.get("profile")?,
        route: row.get("route")?,
        event_type: row.get("event_type")?,
        target: row.get("target")?,
        state: row.parsed("state", State::from_word)?,
        received_at: row.time("received_at")?.unwrap_or_default(),
        last_step: row.get::<_, Option<String>>("last_step")?.unwrap_or_default(),
    })
}
