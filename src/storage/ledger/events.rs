//! A stored event, and the states that it passes through.

use hermes_actors::model::event::group::Waits;
use hermes_actors::model::event::{Origin, Outgoing, RunSpec, Stage, State, StepOutcome, Work};
use hermes_actors::model::message::place::Place;
use hermes_actors::model::names::EventId;
use hermes_actors::model::route::target::Fanout;
use hermes_actors::ports::{EventStore, Next, StoreError, StoreResult, StoredEvent, Ticket};

use super::outbox::Past;
use super::{
    SqlLedger, backlog, chats, copies, groups, outbox, retention, rows, runs, threads, timeline, word_lists,
};
use crate::storage::db::{Db, Sql, if_readable};

impl EventStore for SqlLedger {
    fn stored(&mut self, event: EventId) -> StoreResult<Option<StoredEvent>> {
        stored(&*self.db, event)
    }

    fn state_of(&mut self, event: EventId) -> StoreResult<Option<State>> {
        state(self, event)
    }

    fn reopen(&mut self, event: EventId, work: &Work) -> StoreResult<Option<Ticket>> {
        if state(self, event)?.is_none_or(State::is_open) {
            return Ok(None);
        }
        let how = if matches!(work, Work::Run(_)) { "through the model" } else { "without the model" };
        timeline::add(self, event, Stage::Replayed.word(), how)?;
        assign(self, event, work).map(Some)
    }

    fn copy(&mut self, event: EventId, label: &str, work: &Work) -> StoreResult<Option<Ticket>> {
        copies::make(self, event, label, work, copies::CopyKind::ForTarget)
    }

    fn served_targets(&mut self, event: EventId) -> StoreResult<Vec<String>> {
        copies::served_targets(self, event)
    }

    fn abandon(&mut self, event: EventId, reason: &str) -> StoreResult<bool> {
        let can_be_given_up =
            state(self, event)?.is_some_and(|state| state.is_open() || state == State::Dead);
        if can_be_given_up {
            withdraw(self, event, State::Dropped, reason)?;
        }
        Ok(can_be_given_up)
    }

    fn note(&mut self, event: EventId, stage: Stage, detail: &str) -> StoreResult<()> {
        timeline::add_if_kept(self, event, stage.word(), detail, None)
    }

    fn note_failure(&mut self, event: EventId, stage: Stage, detail: &str) -> StoreResult<()> {
        timeline::add_if_kept(self, event, stage.word(), detail, Some(StepOutcome::Failed))
    }

    fn keep_scripted(&mut self, event: EventId, payload: &str) -> StoreResult<()> {
        let sql = "INSERT INTO scripted (event, json) VALUES (?1, ?2)
                   ON CONFLICT (event) DO UPDATE SET json = excluded.json";
        self.db.write(sql, (event, payload))
    }

    fn scripted(&mut self, event: EventId) -> StoreResult<Option<String>> {
        self.db.value("SELECT json FROM scripted WHERE event = ?1", [event])
    }

    fn keep_whole_answer(&mut self, event: EventId, answer: &str) -> StoreResult<()> {
        // The event may have been dropped and removed while the model wrote.
        let sql = "INSERT INTO whole_answers (event, text) SELECT id, ?2 FROM events WHERE id = ?1
                   ON CONFLICT (event) DO UPDATE SET text = excluded.text";
        self.db.write(sql, (event, answer))?;
        retention::after_storing(self, answer.len())
    }

    fn link_to_cron_job(&mut self, event: EventId, job_id: &str) -> StoreResult<()> {
        self.db.write("UPDATE events SET cron_job = ?2 WHERE id = ?1", (event, job_id))
    }

    fn cron_job_of(&mut self, event: EventId) -> StoreResult<Option<String>> {
        self.db.value("SELECT cron_job FROM events WHERE id = ?1", [event])
    }
}

