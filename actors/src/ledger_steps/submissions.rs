//! What follows from an event's acceptance, in the same transaction: its alert, copies, notices and wake-ups.

use crate::alerts::events as alert_events;
use crate::ledger::Transaction;
use crate::ledger_steps::copies::make_copies;
use crate::model::event::arrival::Submission;
use crate::model::event::{Origin, State, Work};
use crate::notices::{Notices, Outage};
use crate::ports::{Mute, Next, StoreResult, Ticket};
use crate::profile::Profiles;

const BACKLOG_IS_FULL: &str = "the backlog is at max_backlog and this route holds its share of it, so its senders \
    get 503. Routes that hold less are served.\n\nSee: hermes gateway status";

/// Has `accept` store the submission's own event, as its alert would have it, and then stores what follows. Returns
/// the event's ticket and then those of its copies, or nothing if the event was not taken.
pub(crate) fn store(
    ledger: &mut Transaction,
    notices: &Notices,
    profiles: &Profiles,
    submitted: &Submission,
    accept: impl FnOnce(&mut Transaction, &Submission) -> StoreResult<Option<Ticket>>,
) -> StoreResult<Vec<Ticket>> {
    let (changed, observation) = alert_events::prepare(ledger, profiles, submitted)?.unzip();
    let submission = changed.as_ref().unwrap_or(submitted);
    let Some(ticket) = accept(ledger, submission)? else { return Ok(Vec::new()) };
    let mut tickets = follow_up(ledger, notices, submission, &ticket)?;
    if let Some(observation) = observation.flatten() {
        observation.save(ledger, profiles, Some(ticket.event), &alert_events::audience_of(submitted))?;
    }
    tickets.insert(0, ticket);
    Ok(tickets)
}

/// `ticket` is that of the submission's own event. Returns the tickets of its copies.
fn follow_up(
    ledger: &mut Transaction,
    notices: &Notices,
    submission: &Submission,
    ticket: &Ticket,
) -> StoreResult<Vec<Ticket>> {
    let origin = &submission.event.origin;
    if let Some(payload) = &submission.scripted {
        ledger.keep_scripted(ticket.event, payload)?;
    }
    let is_muted = match &submission.event.work {
        Work::End(State::Dead, reason) => {
            notices.report_dead(ledger, ticket.event, origin, None, reason)?;
            // A dead letter is kept as one during a mute too, but its fallback is not told.
            !submission.copies.is_empty() && is_route_muted(ledger, origin)?
        }
        _ => matches!(ticket.next, Next::Muted),
    };
    let copies = if is_muted {
        Vec::new()
    } else {
        make_copies(ledger, notices, ticket.event, origin, &submission.copies)?
    };
    for ticket in [ticket].into_iter().chain(&copies) {
        ledger.wake_for(ticket);
    }
    Ok(copies)
}

pub(crate) fn report_full_backlog(
    ledger: &mut Transaction,
    notices: &Notices,
    refused: &Origin,
) -> StoreResult<()> {
    notices.report_failing(ledger, Outage::Backlog(refused), BACKLOG_IS_FULL)
}

fn is_route_muted(ledger: &mut Transaction, origin: &Origin) -> StoreResult<bool> {
    let now = ledger.now();
    let covers =
        |mute: &Mute| mute.route == origin.route && mute.profile == origin.profile && mute.until > now;
    Ok(ledger.mutes()?.iter().any(covers))
}
