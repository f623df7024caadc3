//! The API's endpoints for one alert: all that is known of it, and its pictures.

use actix_web::http::StatusCode;
use actix_web::{Error, HttpResponse, web};
use hermes_actors::model::alert::{Alert, AlertChange, AlertEntry, AlertId};
use hermes_actors::model::message::document::Document;
use hermes_actors::model::names::EventId;
use hermes_actors::model::picture::Picture;
use hermes_actors::ports::StoreResult;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{parse_id, unknown_alert};
use crate::admin::caller::Caller;
use crate::admin::{AdminApi, failure};
use crate::reports::{AlertStory, AlertSummary, LedgerReports};

const EARLIER_SHOWN: usize = 10;
/// Pictures are looked for under this many of an alert's latest events.
const EVENTS_WITH_PICTURES: usize = 10;
const PICTURES_SHOWN: usize = 12;

#[derive(Serialize)]
struct AlertDossier {
    #[serde(flatten)]
    story: AlertStory,
    /// What the chats were last told by the alert's sender, while retention keeps that event.
    formatted: Option<Value>,
    findings: Vec<AlertFinding>,
    /// The ids of its pictures, the newest first.
    pictures: Vec<String>,
    earlier: Vec<AlertSummary>,
}

#[derive(Serialize)]
struct AlertFinding {
    at: Timestamp,
    event: Option<EventId>,
    formatted: Value,
}

impl AlertDossier {
    fn of(ledger: &dyn LedgerReports, alert: &Alert, now: Timestamp) -> StoreResult<Self> {
        let story = AlertStory::of(ledger, alert, now)?;
        let mut findings = Vec::new();
        for entry in story.timeline.iter().filter(|entry| entry.change == AlertChange::Investigated) {
            // The message also says what was checked. The timeline keeps the finding when the event is gone.
            let document =
                document_of(ledger, entry)?.unwrap_or_else(|| Document::from_markdown(&entry.detail));
            findings.push(AlertFinding { at: entry.at, event: entry.event, formatted: document.tree() });
        }
        Ok(Self {
            formatted: last_firing_message(ledger, &story.timeline)?.map(|document| document.tree()),
            findings,
            pictures: pictures_of(ledger, &story.timeline)?,
            earlier: ledger.earlier_alerts(alert, EARLIER_SHOWN)?.iter().map(AlertSummary::from).collect(),
            story,
        })
    }
}

fn document_of(ledger: &dyn LedgerReports, entry: &AlertEntry) -> StoreResult<Option<Document>> {
    let Some(event) = entry.event else { return Ok(None) };
    Ok(ledger.last_message(event)?.map(|message| message.document))
}

/// An event that was held has no message, so the one before it is tried.
fn last_firing_message(ledger: &dyn LedgerReports, timeline: &[AlertEntry]) -> StoreResult<Option<Document>> {
    let is_firing = |entry: &&AlertEntry| {
        matches!(entry.change, AlertChange::Fired | AlertChange::Repeated | AlertChange::Reopened)
    };
    for entry in timeline.iter().rev().filter(is_firing) {
        if let Some(document) = document_of(ledger, entry)? {
            return Ok(Some(document));
        }
    }
    Ok(None)
}

fn pictures_of(ledger: &dyn LedgerReports, timeline: &[AlertEntry]) -> StoreResult<Vec<String>> {
    let events = || timeline.iter().filter_map(|entry| entry.event);
    let mut pictures = Vec::new();
    for event in events().rev().take(EVENTS_WITH_PICTURES).chain(events().next()) {
        for picture in ledger.pictures_under(event, PICTURES_SHOWN)? {
            if !pictures.contains(&picture) {
                pictures.push(picture);
            }
        }
    }
    pictures.truncate(PICTURES_SHOWN);
    Ok(pictures)
}

fn visible_alert(ledger: &dyn LedgerReports, caller: &Caller, id: AlertId) -> StoreResult<Option<Alert>> {
    Ok(ledger.alert(id)?.filter(|alert| caller.sees(alert.identity.profile.as_str())))
}

pub(in crate::admin) async fn show(
    api: web::Data<AdminApi>,
    caller: Caller,
    id: web::Path<String>,
) -> Result<HttpResponse, Error> {
    let id = parse_id(&id)?;
    let now = api.frontend.clock.now();
    let dossier = api.read(move |ledger| {
        visible_alert(ledger, &caller, id)?.map(|alert| AlertDossier::of(ledger, &alert, now)).transpose()
    });
    Ok(HttpResponse::Ok().json(dossier.await?.ok_or_else(unknown_alert)?))
}

pub(in crate::admin) async fn picture(
    api: web::Data<AdminApi>,
    caller: Caller,
    path: web::Path<(String, String)>,
) -> Result<HttpResponse, Error> {
    let (id, picture) = path.into_inner();
    let id = parse_id(&id)?;
    let bytes = api.read(move |ledger| {
        let is_its_own = visible_alert(ledger, &caller, id)?.is_some()
            && pictures_of(ledger, &ledger.alert_timeline(id)?)?.contains(&picture);
        if is_its_own { ledger.attachment_bytes(&picture) } else { Ok(None) }
    });
    let picture = bytes.await?.and_then(|bytes| Picture::read(bytes).ok());
    let picture = picture.ok_or_else(|| failure(StatusCode::NOT_FOUND, "The alert has no such picture"))?;
    Ok(HttpResponse::Ok().content_type(picture.media_type).body(picture.bytes))
}
