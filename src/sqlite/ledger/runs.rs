//! Jobs that wait for the agent.

use hermes_actors::model::event::{Job, Kind, Queue, Stage, Work};
use hermes_actors::model::names::EventId;
use hermes_actors::model::session::Session;
use hermes_actors::model::tool::Trail;
use hermes_actors::ports::{Run, Ticket};
use jiff::Timestamp;
use rusqlite::Result;

use super::{SqliteLedger, events, origin};
use crate::sqlite::{Cached, Columns, to_json};

/// For a run that no other of its `thread_key` holds up.
const LOOK_AHEAD: usize = 32;

pub(super) fn add(ledger: &mut SqliteLedger, event: EventId, job: &Job) -> Result<Queue> {
    let queue = job.queue();
    ledger.db.run("INSERT OR REPLACE INTO jobs VALUES (?1, ?2)", (event.0, to_json(job)?))?;
    let sql = "INSERT INTO runs (event, queue, queued_at, thread_key) VALUES (?1, ?2, ?3, ?4)";
    ledger.db.run(sql, (event.0, to_json(&queue)?, ledger.micros(), job.thread_key()))?;
    ledger.count_open(1, 0);
    Ok(queue)
}

/// It seeks from one to the next, so that a long queue costs no more than a short one.
pub(super) fn queues(ledger: &SqliteLedger) -> Result<Vec<Queue>> {
    let sql = "WITH RECURSIVE found (queue) AS (
                   SELECT '' UNION ALL
                   SELECT (SELECT min(queue) FROM runs WHERE queue > found.queue) FROM found WHERE queue IS NOT NULL)
               SELECT queue FROM found WHERE EXISTS (SELECT 1 FROM runs WHERE queue = found.queue AND claimed = 0)";
    ledger.db.all(sql, [], |row| row.json("queue"))
}

pub(super) fn oldest(ledger: &SqliteLedger, queue: &Queue) -> Result<Option<EventId>> {
    Ok(ledger.db.value("SELECT min(event) FROM runs WHERE queue = ?1", [to_json(queue)?])?.map(EventId))
}

pub(super) fn has_one_of(ledger: &SqliteLedger, queue: &Queue, kind: Kind) -> Result<bool> {
    let sql = "SELECT true FROM runs JOIN events ON id = event WHERE queue = ?1 AND kind = ?2";
    Ok(ledger.db.value::<bool>(sql, (to_json(queue)?, kind.word()))?.is_some())
}

pub(super) fn claim(ledger: &SqliteLedger, queue: &Queue) -> Result<Option<Run>> {
    let sql = "SELECT events.*, queued_at, crashes, trail, json FROM runs JOIN events ON id = event JOIN jobs USING (event)
               WHERE runs.event = (
                   SELECT min(event) FROM (SELECT event, thread_key FROM runs WHERE queue = ?1 AND claimed = 0 ORDER BY event LIMIT ?2) next
                   WHERE next.thread_key IS NULL
                       OR NOT EXISTS (SELECT 1 FROM runs WHERE queue = ?1 AND claimed = 1 AND thread_key = next.thread_key))";
    let run = ledger.db.first(sql, (to_json(queue)?, LOOK_AHEAD), |row| {
        Ok(Run {
            event: EventId(row.get("id")?),
            origin: origin(row)?,
            job: row.json("json")?,
            queued_at: row.time("queued_at")?.unwrap_or_default(),
            crashes: row.get("crashes")?,
            trail: row.json("trail")?,
        })
    })?;
    if let Some(Run { event, .. }) = run {
        ledger.db.run("UPDATE runs SET claimed = 1 WHERE event = ?1", [event.0])?;
        ledger.db.run("UPDATE events SET state = 'running' WHERE id = ?1", [event.0])?;
    }
    Ok(run)
}

pub(super) fn release(ledger: &SqliteLedger, event: EventId, crashed: bool) -> Result<()> {
    if ledger
        .db
        .run("UPDATE runs SET claimed = 0, crashes = crashes + ?2 WHERE event = ?1", (event.0, crashed))?
        > 0
    {
        ledger.db.run("UPDATE events SET state = 'waiting' WHERE id = ?1", [event.0])?;
        ledger.step(
            event,
            Stage::Run.word(),
            if crashed { "cut short by a crash" } else { "put back for a shutdown" },
        )?;
    }
    Ok(())
}

pub(super) fn finish(ledger: &mut SqliteLedger, event: EventId, next: &Work) -> Result<Option<Ticket>> {
    if ledger.db.run("DELETE FROM runs WHERE event = ?1 AND claimed", [event.0])? == 0 {
        return Ok(None);
    }
    ledger.count_open(0, 1);
    events::assign(ledger, event, next).map(Some)
}

pub(super) fn save_trail(ledger: &SqliteLedger, event: EventId, trail: &Trail) -> Result<()> {
    ledger.db.run("UPDATE runs SET trail = ?2 WHERE event = ?1", (event.0, to_json(trail)?)).map(drop)
}

pub(super) fn keep_waiting(ledger: &SqliteLedger, session: &Session, trail: &Trail) -> Result<()> {
    let row = (to_json(session)?, ledger.micros(), to_json(trail)?);
    ledger.db.run("INSERT OR REPLACE INTO waiting VALUES (?1, ?2, ?3)", row).map(drop)
}

pub(super) fn take_waiting(
    ledger: &SqliteLedger,
    session: &Session,
    before: Timestamp,
) -> Result<Option<(Timestamp, Trail)>> {
    let sql = "DELETE FROM waiting WHERE session = ?1 AND since < ?2 RETURNING since, trail";
    ledger.db.first(sql, (to_json(session)?, before.as_microsecond()), |row| {
        Ok((row.time("since")?.unwrap_or_default(), row.json("trail")?))
    })
}
