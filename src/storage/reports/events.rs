//! Finds events, and reads all that is known of one.

use std::time::Duration;

use hermes_actors::model::event::{Kind, Message, Repeat, Stage, State, StepOutcome};
use hermes_actors::model::message::place::{Chat, Place};
use hermes_actors::model::names::{EventId, ProfileName};
use hermes_actors::model::route::bounded;
use hermes_actors::ports::{StoreResult, StoredEvent};
use serde_json::Value;

use super::{SqlReports, search};
use crate::reports::{
    EventCount, EventFilter, EventPage, EventReports, EventSummary, FeedItem, FeedWindow, LaneWait, Step,
    UnansweredQuestion,
};
use crate::storage::db::{Params, Row, Sql, if_readable};
use crate::storage::ledger;
use crate::storage::shown_text::TARGET;

/// The columns that `read_summary` needs, for a query on `events`.
pub(super) fn summary_columns() -> String {
    format!(
        "events.*, {TARGET} AS target,
         (SELECT stage || ': ' || detail FROM steps WHERE event = events.id AND stage != 'duplicate'
          ORDER BY (state = 'dead' AND stage = 'dead') DESC, number DESC LIMIT 1) AS last_step"
    )
}

impl SqlReports {
    fn summaries(&self, condition: &str, params: impl Params) -> StoreResult<Vec<EventSummary>> {
        let sql = format!("SELECT {} FROM events WHERE {condition}", summary_columns());
        // Sorting by an expression keeps SQLite from reading all events in the order of their ids.
        self.db.list(&format!("{sql} ORDER BY id + 0"), params, MAX_RELATED_EVENTS, read_summary)
    }
}

/// This is more than the routes that can share a delivery id, or the targets of one route.
const MAX_RELATED_EVENTS: usize = 10_000;

impl EventReports for SqlReports {
    fn find(&self, id: &str) -> StoreResult<Vec<EventSummary>> {
        let by_our_id = self.summaries("id = ?1", [EventId::parse(id)])?;
        if by_our_id.is_empty() {
            self.summaries(self.db.dialect().has_delivery_id, [id, &bounded(id.into())])
        } else {
            Ok(by_our_id)
        }
    }

    fn summary(&self, event: EventId) -> StoreResult<Option<EventSummary>> {
        Ok(self.summaries("id = ?1", [event])?.pop())
    }

    fn count(&self, filter: &EventFilter, time_limit: Duration) -> StoreResult<EventCount> {
        search::count(&*self.db, filter, time_limit)
    }

    fn search(&self, filter: &EventFilter, time_limit: Duration) -> StoreResult<EventPage> {
        search::page(&*self.db, filter, time_limit)
    }

    fn last_of(&self, route: &str) -> StoreResult<Option<EventSummary>> {
        let sql = format!(
            "SELECT {} FROM events WHERE route = ?1 AND kind = 'webhook' ORDER BY id DESC",
            summary_columns()
        );
        self.db.first(&sql, [route], read_summary)
    }

    fn job_runs(
        &self,
        profile: &ProfileName,
        job: Option<&str>,
        limit: usize,
    ) -> StoreResult<Vec<(EventSummary, String)>> {
        let sql = format!(
            "SELECT {}, (SELECT detail FROM steps WHERE event = events.id AND stage = 'run' ORDER BY number DESC LIMIT 1) AS outcome
             FROM events WHERE profile = ?1 AND cron_job IS NOT NULL AND cron_job = coalesce(?2, cron_job)
                 AND NOT is_follow_up ORDER BY id DESC",
            summary_columns()
        );
        self.db.list(&sql, (profile, job), limit, |row| {
            Ok((read_summary(row)?, row.get::<Option<String>>("outcome")?.unwrap_or_default()))
        })
    }

    fn copies_of(&self, event: EventId) -> StoreResult<Vec<EventSummary>> {
        self.summaries("parent = ?1", [event])
    }

