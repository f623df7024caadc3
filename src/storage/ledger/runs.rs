//! Runs that wait for the agent. What a run is to do stays in `jobs`, and its place in a queue is in `runs`.

use hermes_actors::model::agent::tool::Checkpoint;
use hermes_actors::model::event::{Kind, Queue, RunSpec, Stage, Work};
use hermes_actors::model::message::settlement::threads_ended_by;
use hermes_actors::model::names::EventId;
use hermes_actors::model::session::Session;
use hermes_actors::ports::{ApprovalRequest, EventStore, QueuedRow, Run, RunStore, StoreResult, Ticket};
use jiff::Timestamp;

use super::{SqlLedger, backlog, events, rows, threads};
use crate::storage::db::{Sql, blaming, if_readable, to_json};

/// The event whose run is next in the queue `?1`. The flags are compared, and not negated, so that the index is used.
pub(super) const NEXT_IN_QUEUE: &str =
    "SELECT min(event) FROM runs WHERE queue = ?1 AND claimed = FALSE AND is_behind = FALSE";

impl RunStore for SqlLedger {
    /// It seeks from one queue to the next, so that a long queue costs no more than a short one.
    fn queues(&mut self) -> StoreResult<Vec<Queue>> {
        let sql = "SELECT queue, (SELECT event FROM runs WHERE queue = next.queue AND claimed = FALSE LIMIT 1) AS event
                   FROM (SELECT min(queue) AS queue FROM runs WHERE queue > ?1) AS next WHERE queue IS NOT NULL";
        let mut queues = Vec::new();
        let mut last = String::new();
        loop {
            let next = self.db.first(sql, [&last], |row| {
                if let Some(unclaimed) = row.get("event")? {
                    queues.push(blaming(QueuedRow::Run(unclaimed), row.json("queue"))?);
                }
                row.get("queue")
            })?;
            match next {
                Some(next) => last = next,
                None => return Ok(queues),
            }
        }
    }

    fn oldest_run(&mut self, queue: &Queue) -> StoreResult<Option<EventId>> {
        self.db.value("SELECT min(event) FROM runs WHERE queue = ?1", [to_json(queue)?])
    }

    fn has_run_of(&mut self, queue: &Queue, kind: Kind) -> StoreResult<bool> {
        let sql = "SELECT 1 FROM runs JOIN events ON id = event WHERE queue = ?1 AND kind = ?2";
        self.db.exists(sql, (to_json(queue)?, kind.word()))
    }

    fn next_run(&mut self, queue: &Queue) -> StoreResult<Option<Run>> {
        let Some(event) = self.db.value(NEXT_IN_QUEUE, [to_json(queue)?])? else { return Ok(None) };
        let sql = "SELECT kind, profile, route, delivery_id, queued_at, crashes, trail, json
                   FROM runs JOIN events ON id = runs.event JOIN jobs ON jobs.event = runs.event WHERE runs.event = ?1";
        let run = self.db.one(sql, [event], |row| {
            Ok(Run {
                event,
                origin: rows::origin(row)?,
                job: row.json("json")?,
                queued_at: row.time("queued_at")?.unwrap_or_default(),
                crashes: row.get("crashes")?,
                trail: row.json("trail")?,
            })
        });
        blaming(QueuedRow::Run(event), run).map(Some)
    }

    fn claim_run(&mut self, queue: &Queue) -> StoreResult<Option<Run>> {
        let run = self.next_run(queue)?;
        if let Some(Run { event, .. }) = run {
            self.db.write("UPDATE runs SET claimed = TRUE WHERE event = ?1", [event])?;
            self.db.write("UPDATE events SET state = 'running' WHERE id = ?1", [event])?;
        }
        Ok(run)
    }

    fn release_run(&mut self, event: EventId, crashed: bool) -> StoreResult<()> {
        let sql = "UPDATE runs SET claimed = FALSE, crashes = crashes + ?2 WHERE event = ?1";
        if self.db.run(sql, (event, u32::from(crashed)))? == 0 {
            return Ok(());
        }
        self.db.write("UPDATE events SET state = 'waiting' WHERE id = ?1", [event])?;
        self.note(event, Stage::Run, if crashed { "cut short by a crash" } else { "put back for a shutdown" })
    }

    fn save_checkpoint(&mut self, event: EventId, checkpoint: &Checkpoint) -> StoreResult<()> {
        self.db.write("UPDATE runs SET trail = ?2 WHERE event = ?1", (event, to_json(checkpoint)?))
    }

