//! Reads a route's `secret` and `auth`, and the keys that say where to find an event's type and id.

use std::sync::Arc;

use hermes_actors::model::event::request::FieldSource;
use hermes_actors::model::route::auth;
use hermes_actors::model::route::auth::{Auth, Carrier, Encoding, Hash, Proof, Scheme, SignedTime};
use hermes_actors::model::secret::Secret;
use reqwest::header::HeaderName;

use super::{RouteKeys, RouteReader};
use crate::config::node::Node;

const NO_AUTH: &str = "INSECURE_NO_AUTH";
const SCHEME_KEYS: &[&str] = &[
    "header",
    "query",
    "prefix",
    "encoding",
    "algorithm",
    "separator",
    "signed",
    "timestamp_header",
    "tolerance_seconds",
    "id_header",
    "event_from",
    "id_from",
];
const CREDENTIAL_HEADERS: [&str; 3] = ["Authorization", "X-Gitlab-Token", "Cookie"];

impl RouteReader<'_> {
    pub(super) fn auth(&self, keys: &RouteKeys) -> Option<Auth> {
        let pinned = keys.get("auth").items().iter().flat_map(schemes).collect();
        Some(Auth { pinned, secrets: self.secrets(&keys.own)? })
    }

    fn secrets(&self, route: &Node) -> Option<Vec<Secret>> {
        let shared = self
            .config
            .variable("WEBHOOK_SECRET", self.problems)
            .or(self.config.platform("webhook", self.problems).get("secret"));
        let own = route.get("secret");
        let node = if own.is_written() || !shared.is_set() { own } else { shared };
        let secrets: Vec<_> =
            self.problems.clean(|| node.items().iter().filter_map(Node::secret).collect())?;
        if secrets.is_empty() {
            return node.error(
                "a route needs a secret. Set one here, or platforms.webhook.extra.secret for all routes",
            );
        }
        if !secrets.iter().any(|secret| secret.expose() == NO_AUTH) {
            return Some(secrets);
        }
        if secrets.len() > 1 {
            return node
                .error(format!("{NO_AUTH} cannot be one of several secrets. Remove it from the list"));
        }
        if !self.is_loopback {
            return node
                .error(format!("{NO_AUTH} is allowed only with platforms.webhook.extra.host: 127.0.0.1"));
        }
        if self.public_url.is_some() {
            node.warn(format!("with {NO_AUTH}, anyone who reaches public_url can post here. Set a secret"));
        }
        Some(Vec::new())
    }
}

pub(super) fn sns_topics(node: &Node) -> Vec<String> {
    let topics = node.list();
    for topic in &topics {
        let is_topic = matches!(topic.split(':').collect::<Vec<_>>()[..], ["arn", _, "sns", _, _, _]);
        if !is_topic || topic.contains('*') {
            node.error::<()>(format!(
                "'{topic}' is not a topic's ARN, such as arn:aws:sns:eu-west-1:123456789012:alarms"
            ));
        }
    }
    topics
}

fn schemes(node: &Node) -> Vec<Arc<Scheme>> {
    if node.is_map() {
        return custom_scheme(node).map(Arc::new).into_iter().collect();
    }
    node.word(&auth::names()).map(auth::named).unwrap_or_default()
}

