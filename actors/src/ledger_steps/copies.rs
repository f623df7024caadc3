//! An event with several targets goes to the first itself, and to each further one as a copy.

use crate::ledger::Transaction;
use crate::ledger_steps::investigations;
use crate::model::event::{Origin, State, Work};
use crate::model::message::place::Chat;
use crate::model::names::EventId;
use crate::model::route::target::SendOptions;
use crate::notices::Notices;
use crate::ports::{StoreResult, Ticket};

/// `copies` has the label of each further target, and its work. The caller has to wake the tickets.
pub(crate) fn make_copies(
    ledger: &mut Transaction,
    notices: &Notices,
    event: EventId,
    origin: &Origin,
    copies: &[(String, Work)],
) -> StoreResult<Vec<Ticket>> {
    let mut tickets = Vec::new();
    for (label, work) in copies {
        let made = match work.investigation() {
            Some(job) => investigations::queue(ledger, event, origin, job.clone())?,
            None if work.send_options().is_some_and(SendOptions::is_follow_up) => {
                ledger.add_follow_up(event, label, work)?
            }
            None => ledger.copy(event, label, work)?,
        };
        let Some(ticket) = made else { continue };
        if let Work::End(State::Dead, reason) = work {
            // The target has no chat, so its label stands for one in the outage.
            let chat = Chat { profile: origin.profile.clone(), platform: label.clone(), id: String::new() };
            notices.report_dead(ledger, ticket.event, origin, Some(&chat), reason)?;
        }
        tickets.push(ticket);
    }
    Ok(tickets)
}
