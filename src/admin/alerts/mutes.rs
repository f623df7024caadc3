//! The API's endpoints that list, begin and end mutes by label.

use actix_web::http::StatusCode;
use actix_web::{Error, HttpResponse, web};
use hermes_actors::model::alert::label_mute::{LabelMute, Matcher, MuteSelection, selector};
use hermes_actors::model::alert::words::MAX_NAME_CHARS;
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::text::one_line;
use hermes_actors::model::time::after;
use hermes_actors::mutes::mute_length;
use hermes_actors::ports::StoreResult;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ProfileQuery;
use crate::admin::caller::Caller;
use crate::admin::{AdminApi, bad_request, failure, routes, unavailable};
use crate::reports::{MutesInForce, StatusReports};

const MATCHER_CHARS_IN_ERROR: usize = 40;

/// A mute of a whole route has no matchers, and the ledger keeps no name or reason for it.
#[derive(Debug, Serialize, Deserialize)]
pub struct MuteSummary {
    pub profile: ProfileName,
    /// `None` covers all the profile's routes.
    pub route: Option<String>,
    pub matchers: Vec<String>,
    pub until: Timestamp,
    pub by: Option<String>,
    pub reason: Option<String>,
}

impl MuteSummary {
    /// Returns the mutes of routes, and then those by label.
    pub fn all(ledger: &dyn StatusReports, now: Timestamp) -> StoreResult<Vec<Self>> {
        let MutesInForce { of_routes, by_label } = MutesInForce::read(ledger, now)?;
        let of_routes = of_routes.into_iter().map(|mute| Self {
            profile: mute.profile,
            route: Some(mute.route),
            matchers: Vec::new(),
            until: mute.until,
            by: None,
            reason: None,
        });
        Ok(of_routes.chain(by_label.into_iter().map(Self::from)).collect())
    }
}

impl From<LabelMute> for MuteSummary {
    fn from(mute: LabelMute) -> Self {
        Self {
            profile: mute.profile,
            route: mute.route,
            matchers: mute.matchers.iter().map(Matcher::to_string).collect(),
            until: mute.until,
            by: Some(mute.by),
            reason: Some(mute.reason).filter(|reason| !reason.is_empty()),
        }
    }
}

/// Ending a mute needs only the first three fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LabelMuteBody {
    /// The default is the token's profile, or else the route's, or else the gateway's own.
    pub profile: Option<String>,
    pub route: Option<String>,
    pub matchers: Vec<String>,
    pub duration: String,
    pub reason: String,
    pub by: Option<String>,
}

pub(in crate::admin) async fn list(
    api: web::Data<AdminApi>,
    caller: Caller,
    query: web::Query<ProfileQuery>,
) -> Result<HttpResponse, Error> {
    let profile = caller.narrowed(query.into_inner().profile)?;
    let now = api.frontend.clock.now();
    let mut mutes = api.read(move |ledger| MuteSummary::all(ledger, now)).await?;
    mutes.retain(|mute| profile.as_ref().is_none_or(|wanted| mute.profile == *wanted));
    Ok(HttpResponse::Ok().json(json!({"mutes": mutes})))
}