    fn contents(&self, event: EventId) -> StoreResult<Option<StoredEvent>> {
        ledger::stored(&*self.db, event)
    }

    fn last_message(&self, event: EventId) -> StoreResult<Option<Message>> {
        Ok(ledger::last_message(&*self.db, event)?.map(|outgoing| outgoing.message))
    }

    fn lane_wait(&self, event: EventId) -> StoreResult<Option<LaneWait>> {
        let sql = "SELECT failures, nullif(not_before, 0) AS not_before,
                (SELECT until FROM holds
                 WHERE (holds.profile, holds.platform, holds.chat) = (own.profile, own.platform, own.chat)) AS held_until,
                (SELECT event FROM outbox AS other JOIN messages ON messages.id = other.message
                 WHERE (other.profile, other.platform, other.chat, other.class) = (own.profile, own.platform, own.chat, own.class)
                     AND other.message < own.message AND other.failures > 0 ORDER BY other.message LIMIT 1) AS behind
            FROM messages /*+ CROSS */ JOIN outbox AS own ON own.message = messages.id WHERE event = ?1";
        self.db.first(sql, [event], |row| {
            Ok(LaneWait {
                failures: row.get("failures")?,
                next_attempt_at: row.time("not_before")?,
                chat_held_until: row.time("held_until")?,
                behind: row.get("behind")?,
            })
        })
    }

    fn pictures_under(&self, event: EventId, limit: usize) -> StoreResult<Vec<String>> {
        let sql = "SELECT id FROM attachments
            WHERE event IN (SELECT id FROM events WHERE id = ?1 UNION ALL SELECT id FROM events WHERE parent = ?1)
            ORDER BY event DESC, id";
        self.db.list(sql, [event], limit, |row| row.get("id"))
    }

    fn attachment_bytes(&self, id: &str) -> StoreResult<Option<Vec<u8>>> {
        self.db.value("SELECT bytes FROM attachments WHERE id = ?1", [id])
    }

    fn whole_answer(&self, event: EventId) -> StoreResult<Option<String>> {
        self.db.value("SELECT text FROM whole_answers WHERE event = ?1", [event])
    }

    fn timeline(&self, event: EventId) -> StoreResult<Vec<Step>> {
        let sql = "SELECT number, at, stage, detail, outcome FROM steps WHERE event = ?1";
        let mut steps = self.db.all_by("number", sql, [event], |row| {
            Ok(Step {
                at: row.time("at")?,
                stage: row.get("stage")?,
                detail: row.get("detail")?,
                outcome: row.parsed("outcome", |word| Some(StepOutcome::from_word(word)))?,
            })
        })?;
        if self.db.exists("SELECT 1 FROM owed WHERE event = ?1", [event])? {
            let detail = "owed: state.db has yet to take it".into();
            steps.push(Step { at: None, stage: Stage::Mirror.word().into(), detail, outcome: None });
        }
        Ok(steps)
    }

    fn redirected(&self, place: &Place) -> StoreResult<Place> {
        ledger::redirected(&*self.db, place)
    }

    fn feed(&self, chat: &Chat, window: FeedWindow, limit: usize) -> StoreResult<Vec<FeedItem>> {
        let (comparison, edge, order) = match window {
            FeedWindow::FirstAfter(receipt) => (">", receipt, "ASC"),
            FeedWindow::LastBefore(receipt) => ("<", receipt, "DESC"),
        };
        let sql = format!(
            "SELECT receipts.id, event, repeat, json, received_at, CASE kind WHEN 'chat' THEN NULL ELSE route END AS route,
                 (SELECT json FROM payload_texts WHERE event = events.id AND kind = 'chat') AS question,
                 (SELECT outcome FROM steps WHERE event = events.id AND stage = 'run' ORDER BY number DESC LIMIT 1) AS outcome
             FROM receipts /*+ NOT INDEXED */ JOIN messages ON messages.id = message JOIN events ON events.id = event
             WHERE receipts.id {comparison} ?4 AND receipts.profile = ?1 AND receipts.platform = ?2 AND receipts.chat = ?3
             ORDER BY receipts.id {order}"
        );
        let params = (&chat.profile, &chat.platform, &chat.id, edge);
        let mut items = self.db.list(&sql, params, limit, read_feed_item)?;
        items.sort_by_key(|item| item.id);
        Ok(items)
    }

