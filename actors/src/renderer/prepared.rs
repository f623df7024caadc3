//! A webhook's event once it has been rendered, and how each outcome is stored.

use super::commit::{commit, unstored};
use super::dead_letter::FallbackCopy;
use super::turns::Turn;
use super::{RendererDeps, RouteInput};
use crate::alerts::events::hold_outdated;
use crate::ingress::{Check, Progress, Verdict};
use crate::model::alert::AlertEvent;
use crate::model::event::arrival::Submission;
use crate::model::event::{NewEvent, Origin, State, Work};
use crate::model::route::Route;
use crate::model::route::target::Fanout;
use crate::ports::Reception;

const OUTDATED: &str = "it took long to render, and a later event has changed its alert meanwhile";

/// What an event comes to.
pub(super) enum Rendered {
    Duplicate,
    Work {
        fanout: Box<Fanout>,
        alert: Option<Box<AlertEvent>>,
    },
    Ignored {
        by: Check,
        reason: String,
        resolution: Option<Box<AlertEvent>>,
    },
    /// An alert changes all the same, so that its escalation still reaches someone, or ends.
    Dead {
        reason: String,
        progress: Progress,
        copy: Box<FallbackCopy>,
        alert: Option<Box<AlertEvent>>,
    },
}

/// An event that is ready to be stored.
pub(super) struct Prepared {
    pub input: RouteInput,
    pub origin: Origin,
    pub json: String,
    pub rendered: Rendered,
    /// The payload as the route's script changed it.
    pub scripted: Option<String>,
    pub script_turn: Option<Turn<Origin>>,
}

impl Prepared {
    pub fn may_change_alert_or_thread(&self) -> bool {
        matches!(self.rendered, Rendered::Work { .. }) || self.alert().is_some()
    }

    pub fn alert(&self) -> Option<&AlertEvent> {
        match &self.rendered {
            Rendered::Duplicate => None,
            Rendered::Work { alert, .. }
            | Rendered::Ignored { resolution: alert, .. }
            | Rendered::Dead { alert, .. } => alert.as_deref(),
        }
    }

    /// The event must now leave its alert alone.
    pub fn mark_outdated(&mut self) {
        let Origin { route, delivery_id, .. } = &self.origin;
        tracing::warn!(%route, delivery_id, "An event is not posted, since {OUTDATED}. Make the route's script or template quicker");
        match &mut self.rendered {
            Rendered::Duplicate => {}
            Rendered::Work { fanout, alert } => {
                *alert = None;
                hold_outdated(fanout, OUTDATED);
            }
            Rendered::Ignored { resolution: alert, .. } | Rendered::Dead { alert, .. } => *alert = None,
        }
    }
}

/// Every event is stored: with its work, as ignored, or as a dead letter.
pub(super) async fn store(deps: &RendererDeps, prepared: Prepared) -> Verdict {
    let Prepared { input, origin, json, rendered, scripted, script_turn: _held_until_committed } = prepared;
    let route = &input.route;
    let event = |origin, work| NewEvent {
        origin,
        event_type: input.event_type,
        payload: json,
        work,
        rate_limit: route.rate_limit,
    };
    match rendered {
        Rendered::Duplicate => Verdict::Duplicate { delivery_id: origin.delivery_id },
        Rendered::Work { fanout, alert } => {
            let Fanout { own, copies } = *fanout;
            let submission =
                Submission { event: event(origin, own), copies, scripted, is_unparsed: false, alert };
            commit(deps, Some(route), submission, None).await
        }
        Rendered::Ignored { by, reason, resolution } => {
            let ignored = event(origin, Work::End(State::Ignored, reason.clone()));
            let submission = Submission { alert: resolution, ..Submission::alone(ignored) };
            store_ignored(deps, route, submission, by, &reason).await
        }
        Rendered::Dead { reason, progress, copy, alert } => {
            let dead_letter = Submission::alone(event(origin, Work::End(State::Dead, reason)));
            let submission = Submission { copies: Vec::from_iter(*copy), alert, ..dead_letter };
            commit(deps, Some(route), submission, Some(progress)).await
        }
    }
}

/// The sender is told that the event was ignored even if it cannot be stored, unless it would have resolved an alert.
async fn store_ignored(
    deps: &RendererDeps,
    route: &Route,
    ignored: Submission,
    by: Check,
    reason: &str,
) -> Verdict {
    let delivery_id = ignored.event.origin.delivery_id.clone();
    let event_type = ignored.event.event_type.clone();
    let is_resolution = ignored.alert.is_some();
    let event = match deps.sink.store(Some(route), ignored).await {
        Ok((Reception::Stored(event), _)) => Some(tracing::field::display(event)),
        Err(_) if is_resolution => return unstored(deps),
        _ => None,
    };
    tracing::info!(event, route = %route.name, delivery_id, "Ignored: {reason}");
    Verdict::Ignored { event_type, by, delivery_id }
}