fn custom_scheme(node: &Node) -> Option<Scheme> {
    node.expect_keys(SCHEME_KEYS);
    let carrier = match (header(&node.get("header")), node.get("query").text()) {
        (Some(name), None) => Carrier::Header(name),
        (None, Some(name)) => Carrier::Query(name),
        (None, None) if node.get("header").is_used() => return None,
        _ => {
            return node.error("a custom scheme needs either header or query, to say where the signature is");
        }
    };
    let hash = match node.get("algorithm").word(&["sha256", "sha1", "sha512"]) {
        Some("sha1") => Hash::Sha1,
        Some("sha512") => Hash::Sha512,
        _ => Hash::Sha256,
    };
    let proof = match (node.get("encoding").word(&["hex", "base64", "plain"]), &carrier) {
        (Some("plain"), _) | (None, Carrier::Query(_)) => Proof::Secret,
        (Some("base64"), _) => Proof::Hmac(hash, Encoding::Base64),
        _ => Proof::Hmac(hash, Encoding::Hex),
    };
    let mut scheme = Scheme::new("custom", carrier, proof);
    scheme.prefix = node.get("prefix").expanded().unwrap_or_default();
    scheme.separator = node.get("separator").verbatim().and_then(|text| {
        text.parse().ok().or_else(|| node.get("separator").error("expected one character, such as \",\""))
    });
    scheme.stamp = header(&node.get("timestamp_header")).map(SignedTime::Header);
    scheme.id_header = header(&node.get("id_header"));
    scheme.tolerance_seconds =
        node.get("tolerance_seconds").number(1..=86_400).unwrap_or(scheme.tolerance_seconds);
    scheme.signed = signed(node, &scheme)?;
    Some(scheme)
}

/// Reads the pattern of the text that is signed. It must cover every field that the scheme checks, or anyone could
/// change that field.
fn signed(node: &Node, scheme: &Scheme) -> Option<String> {
    let written = node.get("signed");
    let has_stamp = scheme.stamp.is_some();
    let has_id = scheme.id_header.is_some();
    if scheme.proof == Proof::Secret && (written.is_set() || has_stamp || has_id) {
        return node.error("a plain token signs nothing. Leave out signed, timestamp_header and id_header");
    }
    let fields = [
        SignedField { placeholder: "{id}", is_checked: has_id, header_key: "id_header" },
        SignedField { placeholder: "{timestamp}", is_checked: has_stamp, header_key: "timestamp_header" },
        SignedField { placeholder: "{body}", is_checked: true, header_key: "" },
    ];
    let checked: Vec<_> =
        fields.iter().filter(|field| field.is_checked).map(|field| field.placeholder).collect();
    let text = written.verbatim().unwrap_or_else(|| checked.join("."));
    for SignedField { placeholder, is_checked, header_key } in fields {
        if is_checked && !text.contains(placeholder) {
            return written.error(format!(
                "signed must hold {placeholder}, or the signature does not protect that field"
            ));
        }
        if !is_checked && text.contains(placeholder) {
            return written.error(format!("signed holds {placeholder}, so the scheme needs {header_key}"));
        }
    }
    Some(text)
}

/// A part of a request that a signature can cover.
struct SignedField {
    placeholder: &'static str,
    is_checked: bool,
    /// The key that names the field's header. The body has none.
    header_key: &'static str,
}

fn header(node: &Node) -> Option<String> {
    let name = node.text()?;
    match name.parse::<HeaderName>() {
        Ok(_) => Some(name),
        Err(_) => node.error("expected a header's name alone, such as X-Signature"),
    }
}

/// Reads `event_from` or `id_from`, from the route, from a scheme that the route defines, or from its preset.
pub(super) fn source(keys: &RouteKeys, key: &str, auth: Option<&Auth>) -> Option<FieldSource> {
    let in_schemes = keys.own.get("auth").items().into_iter().map(|scheme| scheme.get(key));
    let node = in_schemes.fold(keys.own.get(key), Node::or).or(keys.preset.get(key));
    let source = FieldSource::new(&node.text()?);
    if source.as_str().starts_with('{') {
        node.warn("this finds no field. Write the path without braces, such as repository.name");
    }
    super::filters::warn_of_json_path(&node, source.as_str());
    let pinned = auth.into_iter().flat_map(|auth| &auth.pinned);
    let tokens = pinned.filter(|scheme| scheme.proof == Proof::Secret).map(|scheme| scheme.place());
    let mut credentials = tokens.chain(CREDENTIAL_HEADERS.map(String::from));
    match source.header() {
        Some(name) if credentials.any(|credential| credential.eq_ignore_ascii_case(name)) => node.error(
            format!("{name} holds a credential, which must not be stored or logged. Name another header"),
        ),
        _ => Some(source),
    }
}
