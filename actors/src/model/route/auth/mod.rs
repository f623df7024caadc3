//! Checks that a request comes from someone who holds the route's secret.

mod body_token;
mod compressed;
mod query;
mod scheme;
mod sns;
mod table;
#[cfg(test)]
mod tests;

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use regex::bytes::Regex;
use serde::Deserialize;

pub use self::compressed::CompressedRefusal;
pub(super) use self::scheme::read_time;
use self::scheme::require_fresh;
pub use self::scheme::{Carrier, Credentials, Encoding, Hash, Proof, Scheme, SignedTime};
pub use self::sns::{SNS_HEADER, SignedSnsMessage, SnsAddress, SnsMessage, SnsRefusal};
use self::table::TABLE;
use crate::model::event::payload::{BodyError, Payload};
use crate::model::event::request::Headers;
use crate::model::secret::Secret;

/// The tolerance that Linear advises.
const LINEAR_TOLERANCE_SECONDS: u64 = 60;

#[expect(clippy::expect_used, reason = "the pattern is fixed, and a test compiles it")]
static STAMP_BEFORE_JSON: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)^(?:v0:\d{9,13}:|(?:[^\s{\[]{1,255}\.)?\d{9,13}[.:]\s*(?:\{\s*["}]|\[\s*[{\["\d]))"#)
        .expect("a valid pattern")
});
#[expect(clippy::expect_used, reason = "the pattern is fixed, and a test compiles it")]
static ANY_STAMP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^(?:\d{9,13}[.:]|[^\s{\[=]{1,255}\.\d{9,13}\.)").expect("a valid pattern")
});

#[derive(Clone, Debug)]
pub struct Auth {
    /// A request may use any of these secrets. If there are none, every request is let in.
    pub secrets: Vec<Secret>,
    /// The schemes that the route accepts. If this is empty, it accepts every scheme that uses a header.
    pub pinned: Vec<Arc<Scheme>>,
}

pub struct SignedRequest<'r> {
    pub headers: &'r Headers,
    pub query: &'r str,
    pub now: Timestamp,
}

/// A body that is known to be the sender's.
#[derive(Debug)]
pub struct Verified {
    /// The scheme that the request used. It can be `None` only on a route with no secret.
    pub(crate) scheme: Option<Arc<Scheme>>,
    pub(crate) body: Vec<u8>,
    pub(crate) form: BodyForm,
}

/// How a verified body is to be read.
#[derive(Debug)]
pub(crate) enum BodyForm {
    /// The body is read as its `Content-Type` says.
    Posted,
    /// The body is the query of the request's URL.
    Query,
    /// The body could not be inflated. It holds the bytes that came out before the fault.
    Damaged(BodyError),
    /// The body has been read already, and its bytes are gone.
    Read(Payload),
}

impl Verified {
    pub fn body_bytes(&self) -> usize {
        self.body.len()
    }
}

/// Why a request was refused. This is for the operator's log, and the sender is told none of it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unverified {
    #[error("{0} is absent")]
    Absent(String),
    #[error("{0} is empty: give the sender the route's secret")]
    Empty(String),
    #[error("{0} is wrong: the sender has another secret, or signs in another way")]
    Wrong(String),
    #[error(
        "{place} is stale: its time is {seconds_off} seconds off, and {tolerance_seconds} are allowed. Check both clocks"
    )]
    Stale { place: String, seconds_off: u64, tolerance_seconds: u64 },
    #[error("the timestamp that {0} signs is wrong: it is not a time")]
    NoTime(String),
    #[error("{0} is wrong: it signs a body that starts with another scheme's timestamp, as a replay would")]
    Replayed(String),
}

/// Returns the table's rows for the scheme of this name. An unknown name has no rows.
pub fn named(name: &str) -> Vec<Arc<Scheme>> {
    TABLE.iter().filter(|scheme| scheme.name == name).cloned().collect()
}

pub fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = TABLE.iter().map(|scheme| scheme.name).collect();
    names.sort_unstable();
    names.dedup();
    names
}

