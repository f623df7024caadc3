//! Stores an event and its copies, and says what to answer its sender.

use super::RendererDeps;
use super::sink::EventSink;
use crate::ingress::{Progress, Unavailable, Verdict};
use crate::model::event::Origin;
use crate::model::event::arrival::Submission;
use crate::model::route::Route;
use crate::ports::Reception;

/// `dead_end` is what to tell the sender of an event that is stored as a dead letter.
pub(super) async fn commit(
    deps: &RendererDeps,
    route: Option<&Route>,
    submission: Submission,
    dead_end: Option<Progress>,
) -> Verdict {
    // A damaged ledger might store the event and never send it.
    if deps.health.blocking_corruption().is_some() {
        return unstored(deps);
    }
    let Origin { route: route_name, delivery_id, .. } = submission.event.origin.clone();
    let event_type = submission.event.event_type.clone();
    let is_unparsed = submission.is_unparsed;
    let Ok((reception, progress)) = deps.sink.store(route, submission).await else { return unstored(deps) };
    let event = match reception {
        Reception::Stored(event) | Reception::Muted(event) => event,
        Reception::Duplicate => return Verdict::Duplicate { delivery_id },
        Reception::RateLimited { retry_after } => return Verdict::RateLimited { retry_after },
        Reception::BacklogFull => return Verdict::Unavailable(Unavailable::BacklogFull),
    };
    // Once events are stored again, the operator hears how many requests were not.
    if let requests @ 1.. = deps.health.take_unstored_requests() {
        deps.sink.report_unstored(requests);
    }
    // In a cluster, the leader counts the events of all nodes when it admits them.
    if matches!(deps.sink, EventSink::Ledger(_)) {
        deps.metrics.recent.update(deps.clock.now(), |slot| slot.accepted += 1);
    }
    if !is_unparsed {
        tracing::info!(%event, route = %route_name, delivery_id, "Accepted {event_type}");
    }
    Verdict::Stored { event, event_type, delivery_id, progress: dead_end.unwrap_or(progress) }
}

pub(super) fn unstored(deps: &RendererDeps) -> Verdict {
    deps.health.count_unstored_request();
    Verdict::Unavailable(Unavailable::Storage)
}
