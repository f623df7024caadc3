//! What all adapters share for outgoing HTTP: proxies, clients, extra headers, and errors that are safe to log.

use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

use hermes_actors::model::secret::Secret;
use hermes_actors::model::text::one_line;
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, NoProxy, Proxy, Response, Url, redirect};

use crate::config::Config;
use crate::config::node::Node;
use crate::problems::Problems;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// Servers keep idle connections for longer than this, so a server does not close one just as we reuse it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 8 << 20;
const MAX_REASON_CHARS: usize = 300;

/// The proxy and TLS settings for reaching one service.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct ProxySettings {
    /// The proxy's address, which may hold a password.
    proxy: Option<String>,
    no_proxy: Option<String>,
    uses_tls: bool,
}

impl std::fmt::Debug for ProxySettings {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("ProxySettings").field(&self.proxy.as_deref().map(without_password)).finish()
    }
}

impl ProxySettings {
    pub fn direct(url: &str) -> Self {
        Self { uses_tls: !url.starts_with("http://"), ..Self::default() }
    }

    /// Returns the same proxy, for a service that also uses this address.
    pub fn also_for(&self, url: &str) -> Self {
        Self { uses_tls: self.uses_tls || Self::direct(url).uses_tls, ..self.clone() }
    }

    pub fn unless_loopback(url: &str, config: &Config, problems: &Problems) -> Self {
        if is_loopback(url) { Self::direct(url) } else { Self::read(url, None, config, problems) }
    }

    /// Uses the setting `proxy` if it is set, and otherwise `HTTPS_PROXY`, `HTTP_PROXY` or `ALL_PROXY`.
    pub fn read(url: &str, proxy: Option<Node>, config: &Config, problems: &Problems) -> Self {
        let variable =
            |name: &str| config.variable(name, problems).or(config.variable(&name.to_lowercase(), problems));
        let usual = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"].map(variable);
        let proxy = proxy.into_iter().chain(usual).find_map(|node| match node.text()? {
            address if Proxy::all(&address).is_ok() => Some(address),
            _ => node.error("expected a proxy's address, such as http://host:3128 or socks5://host:1080"),
        });
        let uses_tls =
            Self::direct(url).uses_tls || proxy.as_ref().is_some_and(|proxy| proxy.starts_with("https"));
        Self { proxy, no_proxy: variable("NO_PROXY").text(), uses_tls }
    }
}

/// Headers that the settings add to each request.
#[derive(Clone, Default)]
pub struct ExtraHeaders {
    pub map: HeaderMap,
    pub secrets: Vec<Secret>,
}

impl ExtraHeaders {
    pub fn read(node: &Node) -> Self {
        let mut headers = Self::default();
        for (name, value) in node.entries() {
            let Some(text) = value.text() else { continue };
            let (Ok(key), Ok(mut parsed)) = (HeaderName::try_from(name), HeaderValue::try_from(&text)) else {
                value.error::<()>("this header's name or value has a character that HTTP does not allow. Remove that character");
                continue;
            };
            parsed.set_sensitive(true);
            headers.map.insert(key, parsed);
            // The secret is the last word, since a word such as Bearer may come first.
            if names_a_secret(name)
                && let Some(last_word) = text.split(' ').next_back()
            {
                headers.secrets.push(Secret::new(last_word));
            }
        }
        headers
    }
}

/// Guesses from its name whether a header or a variable holds a credential.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["auth", "key", "token", "secret", "passw", "cookie", "credential"].iter().any(|sign| name.contains(sign))
}

pub fn is_loopback(url: &str) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Services with the same proxy settings share one client, since each client holds a connection pool and a copy of
/// the system's certificates.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<ProxySettings, Client>>);

#[derive(Debug, thiserror::Error)]
#[error("cannot set up HTTP: {0}. If certificates are missing, install the ca-certificates package")]
pub struct NoClient(String);

impl Clients {
    pub fn get(&self, settings: &ProxySettings) -> Result<Client, NoClient> {
        let mut known = self.0.lock();
        if let Some(client) = known.get(settings) {
            return Ok(client.clone());
        }
        let client = build(settings).map_err(|error| NoClient(describe(error)))?;
        known.insert(settings.clone(), client.clone());
        Ok(client)
    }
}

pub fn install_tls() {
    // An error only means that the provider is already installed.
    let _ = tls_provider().install_default();
}

pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but aws-lc is far larger to build and ship"
    )]
    rustls::crypto::ring::default_provider()
}

fn build(settings: &ProxySettings) -> reqwest::Result<Client> {
    install_tls();
    let mut client = Client::builder()
        .user_agent(concat!("hermes/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .no_proxy();
    if let Some(proxy) = &settings.proxy {
        client = client
            .proxy(Proxy::all(proxy)?.no_proxy(settings.no_proxy.as_deref().and_then(NoProxy::from_string)));
    }
    if !settings.uses_tls {
        client = client.tls_certs_only([]);
    }
    client.build()
}

/// Describes an error by its root cause. The URL is left out, since it may hold a token.
pub fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "timed out".into();
    }
    quoted(&root_cause(&error.without_url()))
}

pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Hides the user, password and query of a URL, so that the URL can be shown.
pub fn without_password(url: &str) -> String {
    let Ok(mut parsed) = Url::parse(url) else { return url.into() };
    if parsed.query().is_some() {
        parsed.set_query(Some("hidden"));
    }
    if parsed.password().is_some() || !parsed.username().is_empty() {
        // These calls fail only for a URL that has no host, and such a URL has no user either.
        let _ = parsed.set_username("hidden");
        let _ = parsed.set_password(None);
    }
    parsed.into()
}

/// Cuts a service's error text to fit a log line. Mask secrets first, or the cut may leave half of one.
pub fn quoted(words: &str) -> String {
    one_line(words, MAX_REASON_CHARS)
}

pub async fn read_body(response: Response) -> Result<Vec<u8>, String> {
    let body = read_up_to(response, MAX_REPLY_BYTES).await.map_err(describe)?;
    body.ok_or_else(|| format!("the reply is larger than {} MB", MAX_REPLY_BYTES >> 20))
}

/// Returns `None` as soon as the body is known to be longer than `limit`, whatever length the server has claimed.
pub async fn read_up_to(mut response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Ok(None);
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

pub fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
            Some(hermes_actors::model::time::duration_between(jiff::Timestamp::now(), date))
        }
    }
}
