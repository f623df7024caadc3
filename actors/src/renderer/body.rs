//! Reads a verified body, with the gateway's secrets masked.

use serde_json::{Value, json};

use super::parse_budget::needs_parse_budget;
use crate::ingress::VerifiedEvent;
use crate::model::event::payload;
use crate::model::event::payload::{BodyError, MediaType, Payload, TEXT_FIELD};
use crate::model::event::request::Headers;
use crate::model::route::Route;
use crate::model::route::auth::{BodyForm, Scheme, Verified};
use crate::model::secret::Scrubber;

/// A larger body is left to the renderer, so that an HTTP worker soon gets back to its other connections.
const MAX_READ_AHEAD_BYTES: usize = 64 << 10;
/// So is an excerpt with more values, since no parse budget covers it while it waits in a mailbox.
const MAX_READ_AHEAD_VALUES: usize = 200;

pub(super) struct ParsedBody {
    /// The value may be only the part that the route reads.
    pub payload: Payload,
    /// Why the body cannot be parsed, if it cannot. The payload then holds it as `text`.
    pub fault: Option<BodyError>,
}

impl VerifiedEvent {
    /// Reads a usual body on the caller's thread, and leaves any other as it is. The event comes out the same either way.
    ///
    /// Reading is most of the renderer's work. The HTTP workers can share it among the cores, and the actors cannot.
    pub fn read_ahead(&mut self, scrubber: &Scrubber) {
        let Self { route, headers, verified } = self;
        let content_type = headers.get("content-type").unwrap_or_default();
        let scheme = verified.scheme.as_deref();
        let is_usual = matches!(verified.form, BodyForm::Posted)
            && verified.body.len() <= MAX_READ_AHEAD_BYTES
            && !needs_parse_budget(route)
            && may_have_excerpt(route, scheme, content_type);
        if is_usual
            && let Ok(decoded) = payload::decode(&verified.body, content_type)
            && let Some(payload) = read_excerpt(route, scheme, &scrubber.text(&decoded), scrubber)
            && count_values(&payload.value) <= MAX_READ_AHEAD_VALUES
        {
            verified.form = BodyForm::Read(payload);
            verified.body = Vec::new();
        }
    }
}

pub(super) fn read(route: &Route, headers: &Headers, verified: Verified, scrubber: &Scrubber) -> ParsedBody {
    let content_type = headers.get("content-type").unwrap_or_default();
    let Verified { scheme, body, form } = verified;
    match parse(route, scheme.as_deref(), content_type, &body, form, scrubber) {
        Ok(payload) => ParsedBody { payload, fault: None },
        Err(fault) => {
            let text = payload::decode_lossily(&body, content_type);
            ParsedBody { payload: Payload::of(json!({TEXT_FIELD: scrubber.text(&text)})), fault: Some(fault) }
        }
    }
}

pub(super) fn is_slack(scheme: Option<&Scheme>) -> bool {
    scheme.is_some_and(|scheme| scheme.name == "slack")
}

fn parse(
    route: &Route,
    scheme: Option<&Scheme>,
    content_type: &str,
    body: &[u8],
    form: BodyForm,
    scrubber: &Scrubber,
) -> Result<Payload, BodyError> {
    let takes_text = route.takes_text();
    let mut payload = match (form, MediaType::of(content_type)) {
        (BodyForm::Read(payload), _) => return Ok(payload),
        (BodyForm::Damaged(fault), _) => return Err(fault),
        (BodyForm::Query, _) => payload::parse_query(&String::from_utf8_lossy(body))?,
        (BodyForm::Posted, MediaType::Multipart) => payload::parse_bytes(body, content_type, takes_text)?,
        (BodyForm::Posted, _) => {
            let decoded = payload::decode(body, content_type)?;
            let text = scrubber.text(&decoded);
            if may_have_excerpt(route, scheme, content_type)
                && let Some(payload) = read_excerpt(route, scheme, &text, scrubber)
            {
                return Ok(payload);
            }
            payload::parse(&text, content_type, takes_text)?
        }
    };
    let is_unwrapped = route.format.is_some_and(|format| format.unwrap_in(&mut payload.value));
    if scrubber.value(&mut payload.value) || is_unwrapped {
        payload.json = payload.value.to_string();
    }
    Ok(payload)
}

fn may_have_excerpt(route: &Route, scheme: Option<&Scheme>, content_type: &str) -> bool {
    route.prompt_for_excerpts().is_some()
        && !is_slack(scheme)
        && !matches!(MediaType::of(content_type), MediaType::Multipart | MediaType::JsonLines)
}

/// The secrets in `text` must be masked already.
fn read_excerpt(route: &Route, scheme: Option<&Scheme>, text: &str, scrubber: &Scrubber) -> Option<Payload> {
    let value = route.excerpt(scheme, text, scrubber)?;
    Some(Payload { value, json: text.trim().into() })
}

fn count_values(value: &Value) -> usize {
    let inside = match value {
        Value::Array(items) => items.iter().map(count_values).sum(),
        Value::Object(members) => members.values().map(count_values).sum(),
        _ => 0,
    };
    1 + inside
}