/// A `Work` that is ready to be queued. If a message's chat has moved, its place has the chat's new id.
pub(super) enum Assignment<'w> {
    Run(&'w RunSpec),
    Send(&'w Outgoing, Place),
    Join { key: &'w str, waits: Waits, then: &'w Fanout },
    End(State, &'w str),
}

impl<'w> Assignment<'w> {
    pub fn of(ledger: &SqlLedger, work: &'w Work) -> StoreResult<Self> {
        Ok(match work {
            Work::Run(job) => Self::Run(job),
            Work::Send(outgoing) => Self::Send(outgoing, chats::current_place(ledger, &outgoing.place)?),
            Work::Join { key, waits, then } => Self::Join { key, waits: *waits, then },
            Work::End(state, reason) => Self::End(*state, reason),
        })
    }

    /// Returns what the event's row is to say before `enqueue`.
    pub fn state_and_place(&self) -> (State, Option<&Place>) {
        match self {
            Self::Run(job) => (State::Waiting, job.place()),
            Self::Send(_, place) => (State::Sending, Some(place)),
            Self::Join { then, .. } => (State::Waiting, then.own.place()),
            // `enqueue` gives the event its final state, in the same transaction.
            Self::End(..) => (State::Waiting, None),
        }
    }
}

/// Queues an event's next piece of work, or ends the event.
pub(super) fn assign(ledger: &mut SqlLedger, event: EventId, work: &Work) -> StoreResult<Ticket> {
    word_lists::forget(ledger, event)?;
    let assignment = Assignment::of(ledger, work)?;
    if !matches!(work, Work::End(..)) {
        let (state, place) = assignment.state_and_place();
        let (platform, chat, thread) = rows::place_columns(place);
        let sql = "UPDATE events SET state = ?2, platform = ?3, chat = ?4, thread = ?5, finished_at = NULL
                   WHERE id = ?1";
        ledger.db.write(sql, (event, state.word(), platform, chat, thread))?;
    }
    enqueue(ledger, event, assignment, Past::Unknown)
}

/// Like `assign`, for an event whose row has the assignment's state and place already.
pub(super) fn enqueue(
    ledger: &mut SqlLedger,
    event: EventId,
    assignment: Assignment,
    past: Past,
) -> StoreResult<Ticket> {
    let next = match assignment {
        Assignment::Run(job) => {
            if let RunSpec::Cron(run) = job {
                ledger.link_to_cron_job(event, &run.task.id)?;
            }
            Next::Run(runs::add(ledger, event, job)?)
        }
        Assignment::Send(outgoing, place) => {
            outbox::add(ledger, event, outgoing, &place, past)?;
            Next::Send(place.chat)
        }
        Assignment::Join { key, waits, then } => {
            groups::join(ledger, event, key, waits, then)?;
            Next::Group
        }
        Assignment::End(state, reason) => {
            end(ledger, event, state, reason)?;
            Next::Nothing
        }
    };
    Ok(Ticket { event, next })
}

/// The event must exist.
pub(super) fn end(ledger: &SqlLedger, event: EventId, state: State, detail: &str) -> StoreResult<()> {
    set_final_state(ledger, event, state)?;
    timeline::add(ledger, event, state.word(), detail)
}

fn set_final_state(ledger: &SqlLedger, event: EventId, state: State) -> StoreResult<()> {
    // Retention goes by `finished_at`, and a dead letter stays until someone deals with it.
    let finished_at = (state != State::Dead).then_some(ledger.now);
    let sql = "UPDATE events SET state = ?2, finished_at = ?3 WHERE id = ?1";
    ledger.db.write(sql, (event, state.word(), finished_at))
}

/// Ends an event, and takes its work out of whatever queue holds it.
pub(super) fn withdraw(
    ledger: &mut SqlLedger,
    event: EventId,
    state: State,
    reason: &str,
) -> StoreResult<()> {
    let sql = "DELETE FROM outbox WHERE message IN (SELECT id FROM messages WHERE event = ?1)
               RETURNING in_flight OR repeat IS NOT DISTINCT FROM 'possible' AS may_have_arrived";
    let unsent: Vec<bool> = ledger.db.returning(sql, [event], |row| row.get("may_have_arrived"))?;
    if unsent.contains(&true) {
        mark_in_doubt(ledger, event)?;
    }
    runs::remove(ledger, event)?;
    // A muted route's edits need not be stopped, since all of its threads are deleted when the mute ends.
    if state != State::Muted {
        threads::stop_edits(ledger, event)?;
    }
    let held = ledger.db.run("DELETE FROM held WHERE event = ?1", [event])?;
    backlog::count(ledger, event, -(unsent.len() + held).cast_signed())?;
    set_final_state(ledger, event, state)?;
    timeline::add_if_kept(ledger, event, state.word(), reason, None)
}

/// Records that the chat may have had the event, so that a replay is marked as a possible duplicate.
pub(super) fn mark_in_doubt(ledger: &SqlLedger, event: EventId) -> StoreResult<()> {
    ledger.db.write("UPDATE events SET in_doubt = TRUE WHERE id = ?1", [event])
}

fn state(ledger: &SqlLedger, event: EventId) -> StoreResult<Option<State>> {
    ledger
        .db
        .first("SELECT state FROM events WHERE id = ?1", [event], |row| row.parsed("state", State::from_word))
}

pub(super) fn origin_of(ledger: &SqlLedger, event: EventId) -> StoreResult<Origin> {
    ledger.db.one("SELECT kind, profile, route, delivery_id FROM events WHERE id = ?1", [event], rows::origin)
}

pub fn stored(db: &dyn Db, event: EventId) -> StoreResult<Option<StoredEvent>> {
    let damaged = || {
        StoreError::permanent(format!(
            "{}: the stored payload of {event} is damaged. A backup may hold it",
            db.name()
        ))
    };
    let sql = "SELECT events.*, payload_texts.json AS payload, jobs.json AS job
        FROM events JOIN payload_texts ON payload_texts.event = id LEFT JOIN jobs ON jobs.event = id WHERE id = ?1";
    let found = db.first(sql, [event], |row| {
        Ok(StoredEvent {
            origin: rows::origin(row)?,
            event_type: row.get("event_type")?,
            state: row.parsed("state", State::from_word)?,
            payload: row.get::<Option<String>>("payload")?.ok_or_else(damaged)?,
            copy_for: row.get("copy_for")?,
            is_unparsed: row.get("is_unparsed")?,
            is_follow_up: row.get("is_follow_up")?,
            job: if_readable(row.json("job"))?.flatten(),
            last_message: None,
        })
    })?;
    let Some(found) = found else { return Ok(None) };
    Ok(Some(StoredEvent { last_message: last_message(db, event)?, ..found }))
}

/// A message that was set aside is not read again, since its page may be damaged. Nor is any before it.
pub fn last_message(db: &dyn Db, event: EventId) -> StoreResult<Option<Outgoing>> {
    let sql = "SELECT profile, platform, chat, messages.thread, class, mirror, json
        FROM events /*+ CROSS */ JOIN messages ON event = events.id AND messages.id > coalesce(unreadable_message, 0)
        WHERE events.id = ?1 ORDER BY messages.id DESC";
    Ok(if_readable(db.first(sql, [event], rows::outgoing))?.flatten())
}
