//! `RouteRenderer` turns an event into a prompt or a message for a place, and has that committed.
//!
//! It holds no state of its own: routes carry their compiled templates. Intake permits bound it. A crash
//! costs the event being rendered, whose sender gets 503.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use actix::{Actor, Context, Handler, Message, ResponseFuture, Supervised};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::delivery::WakeLane;
use crate::ingress::{FindRoute, Progress, Unavailable, Verdict, VerifiedEvent};
use crate::model::event::{Kind, NewEvent, Origin, State, Work};
use crate::model::names::{EventId, fresh_id};
use crate::model::payload::{self, Payload};
use crate::model::place::Place;
use crate::model::route::{Route, TargetError};
use crate::model::template::Scope;
use crate::model::text::one_line;
use crate::pipeline::Pipeline;
use crate::ports::{Acceptance, Next, StoreError, StoredEvent};

const MAX_EVENT_TYPE_CHARS: usize = 200;

pub struct RouteRenderer {
    pipeline: Arc<Pipeline>,
}

impl RouteRenderer {
    pub(crate) const NAME: &str = "RouteRenderer";

    pub(crate) fn new(pipeline: &Arc<Pipeline>) -> Self {
        Self { pipeline: pipeline.clone() }
    }
}

impl Actor for RouteRenderer {
    type Context = Context<Self>;
}

impl Supervised for RouteRenderer {}

#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Render {
    pub event: VerifiedEvent,
    pub reply: oneshot::Sender<Verdict>,
    pub permit: OwnedSemaphorePermit,
}

impl Handler<Render> for RouteRenderer {
    type Result = ();

    fn handle(&mut self, Render { event, reply, permit }: Render, _: &mut Context<Self>) {
        let pipeline = self.pipeline.clone();
        let rendered = render(&pipeline, event);
        // Spawned, so that the commit and the wake-up happen even if the sender hangs up.
        actix::spawn(async move {
            let verdict = match rendered {
                Ok(rendered) => commit(pipeline, rendered).await,
                Err(verdict) => verdict,
            };
            drop((permit, reply.send(verdict)));
        });
    }
}

struct Rendered {
    event: NewEvent,
    no_target: Option<TargetError>,
}

fn render(pipeline: &Pipeline, request: VerifiedEvent) -> Result<Rendered, Verdict> {
    let route = &request.route;
    let scrubber = pipeline.scrubber();
    let text = payload::decode(&request.body, &request.content_type).map_err(Verdict::BadBody)?;
    let Payload { mut value, mut json } =
        payload::parse(&scrubber.text(&text), &request.content_type, false).map_err(Verdict::BadBody)?;
    if scrubber.value(&mut value) {
        json = value.to_string();
    }

    let in_body =
        ["event_type", "type"].into_iter().find_map(|key| value.get(key)?.as_str().filter(|s| !s.is_empty()));
    let event_type =
        one_line(request.event_type.as_deref().or(in_body).unwrap_or("unknown"), MAX_EVENT_TYPE_CHARS);
    if !route.takes(&event_type) {
        tracing::info!(route = %route.name, "Ignored: the route does not take events of type '{event_type}'");
        return Err(Verdict::Ignored { event_type });
    }

    let scope = Scope { route: &route.name, event_type: &event_type, payload: &value };
    let (work, no_target) = match place(pipeline, route, scope) {
        Ok(place) => (route.work(scope, place), None),
        Err(error) => (Work::End(State::Dead, error.to_string()), Some(error)),
    };
    let origin = Origin {
        kind: Kind::Webhook,
        profile: route.profile.clone(),
        route: route.name.clone(),
        delivery_id: request.delivery_id.unwrap_or_else(fresh_id),
    };
    Ok(Rendered {
        event: NewEvent { origin, event_type, payload: json, work, rate_limit: route.rate_limit },
        no_target,
    })
}

fn place(pipeline: &Pipeline, route: &Route, scope: Scope) -> Result<Place, TargetError> {
    let platform = &route.target.platform;
    let Some(channel) = pipeline.profile(&route.profile).and_then(|profile| profile.channels.get(platform))
    else {
        return Err(TargetError::NoPlatform { platform: platform.clone(), profile: route.profile.clone() });
    };
    route.place(scope, channel.home().as_deref())
}