pub(in crate::admin) async fn begin(
    api: web::Data<AdminApi>,
    caller: Caller,
    body: web::Json<LabelMuteBody>,
) -> Result<HttpResponse, Error> {
    let body = body.into_inner();
    api.routes.refresh();
    let profile = profile_of(&api, &caller, &body)?;
    if let Some(name) = &body.route {
        let route = api.frontend.routes.get(&profile, name).ok_or_else(|| {
            let name = one_line(name, MAX_NAME_CHARS);
            failure(StatusCode::NOT_FOUND, format!("profile '{profile}' has no route '{name}'"))
        })?;
        if !route.tracks_alerts() {
            let advice =
                "that route has no alert setting, so its events have no labels. Mute the whole route instead";
            return Err(failure(StatusCode::CONFLICT, advice));
        }
    }
    let mute = LabelMute {
        profile,
        route: body.route,
        matchers: parse_matchers(&body.matchers).map_err(bad_request)?,
        until: after(api.frontend.clock.now(), mute_length(&body.duration).map_err(bad_request)?),
        by: one_line(&api.frontend.routes.scrubber().text(&caller.acting_for(body.by)), MAX_NAME_CHARS),
        reason: body.reason,
        told: Vec::new(),
    };
    let until = mute.until;
    if !api.pipeline()?.mutes.mute_labels(mute).await.map_err(unavailable)? {
        return Err(failure(StatusCode::CONFLICT, "the profile has too many mutes. End some of them first"));
    }
    Ok(HttpResponse::Ok().json(json!({"muted_until": until})))
}

pub(in crate::admin) async fn end(
    api: web::Data<AdminApi>,
    caller: Caller,
    body: web::Json<LabelMuteBody>,
) -> Result<HttpResponse, Error> {
    let wanted = selector(body.route.as_deref(), &parse_matchers(&body.matchers).map_err(bad_request)?);
    let pipeline = api.pipeline()?;
    let mutes = pipeline.mutes.label_mutes(&profile_of(&api, &caller, &body)?).await.map_err(unavailable)?;
    let found = mutes.into_iter().find(|mute| mute.selector() == wanted);
    let was_muted = found.is_some();
    if let Some(mute) = found {
        pipeline.mutes.unmute_labels(mute).await.map_err(unavailable)?;
    }
    Ok(HttpResponse::Ok().json(json!({"ended": was_muted})))
}

fn profile_of(api: &AdminApi, caller: &Caller, body: &LabelMuteBody) -> Result<ProfileName, Error> {
    if let Some(name) = body.profile.as_deref().or(caller.profile.as_ref().map(ProfileName::as_str)) {
        return api.served(caller, name);
    }
    let route = body.route.as_ref().and_then(|name| routes::find(api, caller, name).ok());
    Ok(route.map_or_else(|| api.home.profile.clone(), |route| route.profile.clone()))
}

/// Each text stands by itself, so a value with spaces needs no quotes here, as it does in a chat.
pub fn parse_matchers(texts: &[String]) -> Result<Vec<Matcher>, String> {
    if texts.is_empty() {
        return Err("give at least one label and its value, such as team=db".into());
    }
    let mut as_in_a_chat = Vec::new();
    for text in texts {
        as_in_a_chat.push(selector(None, &parse_labels(text)?));
    }
    // Read together, they are counted and sorted as a chat's are, so either place can end the other's mute.
    Ok(MuteSelection::parse(&as_in_a_chat.join(" "))?.matchers)
}

/// Reads a text as a chat would. If that leaves words over, they belong to the value.
fn parse_labels(text: &str) -> Result<Vec<Matcher>, String> {
    let mistake = |advice| format!("'{}' {advice}", one_line(text, MATCHER_CHARS_IN_ERROR));
    let not_a_label = || mistake("is not a label and its value, such as team=db");
    let read_whole = |text: &str| match MuteSelection::parse(text)? {
        MuteSelection { route: None, matchers, rest: "" } => Ok(matchers),
        _ => Err(not_a_label()),
    };
    let (name, value) = text.split_once('=').ok_or_else(not_a_label)?;
    match MuteSelection::parse(text)? {
        MuteSelection { route: None, matchers, rest: "" } => Ok(matchers),
        _ if value.contains('=') => Err(mistake(
            r#"may be one label or several. Put quotes around a value with spaces: title="Disk full""#,
        )),
        _ if name.starts_with('{') || value.starts_with(['"', '“', '\'', '‘']) => Err(not_a_label()),
        _ if value.contains('"') => read_whole(&format!("{name}='{value}'")),
        _ => read_whole(&format!("{name}=\"{value}\"")),
    }
}