impl Auth {
    /// The first scheme that the request uses decides, and no other is tried.
    pub fn verify(&self, request: &SignedRequest, body: Vec<u8>) -> Result<Verified, Unverified> {
        let scheme = self.schemes().find(|scheme| scheme.is_used_by(request));
        if self.secrets.is_empty() {
            return Ok(Verified { scheme: scheme.cloned(), body, form: BodyForm::Posted });
        }
        let scheme = scheme.ok_or_else(|| self.absence())?;
        let body = match scheme.check(&self.secrets, request, &body) {
            Err(Unverified::Wrong(_))
                if scheme.signs_form_payload
                    && let Some(payload) = form_payload(&body) =>
            {
                // The form's other fields are unsigned, so they go no further.
                scheme.check(&self.secrets, request, &payload)?;
                payload
            }
            Err(why) => return Err(why),
            Ok(()) => body,
        };
        if scheme.signs_only_the_body() {
            if self.starts_with_signed_prefix(&body) {
                return Err(Unverified::Replayed(scheme.place()));
            }
            // Linear's signature is also a valid `github` or `generic_v1` one, so a route that accepts any
            // scheme checks Linear's time under those headers too.
            if scheme.has_time_in_body || self.pinned.is_empty() {
                check_linear_time(&body, request.now)?;
            }
        }
        Ok(Verified { scheme: Some(scheme.clone()), body, form: BodyForm::Posted })
    }

    pub fn takes_basic(&self) -> bool {
        self.schemes().any(|scheme| scheme.proof == Proof::Basic)
    }

    /// Returns the first pinned scheme, or else GitHub's.
    pub fn signing_scheme(&self) -> Option<Arc<Scheme>> {
        self.pinned.first().cloned().or_else(|| named("github").pop())
    }

    /// Signs a body with the first secret.
    pub fn sign(&self, id: &str, body: &[u8], now: Timestamp) -> Credentials {
        let Some(scheme) = self.signing_scheme() else { return Credentials::default() };
        let Some(secret) = self.secrets.first() else { return Credentials::default() };
        scheme.sign(secret, id, body, now)
    }

    fn schemes(&self) -> impl Iterator<Item = &Arc<Scheme>> {
        let unpinned =
            TABLE.iter().filter(|it| self.pinned.is_empty() && matches!(it.carrier, Carrier::Header(_)));
        self.pinned.iter().chain(unpinned)
    }

    fn absence(&self) -> Unverified {
        let mut places: Vec<_> = self.pinned.iter().map(|scheme| scheme.place()).collect();
        places.dedup();
        if places.is_empty() {
            return Unverified::Absent("the signature header".into());
        }
        Unverified::Absent(format!("the signature that the route's auth asks for ({})", places.join(" or ")))
    }

    /// Detects a replay under another scheme. A MAC over a timestamp and a body is also a valid MAC over a body
    /// that starts with that timestamp, and then nobody would check the time.
    fn starts_with_signed_prefix(&self, body: &[u8]) -> bool {
        // `ANY_STAMP` counts only on a route that accepts a scheme with a timestamp, since plain text may start
        // that way too, as in `backup.1700000000.tar failed`.
        STAMP_BEFORE_JSON.is_match(body)
            || ANY_STAMP.is_match(body) && self.schemes().any(|scheme| scheme.stamp.is_some())
    }
}

fn form_payload(body: &[u8]) -> Option<Vec<u8>> {
    let (_, payload) = form_urlencoded::parse(body).find(|(name, _)| name == "payload")?;
    Some(payload.into_owned().into())
}

fn check_linear_time(body: &[u8], now: Timestamp) -> Result<(), Unverified> {
    const KEY: &str = "webhookTimestamp";
    #[derive(Deserialize)]
    struct Stamped {
        #[serde(rename = "webhookTimestamp")]
        sent: serde_json::Number,
    }
    let stamped = memchr::memmem::find(body, KEY.as_bytes()).and_then(|_| serde_json::from_slice(body).ok());
    let Some(Stamped { sent }) = stamped else { return Ok(()) };
    let sent = read_time(sent.as_str().split('.').next().unwrap_or_default())
        .ok_or_else(|| Unverified::NoTime(KEY.into()))?;
    require_fresh(sent, now, LINEAR_TOLERANCE_SECONDS, || KEY.into())
}
