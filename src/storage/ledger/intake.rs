//! An event's way in. `admission::decide` says whether it is taken.

use std::time::Duration;

use hermes_actors::model::event::admission;
use hermes_actors::model::event::admission::{Circumstances, Decision, Earlier};
use hermes_actors::model::event::{Kind, NewEvent, Origin, Stage, State, Work};
use hermes_actors::model::message::place::Place;
use hermes_actors::model::names::EventId;
use hermes_actors::ports::{Acceptance, IntakeStore, Next, StoreResult, Ticket};
use jiff::Timestamp;

use super::events::Assignment;
use super::outbox::Past;
use super::{SqlLedger, backlog, events, mutes, retention, rows, timeline};
use crate::storage::db::{Row, Sql, ToValue};

impl IntakeStore for SqlLedger {
    fn accept(&mut self, event: &NewEvent) -> StoreResult<Acceptance> {
        admit(self, event, false, LimitCheck::Apply)
    }

    fn accept_unparsed(&mut self, event: &NewEvent) -> StoreResult<Acceptance> {
        admit(self, event, true, LimitCheck::Apply)
    }

    fn is_duplicate(&mut self, origin: &Origin) -> StoreResult<bool> {
        let earlier = describe_earlier(self, origin, find(self, origin)?, None)?;
        Ok(admission::is_duplicate(origin.kind, earlier))
    }

    /// One step holds the count and the time of the latest, so that a sender in a loop cannot fill the disk.
    fn note_duplicate(&mut self, origin: &Origin) -> StoreResult<()> {
        let Some((event, _)) = find(self, origin)? else { return Ok(()) };
        let sql = "UPDATE events SET duplicates = duplicates + 1 WHERE id = ?1 RETURNING duplicates";
        let detail = match self.db.returning(sql, [event], |row| row.get::<i64>("duplicates"))?.pop() {
            Some(count @ 2..) => {
                format!("the same delivery id came {count} more times, and nothing was sent for them")
            }
            _ => "the same delivery id came 1 more time, and nothing was sent for it".into(),
        };
        let stage = Stage::Duplicate.word();
        self.db.write("DELETE FROM steps WHERE event = ?1 AND stage = ?2", (event, stage))?;
        timeline::add(self, event, stage, &detail)
    }

    fn has_room_in_backlog(&mut self) -> StoreResult<bool> {
        backlog::has_room(self)
    }
}

/// Whether `rate_limit` and `max_backlog` may refuse an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LimitCheck {
    Apply,
    /// The node that took the event in has applied them, and has answered its sender.
    WereApplied,
}

/// How an event came in, for its timeline.
pub(super) struct Received {
    pub at: Timestamp,
    pub payload_bytes: usize,
    pub is_repost: bool,
}

/// What is left to do for an event whose row is stored.
pub(super) enum Queuing<'w> {
    Mute,
    /// The row has just been inserted with this assignment. That saves an update, and a search for earlier deliveries.
    Enqueue(Assignment<'w>),
    /// The row is older, so a chat may have had the event.
    Assign,
}

pub(super) fn admit(
    ledger: &mut SqlLedger,
    new: &NewEvent,
    is_unparsed: bool,
    limits: LimitCheck,
) -> StoreResult<Acceptance> {
    let origin = &new.origin;
    let found = find(ledger, origin)?;
    let mut circumstances = Circumstances {
        earlier: describe_earlier(ledger, origin, found, Some(&new.work))?,
        is_unparsed,
        is_route_muted: mutes::is_muted(ledger, origin)?,
        rate_delay: Duration::ZERO,
        full_backlog: None,
    };
    if limits == LimitCheck::Apply {
        circumstances.rate_delay = ledger.rates.delay(new, ledger.now);
        circumstances.full_backlog = backlog::share_if_full(ledger, origin)?;
    }
    let decision = admission::decide(new, &circumstances);
    match decision {
        Decision::Duplicate => {
            ledger.note_duplicate(origin)?;
            return Ok(Acceptance::Duplicate);
        }
        Decision::RateLimited { retry_after } => return Ok(Acceptance::RateLimited { retry_after }),
        Decision::BacklogFull => return Ok(Acceptance::BacklogFull),
        Decision::Store { counts_toward_rate: true } => ledger.rates.count(new, ledger.now),
        Decision::Store { counts_toward_rate: false } | Decision::Mute => {}
    }
    let is_muted = decision == Decision::Mute;
    let (event, queuing) = match found {
        Some((event, _)) => {
            let sql = "UPDATE events SET event_type = ?2, is_unparsed = ?3 WHERE id = ?1";
            ledger.db.write(sql, (event, &new.event_type, is_unparsed))?;
            (event, if is_muted { Queuing::Mute } else { Queuing::Assign })
        }
        None if is_muted => (insert_event(ledger, new, is_unparsed, State::Waiting, None)?, Queuing::Mute),
        None => {
            let assignment = Assignment::of(ledger, &new.work)?;
            let (state, place) = assignment.state_and_place();
            let event = insert_event(ledger, new, is_unparsed, state, place)?;
            (event, Queuing::Enqueue(assignment))
        }
    };
    let stored_bytes = write_payload(ledger, event, &new.payload)?;
    let received = Received { at: ledger.now, payload_bytes: new.payload.len(), is_repost: found.is_some() };
    let ticket = queue(ledger, event, new, &received, queuing)?;
    retention::after_storing(ledger, stored_bytes)?;
    Ok(Acceptance::Accepted(ticket))
}

