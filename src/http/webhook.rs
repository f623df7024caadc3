//! Takes a webhook request from the socket to `WebhookIngress`. Signatures are checked and usual bodies are read
//! here, on the HTTP workers.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, HttpResponse, web};
use hermes_actors::ingress::{Progress, Submit, Unavailable, Verdict, VerifiedEvent};
use hermes_actors::model::event::payload::Compression;
use hermes_actors::model::event::request::Headers;
use hermes_actors::model::names::ProfileName;
use hermes_actors::model::pacing::{Rate, Window};
use hermes_actors::model::route::Route;
use hermes_actors::model::route::auth::{SNS_HEADER, SignedRequest};
use hermes_actors::model::text::one_line;
use hermes_actors::pipeline::Frontend;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::body::{BodyReader, Unread};
use super::compressed::{BodyRefusal, CompressedRequest, Inflater, VerifiedBody};
use super::methods::{self, RequestPurpose};
use super::route_refresh::RouteRefresh;
use super::sns::{SnsFailure, SnsVerifier};
use super::{HttpSettings, answers};

const MAX_LOGGED_NAME_CHARS: usize = 100;
/// Logged refusals are limited, so that strangers cannot fill the disk through the log.
const LOGGED_REFUSALS: Rate = Rate::new(60, 60);

pub(super) struct Intake {
    frontend: Arc<Frontend>,
    own_profile: ProfileName,
    bodies: BodyReader,
    inflater: Inflater,
    sns: SnsVerifier,
    route_refresh: RouteRefresh,
    logged_refusals: Mutex<Window>,
    stopping: CancellationToken,
}

pub(super) async fn receive(
    request: HttpRequest,
    mut payload: web::Payload,
    intake: web::Data<Intake>,
) -> HttpResponse {
    intake.receive(&request, &mut payload).await.unwrap_or_else(|refusal| refusal)
}

impl Intake {
    pub fn new(
        frontend: Arc<Frontend>,
        settings: &HttpSettings,
        route_refresh: RouteRefresh,
        stopping: CancellationToken,
    ) -> Self {
        let own_profile = settings.own_profile.clone();
        let bodies = BodyReader::new(settings.body_timeout);
        Self {
            frontend,
            own_profile,
            bodies,
            inflater: Inflater::new(),
            sns: SnsVerifier::new(settings.sns.clone()),
            route_refresh,
            logged_refusals: Mutex::default(),
            stopping,
        }
    }

    async fn receive(
        &self,
        request: &HttpRequest,
        payload: &mut web::Payload,
    ) -> Result<HttpResponse, HttpResponse> {
        let route = self.route(request).map_err(|refusal| *refusal)?;
        let count = |outcome| self.frontend.metrics.count_request(Some(&route.name), outcome);
        match methods::purpose(&route, request.method()) {
            RequestPurpose::Event => {}
            RequestPurpose::Probe => {
                count("probe");
                // A query with more than a token in it is more likely an event than a probe.
                if request.method() == Method::GET
                    && !route.auth.without_proof(request.query_string()).is_empty()
                {
                    self.log_refusal(request, methods::advice(request.method()));
                }
                return Ok(methods::answer_probe(&route));
            }
            RequestPurpose::NotAllowed => {
                count("wrong_method");
                self.log_refusal(request, methods::advice(request.method()));
                return Err(methods::not_allowed(&route));
            }
        }
        let headers: Headers = request
            .headers()
            .iter()
            .map(|(name, value)| (name, String::from_utf8_lossy(value.as_bytes())))
            .collect();
        let read = self.read_and_verify(request, payload, &route, &headers).await;
        let VerifiedBody { verified, share } = read.map_err(|refusal| match refusal {
            BodyRefusal::Unread(why) => self.refuse_unread(request, &route, why),
            BodyRefusal::Unverified(_)
                if headers.get(SNS_HEADER).is_some() && headers.get("authorization").is_none() =>
            {
                self.refuse_unverified(
                    request,
                    &route,
                    "it says that it is from SNS, and the route has no sns_topics",
                )
            }
            BodyRefusal::Unverified(why) => self.refuse_unverified(request, &route, why),
            BodyRefusal::Sns(SnsFailure::Refused(why)) => self.refuse_unverified(request, &route, why),
            BodyRefusal::Sns(SnsFailure::Unreachable(why)) => {
                count("unavailable");
                self.log_refusal(request, why);
                answers::cannot_reach_sns()
            }
        })?;

        self.frontend.metrics.bad_signatures.note_verified(&route.name);
        let mut event = VerifiedEvent { route: route.clone(), headers, verified };
        event.read_ahead(&self.frontend.routes.scrubber());
        let (reply, replied) = oneshot::channel();
        self.frontend.ingress.do_send(Submit { event, reply });
        let verdict = replied.await.unwrap_or(Verdict::Unavailable(Unavailable::Storage));
        drop(share);
        count(outcome(&verdict));
        match &verdict {
            Verdict::BadBody(cause) => {
                self.log_refusal(request, self.frontend.routes.scrubber().text(&cause.to_string()))
            }
            Verdict::RateLimited { .. } => {
                self.log_refusal(request, "the route has had more events than its rate_limit allows")
            }
            Verdict::Unavailable(why) => self.log_refusal(request, answers::explain(*why)),
            _ => {}
        }
        let answer = answers::verdict(&route, verdict, &self.stopping).await;
        Ok(answers::in_format(route.format, request.query_string(), answer))
    }

