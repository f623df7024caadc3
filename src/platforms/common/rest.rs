//! Makes one HTTP call to a service, and works out from a failure whether the call took effect.

use std::time::Duration;

use hermes_actors::model::secret::Secret;
use hermes_actors::ports::SendOutcome;
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder, StatusCode, Url};
use serde_json::Value;

use crate::finding::{Finding, Level};
use crate::net;

pub const CALL_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Rest {
    pub client: Client,
    pub base_url: String,
    pub service: &'static str,
    /// Secrets to mask in the service's error messages.
    pub secrets: Vec<Secret>,
    /// Whether the service always answers in JSON. If so, any other answer is from a proxy and says nothing
    /// about the request.
    pub speaks_json: bool,
}

#[derive(Debug)]
pub struct Reply {
    /// The method of the request.
    pub method: Method,
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

/// Why a call failed. Secrets are masked in every reason.
#[derive(Debug)]
pub enum Failure {
    /// The call had no effect, and may work later.
    Unreached { reason: String, retry_after: Option<Duration> },
    /// The call may have taken effect.
    Unconfirmed(String),
    /// The service itself refused the call.
    Refused { reason: String, reply: Box<Reply> },
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The status with its name, such as `502 Bad Gateway`.
    pub fn status_line(&self) -> String {
        StatusCode::from_u16(self.status).map_or(self.status.to_string(), |status| status.to_string())
    }

