//! Sends on the groups of `coalesce` whose wait is over.

use jiff::Timestamp;

use super::SchedulerDeps;
use crate::ledger::Transaction;
use crate::ledger_steps::copies::make_copies;
use crate::model::event::group::merged;
use crate::model::event::{State, Work};
use crate::notices::Notices;
use crate::ports::StoreResult;

/// Releases one group if one is due, and returns when the next is.
pub(super) async fn release_due(deps: &SchedulerDeps) -> Option<Timestamp> {
    let notices = deps.notices.clone();
    let release = deps.ledger.transact_with_retry(move |ledger| {
        release_one(ledger, &notices)?;
        ledger.next_group_due()
    });
    release.await
}

/// The group's newest event carries the text of them all. The others end as `coalesced`.
fn release_one(ledger: &mut Transaction, notices: &Notices) -> StoreResult<()> {
    let (events, members): (Vec<_>, Vec<_>) = ledger.take_due_group()?.into_iter().unzip();
    let Some((&newest, others)) = events.split_last() else { return Ok(()) };
    let Some((fanout, left_out)) = merged(&members) else { return Ok(()) };
    for (index, &event) in others.iter().enumerate() {
        let how =
            if left_out.contains(&index) { "counted, with no room for its text, in" } else { "part of" };
        ledger.advance(event, &Work::End(State::Coalesced, format!("{how} {newest}")))?;
    }
    let (ticket, origin) = ledger.advance(newest, &fanout.own)?;
    ledger.wake_for(&ticket);
    for copy in make_copies(ledger, notices, newest, &origin, &fanout.copies)? {
        ledger.wake_for(&copy);
    }
    Ok(())
}
