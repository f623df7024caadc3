//! The adapter for PagerDuty's Events API v2. A chat is the name of a service in the settings, since its routing key
//! is a credential.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use hermes_actors::model::alert::{AlertState, severity};
use hermes_actors::model::message::document::{Piece, Style};
use hermes_actors::model::secret::Secret;
use hermes_actors::model::text::{abridge, one_line};
use hermes_actors::ports::{Features, Limits, Platform, SendOutcome, SendRequest, Takes};
use reqwest::Method;
use serde_json::{Value, json};

use super::common::keys::{PlatformKeys, no_threads};
use super::common::rest::{Failure, Rest};
use super::{Adapter, Setup};
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::Finding;
use crate::net;

pub(super) const INFO: PlatformInfo = PlatformInfo {
    name: "pagerduty",
    title: "PagerDuty",
    audience: Audience::Paged,
    needs: "PAGERDUTY_ROUTING_KEY",
    home_variable: "PAGERDUTY_HOME_CHANNEL",
    check_chat: |_| Ok(()),
    check_thread: no_threads,
};

const EVENTS_URL: &str = "https://events.pagerduty.com";
const DEFAULT_SERVICE: &str = "default";
const ROUTING_KEY_CHARS: usize = 32;
/// PagerDuty takes 1,024, and a cut adds one.
const MAX_SUMMARY_CHARS: usize = 1000;
const MAX_DETAILS_BYTES: usize = 50_000;
const MAX_LINKS: usize = 10;
/// PagerDuty's 429 names no time, and its limits are counted by the minute.
const THROTTLED_WAIT: Duration = Duration::from_secs(30);

struct PagerDuty {
    rest: Rest,
    routing_keys: BTreeMap<String, Secret>,
}

pub(super) fn configure(keys: &PlatformKeys) -> Option<Setup> {
    let mut nodes = keys.block.get("services").entries();
    let url = keys.either("events_url");
    let default = keys.either("routing_key");
    nodes.insert(
        0,
        (DEFAULT_SERVICE, if nodes.is_empty() { keys.require(default, &[&url]) } else { default }),
    );
    let mut routing_keys = BTreeMap::new();
    for (name, node) in &nodes {
        let Some(key) = keys.token(node) else { continue };
        if key.expose().len() != ROUTING_KEY_CHARS {
            node.warn(
                "an integration key has 32 characters. Copy it from the service's Events API v2 integration",
            );
        }
        routing_keys.insert((*name).to_owned(), key);
    }
    let names: Vec<_> = routing_keys.keys().cloned().collect();
    let only = names.first().map(|first| (names.len() == 1).then(|| first.clone()))?;
    let home =
        keys.home().or(only).or(routing_keys.contains_key(DEFAULT_SERVICE).then(|| DEFAULT_SERVICE.into()));
    let url = url.url().unwrap_or_else(|| EVENTS_URL.into());
    let proxy = keys.proxy(&url);
    let shown = json!({"events_url": net::without_password(&url), "services": names});
    let secrets: Vec<_> = routing_keys.values().cloned().collect();
    Some(Setup {
        chats: Some(names),
        secrets: secrets.clone(),
        ..Setup::new(home, shown, move |clients| {
            let rest =
                Rest { speaks_json: false, ..Rest::new(clients.get(&proxy)?, url, INFO.title, secrets) };
            Ok(PagerDuty { rest, routing_keys })
        })
    })
}

/// Something that no alert gives a severity is sent as an error, since a lower one may page nobody.
fn severity_of(outgoing: &SendRequest) -> &'static str {
    let given = outgoing.controls.alert.as_ref().map_or("", |alert| &alert.severity);
    let at_least = |word| severity::rank(given) >= severity::rank(word);
    match () {
        () if outgoing.controls.is_urgent || at_least("critical") => "critical",
        () if at_least("error") || !severity::is_known(given) => "error",
        () if at_least("warning") => "warning",
        () => "info",
    }
}

