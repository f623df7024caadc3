//! The `http` adapter, which sends a POST that is signed as Standard Webhooks describes. A chat is the name of
//! an endpoint in the settings, so no payload can choose an address.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::LocalBoxFuture;
use hermes_actors::model::secret::Secret;
use hermes_actors::ports::{Features, Limits, Platform, SendOutcome, SendRequest};
use jiff::Timestamp;
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use ring::hmac;
use serde_json::{Value, json};

use super::common::keys::{PlatformKeys, no_threads};
use super::common::rest::{Failure, Rest};
use super::text::markdown;
use super::text::markdown::Dialect;
use super::{Adapter, Setup};
use crate::config::node::Node;
use crate::config::routes::{Audience, PlatformInfo};
use crate::finding::Finding;
use crate::net::{self, ExtraHeaders, ProxySettings};

pub(super) const INFO: PlatformInfo = PlatformInfo {
    name: "http",
    title: "http",
    audience: Audience::Public,
    needs: "platforms.http.endpoints",
    home_variable: "HTTP_HOME_CHANNEL",
    check_chat: |_| Ok(()),
    check_thread: no_threads,
};

/// A shorter path or query is no credential, and could match ordinary words.
const LEAST_SECRET_BYTES: usize = 8;

struct EndpointSettings {
    url: String,
    proxy: ProxySettings,
    signer: hmac::Key,
    headers: ExtraHeaders,
}

struct HttpEndpoint {
    rest: Rest,
    signer: hmac::Key,
    headers: HeaderMap,
}

struct Endpoints(BTreeMap<String, HttpEndpoint>);

fn read(node: &Node, keys: &PlatformKeys) -> Option<EndpointSettings> {
    node.expect_keys(&["url", "secret", "headers"]);
    if !node.get("url").is_used() || !node.get("secret").is_used() {
        return node.error("an endpoint needs a url and a secret");
    }
    // The URL is validated but used as written, since a server may redirect if a trailing slash is missing.
    let url = node.get("url").url().and(node.get("url").text())?;
    let secret = node.get("secret").secret()?;
    let key = match secret.expose().strip_prefix("whsec_").map(|key| BASE64_STANDARD.decode(key)) {
        Some(Err(_)) => return node.get("secret").error("what follows whsec_ is not base64"),
        Some(Ok(key)) => key,
        None => secret.expose().into(),
    };
    let mut headers = ExtraHeaders::read(&node.get("headers"));
    headers.secrets.push(secret);
    Some(EndpointSettings {
        proxy: keys.proxy(&url),
        url,
        signer: hmac::Key::new(hmac::HMAC_SHA256, &key),
        headers,
    })
}

pub(super) fn configure(keys: &PlatformKeys) -> Option<Setup> {
    let entries = keys.block.get("endpoints").entries();
    let all: Vec<_> =
        entries.iter().filter_map(|(name, node)| Some((name.to_string(), read(node, keys)?))).collect();
    let names: Vec<_> = all.iter().map(|(name, _)| name.clone()).collect();
    let configured_home = keys.home();
    let first = names.first()?;
    let home = configured_home.or_else(|| (names.len() == 1).then(|| first.clone()));
    // Only the host is shown, since the path of a webhook's URL is often a credential.
    let host = |url: &str| {
        reqwest::Url::parse(url).map(|url| url.origin().ascii_serialization() + "/…").unwrap_or_default()
    };
    let shown =
        json!({"endpoints": all.iter().map(|(name, it)| (name.clone(), host(&it.url))).collect::<Value>()});
    let secrets: Vec<Secret> = all.iter().flat_map(|(_, it)| it.headers.secrets.clone()).collect();
    Some(Setup {
        chats: Some(names),
        secrets,
        ..Setup::new(home, shown, move |clients| {
            let mut endpoints = BTreeMap::new();
            for (name, EndpointSettings { url, proxy, signer, headers }) in all {
                // A server's error may repeat the path and the query.
                let parsed = reqwest::Url::parse(&url).ok();
                let parts = parsed.iter().flat_map(|url| [url.path(), url.query().unwrap_or_default()]);
                let secrets = parts
                    .filter(|part| part.len() >= LEAST_SECRET_BYTES)
                    .map(Secret::new)
                    .chain(headers.secrets)
                    .collect();
                let rest = Rest {
                    client: clients.get(&proxy)?,
                    base_url: url,
                    service: "the endpoint",
                    secrets,
                    speaks_json: false,
                };
                endpoints.insert(name, HttpEndpoint { rest, signer, headers: headers.map });
            }
            Ok(Endpoints(endpoints))
        })
    })
}

impl Platform for Endpoints {
    fn limits(&self, _chat: &str) -> Limits {
        Limits::NONE
    }

    fn traits(&self) -> Features {
        Features { takes_digests: false, takes_notices: false, ..Features::default() }
    }

    fn send<'a>(&'a self, outgoing: &'a SendRequest) -> LocalBoxFuture<'a, SendOutcome> {
        Box::pin(async {
            let Some(HttpEndpoint { rest, signer, headers }) = self.0.get(&outgoing.place.chat.id) else {
                return SendOutcome::Refused {
                    reason: "platforms.http.endpoints has none of that name".into(),
                };
            };
            let id = format!("msg_{}", outgoing.key);
            let now = Timestamp::now();
            let origin = outgoing.origin;
            let data = json!({
                "text": outgoing.part.flattened().text(),
                "markdown": markdown::render(&outgoing.quieted(), Dialect::CommonMark, outgoing.may_ping),
                "profile": origin.profile,
                "route": origin.route,
                "event": outgoing.event,
                "delivery_id": origin.delivery_id,
                "updates": outgoing.replies_to(),
            });
            let body = json!({"type": "hermes.message", "timestamp": now, "data": data}).to_string();
            let signature = hmac::sign(signer, format!("{id}.{}.{body}", now.as_second()).as_bytes());
            let request = rest
                .request(Method::POST, &[])
                .headers(headers.clone())
                .header(CONTENT_TYPE, "application/json")
                .header("webhook-id", &id)
                .header("webhook-timestamp", now.as_second())
                .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
            let sent =
                rest.exchange(request.body(body)).await.and_then(|(reply, retry_after)| match reply.status {
                    // An endpoint answers 500 to ask for the same message again.
                    500 => Err(Failure::Unreached { reason: rest.reason(&reply), retry_after }),
                    _ => rest.classify(reply, retry_after),
                });
            sent.map_or_else(Into::into, |_| outgoing.sent_as(id))
        })
    }
}

impl Adapter for Endpoints {
    /// Any answer to OPTIONS shows that a server is there.
    fn examine<'a>(&'a self, _chats: &'a [String]) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(futures_util::future::join_all(self.0.iter().map(
            async |(name, HttpEndpoint { rest, .. })| {
                match rest.request(Method::OPTIONS, &[]).send().await {
                    Ok(_) => Finding::ok(format!("the server of endpoint '{name}' answers")),
                    Err(error) => Failure::transient(net::describe(error))
                        .finding(&format!("endpoint '{name}' cannot be reached"), ""),
                }
            },
        )))
    }
}