/// Begins the timeline of an event whose row and payload are stored, and queues its work.
pub(super) fn queue(
    ledger: &mut SqlLedger,
    event: EventId,
    new: &NewEvent,
    received: &Received,
    queuing: Queuing,
) -> StoreResult<Ticket> {
    let origin = &new.origin;
    let again = if received.is_repost { ", posted again" } else { "" };
    let detail = format!("{}, {} bytes{again}", new.event_type, received.payload_bytes);
    timeline::add_dated(ledger, event, received.at, Stage::Received.word(), &detail)?;
    if origin.kind == Kind::Webhook {
        timeline::add_rendering(ledger, event, &new.work)?;
    }
    let ticket = match queuing {
        Queuing::Mute => {
            mutes::count_event(ledger, origin)?;
            events::end(ledger, event, State::Muted, mutes::REASON)?;
            Ticket { event, next: Next::Muted }
        }
        Queuing::Enqueue(assignment) => events::enqueue(ledger, event, assignment, Past::None)?,
        Queuing::Assign => events::assign(ledger, event, &new.work)?,
    };
    if matches!(new.work, Work::End(State::Ignored, _)) {
        retention::cap_ignored(ledger, origin)?;
    }
    Ok(ticket)
}

/// Finds the event that came with this origin before. A copy never counts, whatever its id looks like.
fn find(ledger: &SqlLedger, origin: &Origin) -> StoreResult<Option<(EventId, State)>> {
    // A cron job's runs have its name as their route, and the job may have been renamed.
    let sql = "SELECT id, state FROM events
        WHERE delivery_id = ?1 AND (route = ?2 OR kind = 'cron') AND profile = ?3 AND kind = ?4 AND parent IS NULL";
    let Origin { kind, profile, route, delivery_id } = origin;
    let read = |row: &Row| Ok((row.get("id")?, row.parsed("state", State::from_word)?));
    let Some(candidates) = ledger.db.events_by_delivery_id(delivery_id)? else {
        return ledger.db.first(sql, (delivery_id, route, profile, kind.word()), read);
    };
    for event in candidates {
        let params = (delivery_id, route, profile, kind.word(), event);
        if let Some(found) = ledger.db.first(&format!("{sql} AND id = ?5"), params, read)? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

fn describe_earlier(
    ledger: &SqlLedger,
    origin: &Origin,
    found: Option<(EventId, State)>,
    work: Option<&Work>,
) -> StoreResult<Earlier> {
    let Some((event, state)) = found else {
        return Ok(if retention::was_trimmed(ledger, origin)? { Earlier::Trimmed } else { Earlier::None });
    };
    // Reading the whole event is costly, and the answer matters only when a group is joined.
    let was_rendered = matches!(work, Some(Work::Join { .. }))
        && !admission::is_duplicate(origin.kind, Earlier::Stored { state, was_rendered: false })
        && events::stored(&*ledger.db, event)?
            .is_some_and(|it| it.job.is_some() || it.last_message.is_some());
    Ok(Earlier::Stored { state, was_rendered })
}

fn insert_event(
    ledger: &mut SqlLedger,
    new: &NewEvent,
    is_unparsed: bool,
    state: State,
    place: Option<&Place>,
) -> StoreResult<EventId> {
    let Origin { kind, profile, route, delivery_id } = &new.origin;
    let (platform, chat, thread) = rows::place_columns(place);
    let sql = "INSERT INTO events
            (delivery_id, route, profile, kind, event_type, received_at, is_unparsed, state, platform, chat, thread)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)";
    let params: [&dyn ToValue; 11] = [
        delivery_id,
        route,
        profile,
        &kind.word(),
        &new.event_type,
        &ledger.now,
        &is_unparsed,
        &state.word(),
        &platform,
        &chat,
        &thread,
    ];
    let event = EventId(ledger.db.insert(sql, params)?);
    ledger.db.note_delivery_id(delivery_id, event);
    Ok(event)
}

/// Returns the bytes that the payload takes in the database.
fn write_payload(ledger: &SqlLedger, event: EventId, json: &str) -> StoreResult<usize> {
    let sql = "INSERT INTO payloads (event, json, lz4) VALUES (?1, ?2, ?3)
               ON CONFLICT (event) DO UPDATE SET json = excluded.json, lz4 = excluded.lz4";
    let compressed = ledger.db.compress_payload(json);
    let text = if compressed.is_some() { "" } else { json };
    ledger.db.write(sql, (event, text, &compressed))?;
    Ok(compressed.map_or(json.len(), |bytes| bytes.len()))
}