fn trigger(outgoing: &SendRequest) -> Value {
    let text = outgoing.part.text().trim();
    let title = outgoing.controls.alert.as_ref().map(|alert| alert.title.as_str());
    let links = outgoing.part.pieces().into_iter().filter_map(|piece| match piece {
        Piece::Open(Style::Link { url }) => Some(json!({"href": url})),
        _ => None,
    });
    json!({
        "event_action": "trigger",
        "client": "hermes",
        "links": links.take(MAX_LINKS).collect::<Value>(),
        "payload": {
            "summary": one_line(title.or(text.lines().next()).unwrap_or(text), MAX_SUMMARY_CHARS),
            "source": if outgoing.origin.route.is_empty() { "hermes" } else { &outgoing.origin.route },
            "severity": severity_of(outgoing),
            "custom_details": {"message": abridge(text, MAX_DETAILS_BYTES)},
        },
    })
}

impl PagerDuty {
    async fn enqueue(&self, service: &str, dedup_key: &str, mut event: Value) -> Result<(), Failure> {
        event["routing_key"] = self.routing_keys.get(service).map(Secret::expose).into();
        event["dedup_key"] = dedup_key.into();
        let request = self.rest.request(Method::POST, &["v2", "enqueue"]).json(&event);
        let (mut reply, retry_after) = self.rest.exchange(request).await?;
        // A key that is not known gets a 400 in plain text. The event itself is good once the key is replaced.
        if reply.status == 400 && reply.body.is_null() {
            let reason = "400 the routing key is not valid".into();
            return Err(Failure::Refused { reason, reply: reply.into() }.about_credentials());
        }
        if let Some(error) = reply.body["errors"][0].as_str().map(String::from) {
            reply.body["error"] = error.into();
        }
        let retry_after = retry_after.or((reply.status == 429).then_some(THROTTLED_WAIT));
        self.rest.classify(reply, retry_after).map(drop)
    }
}

impl Platform for PagerDuty {
    fn limits(&self, _chat: &str) -> Limits {
        Limits::NONE
    }

    /// An edit or a repeat has the same `dedup_key`, and opens nothing new.
    fn traits(&self) -> Features {
        Features {
            can_edit: true,
            remembers_keys_for: Some(Duration::MAX),
            takes: Takes::OnlyOpenAlerts,
            keeps_alerts: true,
            takes_digests: false,
            takes_notices: false,
            ..Features::default()
        }
    }

    /// What is sent follows the alert's state at this moment, so a late message cannot reopen what is over.
    fn send<'a>(&'a self, outgoing: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async {
            let service = &outgoing.place.chat.id;
            if !self.routing_keys.contains_key(service) {
                return SendOutcome::Refused {
                    reason: "platforms.pagerduty.services has none of that name".into(),
                };
            }
            let alert = outgoing.controls.alert.as_ref();
            let dedup_key =
                alert.map(|alert| &*alert.unique_key).or(outgoing.replaces()).unwrap_or(outgoing.key);
            let event = match alert.map(|alert| alert.state) {
                None | Some(AlertState::Firing) => trigger(outgoing),
                Some(AlertState::Acked | AlertState::Snoozed) => json!({"event_action": "acknowledge"}),
                Some(AlertState::Resolved) => json!({"event_action": "resolve"}),
            };
            self.enqueue(service, dedup_key, event)
                .await
                .map_or_else(Into::into, |()| outgoing.sent_as(dedup_key))
        })
    }
}

impl Adapter for PagerDuty {
    /// Resolving an alert that does not exist shows nothing to anyone.
    fn examine<'a>(&'a self, _chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(async {
            let mut findings = Vec::new();
            for service in self.routing_keys.keys() {
                findings.push(match self.enqueue(service, "hermes-doctor", json!({"event_action": "resolve"})).await {
                    Ok(()) => Finding::ok(format!(
                        "PagerDuty takes events for '{service}'. Whether they page anyone shows with: hermes send --to pagerduty:{service} test"
                    )),
                    Err(failure) => failure.finding(
                        &format!("service '{service}' cannot be used"),
                        "Check its integration key. An account in the EU also needs PAGERDUTY_EVENTS_URL=https://events.eu.pagerduty.com",
                    ),
                });
            }
            findings
        })
    }
}
