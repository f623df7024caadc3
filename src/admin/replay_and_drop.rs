//! The API's endpoints that replay and drop events.

use std::time::{Duration, Instant};

use actix_web::http::StatusCode;
use actix_web::{Error, HttpResponse, web};
use hermes_actors::model::event::State;
use hermes_actors::model::names::EventId;
use hermes_actors::renderer::{ReplayError, ReplayOrder, Replayed};
use hermes_actors::runner::AbandonAll;
use serde::Deserialize;
use serde_json::json;

use super::caller::Caller;
use super::events::unknown_event;
use super::{AdminApi, bad_request, failure, unavailable};

/// The events of one request are dropped in one commit, and other work waits for that commit.
pub const MAX_EVENTS_AT_ONCE: usize = 500;
/// A replay may run a script, so a request for many stops after this time and says which are left.
const REPLAY_TIME_LIMIT: Duration = Duration::from_secs(5);

fn parse_id(id: &str) -> Result<EventId, Error> {
    EventId::parse(id)
        .ok_or_else(|| failure(StatusCode::NOT_FOUND, "that is not an event's id. An id looks like ev_12"))
}

/// Returns the events, the oldest first. It fails if one of them is of a profile that the caller may not see.
async fn chosen_events(api: &AdminApi, caller: &Caller, ids: &[String]) -> Result<Vec<EventId>, Error> {
    if ids.len() > MAX_EVENTS_AT_ONCE {
        return Err(bad_request(format!("give at most {MAX_EVENTS_AT_ONCE} ids at once")));
    }
    let mut events = ids.iter().map(|id| parse_id(id)).collect::<Result<Vec<_>, _>>()?;
    events.sort_unstable();
    events.dedup();
    if caller.profile.is_none() {
        return Ok(events);
    }
    let found =
        api.read(move |ledger| events.iter().map(|&id| ledger.summary(id)).collect::<Result<Vec<_>, _>>());
    let found: Vec<_> = found.await?.into_iter().flatten().collect();
    if found.iter().any(|event| !caller.sees(&event.profile)) {
        return Err(unknown_event());
    }
    Ok(found.iter().map(|event| event.id).collect())
}

#[derive(Deserialize)]
pub(super) struct ReplayBody {
    #[serde(default)]
    rerun: bool,
    if_state: Option<State>,
}

pub(super) async fn replay_event(
    api: web::Data<AdminApi>,
    caller: Caller,
    id: web::Path<String>,
    how: web::Json<ReplayBody>,
) -> Result<HttpResponse, Error> {
    let event = chosen_events(&api, &caller, &[id.into_inner()]).await?.pop().ok_or_else(unknown_event)?;
    // The routes are reloaded first, since people usually fix a route just before they replay its dead letters.
    api.routes.refresh();
    let order = ReplayOrder { event, rerun: how.rerun, if_state: how.if_state, by: caller.name };
    match api.pipeline()?.renderer.send(order).await.map_err(unavailable)? {
        Ok(Replayed::Sending(place)) => {
            Ok(HttpResponse::Ok().json(json!({"state": "sending", "target": place.to_string()})))
        }
        Ok(Replayed::Running) => Ok(HttpResponse::Ok().json(json!({"state": "waiting"}))),
        Err(error @ ReplayError::Unknown) => Err(failure(StatusCode::NOT_FOUND, error)),
        Err(error @ ReplayError::Storage(_)) => Err(unavailable(error)),
        Err(error) => Err(failure(StatusCode::CONFLICT, error)),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReplayManyBody {
    ids: Vec<String>,
    #[serde(default)]
    rerun: bool,
}

/// Only dead letters are replayed, so a request that is made twice sends nothing twice.
pub(super) async fn replay_events(
    api: web::Data<AdminApi>,
    caller: Caller,
    chosen: web::Json<ReplayManyBody>,
) -> Result<HttpResponse, Error> {
    let mut left = chosen_events(&api, &caller, &chosen.ids).await?.into_iter();
    api.routes.refresh();
    let pipeline = api.pipeline()?;
    let began = Instant::now();
    let mut replayed = 0;
    let mut refused = Vec::new();
    while began.elapsed() < REPLAY_TIME_LIMIT
        && let Some(event) = left.next()
    {
        let order =
            ReplayOrder { event, rerun: chosen.rerun, if_state: Some(State::Dead), by: caller.name.clone() };
        match pipeline.renderer.send(order).await.map_err(unavailable)? {
            Ok(_) => replayed += 1,
            Err(error) => refused.push(json!({"id": event, "error": error.to_string()})),
        }
    }
    Ok(HttpResponse::Ok().json(json!({"replayed": replayed, "refused": refused, "left": left.as_slice()})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DropManyBody {
    ids: Vec<String>,
    if_state: Option<State>,
}

pub(super) async fn drop_event(
    api: web::Data<AdminApi>,
    caller: Caller,
    id: web::Path<String>,
) -> Result<HttpResponse, Error> {
    if abandon(&api, &caller, &DropManyBody { ids: vec![id.into_inner()], if_state: None }).await? == 0 {
        return Err(failure(StatusCode::CONFLICT, "the event has already ended"));
    }
    Ok(HttpResponse::Ok().json(json!({"state": "dropped"})))
}

pub(super) async fn drop_events(
    api: web::Data<AdminApi>,
    caller: Caller,
    chosen: web::Json<DropManyBody>,
) -> Result<HttpResponse, Error> {
    Ok(HttpResponse::Ok().json(json!({"dropped": abandon(&api, &caller, &chosen).await?})))
}

async fn abandon(api: &AdminApi, caller: &Caller, chosen: &DropManyBody) -> Result<usize, Error> {
    let order = AbandonAll {
        events: chosen_events(api, caller, &chosen.ids).await?,
        reason: format!("given up by {}", caller.acting_for(None)),
        if_state: chosen.if_state,
    };
    api.pipeline()?.runner.send(order).await.map_err(unavailable)?.map_err(unavailable)
}
