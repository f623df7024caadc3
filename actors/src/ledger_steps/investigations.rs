//! What the ledger does for an investigation: queues it within its route's limit, reads what lies around its alert,
//! and records how it ended. The run itself is in `runner::investigation`.

use crate::alerts::saving;
use crate::ledger::Transaction;
use crate::model::agent::finding::Surroundings;
use crate::model::agent::investigation::{Investigation, LABEL, LIMIT_PERIOD};
use crate::model::alert::{
    Alert, AlertChange, AlertEntry, AlertId, AlertSource, AlertState, InvestigationProgress, RepostReason,
};
use crate::model::event::{Class, Origin, Outgoing, RunSpec, Stage, Work};
use crate::model::message::place::Chat;
use crate::model::names::EventId;
use crate::model::route::target::{Readers, Recipient};
use crate::model::session::recall::MirrorSource;
use crate::model::time::before;
use crate::ports::{AlertScope, StoreResult, Ticket};

const EARLIER_SHOWN: usize = 5;
const OPEN_SHOWN: usize = 20;
/// Of each open state, this many of a chat's newest alerts are looked at.
const OPEN_READ: usize = 50;

/// What became of an investigation, for the records of its alert and its event.
#[derive(Clone)]
pub(crate) enum InvestigationEnd {
    Finding(String),
    /// The text says why there is no finding.
    NoFinding(String),
}

/// `event` told of the alert. The caller has to wake the ticket.
pub(crate) fn queue(
    ledger: &mut Transaction,
    event: EventId,
    origin: &Origin,
    job: Investigation,
) -> StoreResult<Option<Ticket>> {
    let since = before(ledger.now(), LIMIT_PERIOD);
    let work = if ledger.try_count_investigation(origin, since, job.limit)? {
        let source = MirrorSource { event: event.0, delivery_id: origin.delivery_id.clone() };
        Work::Run(RunSpec::Investigation(Investigation { event: Some(source), ..job }.into()))
    } else {
        ledger.note(
            event,
            Stage::Run,
            &format!("the investigation was passed over: {}", job.why_passed_over()),
        )?;
        job.pass_over()
    };
    ledger.add_follow_up(event, LABEL, &work)
}

/// The alert has just been posted again, by `reminders`. If a mute or quiet hours have kept it from having its
/// investigation, this queues that. The caller has to save the alert.
pub(crate) fn queue_owed(
    ledger: &mut Transaction,
    alert: &mut Alert,
    reason: RepostReason,
    reminders: &[EventId],
) -> StoreResult<()> {
    let Some(open) = &mut alert.details.open else { return Ok(()) };
    if open.investigation == InvestigationProgress::Queued && reason != RepostReason::MuteEnded {
        return Ok(());
    }
    let Some((event, mut job)) = open.owed_investigation.clone() else { return Ok(()) };
    let Some(stored) = ledger.stored(event)? else { return Ok(()) };
    // The shift may have changed meanwhile, so the finding goes where the reminders go.
    job.recipients.clear();
    for &reminder in reminders {
        let Some(Outgoing { place, class, mirror, .. }) =
            ledger.stored(reminder)?.and_then(|it| it.last_message)
        else {
            continue;
        };
        let readers = if class == Class::Page { Readers::Responder } else { Readers::People };
        job.replies_elsewhere.push((place.clone(), reminder));
        job.recipients.push(Recipient { mirror, readers, ..Recipient::of_notices(place) });
    }
    if !job.recipients.is_empty()
        && let Some(ticket) = queue(ledger, event, &stored.origin, job)?
    {
        open.investigation = InvestigationProgress::Queued;
        ledger.wake_for(&ticket);
    }
    Ok(())
}

/// Returns `None` if all the investigation's alerts have been resolved, and no person has asked for it.
pub(crate) fn surroundings(
    ledger: &mut Transaction,
    job: &Investigation,
) -> StoreResult<Option<Surroundings>> {
    let mut own = Vec::new();
    for &id in &job.alerts {
        own.extend(ledger.alert(id)?);
    }
    if job.asked_in.is_none() && !own.is_empty() && !own.iter().any(Alert::is_open) {
        return Ok(None);
    }
    let mut around = Surroundings::default();
    // Whoever is paged may know the history of that alert, also from the weeks when others were on call.
    let rooms = job.recipients.iter().filter(|recipient| recipient.readers != Readers::Responder);
    let rooms: Vec<_> = rooms.map(|recipient| &recipient.place.chat).collect();
    if let Some(newest) = own.last() {
        for alert in ledger.earlier_alerts(newest, EARLIER_SHOWN)? {
            if is_in_all(ledger, alert.id, &rooms)? {
                around.earlier.push(alert);
            }
        }
    }
    let chats: Vec<_> = job.recipients.iter().map(|recipient| &recipient.place.chat).collect();
    let Some((&first, others)) = chats.split_first() else { return Ok(Some(around)) };
    for &state in AlertState::OPEN {
        for alert in ledger.list_alerts(&AlertScope::Chat(first.clone()), state, OPEN_READ)? {
            let is_other = !job.alerts.contains(&alert.id) && alert.identity.source != AlertSource::Test;
            if is_other && !around.has_more_open && is_in_all(ledger, alert.id, others)? {
                around.has_more_open = around.also_open.len() == OPEN_SHOWN;
                around.also_open.push(alert);
            }
        }
    }
    around.also_open.truncate(OPEN_SHOWN);
    Ok(Some(around))
}

fn is_in_all(ledger: &mut Transaction, alert: AlertId, chats: &[&Chat]) -> StoreResult<bool> {
    for chat in chats {
        if !ledger.is_alert_in_chat(alert, chat)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// `run` is the investigation's own event.
pub(crate) fn record_end(
    ledger: &mut Transaction,
    run: EventId,
    job: &Investigation,
    end: &InvestigationEnd,
) -> StoreResult<()> {
    let entry = match end {
        InvestigationEnd::Finding(text) => Some(AlertEntry {
            event: Some(run),
            ..AlertEntry::new(ledger.now(), AlertChange::Investigated, text)
        }),
        InvestigationEnd::NoFinding(why) => {
            if let Some(source) = &job.event {
                ledger.note(
                    source.id(),
                    Stage::Run,
                    &format!("the investigation {run} has no finding: {why}"),
                )?;
            }
            None
        }
    };
    for &id in &job.alerts {
        let Some(mut alert) = ledger.alert(id)? else { continue };
        if let Some(open) = alert.details.open.as_mut().filter(|_| job.asked_in.is_none()) {
            open.investigation = InvestigationProgress::Ended;
            open.owed_investigation = None;
        }
        saving::save(ledger, &mut alert, entry.as_slice())?;
    }
    Ok(())
}
