//! The settings of the gateway as a whole: its listeners, its limits and whom it tells of failures.

use std::time::Duration;

use hermes_actors::model::message::place::split_target;
use hermes_actors::notices::NoticeTarget;

use super::Config;
use super::node::{LayeredMap, Node};
use super::routes::Destinations;
use crate::net::ProxySettings;
use crate::problems::Problems;

const DEFAULT_PORT: u16 = 8644;
const ADMIN_PORT_OFFSET: u16 = 1000;
/// A route may go without a secret only on these hosts, as in Python Hermes.
const LOOPBACK_HOSTS: [&str; 5] = ["127.0.0.1", "localhost", "::1", "ip6-localhost", "ip6-loopback"];

#[derive(Clone, Debug)]
pub struct WebhookListener {
    pub enabled: bool,
    /// The address to listen on. `None` means every interface.
    pub host: Option<String>,
    pub port: u16,
    pub public_url: Option<String>,
    pub body_timeout: Duration,
    pub sns: SnsAccess,
}

/// How the listener reaches Amazon SNS.
#[derive(Clone, Debug)]
pub struct SnsAccess {
    /// An address that stands for all of SNS's hosts, such as a VPC endpoint.
    pub endpoint: Option<String>,
    pub proxy: ProxySettings,
}

impl SnsAccess {
    fn read(config: &Config, problems: &Problems) -> Self {
        let endpoint = config.variable("AWS_ENDPOINT_URL_SNS", problems).url();
        // A mistake in a proxy's variable must not stop a gateway that may never use it.
        let url = endpoint.as_deref().unwrap_or("https://");
        Self { proxy: ProxySettings::unless_loopback(url, config, &Problems::default()), endpoint }
    }
}

impl WebhookListener {
    pub fn read(config: &Config, problems: &Problems) -> Self {
        let block = config.platform("webhook", problems);
        let enabled = config.variable("WEBHOOK_ENABLED", problems).or(block.get("enabled")).switch();
        Self {
            // A named profile's listener is off unless it is configured, or it would compete with the default
            // profile for the port.
            enabled: enabled.unwrap_or(config.home.profile.is_default() || block.is_set()),
            host: block.get("host").text().map(|host| host.trim_matches(['[', ']']).into()),
            port: config
                .variable("WEBHOOK_PORT", problems)
                .or(block.get("port"))
                .number(0..=u16::MAX)
                .unwrap_or(DEFAULT_PORT),
            public_url: block.get("public_url").url(),
            body_timeout: block.get("body_timeout_seconds").seconds(0.1).unwrap_or(Duration::from_secs(10)),
            sns: SnsAccess::read(config, problems),
        }
    }

    pub fn is_loopback(&self) -> bool {
        self.host.as_deref().is_some_and(|host| LOOPBACK_HOSTS.contains(&host))
    }

    /// Returns the URL at which this machine reaches the listener.
    pub fn local_url(&self) -> String {
        match self.host.as_deref() {
            None | Some("0.0.0.0" | "::") => format!("http://localhost:{}", self.port),
            Some(host) if host.contains(':') => format!("http://[{host}]:{}", self.port),
            Some(host) => format!("http://{host}:{}", self.port),
        }
    }

    /// Returns the URL at which senders reach the listener.
    pub fn url(&self) -> String {
        self.public_url.clone().unwrap_or_else(|| self.local_url())
    }
}

#[derive(Debug)]
pub struct AdminListener {
    pub host: String,
    pub port: u16,
    /// Whether the settings name the port. If they do not and the default port is taken, any free port is used.
    pub port_is_chosen: bool,
}

pub const LOG_FORMATS: [&str; 2] = ["text", "json"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    pub fn named(name: &str) -> Self {
        if name == "json" { Self::Json } else { Self::Text }
    }
}

#[derive(Debug)]
pub struct GatewaySettings {
    pub log_format: LogFormat,
    pub listener: WebhookListener,
    pub admin: AdminListener,
    pub max_backlog: usize,
    pub event_retention: Option<Duration>,
    pub max_ledger_bytes: u64,
    pub notify_failures: Option<NoticeTarget>,
}

impl GatewaySettings {
    pub fn read(config: &Config, destinations: &Destinations, problems: &Problems) -> Self {
        let listener = WebhookListener::read(config, problems);
        let keys = gateway_keys(config, problems);
        let admin = config.general(problems).get("admin");
        let retention = keys.get("retention");
        admin.expect_keys(&["host", "port"]);
        retention.expect_keys(&["events_days", "max_ledger_mb", "mirrors_days"]);
        let chosen_port = admin.get("port").number(0..=u16::MAX);
        let usual_port =
            listener.port.checked_add(ADMIN_PORT_OFFSET).filter(|_| listener.enabled && listener.port > 0);
        let log_format = config.variable("HERMES_LOG_FORMAT", problems).or(keys.get("logging").get("format"));
        Self {
            log_format: log_format.word(&LOG_FORMATS).map_or(LogFormat::Text, LogFormat::named),
            admin: AdminListener {
                host: admin.get("host").text().unwrap_or_else(|| "127.0.0.1".into()),
                port: chosen_port.or(usual_port).unwrap_or(0),
                port_is_chosen: chosen_port.is_some(),
            },
            listener,
            max_backlog: keys.get("max_backlog").number(1..=100_000_000).unwrap_or(250_000),
            event_retention: days(&retention.get("events_days"), 30.0),
            max_ledger_bytes: retention.get("max_ledger_mb").number(1..=1 << 30).unwrap_or(1024u64) << 20,
            notify_failures: notice_target(&keys.get("notify_failures"), config, destinations),
        }
    }
}

/// Returns the settings that may be written beside the routes, under `gateway:` or at the top of the file. People
/// look for them in all three places.
pub fn gateway_keys<'a>(config: &'a Config, problems: &'a Problems) -> LayeredMap<'a> {
    config.platform("webhook", problems).then(config.general(problems))
}

/// Reads a retention period in days. 0 means for ever, and is returned as `None`.
pub fn days(node: &Node, default: f64) -> Option<Duration> {
    let days = node.number(0.0..=36_500.0).unwrap_or(default);
    (days > 0.0).then(|| Duration::from_secs_f64(days * 86_400.0))
}

/// Returns whether the default profile's gateway serves the other profiles too.
pub fn multiplexes(config: &Config, problems: &Problems) -> bool {
    let variable = config.variable("GATEWAY_MULTIPLEX_PROFILES", problems);
    config.home.profile.is_default()
        && variable.or(config.general(problems).get("multiplex_profiles")).switch() == Some(true)
}

/// Returns whether a profile has opted out of being served by the default profile's gateway.
pub fn stands_alone(config: &Config, problems: &Problems) -> bool {
    config.general(problems).get("standalone").switch() == Some(true)
}

/// Reads a target that is written as `platform[:chat[:thread]]`.
fn notice_target(node: &Node, config: &Config, destinations: &Destinations) -> Option<NoticeTarget> {
    let text = node.text().filter(|text| !matches!(text.as_str(), "false" | "no" | "off"))?;
    let (platform, chat, thread) = split_target(&text);
    if ["call", "pagerduty"].contains(&&*platform.to_lowercase()) {
        return node.error(format!("{platform} takes alerts, and no notices. Name a chat, email or sms"));
    }
    let profile = config.home.profile.clone();
    Some(NoticeTarget { platform: destinations.platform(node, platform, &profile)?, profile, chat, thread })
}
