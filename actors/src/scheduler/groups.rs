//! Sends on the groups of `coalesce` whose wait is over.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::SchedulerDeps;
use crate::ledger::Transaction;
use crate::ledger_steps::copies::make_copies;
use crate::model::alert::AlertState;
use crate::model::event::group::merged;
use crate::model::event::{RunSpec, State, Work};
use crate::model::route::target::Fanout;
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
    let Some((mut fanout, left_out)) = merged(&members) else { return Ok(()) };
    mention_resolved_alerts(ledger, &members, &mut fanout)?;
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

/// An alert's resolve may have gone ahead in another group, if the route's rules sent it to other targets. A message
/// about one alert is corrected once it is sent, but one about several is not.
fn mention_resolved_alerts(
    ledger: &mut Transaction,
    members: &[Fanout],
    merged: &mut Fanout,
) -> StoreResult<()> {
    let works = members.iter().flat_map(Fanout::all_works);
    let mut is_said_to_fire = BTreeMap::new();
    for tag in works.filter_map(Work::send_options).filter_map(|options| options.alert.as_ref()) {
        is_said_to_fire.extend(tag.ids.iter().map(|&id| (id, !tag.is_resolution)));
    }
    if is_said_to_fire.len() < 2 {
        return Ok(());
    }
    let mut resolved = Vec::new();
    for (id, _) in is_said_to_fire.iter().filter(|(_, is_firing)| **is_firing) {
        if ledger.alert_state(*id)? == Some(AlertState::Resolved) {
            resolved.push(id.to_string());
        }
    }
    if resolved.is_empty() {
        return Ok(());
    }
    let line = format!("Resolved meanwhile: {}", resolved.join(", "));
    for work in merged.works() {
        match work {
            Work::Send(outgoing) if outgoing.message.manner.alert.is_some() => {
                outgoing.message = outgoing.message.clone().above(&line);
            }
            Work::Run(RunSpec::Agent(job)) if job.manner.alert.is_some() => {
                let earlier = job.manner.footer.take();
                job.manner.footer = Some(earlier.map_or(line.clone(), |footer| format!("{footer}\n{line}")));
            }
            _ => {}
        }
    }
    Ok(())
}