    async fn read_and_verify(
        &self,
        request: &HttpRequest,
        payload: &mut web::Payload,
        route: &Arc<Route>,
        headers: &Headers,
    ) -> Result<VerifiedBody, BodyRefusal> {
        let declared = headers.get("content-length").and_then(|length| length.parse().ok());
        if declared.is_some_and(|length| length > route.max_body_bytes) {
            return Err(BodyRefusal::Unread(Unread::TooLarge));
        }
        let body = self.bodies.read(payload, declared, route).await.map_err(BodyRefusal::Unread)?;
        if !route.sns_topics.is_empty() && headers.get(SNS_HEADER).is_some() {
            let verified = self.sns.verify(&body.bytes, &route.sns_topics).await.map_err(BodyRefusal::Sns)?;
            return Ok(VerifiedBody { verified, share: body.share });
        }
        let query = request.query_string();
        let now = self.frontend.clock.now();
        let content_encoding = headers.get("content-encoding").unwrap_or_default();
        if let Some(compression) = Compression::of(content_encoding, &body.bytes) {
            let compressed = CompressedRequest {
                route: route.clone(),
                headers: headers.clone(),
                query: query.into(),
                compression,
                body,
                now,
            };
            return self.inflater.verify(compressed, &self.bodies).await;
        }
        let credentials = SignedRequest { headers, query, now };
        let verified = if body.bytes.is_empty() && request.method() != Method::POST {
            route.auth.verify_query(&credentials)
        } else {
            route.auth.verify(&credentials, body.bytes)
        };
        Ok(VerifiedBody { verified: verified.map_err(BodyRefusal::Unverified)?, share: body.share })
    }

    fn refuse_unverified(&self, request: &HttpRequest, route: &Route, why: impl Display) -> HttpResponse {
        let metrics = &self.frontend.metrics;
        metrics.count_request(Some(&route.name), "unauthorized");
        metrics.bad_signatures.note_refused(&route.name, why.to_string());
        self.log_refusal(request, why);
        answers::unauthorized(route)
    }

    fn refuse_unread(&self, request: &HttpRequest, route: &Route, why: Unread) -> HttpResponse {
        let limit = route.max_body_bytes;
        let (outcome, cause) = match why {
            Unread::TooLarge => ("too_large", format!("the body is over max_body_bytes ({limit})")),
            Unread::TooLargeInflated => {
                ("too_large", format!("the body inflates past max_body_bytes ({limit})"))
            }
            Unread::TooSlow => ("incomplete", "the body did not arrive within body_timeout_seconds".into()),
            Unread::CutOff => ("incomplete", "the sender hung up before the end of the body".into()),
            Unread::NoMemory => ("unavailable", "too many large bodies are arriving at once".into()),
            Unread::Displaced => {
                ("unavailable", "the body arrived too slowly while other requests waited for memory".into())
            }
        };
        self.frontend.metrics.count_request(Some(&route.name), outcome);
        self.log_refusal(request, cause);
        answers::unread(why)
    }