    fn finish_run(&mut self, event: EventId, next: &Work) -> StoreResult<Option<Ticket>> {
        if !self.db.exists("SELECT 1 FROM runs WHERE event = ?1 AND claimed", [event])? {
            return Ok(None);
        }
        remove(self, event)?;
        if matches!(next, Work::End(..)) {
            end_threads(self, event)?;
        }
        events::assign(self, event, next).map(Some)
    }

    fn save_pending_approval(&mut self, session: &Session, checkpoint: &Checkpoint) -> StoreResult<()> {
        let sql = "INSERT INTO waiting (session, since, trail) VALUES (?1, ?2, ?3)
                   ON CONFLICT (session) DO UPDATE SET since = excluded.since, trail = excluded.trail";
        self.db.write(sql, (to_json(session)?, self.now, to_json(checkpoint)?))
    }

    fn approval_request(&mut self, session: &Session) -> StoreResult<Option<ApprovalRequest>> {
        let sql = "SELECT trail FROM waiting WHERE session = ?1";
        let pending =
            self.db.first(sql, [to_json(session)?], |row| if_readable(row.json::<Checkpoint>("trail")))?;
        let Some(event) = pending.flatten().and_then(|it| it.approval_request) else { return Ok(None) };
        let sql = "SELECT state = 'dead' OR EXISTS (
                SELECT 1 FROM messages JOIN outbox ON message = messages.id WHERE event = ?1 AND NOT in_flight)
            FROM events WHERE id = ?1";
        Ok(Some(ApprovalRequest { event, is_unsent: self.db.value(sql, [event])?.unwrap_or(false) }))
    }

    fn take_pending_approval(
        &mut self,
        session: &Session,
        before: Timestamp,
    ) -> StoreResult<Option<(Timestamp, Checkpoint)>> {
        let sql = "DELETE FROM waiting WHERE session = ?1 AND since < ?2 RETURNING since, trail";
        let mut taken = self.db.returning(sql, (to_json(session)?, before), |row| {
            // An approval that cannot be read lapses, and the person asks again.
            Ok(row.time("since")?.zip(if_readable(row.json("trail"))?))
        })?;
        Ok(taken.pop().flatten())
    }
}

pub(super) fn add(ledger: &mut SqlLedger, event: EventId, job: &RunSpec) -> StoreResult<Queue> {
    let sql = "INSERT INTO jobs (event, json) VALUES (?1, ?2) ON CONFLICT (event) DO UPDATE SET json = excluded.json";
    ledger.db.write(sql, (event, to_json(job)?))?;
    let queue = job.queue();
    let sql = "INSERT INTO runs (event, queue, queued_at, thread_key, is_behind)
               VALUES (?1, ?2, ?3, ?4, EXISTS (SELECT 1 FROM runs WHERE queue = ?2 AND thread_key = ?4))";
    ledger.db.write(sql, (event, to_json(&queue)?, ledger.now, job.thread_key()))?;
    backlog::count(ledger, event, 1)?;
    Ok(queue)
}

/// Removes an event's run, if it has one, and lets the next run with its `thread_key` go.
pub(super) fn remove(ledger: &mut SqlLedger, event: EventId) -> StoreResult<()> {
    let sql = "UPDATE runs SET is_behind = FALSE WHERE event = (
        SELECT next.event FROM runs AS own JOIN runs AS next /*+ INDEXED BY runs_by_thread */ USING (queue, thread_key)
        WHERE own.event = ?1 AND NOT own.is_behind AND next.event != ?1 ORDER BY next.event LIMIT 1)";
    ledger.db.write(sql, [event])?;
    let removed = ledger.db.run("DELETE FROM runs WHERE event = ?1", [event])?;
    backlog::count(ledger, event, -removed.cast_signed())
}

/// A run that ends with no message still ends the threads that its message would have ended.
fn end_threads(ledger: &SqlLedger, event: EventId) -> StoreResult<()> {
    let job = ledger.db.first("SELECT json FROM jobs WHERE event = ?1", [event], |row| row.json("json"));
    let Some(RunSpec::Agent(job)) = if_readable(job)?.flatten() else { return Ok(()) };
    let origin = events::origin_of(ledger, event)?;
    for recipient in job.recipients() {
        for key in threads_ended_by(&job.manner) {
            threads::end(ledger, &origin, &recipient.place, key)?;
        }
    }
    Ok(())
}