    fn unanswered(&self, chat: &Chat, limit: usize) -> StoreResult<Vec<UnansweredQuestion>> {
        // The route of a chat's message is its platform, and routes have an index.
        let sql = "SELECT id, state, received_at, (SELECT json FROM payload_texts WHERE event = events.id) AS payload
            FROM events WHERE route = ?2 AND kind = 'chat' AND profile = ?1 AND chat = ?3 AND state != 'delivered'
            ORDER BY id DESC";
        let mut questions = self.db.list(sql, (&chat.profile, &chat.platform, &chat.id), limit, |row| {
            let payload: Value = if_readable(row.json("payload"))?.unwrap_or_default();
            Ok(UnansweredQuestion {
                event: row.get("id")?,
                at: row.time("received_at")?.unwrap_or_default(),
                state: row.parsed("state", State::from_word)?,
                text: payload["text"].as_str().unwrap_or_default().into(),
            })
        })?;
        questions.reverse();
        Ok(questions)
    }

    /// It seeks from one chat to the next, so that a busy chat costs no more than a quiet one.
    fn local_chats(&self, profile: &ProfileName, limit: usize) -> StoreResult<Vec<String>> {
        let sql =
            "SELECT chat FROM receipts WHERE profile = ?1 AND platform = 'local' AND chat > ?2 ORDER BY chat";
        let mut chats: Vec<String> = Vec::new();
        while chats.len() < limit
            && let Some(next) = self.db.value(sql, (profile, chats.last().map_or("", String::as_str)))?
        {
            chats.push(next);
        }
        Ok(chats)
    }

    fn last_receipt(&self) -> StoreResult<i64> {
        Ok(self.db.value("SELECT max(id) FROM receipts", ())?.unwrap_or(0))
    }
}

pub(super) fn read_summary(row: &Row) -> StoreResult<EventSummary> {
    Ok(EventSummary {
        id: row.get("id")?,
        delivery_id: row.get("delivery_id")?,
        // The dead letter of a damaged row has to be listed too.
        kind: row.parsed("kind", Kind::from_word).unwrap_or(Kind::Webhook),
        profile: row.get("profile")?,
        route: row.get("route")?,
        event_type: row.get("event_type")?,
        target: row.get("target")?,
        state: row.parsed("state", State::from_word)?,
        received_at: row.time("received_at")?.unwrap_or_default(),
        last_step: row.get::<Option<String>>("last_step")?.unwrap_or_default(),
        is_follow_up: row.get("is_follow_up")?,
        copy_of: row.get("parent")?,
        copy_for: row.get("copy_for")?,
    })
}

fn read_feed_item(row: &Row) -> StoreResult<FeedItem> {
    let mut message: Message = row.json("json")?;
    if let Some(repeat) = row.parsed("repeat", |word| Some(Repeat::from_word(word)))? {
        message = message.under(repeat.line());
    }
    let question: Value = row.json("question")?;
    Ok(FeedItem {
        id: row.get("id")?,
        event: row.get::<EventId>("event")?.to_string(),
        route: row.get("route")?,
        at: row.time("received_at")?.unwrap_or_default(),
        question: question["text"].as_str().map(Into::into),
        run_failed: row.parsed("outcome", |word| Some(StepOutcome::from_word(word)))?
            == Some(StepOutcome::Failed),
        formatted: message.document.tree(),
        text: message.text,
    })
}
