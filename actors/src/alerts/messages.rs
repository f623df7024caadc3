//! Queues the messages that the gateway itself sends about an alert. Each is an event like any other.

use serde_json::json;

use crate::ledger::Transaction;
use crate::model::alert::{Alert, AlertRecipient, AlertTag};
use crate::model::event::{Class, Kind, Message, NewEvent, Origin, Work};
use crate::model::names::EventId;
use crate::model::oncall::Directory;
use crate::model::random::fresh_id;
use crate::model::route::target::{Readers, Recipient, SendOptions, Threading, share_pages};
use crate::ports::StoreResult;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Reminder,
    Escalation,
}

/// Returns each chat of the recipients, or why one has none. Each comes with what the timeline calls it.
pub(crate) fn look_up(
    recipients: &[AlertRecipient],
    directory: Directory,
) -> Vec<(String, Result<Recipient, String>)> {
    let (names, mut chats): (Vec<_>, Vec<_>) =
        recipients.iter().flat_map(|recipient| look_up_one(recipient, directory)).unzip();
    share_pages(&mut chats);
    names.into_iter().zip(chats).collect()
}

fn look_up_one(recipient: &AlertRecipient, directory: Directory) -> Vec<(String, Result<Recipient, String>)> {
    match recipient {
        AlertRecipient::Chat(recipient) => vec![(recipient.place.to_string(), Ok(recipient.clone()))],
        AlertRecipient::Unusable { label, why } => vec![(label.clone(), Err(why.clone()))],
        AlertRecipient::Responder { who, mirror } => {
            let person = directory.person(who).unwrap_or_else(|| who.to_string());
            let named = |resolved| match resolved {
                Ok(recipient @ Recipient { .. }) => {
                    (format!("{person} ({})", recipient.place), Ok(recipient))
                }
                Err((_, error)) => (person.clone(), Err(format!("{error}"))),
            };
            directory.recipients(who, *mirror).into_iter().map(named).collect()
        }
    }
}

pub(super) fn send(
    ledger: &mut Transaction,
    alert: &Alert,
    recipient: &Recipient,
    message: Message,
    purpose: Purpose,
) -> StoreResult<Option<EventId>> {
    let is_escalation = purpose == Purpose::Escalation;
    let options = SendOptions {
        may_ping: alert.plan().is_some_and(|plan| plan.may_ping),
        thread: alert.thread_key().map(|key| Threading {
            key,
            edits: false,
            is_last: false,
            is_of_alert: true,
        }),
        alert: Some(AlertTag { ids: vec![alert.id], ..AlertTag::default() }),
        footer: Some(alert.footer(alert.details.history.as_deref())),
        fallback: alert.plan().and_then(|plan| plan.fallback.clone()),
        is_urgent: is_escalation,
        ..SendOptions::default()
    };
    let mut work = recipient.alert(Message { manner: options.into(), ..message });
    if is_escalation && let Work::Send(outgoing) = &mut work {
        outgoing.class = Class::Page;
    }
    if recipient.readers != Readers::Program {
        ledger.link_alert_to_chat(alert.id, &recipient.place.chat)?;
    }
    enqueue(ledger, alert, Kind::Alert, if is_escalation { "escalation" } else { "reminder" }, work)
}

pub(crate) fn enqueue(
    ledger: &mut Transaction,
    alert: &Alert,
    kind: Kind,
    event_type: &str,
    work: Work,
) -> StoreResult<Option<EventId>> {
    let identity = &alert.identity;
    ledger.accept_and_wake(&NewEvent {
        origin: Origin {
            kind,
            profile: identity.profile.clone(),
            route: identity.route.clone(),
            // The first word is only for people who list the events.
            delivery_id: format!("{} {}", alert.id, fresh_id()),
        },
        event_type: event_type.into(),
        payload: json!({"alert": alert.id, "title": alert.title}).to_string(),
        work,
        rate_limit: None,
    })
}