    /// Whether this error may have come after the request took effect. A server that fails in mid-request says
    /// 500, and a proxy that gives up waiting says 504, or at Cloudflare 520 or 524. The usual cause of 502 and 503
    /// is a server that is down, and marking each message of an outage as a repeat would teach people to ignore it.
    pub fn may_have_taken_effect(&self) -> bool {
        !self.method.is_safe() && matches!(self.status, 500 | 504 | 520 | 524)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Returns a field of the body as text, whether the service sent a string or a number.
    pub fn id(&self, field: &str) -> Option<String> {
        match &self.body[field] {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }
}

impl Rest {
    pub fn new(client: Client, base_url: String, service: &'static str, secrets: Vec<Secret>) -> Self {
        Self { client, base_url, service, secrets, speaks_json: true }
    }

    /// Each segment is escaped, so no id can reach another path.
    pub fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = Url::parse(&self.base_url).ok();
        if !segments.is_empty()
            && let Some(url) = &mut url
            && let Ok(mut path) = url.path_segments_mut()
        {
            path.pop_if_empty().extend(segments);
        }
        self.client.request(method, url.map(String::from).unwrap_or_default()).timeout(CALL_TIMEOUT)
    }

    /// Returns the reply, whatever its status, and the wait in its `Retry-After` header. The body is null
    /// unless it is JSON.
    pub async fn exchange(&self, request: RequestBuilder) -> Result<(Reply, Option<Duration>), Failure> {
        let (client, built) = request.build_split();
        let request = built.map_err(|error| self.failure_of(error))?;
        let method = request.method().clone();
        let mut response = client.execute(request).await.map_err(|error| self.failure_of(error))?;
        let status = response.status().as_u16();
        let retry_header = net::retry_after(&response);
        let headers = std::mem::take(response.headers_mut());
        let bytes = net::read_body(response).await.unwrap_or_default();
        let body = serde_json::from_slice(&bytes).unwrap_or_default();
        Ok((Reply { method, status, headers, body }, retry_header))
    }

    /// Classifies the error of a request that got no answer.
    pub fn failure_of(&self, error: reqwest::Error) -> Failure {
        let is_unsent = error.is_connect() || error.is_builder();
        let why = self.masked(&net::describe(error));
        if is_unsent {
            Failure::transient(format!("cannot connect to {}: {why}", self.service))
        } else {
            Failure::Unconfirmed(why)
        }
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Reply, Failure> {
        let (reply, retry_header) = self.exchange(request).await?;
        self.classify(reply, retry_header)
    }

    /// Turns an error reply into a `Failure`. An adapter that must look at the reply first calls `exchange` and
    /// then this, in place of `call`.
    pub fn classify(&self, reply: Reply, retry_header: Option<Duration>) -> Result<Reply, Failure> {
        let service = self.service;
        let is_from_proxy = self.is_from_proxy(&reply);
        if reply.is_success() {
            return if is_from_proxy {
                Err(Failure::Unconfirmed(format!("{service}'s reply could not be read")))
            } else {
                Ok(reply)
            };
        }
        let reason = self.reason(&reply);
        if reply.may_have_taken_effect() {
            return Err(Failure::Unconfirmed(reason));
        }
        if !is_from_proxy && !matches!(reply.status, 408 | 425 | 429 | 500..) {
            return Err(Failure::Refused { reason, reply: reply.into() });
        }
        let seconds = reply.body["retry_after"]
            .as_f64()
            .or(reply.body["retry_after_ms"].as_f64().map(|ms| ms / 1000.0));
        let retry_after =
            seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or(retry_header);
        Err(Failure::Unreached { reason, retry_after })
    }

    fn is_from_proxy(&self, reply: &Reply) -> bool {
        self.speaks_json && reply.body.is_null() && reply.status != 204
    }

    /// Describes an error reply, in the service's own words if it has any.
    pub fn reason(&self, reply: &Reply) -> String {
        let words =
            ["errcode", "message", "error"].into_iter().filter_map(|field| reply.body[field].as_str());
        let status = reply.status_line();
        match words.collect::<Vec<_>>().join(": ") {
            _ if self.is_from_proxy(reply) => format!("HTTP {status} on the way to {}", self.service),
            words if words.is_empty() => format!("HTTP {status}"),
            words => format!("{} {}", reply.status, self.masked(&words)),
        }
    }

    pub fn masked(&self, words: &str) -> String {
        let mut masked = words.to_owned();
        for secret in &self.secrets {
            masked = secret.mask_in(&masked);
        }
        net::quoted(&masked)
    }
}

impl Failure {
    pub fn transient(reason: impl Into<String>) -> Self {
        Self::Unreached { reason: reason.into(), retry_after: None }
    }

    pub fn reason(&self) -> &str {
        match self {
            Self::Unreached { reason, .. } | Self::Unconfirmed(reason) | Self::Refused { reason, .. } => {
                reason
            }
        }
    }

    pub fn refusal(&self) -> Option<&Reply> {
        if let Self::Refused { reply, .. } = self { Some(reply) } else { None }
    }

    pub fn status(&self) -> Option<u16> {
        self.refusal().map(|reply| reply.status)
    }

    /// Marks a refusal as one of the bot's credentials or permissions, for a service that does not say so with 401.
    /// It says nothing about the message, which waits until the operator has mended the cause.
    pub fn about_credentials(mut self) -> Self {
        if let Self::Refused { reply, .. } = &mut self {
            reply.status = StatusCode::UNAUTHORIZED.as_u16();
        }
        self
    }

    pub fn is_about_credentials(&self) -> bool {
        self.status() == Some(StatusCode::UNAUTHORIZED.as_u16())
    }

    pub fn retry_wait(&self) -> Duration {
        if let Self::Unreached { retry_after: Some(wait), .. } = self { *wait } else { Duration::ZERO }
    }

    /// Treats an unconfirmed call as one to retry. This suits a call that posts no message, since repeating it
    /// does no harm.
    pub fn into_retryable(self) -> Self {
        if let Self::Unconfirmed(reason) = self { Self::transient(reason) } else { self }
    }

    /// Describes the failure for `hermes doctor`. `fix` is shown only if the service refused the call.
    pub fn finding(&self, what: &str, fix: &str) -> Finding {
        let fix = if self.refusal().is_some() {
            fix
        } else {
            "Try again. If it lasts, check the address, the network and the proxy"
        };
        Finding::new(Level::Error, format!("{what}: {}", self.reason()), fix)
    }
}

impl From<Failure> for SendOutcome {
    fn from(failure: Failure) -> Self {
        let is_about_credentials = failure.is_about_credentials();
        match failure {
            Failure::Unreached { reason, retry_after } => Self::Retry { after: retry_after, reason },
            Failure::Unconfirmed(reason) => Self::Unknown { reason },
            Failure::Refused { reason, .. } if is_about_credentials => Self::Retry { after: None, reason },
            Failure::Refused { reason, .. } => Self::Refused { reason },
        }
    }
}