    fn route(&self, request: &HttpRequest) -> Result<Arc<Route>, Box<HttpResponse>> {
        let name = request.match_info().query("route");
        let in_path = request.match_info().get("profile");
        let profile = in_path.map_or(Some(self.own_profile.clone()), |name| name.parse().ok());
        let known = profile.as_ref().and_then(|profile| self.frontend.routes.get(profile, name));
        self.route_refresh.run_if_due(known.is_some_and(|route| route.enabled), Instant::now());
        let refuse = |status, error: &str, why: &str| {
            self.log_refusal(request, why);
            Err(answers::refusal(status, &self.frontend.routes.scrubber().text(error)).into())
        };
        let metrics = &self.frontend.metrics;
        let Some(profile) = profile.filter(|profile| self.frontend.profiles.get(profile).is_some()) else {
            metrics.count_request(None, "not_found");
            return refuse(
                StatusCode::NOT_FOUND,
                "Unknown or unconfigured profile",
                "this gateway serves no such profile",
            );
        };
        let Some(route) = self.frontend.routes.get(&profile, name) else {
            // Another node may have added the route meanwhile, and a sender does not retry after a 404.
            if self.frontend.health.is_cut_off() {
                metrics.count_request(None, "unavailable");
                self.log_refusal(request, answers::explain(Unavailable::Storage));
                return Err(answers::unavailable(Unavailable::Storage).into());
            }
            metrics.count_request(None, "not_found");
            let why = "no such route in that profile; see hermes webhook list";
            return refuse(StatusCode::NOT_FOUND, &format!("Unknown route: {name}"), why);
        };
        if !route.enabled {
            metrics.count_request(Some(name), "disabled");
            return refuse(
                StatusCode::FORBIDDEN,
                &format!("Route disabled: {name}"),
                "the route is disabled",
            );
        }
        Ok(route)
    }

    /// Logs the request's path but not its query, which may hold a token. The path is scrubbed too, since a sender
    /// may have put its secret there.
    fn log_refusal(&self, request: &HttpRequest, why: impl Display) {
        let now = Timestamp::now();
        let mut logged = self.logged_refusals.lock();
        logged.forget_after(now);
        if logged.delay(LOGGED_REFUSALS, now).is_zero() {
            logged.record(now, LOGGED_REFUSALS.period);
            let more = if logged.delay(LOGGED_REFUSALS, now).is_zero() {
                ""
            } else {
                " (further refusals may go unlogged)"
            };
            tracing::warn!(
                "Refused {}: {why}{more}",
                one_line(
                    without_query(&self.frontend.routes.scrubber().url_path(request.path())),
                    MAX_LOGGED_NAME_CHARS
                )
            );
        }
    }
}

fn outcome(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Stored {
            progress: Progress::Queued | Progress::Sending(_) | Progress::Coalesced | Progress::Muted,
            ..
        } => "accepted",
        Verdict::Stored { progress: Progress::Busy, .. } | Verdict::Unavailable(_) => "unavailable",
        Verdict::Stored { .. } => "failed",
        Verdict::Ignored { .. } => "ignored",
        Verdict::Duplicate { .. } => "duplicate",
        Verdict::Challenge(_) => "challenge",
        Verdict::BadBody(_) => "bad_body",
        Verdict::RateLimited { .. } => "rate_limited",
    }
}

/// Cuts off a query whose `?` was mistyped or escaped, and which therefore arrived as part of the path.
fn without_query(path: &str) -> &str {
    let ends = ["&", "=", ";", "%3F", "%3f"].into_iter().filter_map(|mark| path.find(mark));
    &path[..ends.min().unwrap_or(path.len())]
}
