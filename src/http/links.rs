//! `/alerts/ID`, the signed link through which people act on an alert where they cannot answer its message.
//!
//! Mail scanners open links, so only a POST changes anything. Nothing here logs a request, since its query holds the
//! signature.

use std::time::Duration;

use actix_web::http::header::{self, HeaderValue};
use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, HttpResponse, web};
use futures_util::future::LocalBoxFuture;
use hermes_actors::model::alert::controls::{ButtonKind, LinkError, LinkSignature};
use hermes_actors::model::alert::{Alert, AlertId};
use hermes_actors::pipeline::Frontend;
use serde::Deserialize;
use tokio::time::timeout;

use super::link_page::{self, Page};

const METHODS: &str = "GET, HEAD, POST, OPTIONS";
const TWIML_ANSWER: &str = "<Response><Say>Thank you. Goodbye.</Say></Response>";
const MAX_FORM_BYTES: usize = 1024;
const FORM_TIMEOUT: Duration = Duration::from_secs(10);

/// What a link needs of the gateway. It works on any node of a cluster.
pub trait AlertLinks: Send + Sync {
    /// Anyone can cause this call, so it must be bounded, and must hold up no commit.
    fn find(&self, id: AlertId) -> LocalBoxFuture<'_, Result<Option<Alert>, LinkUnavailable>>;
    /// Returns whether the alert was changed, once that is committed.
    fn press(
        &self,
        id: AlertId,
        button: ButtonKind,
        by: String,
    ) -> LocalBoxFuture<'_, Result<bool, LinkUnavailable>>;
}

/// It has no reason, since a stranger may be asking.
pub struct LinkUnavailable;

enum LinkRefusal {
    /// A forged link and an unknown alert get the same answer, so that nobody can find out which alerts exist.
    Invalid,
    Expired(AlertId),
    NoAction,
    WrongMethod,
    Unavailable,
}

impl From<LinkUnavailable> for LinkRefusal {
    fn from(_: LinkUnavailable) -> Self {
        Self::Unavailable
    }
}

#[derive(Deserialize)]
struct LinkPress {
    action: ButtonKind,
}

pub(super) async fn serve(
    links: web::Data<dyn AlertLinks>,
    frontend: web::Data<Frontend>,
    request: HttpRequest,
    body: web::Payload,
) -> HttpResponse {
    let mut response = match *request.method() {
        Method::OPTIONS => HttpResponse::NoContent().force_close().finish(),
        Method::GET | Method::HEAD | Method::POST => {
            match follow(&**links, &frontend, &request, body).await {
                // A key that is pressed during a call posts here, and Twilio reads the answer out.
                Ok(_) if request.query_string().ends_with("&answer=twiml") => {
                    HttpResponse::Ok().force_close().content_type("text/xml").body(TWIML_ANSWER)
                }
                Ok(page) => page.into_response(StatusCode::OK),
                Err(refusal) => refusal.into_response(),
            }
        }
        _ => LinkRefusal::WrongMethod.into_response(),
    };
    // ntfy's web app posts from its own origin. That gives other sites nothing, since no cookie counts here.
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static("*"));
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static(METHODS));
    headers.insert(header::ALLOW, HeaderValue::from_static(METHODS));
    response
}

async fn follow(
    links: &dyn AlertLinks,
    frontend: &Frontend,
    request: &HttpRequest,
    body: web::Payload,
) -> Result<Page, LinkRefusal> {
    let id = request.match_info().get("id").and_then(AlertId::parse).ok_or(LinkRefusal::Invalid)?;
    let link =
        web::Query::<LinkSignature>::from_query(request.query_string()).map_err(|_| LinkRefusal::Invalid)?;
    let alert = links.find(id).await?.ok_or(LinkRefusal::Invalid)?;
    alert.check_link(&link, frontend.clock.now()).map_err(|error| match error {
        LinkError::Forged => LinkRefusal::Invalid,
        LinkError::Expired => LinkRefusal::Expired(id),
    })?;
    let zone = frontend.profiles.zone(&alert.identity.profile);
    if request.method() != Method::POST {
        return Ok(link_page::of_alert(&alert, &link, &zone, None));
    }

    let button = pressed_button(request, body).await.ok_or(LinkRefusal::NoAction)?;
    // A resolved alert never changes, so the leader need not be asked.
    let has_changed = alert.is_open() && links.press(id, button, link.by.clone()).await?;
    let outcome = if has_changed { "Done." } else { "Nothing was changed." };
    // The press stands even if the alert cannot be read again.
    Ok(match links.find(id).await {
        Ok(Some(alert)) => link_page::of_alert(&alert, &link, &zone, Some(outcome)),
        Ok(None) | Err(LinkUnavailable) => link_page::notice(&alert.title, outcome),
    })
}

/// ntfy names the button in the query, and sends no body. The page's form names it in the body.
async fn pressed_button(request: &HttpRequest, body: web::Payload) -> Option<ButtonKind> {
    let action_in = |fields: &str| Some(web::Query::<LinkPress>::from_query(fields).ok()?.action);
    if let Some(button) = action_in(request.query_string()) {
        return Some(button);
    }
    let form = timeout(FORM_TIMEOUT, body.to_bytes_limited(MAX_FORM_BYTES)).await.ok()?.ok()?.ok()?;
    action_in(str::from_utf8(&form).ok()?)
}

impl LinkRefusal {
    fn into_response(self) -> HttpResponse {
        let (status, heading, advice) = match self {
            Self::Invalid => (
                StatusCode::NOT_FOUND,
                "This link is not valid",
                "Part of it may be missing. Open the whole link from the alert's message.".into(),
            ),
            Self::Expired(id) => (
                StatusCode::GONE,
                "This link has expired",
                format!(
                    "Nothing was changed. Use the link in a newer message about this alert, write /ack {id} in a \
                     chat that has it, or run: hermes alerts ack {id}"
                ),
            ),
            Self::NoAction => (
                StatusCode::BAD_REQUEST,
                "Nothing was changed",
                "Send action=ack, action=snooze or action=resolve, in the query or as a form.".into(),
            ),
            Self::WrongMethod => (
                StatusCode::METHOD_NOT_ALLOWED,
                "Nothing was changed",
                "Open this link with GET, or act on it with POST.".into(),
            ),
            Self::Unavailable => (
                StatusCode::SERVICE_UNAVAILABLE,
                "The gateway cannot do this just now",
                "Open the link again in a few seconds, and see how the alert stands.".into(),
            ),
        };
        link_page::notice(heading, &advice).into_response(status)
    }
}
