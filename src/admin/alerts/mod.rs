//! The API's endpoints for reading alerts, and for who is on call.

pub mod actions;
pub(super) mod links;
pub mod mutes;
pub(super) mod page;

use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::{Error, HttpResponse, web};
use hermes_actors::model::alert::{AlertId, AlertState};
use hermes_actors::model::time::before;
use hermes_actors::model::time::moment::today;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::caller::Caller;
use super::{AdminApi, bad_request, failure};
use crate::reports::{AlertFilter, AlertGrouping, AlertPage, AlertTotals, MutesInForce};

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 200;
const DEFAULT_REPORT_PERIOD: Duration = Duration::from_secs(7 * 86_400);

fn parse_id(id: &str) -> Result<AlertId, Error> {
    AlertId::try_from(id.to_owned()).map_err(|advice| failure(StatusCode::NOT_FOUND, advice))
}

fn unknown_alert() -> Error {
    failure(StatusCode::NOT_FOUND, "No alert has this id. Old ones are removed")
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ListQuery {
    state: Option<String>,
    profile: Option<String>,
    route: Option<String>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    before: Option<AlertId>,
    limit: Option<usize>,
}

pub(super) async fn list(
    api: web::Data<AdminApi>,
    caller: Caller,
    query: web::Query<ListQuery>,
) -> Result<HttpResponse, Error> {
    let ListQuery { state, profile, route, since, until, before, limit } = query.into_inner();
    let states = AlertState::named(state.as_deref().unwrap_or("open")).ok_or_else(|| {
        bad_request(format!("state must be one of {}", AlertState::FILTER_WORDS.join(", ")))
    })?;
    let filter = AlertFilter { states, profile: caller.narrowed(profile)?, route, since, until };
    let limit = limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE);
    let now = api.frontend.clock.now();
    let read = api.read(move |ledger| {
        let page = ledger.alerts(&filter, before, limit)?;
        Ok((MutesInForce::read(ledger, now)?, page, ledger.count_open(&filter)?))
    });
    let (mutes, AlertPage { alerts, next }, total) = read.await?;
    let alerts: Vec<_> = alerts.iter().map(|alert| mutes.list(alert)).collect();
    Ok(HttpResponse::Ok().json(json!({"alerts": alerts, "next": next, "total": total})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReportQuery {
    profile: Option<String>,
    route: Option<String>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    #[serde(default)]
    by: AlertGrouping,
}

pub(super) async fn report(
    api: web::Data<AdminApi>,
    caller: Caller,
    query: web::Query<ReportQuery>,
) -> Result<HttpResponse, Error> {
    let ReportQuery { profile, route, since, until, by } = query.into_inner();
    let profile = caller.narrowed(profile)?;
    let zone = api.frontend.profiles.zone(profile.as_ref().unwrap_or(&api.home.profile));
    let end = until.unwrap_or_else(|| api.frontend.clock.now());
    let since = since.unwrap_or_else(|| before(end, DEFAULT_REPORT_PERIOD));
    if since > end {
        return Err(bad_request("since must be before until, and in the past"));
    }
    let filter = AlertFilter { profile, route, since: Some(since), until, ..AlertFilter::ALL };
    let days = [since, end].map(|moment| today(moment, &zone));
    let totals = api.read(move |ledger| AlertTotals::of(Some(ledger), &filter, by, &zone)).await?;
    let mut report = json!(totals);
    report["first_and_last_day"] = json!(days);
    Ok(HttpResponse::Ok().json(report))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ProfileQuery {
    profile: Option<String>,
}

pub(super) async fn on_call(
    api: web::Data<AdminApi>,
    caller: Caller,
    query: web::Query<ProfileQuery>,
) -> Result<HttpResponse, Error> {
    let profiles = match query.profile.as_deref().or(caller.profile.as_ref().map(|it| it.as_str())) {
        Some(name) => vec![api.served(&caller, name)?],
        None => api.started.profiles.clone(),
    };
    // An override may have been saved a moment ago.
    api.routes.refresh();
    let now = api.frontend.clock.now();
    let mut schedules = Vec::new();
    for profile in &profiles {
        let roster = api.frontend.routes.roster(profile);
        for name in roster.schedules.keys() {
            let (current, next) = roster.now_and_next(name, now).unzip();
            schedules.push(json!({"profile": profile, "name": name, "now": current, "next": next.flatten()}));
        }
    }
    Ok(HttpResponse::Ok().json(json!({"schedules": schedules})))
}
