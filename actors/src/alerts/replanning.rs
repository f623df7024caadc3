//! Brings an open alert's plan up to date with its route, which may have changed since the alert's last event.

use std::collections::HashMap;

use serde_json::Value;

use crate::ledger::Transaction;
use crate::model::alert::{Alert, AlertPlan, AlertSource};
use crate::model::event::request::Headers;
use crate::model::oncall::Directory;
use crate::model::route::Route;
use crate::model::route::filter::{Filter, Subject};
use crate::model::route::template::Scope;
use crate::ports::StoreResult;

/// `route` is `None` if it is gone.
pub(super) fn refresh(
    ledger: &mut Transaction,
    alert: &mut Alert,
    route: Option<&Route>,
    directory: Directory,
) -> StoreResult<()> {
    let source = alert.identity.source;
    let Some(open) = &mut alert.details.open else { return Ok(()) };
    match route.filter(|route| route.enabled && route.tracks_alerts()) {
        _ if source == AlertSource::Silence => {}
        // No sender can resolve the alert any more. But the route may be gone by mistake, so each step still runs once.
        None => open.plan.steps.iter_mut().for_each(|step| step.repeat = None),
        Some(route) if source == AlertSource::Sender && can_judge_again(route) => {
            let Some(event) = open.last_event else { return Ok(()) };
            // A damaged payload must not stop the alert's timers.
            let stored = match ledger.stored(event) {
                Err(error) if !error.is_transient() => None,
                stored => stored?,
            };
            let Some(stored) = stored else { return Ok(()) };
            let json = ledger.scripted(event)?.unwrap_or(stored.payload);
            let Ok(payload) = serde_json::from_str(&json) else { return Ok(()) };
            if let Some(plan) = plan_for(route, &stored.event_type, &payload, directory) {
                open.plan = AlertPlan { message: open.plan.message.take(), ..plan };
            }
        }
        Some(_) => {}
    }
    Ok(())
}

/// An event's headers are not stored, and a regex or a file would hold up the ledger.
fn can_judge_again(route: &Route) -> bool {
    let needs_more =
        |filter: &Filter| filter.may_be_slow() || filter.fields().any(|it| it.starts_with("headers."));
    !route.routing_filters().any(needs_more)
}

/// Returns `None` if the route would no longer take the event for a firing alert that someone is to hear of.
fn plan_for(route: &Route, event_type: &str, payload: &Value, directory: Directory) -> Option<AlertPlan> {
    let subject = Subject { event_type, headers: &Headers::default(), payload, lists: &HashMap::new() };
    let routing = route.routing(&subject);
    let event =
        route.alert_event(&routing, None, Scope { route: &route.name, event_type, payload }, directory)?;
    (!event.is_resolved && !routing.rules.is_empty()).then_some(event.plan)
}
