//! Adds steps to an event's timeline. A step's `stage` is the word of a `Stage`, or of the `State` that the event reached.

use std::sync::LazyLock;

use hermes_actors::model::event::{RunSpec, Stage, StepOutcome, Work};
use hermes_actors::model::names::EventId;
use hermes_actors::ports::StoreResult;
use jiff::Timestamp;

use super::{SqlLedger, word_lists};
use crate::storage::db::Sql;

const NEXT_NUMBER: &str = "coalesce((SELECT max(number) FROM steps WHERE event = ?1), 0) + 1";

/// The event must exist. This is quicker than `add_if_kept`, and most steps follow a write to their event.
pub(super) fn add(ledger: &SqlLedger, event: EventId, stage: &str, detail: &str) -> StoreResult<()> {
    add_dated(ledger, event, ledger.now, stage, detail)
}

pub(super) fn add_dated(
    ledger: &SqlLedger,
    event: EventId,
    at: Timestamp,
    stage: &str,
    detail: &str,
) -> StoreResult<()> {
    static SQL: LazyLock<String> = LazyLock::new(|| {
        format!("INSERT INTO steps (event, number, at, stage, detail) VALUES (?1, {NEXT_NUMBER}, ?2, ?3, ?4)")
    });
    word_lists::forget(ledger, event)?;
    ledger.db.write(&SQL, (event, at, stage, detail))
}

/// Does nothing if retention has removed the event.
pub(super) fn add_if_kept(
    ledger: &SqlLedger,
    event: EventId,
    stage: &str,
    detail: &str,
    outcome: Option<StepOutcome>,
) -> StoreResult<()> {
    let sql = format!(
        "INSERT INTO steps (event, number, at, stage, detail, outcome)
         SELECT id, {NEXT_NUMBER}, ?2, ?3, ?4, ?5 FROM events WHERE id = ?1"
    );
    word_lists::forget(ledger, event)?;
    ledger.db.write(&sql, (event, ledger.now, stage, detail, outcome.map(StepOutcome::word)))
}

/// Says how long the prompt or the message came out.
pub(super) fn add_rendering(ledger: &SqlLedger, event: EventId, work: &Work) -> StoreResult<()> {
    let detail = match work {
        Work::Run(RunSpec::Agent(job)) => format!("a prompt of {} characters", job.prompt.chars().count()),
        Work::Send(outgoing) => format!("a message of {} characters", outgoing.message.text.chars().count()),
        _ => return Ok(()),
    };
    add(ledger, event, Stage::Rendered.word(), &detail)
}
