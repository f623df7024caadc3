//! Sends a stored event again.

use std::sync::Arc;

use actix::{Context, Handler, Message, ResponseFuture};
use serde_json::Value;

use super::{Case, RouteRenderer, Stop, place, trigger};
use crate::ingress::FindRoute;
use crate::model::event::{Kind, Origin, State, Work};
use crate::model::names::EventId;
use crate::model::place::Place;
use crate::model::route::{Route, TargetError};
use crate::pipeline::Pipeline;
use crate::ports::{StoreError, StoredEvent};

/// To where its route points now. A person asks for it, so `events` and `filters` have no say.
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
    #[error("there was nothing to say, so there is no message. Add --rerun to run it again")]
    Silent,
    #[error("its route '{0}' is gone, and it was never rendered")]
    RouteGone(String),
    #[error("{0}")]
    Stopped(String),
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
            let work = work_again(&pipeline, stored, route, rerun).await?;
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

async fn work_again(
    pipeline: &Pipeline,
    stored: StoredEvent,
    route: Option<Arc<Route>>,
    rerun: bool,
) -> Result<Work, ReplayError> {
    let StoredEvent { origin, event_type, payload, job, last_message, state } = stored;
    if state == State::Silent && !rerun {
        return Err(ReplayError::Silent);
    }
    // A job's brief goes to the job's own targets.
    let has_brief = last_message.is_some() && !rerun;
    let Some(route) = route.filter(|route| !(route.cron_job().is_some() && has_brief)) else {
        let (run, send) = (job.map(Work::Run), last_message.map(Work::Send));
        return if rerun { run.or(send) } else { send.or(run) }.ok_or(ReplayError::RouteGone(origin.route));
    };
    let stopped = |stop: Stop| ReplayError::Stopped(stop.reason);
    let finished = last_message.filter(|_| !rerun);
    let value: Value = serde_json::from_str(&payload).map_err(|error| StoreError(error.to_string()))?;
    let mut case = Case { route: route.clone(), headers: Arc::default(), event_type, payload: value.into() };
    // A script may have side effects, so it runs again only if its output is needed.
    if finished.is_none() || route.target.reads_payload() {
        pipeline.screen().run_script(&mut case, &payload).await.map_err(stopped)?;
    }
    if let Some(earlier) = finished {
        return Ok(route.alert(place(pipeline, &case)?, earlier.message));
    }
    let draft = pipeline.screen().draft(&case).await.map_err(stopped)?;
    match route.cron_job() {
        Some(job) => trigger::work(pipeline, &case, job, draft).await.map_err(stopped),
        None => Ok(route.work(draft, place(pipeline, &case)?)),
    }
}
