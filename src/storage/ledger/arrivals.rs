//! The leader's end of the table `arrivals`, which only PostgreSQL has. `postgres::arrivals` fills it.

use hermes_actors::model::event::arrival::Submission;
use hermes_actors::model::event::{NewEvent, State, admission};
use hermes_actors::ports::{
    Acceptance, AdmissionStore, ArrivalKind, QueuedArrival, SetAside, StoreResult, Ticket,
};

use super::intake::{self, LimitCheck, Queuing, Received};
use super::{SqlLedger, events, mutes, retention};
use crate::storage::db::{Db, Row, Sql};

/// Lanes and runs wait while these are admitted, since all share one transaction.
const ADMITTED_AT_ONCE: usize = 64;
const BYTES_AT_ONCE: usize = 2 << 20;

impl AdmissionStore for SqlLedger {
    fn waiting_arrivals(&mut self) -> StoreResult<Vec<QueuedArrival>> {
        // It seeks from one share to the next, and takes the first of each share before the second of any.
        let sql = format!(
            "WITH RECURSIVE shares AS (
                 SELECT min(share) AS share FROM arrivals WHERE share >= ''
                 UNION ALL SELECT (SELECT min(share) FROM arrivals WHERE share > shares.share) FROM shares
                 WHERE share IS NOT NULL),
             heads AS (
                 SELECT id, bytes, row_number() OVER (PARTITION BY shares.share ORDER BY id) AS turn FROM shares,
                 LATERAL (SELECT id, bytes FROM arrivals WHERE share = shares.share ORDER BY id LIMIT {ADMITTED_AT_ONCE}) AS head),
             chosen AS (
                 SELECT id, sum(bytes) OVER (ORDER BY turn, id) - bytes AS bytes_before FROM heads
                 ORDER BY turn, id LIMIT {ADMITTED_AT_ONCE})
             SELECT arrival.*, (SELECT state FROM events WHERE id = arrival.event) AS event_state
             FROM chosen, LATERAL (SELECT * FROM arrivals WHERE id = chosen.id LIMIT 1) AS arrival
             WHERE bytes_before < {BYTES_AT_ONCE} ORDER BY chosen.id"
        );
        self.db.list(&sql, (), ADMITTED_AT_ONCE, read)
    }

    fn admit(&mut self, queued: &QueuedArrival, submission: &Submission) -> StoreResult<Option<Ticket>> {
        let new = &submission.event;
        match (&queued.kind, queued.event) {
            (ArrivalKind::New, Some(event)) => {
                let is_muted = admission::can_be_muted(new) && mutes::is_muted(self, &new.origin)?;
                // The event's row was written earlier, and a restore may have put it in doubt since.
                let queuing = if is_muted { Queuing::Mute } else { Queuing::Assign };
                let received =
                    Received { at: queued.at, payload_bytes: queued.payload_bytes, is_repost: false };
                let ticket = intake::queue(self, event, new, &received, queuing)?;
                retention::after_storing(self, queued.payload_bytes)?;
                Ok(Some(ticket))
            }
            (ArrivalKind::Repost(payload), _) => {
                let new = NewEvent { payload: payload.clone(), ..new.clone() };
                match intake::admit(self, &new, submission.is_unparsed, LimitCheck::WereApplied)? {
                    Acceptance::Accepted(ticket) => Ok(Some(ticket)),
                    _ => Ok(None),
                }
            }
            _ => Ok(None),
        }
    }

    fn give_up_arrival(&mut self, queued: &QueuedArrival, cause: &str) -> StoreResult<Option<SetAside>> {
        let reason =
            format!("row {} of the table arrivals cannot be used ({cause}), so it was set aside", queued.id);
        let Some(event) = queued.event.filter(|_| queued.kind != ArrivalKind::NothingToQueue) else {
            tracing::warn!("{reason}");
            return Ok(None);
        };
        events::withdraw(self, event, State::Dead, &reason)?;
        Ok(Some(SetAside { event, reason }))
    }

    fn remove_arrival(&mut self, queued: &QueuedArrival) -> StoreResult<()> {
        self.db.write("DELETE FROM arrivals WHERE id = ?1", [queued.id])
    }
}

/// Returns the next few arrivals in the order in which they came, for an export, which removes none.
pub(in crate::storage) fn arrivals_after(db: &dyn Db, id: i64) -> StoreResult<Vec<QueuedArrival>> {
    let sql = format!(
        "SELECT arrival.*, (SELECT state FROM events WHERE id = arrival.event) AS event_state
         FROM (SELECT *, sum(bytes) OVER (ORDER BY id) - bytes AS bytes_before
               FROM (SELECT * FROM arrivals WHERE id > ?1 ORDER BY id LIMIT {ADMITTED_AT_ONCE}) AS page) AS arrival
         WHERE bytes_before < {BYTES_AT_ONCE} ORDER BY id"
    );
    db.list(&sql, [id], ADMITTED_AT_ONCE, read)
}

fn read(row: &Row) -> StoreResult<QueuedArrival> {
    let event_state = row.parsed("event_state", |word| Some(State::from_word(word)))?;
    let kind = match row.get("reposted_payload")? {
        Some(payload) => ArrivalKind::Repost(payload),
        None if event_state == Some(State::Waiting) => ArrivalKind::New,
        None => ArrivalKind::NothingToQueue,
    };
    Ok(QueuedArrival {
        id: row.get("id")?,
        event: row.get("event")?,
        kind,
        at: row.time("at")?.unwrap_or_default(),
        payload_bytes: row.get("payload_bytes").unwrap_or(0),
        contents: row.json("json").map_err(|error| error.message),
    })
}