async fn commit(pipeline: Arc<Pipeline>, Rendered { event, no_target }: Rendered) -> Verdict {
    let (Origin { route, delivery_id, .. }, event_type) = (event.origin.clone(), event.event_type.clone());
    let reporter = pipeline.clone();
    let accepted = pipeline.ledger.call(move |ledger| {
        let acceptance = ledger.accept(&event)?;
        if let (Acceptance::Accepted(ticket), Work::End(State::Dead, reason)) = (&acceptance, &event.work) {
            reporter.report_dead(ledger, ticket.event, &event.origin, None, reason)?;
        }
        Ok(acceptance)
    });
    let ticket = match accepted.await {
        Ok(Acceptance::Accepted(ticket)) => ticket,
        Ok(Acceptance::Duplicate) => return Verdict::Duplicate { delivery_id },
        Ok(Acceptance::RateLimited { retry_after }) => return Verdict::RateLimited { retry_after },
        Ok(Acceptance::BacklogFull) => return Verdict::Unavailable(Unavailable::BacklogFull),
        Err(_) => {
            pipeline.unstored.fetch_add(1, Ordering::Relaxed);
            return Verdict::Unavailable(Unavailable::Storage);
        }
    };
    if let requests @ 1.. = pipeline.unstored.swap(0, Ordering::Relaxed) {
        let reporter = pipeline.clone();
        drop(pipeline.ledger.call(move |ledger| reporter.report_unstored(ledger, requests)));
    }
    let event = ticket.event;
    tracing::info!(%event, %route, delivery_id, "Accepted {event_type}");
    let progress = match (no_target, ticket.next.clone()) {
        (Some(error), _) => Progress::NoTarget(error),
        (None, Next::Send(chat)) => {
            let (ended, ends) = oneshot::channel();
            pipeline.delivery.do_send(WakeLane { chat, watcher: Some((event, ended)) });
            Progress::Sending(ends)
        }
        (None, _) => {
            pipeline.wake(ticket);
            Progress::Queued
        }
    };
    Verdict::Stored { event, event_type, delivery_id, progress }
}

/// Sends an event again, to where its route points now.
#[derive(Message)]
#[rtype(result = "Result<Replayed, ReplayError>")]
pub struct Replay {
    pub event: EventId,
    /// Render it and run the model again, even if there is a finished message.
    pub rerun: bool,
}

#[derive(Debug)]
pub enum Replayed {
    Sending(Place),
    Running,
}

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("it is no longer in the ledger")]
    Unknown,
    #[error("it is still in progress, and the gateway keeps trying by itself")]
    InProgress,
    #[error("the model chose to say nothing, so there is no message. Add --rerun to ask it again")]
    Silent,
    #[error("its route '{0}' is gone, and it was never rendered")]
    RouteGone(String),
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error(transparent)]
    Storage(#[from] StoreError),
}

impl Handler<Replay> for RouteRenderer {
    type Result = ResponseFuture<Result<Replayed, ReplayError>>;

    fn handle(&mut self, Replay { event, rerun }: Replay, _: &mut Context<Self>) -> Self::Result {
        let pipeline = self.pipeline.clone();
        Box::pin(async move {
            let stored = pipeline
                .ledger
                .call(move |ledger| ledger.stored(event))
                .await?
                .ok_or(ReplayError::Unknown)?;
            let Origin { kind, profile, route, .. } = stored.origin.clone();
            let found = pipeline.ingress.send(FindRoute { profile: Some(profile.to_string()), route }).await;
            let route = found.ok().and_then(Result::ok).filter(|_| kind == Kind::Webhook);
            let work = work_again(&pipeline, stored, route.as_deref(), rerun)?;
            let replayed = match &work {
                Work::Send(outgoing) => Replayed::Sending(outgoing.place.clone()),
                _ => Replayed::Running,
            };
            let ticket = pipeline.ledger.call(move |ledger| ledger.reopen(event, &work)).await?;
            pipeline.wake(ticket.ok_or(ReplayError::InProgress)?);
            Ok(replayed)
        })
    }
}

fn work_again(
    pipeline: &Pipeline,
    stored: StoredEvent,
    route: Option<&Route>,
    rerun: bool,
) -> Result<Work, ReplayError> {
    let StoredEvent { origin, event_type, payload, job, last_message, state } = stored;
    if state == State::Silent && !rerun {
        return Err(ReplayError::Silent);
    }
    let Some(route) = route else {
        let (run, send) = (job.map(Work::Run), last_message.map(Work::Send));
        return if rerun { run.or(send) } else { send.or(run) }.ok_or(ReplayError::RouteGone(origin.route));
    };
    let payload: Value = serde_json::from_str(&payload).map_err(|error| StoreError(error.to_string()))?;
    let scope = Scope { route: &route.name, event_type: &event_type, payload: &payload };
    let place = place(pipeline, route, scope)?;
    Ok(match last_message.filter(|_| !rerun) {
        Some(earlier) => route.alert(place, earlier.message),
        None => route.work(scope, place),
    })
}
